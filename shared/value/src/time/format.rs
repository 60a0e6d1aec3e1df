//! Declared formats, such as `%d/%m/%Y`.
//!
//! chrono reads each directive. It is more forgiving than a declared format may be (it takes `26`
//! for the year 26, and skips zone names), so the directives are fed to it one at a time.

use std::fmt::{self, Write};
use std::iter;
use std::str::FromStr;

use chrono::format::{
    Fixed, Item, Numeric, ParseError, ParseErrorKind, Parsed, StrftimeItems, parse_and_remainder,
};
use chrono::{DateTime, Timelike};

use super::cursor::Cursor;
use super::{Moment, Zone, clock, fraction_nanos, nanos_of};
use crate::Failure;

/// The one spelling that a column's dates or timestamps may have, in `strftime` directives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DateFormat {
    text: String,
    items: Vec<Item<'static>>,
}

/// Why a text is not a [`DateFormat`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} {cause}; write it like \"%d/%m/%Y\" or \"%Y-%m-%d %H:%M:%S\"")]
pub struct InvalidFormat {
    text: String,
    cause: &'static str,
}

impl FromStr for DateFormat {
    type Err = InvalidFormat;

    fn from_str(text: &str) -> Result<Self, InvalidFormat> {
        let invalid = |cause| InvalidFormat { text: text.to_owned(), cause };
        let items = StrftimeItems::new(text.trim()).parse_to_owned();
        let items = items.map_err(|_| invalid("has an unknown directive"))?;
        let numbers: Vec<_> = items.iter().filter_map(numeric).collect();
        if numbers.contains(&&Numeric::Timestamp) {
            return Err(invalid("has %s, for which there is `epoch: seconds`"));
        }
        if (1..numbers.len()).any(|at| numbers[..at].contains(&numbers[at])) {
            return Err(invalid("has a directive twice (%m is the month, %M the minute)"));
        }
        let format = Self { text: text.to_owned(), items };
        // A format that cannot read what it writes would reject every row.
        let mut sample = String::new();
        let written = DateTime::UNIX_EPOCH.format_with_items(format.items.iter());
        if write!(sample, "{written}").is_err() || format.read(sample.trim()).is_err() {
            return Err(invalid(
                "does not spell out a date or time (%m is the month, %M the minute, %I needs %p)",
            ));
        }
        Ok(format)
    }
}

impl fmt::Display for DateFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl DateFormat {
    pub(crate) fn read(&self, text: &str) -> Result<Moment, Failure> {
        let mut cursor = Cursor(text);
        let mut parsed = Parsed::new();
        let (mut fraction, mut zone) = (0, None);
        for (at, item) in self.items.iter().enumerate() {
            match item {
                Item::Numeric(Numeric::Nanosecond, _) => fraction = read_fraction(&mut cursor)?,
                Item::Fixed(
                    Fixed::Nanosecond
                    | Fixed::Nanosecond3
                    | Fixed::Nanosecond6
                    | Fixed::Nanosecond9,
                ) => {
                    if cursor.skip(&["."]) {
                        fraction = read_fraction(&mut cursor)?;
                    }
                }
                Item::Fixed(
                    Fixed::TimezoneOffset
                    | Fixed::TimezoneOffsetColon
                    | Fixed::TimezoneOffsetDoubleColon
                    | Fixed::TimezoneOffsetTripleColon,
                ) => zone = Some(clock::offset(&mut cursor).ok_or(Failure::FormatMismatch)?),
                Item::Fixed(Fixed::TimezoneName) => {
                    let named = clock::zone_name(&mut cursor).ok_or(Failure::FormatMismatch)?;
                    zone = Some(zone.map_or(named, Ok)?);
                }
                Item::OwnedSpace(_) | Item::Space(_) => {
                    cursor.spaces().then_some(()).ok_or(Failure::FormatMismatch)?;
                }
                _ => {
                    let rest = parse_and_remainder(&mut parsed, cursor.0, iter::once(item))
                        .map_err(failure)?;
                    let taken = &cursor.0[..cursor.0.len() - rest.len()];
                    if !self.is_whole(at, taken) {
                        return Err(Failure::FormatMismatch);
                    }
                    if ["Z", "UTC", "GMT"].iter().any(|utc| taken.ends_with(utc)) {
                        zone = Some(Zone::Offset(0));
                    }
                    cursor.0 = rest;
                }
            }
        }
        if !cursor.is_done() {
            return Err(Failure::FormatMismatch);
        }
        let zone = zone.or(parsed.offset().map(Zone::Offset));
        complete(&mut parsed).map_err(failure)?;
        let time = parsed.to_naive_time().map_err(failure)?;
        // chrono holds a leap second as more than a second's worth of nanoseconds.
        let second = time.second() + time.nanosecond() / 1_000_000_000;
        let nanos = nanos_of(time.hour(), time.minute(), second).ok_or(Failure::NotOnCalendar)?;
        let nanos = nanos + fraction + i64::from(time.nanosecond());
        Ok(Moment { date: parsed.to_naive_date().map_err(failure)?, nanos, zone })
    }

    /// Whether `taken` has all the digits that the directive at `at` needs.
    ///
    /// A leading zero may be left out, unless that blurs where the next or last number starts.
    fn is_whole(&self, at: usize, taken: &str) -> bool {
        let is_number = |at: usize| self.items.get(at).and_then(numeric).is_some();
        let touches_number = is_number(at + 1) || at.checked_sub(1).is_some_and(is_number);
        let width = match numeric(&self.items[at]) {
            Some(Numeric::Year | Numeric::IsoYear) => 4,
            Some(Numeric::YearMod100 | Numeric::IsoYearMod100) => 2,
            Some(Numeric::Ordinal) if touches_number => 3,
            Some(
                Numeric::Month
                | Numeric::Day
                | Numeric::Hour
                | Numeric::Hour12
                | Numeric::Minute
                | Numeric::Second,
            ) if touches_number => 2,
            _ => return true,
        };
        taken.len() == width && taken.bytes().all(|byte| byte.is_ascii_digit())
    }
}

fn numeric<'a>(item: &'a Item) -> Option<&'a Numeric> {
    match item {
        Item::Numeric(numeric, _) => Some(numeric),
        _ => None,
    }
}

fn read_fraction(cursor: &mut Cursor) -> Result<i64, Failure> {
    match cursor.digits() {
        "" => Err(Failure::FormatMismatch),
        digits => Ok(fraction_nanos(digits.as_bytes())),
    }
}

/// A format that stops at a month, a day or an hour means the start of it.
fn complete(parsed: &mut Parsed) -> Result<(), ParseError> {
    let has_hour = parsed.hour_mod_12().is_some();
    if parsed.minute().is_none() && parsed.second().is_none() {
        parsed.set_minute(0)?;
        if !has_hour {
            parsed.set_hour(0)?;
        }
    }
    let has_day =
        parsed.day().is_some() || parsed.ordinal().is_some() || parsed.weekday().is_some();
    if parsed.month().is_some() && !has_day && !has_hour {
        parsed.set_day(1)?;
    }
    Ok(())
}

fn failure(error: ParseError) -> Failure {
    match error.kind() {
        ParseErrorKind::Impossible => Failure::NotOnCalendar,
        _ => Failure::FormatMismatch,
    }
}
