//! Writes a cell's value as text, so that it is typed and validated like any other.

use calamine::{DataRef, ExcelDateTime};

use super::look::{self, Look};
use crate::block::Kind;

/// The day after 9999-12-31, as Excel counts.
const LAST_SERIAL: f64 = 2_958_466.0;
/// A spreadsheet shows zeros for digits past the fifteenth.
const CODE_BOUND: f64 = 1e15;

/// Stands for a formula whose result was not saved.
pub(crate) const NO_RESULT: &str = "#NO_RESULT";

pub(super) fn render(value: &DataRef, look: Option<&Look>) -> (Kind, String) {
    match value {
        _ if look == Some(&Look::NoResult) => (Kind::SheetError, NO_RESULT.to_owned()),
        DataRef::Empty => (Kind::Missing, String::new()),
        DataRef::Int(number) => render_number(*number as f64, look),
        DataRef::Float(number) => render_number(*number, look),
        DataRef::String(text) => (Kind::Text, text.clone()),
        DataRef::SharedString(text) => (Kind::Text, (*text).to_owned()),
        DataRef::Bool(value) => (Kind::Bool, value.to_string()),
        DataRef::DateTime(moment) => render_moment(moment),
        DataRef::DateTimeIso(text) => (Kind::Moment, text.trim_end_matches("T00:00:00").to_owned()),
        DataRef::DurationIso(text) => (Kind::Text, duration(text).unwrap_or_else(|| text.clone())),
        DataRef::Error(error) => (Kind::SheetError, error.to_string()),
    }
}

fn render_number(number: f64, look: Option<&Look>) -> (Kind, String) {
    match look {
        Some(Look::Code(pieces))
            if number.fract() == 0.0 && (0.0..CODE_BOUND).contains(&number) =>
        {
            (Kind::SheetCode, look::show(pieces, number as u64))
        }
        Some(Look::Amount(currency)) => (Kind::SheetAmount, format!("{number} {currency}")),
        _ => (Kind::SheetNumber, number.to_string()),
    }
}

/// The number and the currency in the text of a [`Kind::SheetAmount`].
pub(crate) fn split_amount(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn render_moment(moment: &ExcelDateTime) -> (Kind, String) {
    let serial = moment.as_f64();
    // calamine clamps these to the nearest date that Excel has.
    if !(0.0..LAST_SERIAL).contains(&serial) {
        return (Kind::SheetNumber, serial.to_string());
    }
    if moment.is_duration() || serial < 1.0 {
        return (Kind::Text, elapsed(serial * 86_400.0));
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let time = clock(hour.into(), minute.into(), second.into(), milli.into());
    (Kind::Moment, if time == "00:00:00" { date } else { format!("{date}T{time}") })
}

/// `PT14H30M00S`, which is how ods holds a time, as `14:30:00`.
fn duration(text: &str) -> Option<String> {
    let (hours, rest) = text.strip_prefix("PT")?.strip_suffix('S')?.split_once('H')?;
    let (minutes, seconds) = rest.split_once('M')?;
    let [hours, minutes, seconds] = [hours, minutes, seconds].map(|part| part.parse::<f64>().ok());
    Some(elapsed(hours? * 3600.0 + minutes? * 60.0 + seconds?))
}

fn elapsed(seconds: f64) -> String {
    let millis = (seconds * 1000.0).round() as u64;
    let seconds = millis / 1000;
    clock(seconds / 3600, seconds / 60 % 60, seconds % 60, millis % 1000)
}

fn clock(hour: u64, minute: u64, second: u64, milli: u64) -> String {
    match milli {
        0 => format!("{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}
