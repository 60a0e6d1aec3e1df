//! Times written as a count since 1970.

use chrono::{DateTime, NaiveDate, NaiveTime};

use super::{Moment, TIMESTAMP_RANGE, TimeZone, Zone};
use crate::{ColumnType, Convention, Failure, number};

/// The unit of a count since 1970-01-01 00:00 UTC. It is never guessed from a number's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochUnit {
    /// Days of the calendar, which are the same in every zone.
    Days,
    /// Seconds.
    Seconds,
    /// Thousandths of a second.
    Milliseconds,
    /// Millionths of a second.
    Microseconds,
    /// Billionths of a second.
    Nanoseconds,
}

impl EpochUnit {
    /// Gives `None` if `text` is not a number.
    pub(crate) fn read(
        self,
        text: &str,
        convention: Convention,
        zone: TimeZone,
    ) -> Option<Result<Moment, Failure>> {
        let scale = match self {
            Self::Days => return day(text, convention),
            Self::Seconds => 9,
            Self::Milliseconds => 6,
            Self::Microseconds => 3,
            Self::Nanoseconds => 0,
        };
        Some(match number::exact(text.as_bytes(), convention, ColumnType::Timestamp, scale, Some) {
            Ok(nanos) => moment(nanos, zone).ok_or(Failure::YearOutOfRange),
            Err(Failure::TooPrecise { .. }) => Err(Failure::SubMicrosecond),
            Err(Failure::OutOfRange(_)) => Err(Failure::YearOutOfRange),
            Err(Failure::NotNumber) => return None,
            Err(other) => Err(other),
        })
    }
}

fn day(text: &str, convention: Convention) -> Option<Result<Moment, Failure>> {
    Some(match number::exact(text.as_bytes(), convention, ColumnType::Date, 0, Some) {
        Ok(days) => {
            let date = i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days);
            date.map(|date| Moment { date, nanos: 0, zone: None }).ok_or(Failure::YearOutOfRange)
        }
        Err(Failure::TooPrecise { .. }) => Err(Failure::NotOnCalendar),
        Err(Failure::OutOfRange(_)) => Err(Failure::YearOutOfRange),
        Err(Failure::NotNumber) => return None,
        Err(other) => Err(other),
    })
}

/// The instant as a clock in `zone` shows it, which is what decides whether it is a whole day.
fn moment(nanos: i128, zone: TimeZone) -> Option<Moment> {
    let (micros, finer) = (nanos.div_euclid(1000), nanos.rem_euclid(1000) as i64);
    let micros = i64::try_from(micros).ok().filter(|micros| TIMESTAMP_RANGE.contains(micros))?;
    let local = DateTime::from_timestamp_micros(zone.local(micros))?;
    Some(Moment {
        date: local.date_naive(),
        nanos: (local.time() - NaiveTime::MIN).num_nanoseconds()? + finer,
        zone: Some(Zone::Offset(zone.offset_at(micros))),
    })
}
