//! Dates as people write them, with or without a time.

use chrono::{Datelike, Month, NaiveDate, Weekday};

use super::cursor::Cursor;
use super::{Moment, clock};
use crate::{Ambiguity, DateOrder, Failure};

/// A date in parts, of which the day and month may still have to be told apart.
enum Written {
    Known { year: i32, month: u32, day: u32 },
    EitherOrder { first: u32, second: u32, year: i32 },
    ShortYear,
}

/// One of a date's three parts.
#[derive(Clone, Copy)]
enum Part {
    /// Four digits.
    Year(i32),
    /// One or two digits.
    Small(u32),
    Month(u32),
}

/// Reads `text`, or gives `None` if it has the shape of no date.
pub(crate) fn spelled(text: &str, order: Option<DateOrder>) -> Option<Result<Moment, Failure>> {
    let mut cursor = Cursor(text);
    let weekday = weekday(&mut cursor);
    if let Some(usual) = weekday.and_then(|_| year_before_time(text)) {
        return spelled(&usual, order);
    }
    let written = date(&mut cursor)?;
    let (mut nanos, mut zone) = (Ok(0), None);
    if !cursor.is_done() {
        cursor.skip(&[","]);
        cursor.spaces();
        cursor.skip(&["at ", "t", "_", ":"]);
        nanos = clock::time(&mut cursor)?;
        cursor.spaces();
        if !cursor.is_done() {
            zone = Some(clock::zone(cursor)?);
        }
    }
    Some(written.resolve(order).and_then(|date| {
        if weekday.is_some_and(|weekday| weekday != date.weekday()) {
            return Err(Failure::NotOnCalendar);
        }
        Ok(Moment { date, nanos: nanos?, zone: zone.transpose()? })
    }))
}

/// Puts `Tue Mar 31 14:30:00 +0200 2026`, as C and its heirs write it, in the usual order.
fn year_before_time(text: &str) -> Option<String> {
    let words: Vec<_> = text.split_whitespace().take(7).collect();
    let (date, time, year, zone) = match words[..] {
        [_, _, _, time, year] => (&words[..3], time, year, ""),
        [_, _, _, time, year, zone] if zone.starts_with(['+', '-']) => {
            (&words[..3], time, year, zone)
        }
        [_, _, _, time, zone, year] => (&words[..3], time, year, zone),
        _ => return None,
    };
    let is_year = year.len() == 4 && year.bytes().all(|byte| byte.is_ascii_digit());
    let usual = || format!("{} {year} {time} {zone}", date.join(" ")).trim_end().to_owned();
    (is_year && time.contains(':')).then(usual)
}

/// The order that `text` must be in, if it is a date in only one.
pub(crate) fn evidence(text: &str) -> Option<DateOrder> {
    let reads_as = |order| matches!(spelled(text, Some(order)), Some(Ok(_)));
    match (reads_as(DateOrder::DayFirst), reads_as(DateOrder::MonthFirst)) {
        (true, false) => Some(DateOrder::DayFirst),
        (false, true) => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

impl Written {
    fn resolve(self, order: Option<DateOrder>) -> Result<NaiveDate, Failure> {
        let (first, second, year) = match self {
            Self::ShortYear => return Err(Failure::TwoDigitYear),
            Self::Known { year, month, day } => {
                return NaiveDate::from_ymd_opt(year, month, day).ok_or(Failure::NotOnCalendar);
            }
            Self::EitherOrder { first, second, year } => (first, second, year),
        };
        let day_first = NaiveDate::from_ymd_opt(year, second, first);
        let month_first = NaiveDate::from_ymd_opt(year, first, second);
        match (order, day_first, month_first) {
            (_, None, None) => Err(Failure::NotOnCalendar),
            (Some(order @ DateOrder::DayFirst), date, _)
            | (Some(order @ DateOrder::MonthFirst), _, date) => {
                date.ok_or(Failure::WrongDateOrder(order))
            }
            (None, Some(one), Some(other)) if one != other => {
                Err(Failure::Ambiguous(Ambiguity::DateOrder))
            }
            (None, Some(date), _) | (None, _, Some(date)) => Ok(date),
        }
    }
}

fn weekday(cursor: &mut Cursor) -> Option<Weekday> {
    let mut ahead = *cursor;
    let weekday = ahead.letters().parse().ok()?;
    ahead.skip(&[".,", ",", "."]);
    ahead.spaces();
    *cursor = ahead;
    Some(weekday)
}

fn date(cursor: &mut Cursor) -> Option<Written> {
    if let Some(written) = compact(cursor) {
        return Some(written);
    }
    let first = part(cursor)?;
    let one_separator = separator(cursor);
    let second = part(cursor)?;
    let alike = separator(cursor) == one_separator && one_separator != Some(",");
    Some(match (first, second, part(cursor)?) {
        (Part::Year(year), Part::Small(month), Part::Small(day)) if alike => {
            Written::Known { year, month, day }
        }
        (Part::Small(first), Part::Small(second), Part::Year(year)) if alike => {
            Written::EitherOrder { first, second, year }
        }
        (Part::Year(year), Part::Month(month), Part::Small(day))
        | (Part::Small(day), Part::Month(month), Part::Year(year))
        | (Part::Month(month), Part::Small(day), Part::Year(year)) => {
            Written::Known { year, month, day }
        }
        (Part::Small(_), Part::Small(_), Part::Small(_)) if alike => Written::ShortYear,
        (Part::Small(_), Part::Month(_), Part::Small(_))
        | (Part::Month(_), Part::Small(_), Part::Small(_)) => Written::ShortYear,
        _ => return None,
    })
}

/// Reads the date of `20260331`, `202603311430` or `20260331143000`.
fn compact(cursor: &mut Cursor) -> Option<Written> {
    let digits = { *cursor }.digits();
    // Twelve digits are also how milliseconds since 1970 look, up to 2001.
    let recent = digits.starts_with("19") || digits.starts_with("20");
    if !(matches!(digits.len(), 8 | 14) || (digits.len() == 12 && recent)) {
        return None;
    }
    cursor.0 = &cursor.0[8..];
    Some(Written::Known {
        year: digits[..4].parse().ok()?,
        month: digits[4..6].parse().ok()?,
        day: digits[6..8].parse().ok()?,
    })
}

fn part(cursor: &mut Cursor) -> Option<Part> {
    let digits = cursor.digits();
    match digits.len() {
        0 => {
            let name = cursor.letters();
            let name = if name.eq_ignore_ascii_case("sept") { "sep" } else { name };
            Some(Part::Month(name.parse::<Month>().ok()?.number_from_month()))
        }
        1 | 2 => {
            cursor.skip(&["st", "nd", "rd", "th"]);
            Some(Part::Small(digits.parse().ok()?))
        }
        4 => Some(Part::Year(digits.parse().ok()?)),
        _ => None,
    }
}

/// Skips what stands between two parts, and gives its punctuation.
fn separator(cursor: &mut Cursor) -> Option<&'static str> {
    cursor.spaces();
    let mark = ["-", "/", ".", ","].into_iter().find(|mark| cursor.skip(&[mark]));
    cursor.spaces();
    mark
}
