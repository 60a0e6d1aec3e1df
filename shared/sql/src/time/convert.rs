//! Casts between instants, local times, dates and text.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Int64Array},
    datatypes::{
        DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
        TimestampMicrosecondType,
    },
};
use chrono::SecondsFormat;
use datafusion::{
    common::{Result, exec_datafusion_err},
    logical_expr::{ColumnarValue, ScalarFunctionArgs},
};
use weir_value::TimeZone;

use super::{LOCAL, MICROS_PER_DAY, text};
use crate::function::{Kernel, cast, on_arrays};

/// A cast in which a time with no offset is on the clocks of `zone`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Convert {
    pub(super) zone: TimeZone,
    /// Whether text that is no time gives null, and not an error.
    pub(super) is_safe: bool,
}

impl Convert {
    pub(super) fn strict(zone: TimeZone) -> Self {
        Self { zone, is_safe: false }
    }

    pub(super) fn array(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::{Date32, Duration, Interval, Timestamp};
        let zone = self.zone;
        let instants: Int64Array = match (values.data_type(), to) {
            (Interval(_), Duration(_)) => return duration(values, to),
            (Timestamp(_, None) | Date32, Timestamp(_, None)) => return cast(values, to),
            (Timestamp(_, Some(_)), _) => micros(values)?,
            (Timestamp(_, None), _) => micros(values)?.unary(|local| zone.instants(local)[1]),
            // A day begins at its first midnight.
            (Date32, _) => micros(values)?.unary(|local| zone.instants(local)[0]),
            (from, Timestamp(_, label)) if from.is_string() => {
                let texts = cast(values, &DataType::Utf8)?;
                let times = texts.as_string::<i32>().iter().map(|text| {
                    let time = text.map(text::read).transpose();
                    let time = if self.is_safe { time.unwrap_or(None) } else { time? };
                    Ok(time
                        .map(|it| if label.is_some() { it.instant(zone) } else { it.local(zone) }))
                });
                return timestamps(times.collect::<Result<_>>()?, to);
            }
            _ => return cast(values, to),
        };
        match to {
            Timestamp(_, Some(_)) => timestamps(instants, to),
            _ if to.is_string() => {
                let texts = instants.iter().map(|instant| {
                    let time = instant.map(|it| text::at_offset(it, zone.offset_at(it)));
                    Ok(time.transpose()?.map(|it| it.to_rfc3339_opts(SecondsFormat::AutoSi, true)))
                });
                let texts: arrow::array::StringArray = texts.collect::<Result<_>>()?;
                cast(&(Arc::new(texts) as _), to)
            }
            _ => cast(&timestamps(instants.unary(|instant| zone.local(instant)), &LOCAL)?, to),
        }
    }
}

impl Kernel for Convert {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |args| self.array(&args[0], call.return_type()))
    }
}

/// Timestamps or dates as microseconds since 1970, whatever their zone.
pub(super) fn micros(values: &ArrayRef) -> Result<Int64Array> {
    let label = match values.data_type() {
        DataType::Timestamp(_, label) => label.clone(),
        _ => None,
    };
    let values = cast(values, &DataType::Timestamp(TimeUnit::Microsecond, label))?;
    Ok(values.as_primitive::<TimestampMicrosecondType>().reinterpret_cast())
}

/// Microseconds since 1970, as timestamps of the type `to`.
pub(super) fn timestamps(micros: Int64Array, to: &DataType) -> Result<ArrayRef> {
    let label = match to {
        DataType::Timestamp(_, label) => label.clone(),
        _ => None,
    };
    let values = micros.reinterpret_cast::<TimestampMicrosecondType>().with_timezone_opt(label);
    cast(&(Arc::new(values) as _), to)
}

/// As in PostgreSQL, a day is 24 hours here and a month is 30 days.
fn duration(intervals: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let intervals = cast(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    let micros = intervals.try_unary::<_, Int64Type, _>(|span| {
        let days = i64::from(span.months) * 30 + i64::from(span.days);
        (days.checked_mul(MICROS_PER_DAY))
            .and_then(|micros| micros.checked_add(span.nanoseconds / 1_000))
            .ok_or_else(|| exec_datafusion_err!("an interval of {days} days is too long"))
    })?;
    cast(&cast(&(Arc::new(micros) as _), &DataType::Duration(TimeUnit::Microsecond))?, to)
}
