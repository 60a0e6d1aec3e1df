//! Dates and timestamps. Each way of writing one yields a [`Moment`], which becomes the value.

mod clock;
mod cursor;
mod epoch;
mod format;
mod iso;
mod spelling;
#[cfg(test)]
mod tests;
mod zone;

use std::ops::RangeInclusive;

use chrono::NaiveDate;

pub use self::epoch::EpochUnit;
pub use self::format::{DateFormat, InvalidFormat};
pub(crate) use self::iso::iso;
pub(crate) use self::spelling::{evidence, spelled};
pub use self::zone::TimeZone;
use crate::Failure;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
const NANOS_PER_MICRO: i64 = 1_000;
const NANOS_PER_DAY: i64 = MICROS_PER_DAY * NANOS_PER_MICRO;

/// The dates that every table reader can hold, years 1 to 9999, as days since 1970.
pub const DATE_RANGE: RangeInclusive<i32> = -719_162..=2_932_896;

/// The instants of [`DATE_RANGE`] in UTC, as microseconds since 1970.
pub const TIMESTAMP_RANGE: RangeInclusive<i64> = *DATE_RANGE.start() as i64 * MICROS_PER_DAY
    ..=(*DATE_RANGE.end() as i64 + 1) * MICROS_PER_DAY - 1;

/// A day and a time of day as they were written.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    date: NaiveDate,
    /// Since midnight.
    nanos: i64,
    zone: Option<Zone>,
}

#[derive(Clone, Copy)]
enum Zone {
    /// Seconds east of Greenwich.
    Offset(i32),
    Named(TimeZone),
}

impl Zone {
    /// No place has been more than 18 hours from Greenwich.
    #[inline]
    fn offset(west: bool, hours: u32, minutes: u32, seconds: u32) -> Option<Self> {
        (hours <= 18 && minutes < 60 && seconds < 60).then(|| {
            let seconds = (hours * 3600 + minutes * 60 + seconds).cast_signed();
            Self::Offset(if west { -seconds } else { seconds })
        })
    }
}

impl Moment {
    #[inline(always)]
    pub(crate) fn to_date(self) -> Result<i32, Failure> {
        let days = self.date.to_epoch_days();
        if !DATE_RANGE.contains(&days) {
            return Err(Failure::YearOutOfRange);
        }
        if self.nanos == 0 { Ok(days) } else { Err(Failure::TimeInDate) }
    }

    /// `cuts` says that digits past the microsecond may go.
    #[inline(always)]
    pub(crate) fn to_timestamp(self, default_zone: TimeZone, cuts: bool) -> Result<i64, Failure> {
        if !cuts && self.nanos % NANOS_PER_MICRO != 0 {
            return Err(Failure::SubMicrosecond);
        }
        let micros = self.nanos / NANOS_PER_MICRO;
        let local = i64::from(self.date.to_epoch_days()) * MICROS_PER_DAY + micros;
        let utc = match self.zone.unwrap_or(Zone::Named(default_zone)) {
            Zone::Offset(seconds) => local - i64::from(seconds) * MICROS_PER_SECOND,
            Zone::Named(zone) => zone.instant(local)?,
        };
        if TIMESTAMP_RANGE.contains(&utc) { Ok(utc) } else { Err(Failure::YearOutOfRange) }
    }
}

/// Nanoseconds since midnight, if a clock can show this time. A leap second has no such count.
#[inline]
fn nanos_of(hour: u32, minute: u32, second: u32) -> Option<i64> {
    (hour < 24 && minute < 60 && second < 60).then(|| {
        i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND * NANOS_PER_MICRO
    })
}

/// The digits after a second's decimal mark, as nanoseconds. Finer ones set the last bit, so that
/// the result still shows that it is no whole microsecond.
#[inline]
fn fraction_nanos(digits: &[u8]) -> i64 {
    const SCALES: [i64; 10] =
        [1_000_000_000, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let (kept, finer) = digits.split_at(digits.len().min(9));
    let value = kept.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    (value * SCALES[kept.len()]) | i64::from(finer.iter().any(|&digit| digit != b'0'))
}
