//! Times of day on some days of the week, in a zone.

use std::{collections::BTreeSet, fmt};

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Utc, Weekday};
use schemars::JsonSchema;
use weir_value::TimeZone;

/// When something is due.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Calendar {
    /// A time of day such as `07:00`, or several.
    #[schemars(with = "OneOrMore")]
    pub at: BTreeSet<NaiveTime>,
    /// `weekdays`, or days such as `[mon, thu]`. By default it is every day.
    #[schemars(with = "Option<OneOrMore>")]
    pub days: Vec<Weekday>,
    /// The zone of those times, such as `Europe/Paris`. By default it is UTC.
    #[schemars(with = "Option<String>")]
    pub timezone: TimeZone,
    /// Days to leave out, such as `2026-12-25`.
    #[schemars(with = "Option<Vec<String>>")]
    pub holidays: BTreeSet<NaiveDate>,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes a field")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

/// One time that a [`Calendar`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    /// That time.
    pub at: DateTime<Utc>,
    /// The one before it on the same day, or else the start of that day.
    pub opens_at: DateTime<Utc>,
}

impl Calendar {
    /// The last time that it names, up to `now`.
    pub fn last(&self, now: DateTime<Utc>) -> Option<Deadline> {
        let today = DateTime::from_timestamp_micros(self.timezone.local(now.timestamp_micros()))?;
        let days = std::iter::successors(Some(today.date_naive()), NaiveDate::pred_opt)
            .take(8 + 7 * self.holidays.len());
        let counts =
            |day: &NaiveDate| self.days.contains(&day.weekday()) && !self.holidays.contains(day);
        days.filter(counts).find_map(|day| {
            let instant = |time: &NaiveTime| {
                let local = day.and_time(*time).and_utc().timestamp_micros();
                DateTime::from_timestamp_micros(self.timezone.instants(local)[0])
            };
            let mut passed = self.at.iter().rev().filter_map(instant).filter(|at| *at <= now);
            let at = passed.next()?;
            Some(Deadline { at, opens_at: passed.next().or_else(|| instant(&NaiveTime::MIN))? })
        })
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = Vec::from_iter(self.at.iter().map(|time| time.format("%H:%M").to_string()));
        write!(f, "{} {}", at.join(" and "), self.timezone)?;
        if self.days.len() < 7 {
            write!(
                f,
                " on {}",
                Vec::from_iter(self.days.iter().map(Weekday::to_string)).join(", ")
            )?;
        }
        self.holidays.iter().try_for_each(|day| write!(f, ", not {day}"))
    }
}

#[cfg(test)]
mod tests {
    use crate::Definition;

    /// The last deadline up to `now`, and when its window opened.
    fn last(calendar: &str, now: &str) -> String {
        let text = format!("name: g\nsql: SELECT 1\nschedule: {calendar}");
        let calendar = Definition::parse(&text).unwrap().gold.unwrap().schedule.unwrap();
        let deadline = calendar.last(format!("2026-{now}:00Z").parse().unwrap()).unwrap();
        format!("{} {}", deadline.opens_at.format("%m-%dT%H:%M"), deadline.at.format("%m-%dT%H:%M"))
    }

    #[test]
    fn the_last_deadline_skips_weekends_and_holidays_and_follows_the_clocks() {
        let paris = "{at: '7:00', days: weekdays, timezone: Europe/Paris, holidays: [2026-04-06]}";
        assert_eq!(last(paris, "03-30T04:59"), "03-26T23:00 03-27T06:00");
        assert_eq!(last(paris, "03-30T05:00"), "03-29T22:00 03-30T05:00");
        assert_eq!(last(paris, "04-07T04:00"), "04-02T22:00 04-03T05:00");
        assert_eq!(last("{at: ['18:00', '06:00']}", "03-01T19:00"), "03-01T06:00 03-01T18:00");
        assert_eq!(last("{at: '06:00', days: Monday}", "03-09T05:00"), "03-02T00:00 03-02T06:00");
        let skipped = "{at: '02:30', timezone: Europe/Paris}";
        assert_eq!(last(skipped, "03-29T12:00"), "03-28T23:00 03-29T01:30");
    }
}
