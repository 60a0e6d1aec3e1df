//! Times of day and their zones, as people write them.

use super::cursor::Cursor;
use super::{NANOS_PER_DAY, Zone, fraction_nanos, nanos_of};
use crate::Failure;

/// Reads `14:30`, `14:30:05.25`, `14.30.05`, `143005`, `2:30 PM` or `2pm`, as nanoseconds.
pub(super) fn time(cursor: &mut Cursor) -> Option<Result<i64, Failure>> {
    let first = cursor.digits();
    let (hour, minute, second) = if first.len() > 2 {
        compact(first)?
    } else if cursor.skip(&[":"]) {
        let minute = cursor.two_digits()?;
        let second = if cursor.skip(&[":"]) { Some(cursor.two_digits()?) } else { None };
        (first.parse().ok()?, Some(minute), second)
    } else if cursor.skip(&["."]) {
        // Without its seconds, `14.30` could be a decimal number of hours.
        let minute = cursor.two_digits()?;
        cursor.skip(&["."]).then_some(())?;
        (first.parse().ok()?, Some(minute), Some(cursor.two_digits()?))
    } else {
        (first.parse().ok()?, None, None)
    };
    let fraction = if second.is_some() && cursor.skip(&[".", ","]) {
        Some(cursor.digits()).filter(|digits| !digits.is_empty())?
    } else {
        ""
    };
    let hour = match afternoon(cursor) {
        Some(_) if !(1..=12).contains(&hour) => return Some(Err(Failure::NotOnCalendar)),
        Some(afternoon) => hour % 12 + if afternoon { 12 } else { 0 },
        None => minute.map(|_| hour)?,
    };
    let fraction = fraction_nanos(fraction.as_bytes());
    Some(match (hour, minute.unwrap_or(0), second.unwrap_or(0), fraction) {
        (24, 0, 0, 0) => Ok(NANOS_PER_DAY),
        (hour, minute, second, _) => {
            nanos_of(hour, minute, second).map(|it| it + fraction).ok_or(Failure::NotOnCalendar)
        }
    })
}

/// Splits `HHMM` or `HHMMSS`.
fn compact(digits: &str) -> Option<(u32, Option<u32>, Option<u32>)> {
    let pair = |at: usize| digits.get(at..at + 2)?.parse().ok();
    matches!(digits.len(), 4 | 6).then_some((pair(0)?, pair(2), pair(4)))
}

/// Reads AM or PM if it comes next.
fn afternoon(cursor: &mut Cursor) -> Option<bool> {
    let mut ahead = *cursor;
    ahead.spaces();
    let afternoon = ahead.skip(&["pm", "p.m."]);
    // `America/Lima` also starts with AM.
    if !(afternoon || ahead.skip(&["am", "a.m."])) || !{ ahead }.letters().is_empty() {
        return None;
    }
    *cursor = ahead;
    Some(afternoon)
}

/// Reads all that follows a time: an offset or a zone, and any remark on the offset.
pub(super) fn zone(mut cursor: Cursor) -> Option<Result<Zone, Failure>> {
    let mut ahead = cursor;
    if let Some(offset) = offset(&mut ahead) {
        // As in `+01:00[Europe/Paris]`, `GMT+0100 (Central European Time)` and `+0100 CET`.
        let spaced = ahead.spaces();
        let within = |open, close| ahead.0.starts_with(open) && ahead.0.ends_with(close);
        let is_zone_name = spaced
            && (3..=5).contains(&ahead.0.len())
            && ahead.0.bytes().all(|byte| byte.is_ascii_uppercase());
        if ahead.is_done() || within('[', ']') || within('(', ')') || is_zone_name {
            return Some(Ok(offset));
        }
    }
    let zone = zone_name(&mut cursor)?;
    cursor.is_done().then_some(zone)
}

/// Reads `Z`, `UTC`, `+2`, `+02`, `+0200`, `+02:00` or `GMT+2`.
pub(super) fn offset(cursor: &mut Cursor) -> Option<Zone> {
    if cursor.skip(&["z"]) {
        return Some(Zone::Offset(0));
    }
    let named = cursor.skip(&["utc", "gmt", "ut"]);
    let mut ahead = *cursor;
    ahead.spaces();
    let west = ahead.skip(&["-", "\u{2212}"]);
    if !west && !ahead.skip(&["+"]) {
        return named.then_some(Zone::Offset(0));
    }
    *cursor = ahead;
    let digits = cursor.digits();
    let (hours, minutes, seconds) = if digits.len() > 2 {
        compact(digits)?
    } else {
        let mut next = || if cursor.skip(&[":"]) { cursor.two_digits() } else { Some(0) };
        (digits.parse().ok()?, Some(next()?), Some(next()?))
    };
    Zone::offset(west, hours, minutes.unwrap_or(0), seconds.unwrap_or(0))
}

/// Reads `UTC` or `Europe/Paris`. An abbreviation fails: `CST` is in Chicago, Havana and Beijing.
pub(super) fn zone_name(cursor: &mut Cursor) -> Option<Result<Zone, Failure>> {
    if !cursor.0.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    let name = cursor.take_while(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c));
    if matches!(name, "Z" | "UTC" | "GMT") {
        Some(Ok(Zone::Offset(0)))
    } else if name.contains('/') {
        Some(name.parse().map(Zone::Named))
    } else {
        name.bytes().all(|byte| byte.is_ascii_uppercase()).then_some(Err(Failure::UnknownZone))
    }
}
