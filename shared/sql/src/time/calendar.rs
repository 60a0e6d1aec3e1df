//! Days and months, which are as long as a zone's clocks make them.

use arrow::{
    array::{AsArray, Int64Array},
    compute::{DatePart, try_binary},
    datatypes::{DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit},
    error::ArrowError,
};
use chrono::{DateTime, Datelike, Days, Months, NaiveDate, Offset, TimeZone as _};
use datafusion::{
    common::{Result, exec_datafusion_err, plan_err},
    logical_expr::{ColumnarValue, Operator, ScalarFunctionArgs},
};
use weir_value::TimeZone;

use super::{
    MICROS_PER_DAY, MICROS_PER_SECOND,
    convert::{micros, timestamps},
};
use crate::function::{Kernel, cast, on_arrays};

/// `date_trunc` of timestamps, in a named zone or else as their type has it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Truncate {
    unit: Unit,
    zone: Option<TimeZone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Unit {
    /// Part of a day.
    Micros(i64),
    Day,
    Week,
    Months(u32),
}

impl Truncate {
    pub(super) fn new(unit: &str, zone: Option<TimeZone>) -> Result<Self> {
        let unit = match unit.parse() {
            Ok(DatePart::Microsecond) => Unit::Micros(1),
            Ok(DatePart::Millisecond) => Unit::Micros(1_000),
            Ok(DatePart::Second) => Unit::Micros(MICROS_PER_SECOND),
            Ok(DatePart::Minute) => Unit::Micros(60 * MICROS_PER_SECOND),
            Ok(DatePart::Hour) => Unit::Micros(3_600 * MICROS_PER_SECOND),
            Ok(DatePart::Day) => Unit::Day,
            Ok(DatePart::Week) => Unit::Week,
            Ok(DatePart::Month) => Unit::Months(1),
            Ok(DatePart::Quarter) => Unit::Months(3),
            Ok(DatePart::Year) => Unit::Months(12),
            _ => {
                return plan_err!(
                    "date_trunc has no unit {unit:?}; use year, quarter, month, week, day, hour, \
                     minute, second, millisecond or microsecond"
                );
            }
        };
        Ok(Self { unit, zone })
    }

    /// `offset` is in microseconds, and counts only outside a named zone.
    fn value(&self, time: i64, offset: i64) -> Option<i64> {
        let local = self.zone.map_or(time.checked_add(offset)?, |zone| zone.local(time));
        let day = local.div_euclid(MICROS_PER_DAY);
        let first_day = match self.unit {
            // Not through the zone, which cannot tell the two runs of a repeated hour apart.
            Unit::Micros(step) => return time.checked_sub(local.rem_euclid(step)),
            Unit::Day => day,
            // 1970 began on a Thursday.
            Unit::Week => day - (day + 3).rem_euclid(7),
            Unit::Months(months) => {
                let date = NaiveDate::from_epoch_days(day.try_into().ok()?)?;
                let month = date.month0() / months * months + 1;
                NaiveDate::from_ymd_opt(date.year(), month, 1)?.to_epoch_days().into()
            }
        };
        let midnight = first_day.checked_mul(MICROS_PER_DAY)?;
        Some(self.zone.map_or(midnight - offset, |zone| zone.instants(midnight)[0]))
    }
}

impl Kernel for Truncate {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let returns = call.return_type();
        let offset = i64::from(fixed_offset(returns)?) * MICROS_PER_SECOND;
        on_arrays(&call.args, |args| {
            let truncated = micros(&args[0])?.try_unary::<_, Int64Type, _>(|time| {
                self.value(time, offset).ok_or_else(|| exec_datafusion_err!("{OUT_OF_RANGE}"))
            });
            timestamps(truncated?, returns)
        })
    }
}

/// The seconds east of UTC of a type whose zone is an offset, such as `+02:00`; otherwise 0.
pub(super) fn fixed_offset(data_type: &DataType) -> Result<i32> {
    Ok(match data_type {
        DataType::Timestamp(_, Some(label)) if label.starts_with(['+', '-']) => {
            let zone: arrow::array::timezone::Tz = label.parse()?;
            zone.offset_from_utc_datetime(&DateTime::UNIX_EPOCH.naive_utc()).fix().local_minus_utc()
        }
        _ => 0,
    })
}

pub(super) const OUT_OF_RANGE: &str = "a timestamp is far outside the years 1 to 9999";

/// An instant plus or minus a span.
/// Months and days move its clock, and the rest is time that passes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Add {
    pub(crate) zone: TimeZone,
    pub(crate) op: Operator,
}

impl Add {
    fn on_calendar(&self, instant: i64, months: i64, days: i64) -> Option<i64> {
        if months == 0 && days == 0 {
            return Some(instant);
        }
        let local = DateTime::from_timestamp_micros(self.zone.local(instant))?;
        let by = Months::new(months.unsigned_abs().try_into().ok()?);
        let local =
            if months < 0 { local.checked_sub_months(by) } else { local.checked_add_months(by) }?;
        let by = Days::new(days.unsigned_abs());
        let local = if days < 0 { local.checked_sub_days(by) } else { local.checked_add_days(by) }?;
        Some(self.zone.instants(local.timestamp_micros())[1])
    }
}

impl Kernel for Add {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let sign = if self.op == Operator::Minus { -1 } else { 1 };
        let in_range = |sum: Option<i64>| {
            sum.ok_or_else(|| ArrowError::ArithmeticOverflow(OUT_OF_RANGE.to_owned()))
        };
        on_arrays(&call.args, |args| {
            let is_first = matches!(args[0].data_type(), DataType::Timestamp(..));
            let (instants, spans) =
                (micros(&args[usize::from(!is_first)])?, &args[usize::from(is_first)]);
            let sums: Int64Array = if let DataType::Duration(_) = spans.data_type() {
                let unit = DataType::Duration(arrow::datatypes::TimeUnit::Microsecond);
                let spans = cast(&cast(spans, &unit)?, &DataType::Int64)?;
                try_binary(&instants, spans.as_primitive::<Int64Type>(), |instant, span| {
                    in_range(instant.checked_add(span.saturating_mul(sign)))
                })?
            } else {
                let spans = cast(spans, &DataType::Interval(IntervalUnit::MonthDayNano))?;
                let spans = spans.as_primitive::<IntervalMonthDayNanoType>();
                try_binary(&instants, spans, |instant, span| {
                    let [months, days] = [span.months, span.days].map(|it| sign * i64::from(it));
                    let moved = self.on_calendar(instant, months, days);
                    in_range(moved.and_then(|it| it.checked_add(span.nanoseconds / 1_000 * sign)))
                })?
            };
            timestamps(sums, call.return_type())
        })
    }
}
