//! Times from text, and as text.

use std::{fmt::Write, sync::Arc};

use arrow::{
    array::{AsArray, StringArray},
    compute::kernels::cast_utils::string_to_datetime,
    datatypes::DataType,
};
use chrono::{
    DateTime, FixedOffset, Utc,
    format::{Parsed, StrftimeItems, parse},
};
use datafusion::{
    common::{Result, exec_datafusion_err, exec_err},
    logical_expr::{ColumnarValue, ScalarFunctionArgs},
};
use weir_value::TimeZone;

use super::{
    calendar::{OUT_OF_RANGE, fixed_offset},
    convert::{micros, timestamps},
};
use crate::function::{Kernel, cast, on_arrays};

/// What a text says, in microseconds since 1970.
#[derive(Clone, Copy)]
pub(super) enum Time {
    Instant(i64),
    Local(i64),
}

impl Time {
    pub(super) fn instant(self, zone: TimeZone) -> i64 {
        match self {
            Self::Instant(instant) => instant,
            Self::Local(local) => zone.instants(local)[1],
        }
    }

    pub(super) fn local(self, zone: TimeZone) -> i64 {
        match self {
            Self::Instant(instant) => zone.local(instant),
            Self::Local(local) => local,
        }
    }
}

/// Reads an ISO date or time, which may end in an offset or the name of a zone.
pub(super) fn read(text: &str) -> Result<Time> {
    if let Some((local, zone)) = split_zone(text) {
        return Ok(Time::Instant(read(local)?.instant(zone)));
    }
    let micros = string_to_datetime(&Utc, text)?.timestamp_micros();
    // After the date and its separator, a time of day has only digits, colons and a point.
    let is_local = text.bytes().skip(11).all(|it| it.is_ascii_digit() || b":.".contains(&it));
    Ok(if is_local { Time::Local(micros) } else { Time::Instant(micros) })
}

/// The name of a zone at the end of `text`, and what comes before it.
fn split_zone(text: &str) -> Option<(&str, TimeZone)> {
    let (local, name) = text.rsplit_once(' ')?;
    Some((local.trim_end(), name.parse().ok()?))
}

/// `instant` on a clock that is `seconds` ahead of UTC.
pub(super) fn at_offset(instant: i64, seconds: i32) -> Result<DateTime<FixedOffset>> {
    let time = DateTime::from_timestamp_micros(instant).zip(FixedOffset::east_opt(seconds));
    let time = time.map(|(time, offset)| time.with_timezone(&offset));
    time.ok_or_else(|| exec_datafusion_err!("{OUT_OF_RANGE}"))
}

/// `to_timestamp` with formats, of which the first that fits is taken.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Parse(pub(super) TimeZone);

impl Kernel for Parse {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |args| {
            let args = args.iter().map(|arg| cast(arg, &DataType::Utf8));
            let args = args.collect::<Result<Vec<_>>>()?;
            let instants = args[0].as_string::<i32>().iter().enumerate().map(|(row, text)| {
                let formats = args[1..].iter().filter(|formats| formats.is_valid(row));
                let mut formats = formats.map(|it| it.as_string::<i32>().value(row)).peekable();
                let (Some(text), Some(&first)) = (text, formats.peek()) else { return Ok(None) };
                match formats.find_map(|format| read_as(text, format)) {
                    Some(time) => Ok(Some(time.instant(self.0))),
                    None => exec_err!("{text:?} is not a time in the format {first:?}"),
                }
            });
            timestamps(instants.collect::<Result<_>>()?, call.return_type())
        })
    }
}

fn read_as(text: &str, format: &str) -> Option<Time> {
    if let Some(format) = format.trim_end().strip_suffix(" %Z") {
        let (local, zone) = split_zone(text.trim_end())?;
        return Some(Time::Instant(read_as(local, format)?.instant(zone)));
    }
    let mut parsed = Parsed::new();
    parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    if parsed.offset().is_some() || parsed.timestamp().is_some() {
        return Some(Time::Instant(parsed.to_datetime().ok()?.timestamp_micros()));
    }
    let local = match parsed.hour_mod_12() {
        Some(_) => parsed.to_naive_datetime_with_offset(0).ok()?,
        None => parsed.to_naive_date().ok()?.into(),
    };
    Some(Time::Local(local.and_utc().timestamp_micros()))
}

/// `to_char` of timestamps, in a named zone or else as their type has it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Format(pub(super) Option<TimeZone>);

impl Kernel for Format {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |args| {
            let (times, fixed) = (micros(&args[0])?, fixed_offset(args[0].data_type())?);
            let texts = times.iter().zip(args[1].as_string::<i32>()).map(|(time, format)| {
                let Some((time, format)) = time.zip(format) else { return Ok(None) };
                let time = at_offset(time, self.0.map_or(fixed, |zone| zone.offset_at(time)))?;
                let mut text = String::new();
                match write!(text, "{}", time.format(format)) {
                    Ok(()) => Ok(Some(text)),
                    Err(_) => exec_err!("{format:?} is no format; write one like '%Y-%m-%d %H:%M'"),
                }
            });
            Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
        })
    }
}
