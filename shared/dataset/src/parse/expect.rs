//! `expect`, and the calendars that it and a gold dataset's `schedule` have.

use chrono::{NaiveDate, NaiveTime, Weekday};
use weir_value::{ColumnType, TimeZone};

use super::duration;
use super::value::{Section, Value};
use crate::sql::Scope;
use crate::{Calendar, Expectation};

pub(super) fn expectations(items: &[Value], scope: &Scope) -> Vec<Expectation> {
    let read = |item: &Value| {
        let found = item.section(|section| expectation(section, scope))?;
        let has_subject = found.column.is_some() || found.folder.is_some();
        item.check(match &found {
            Expectation { column: Some(_), folder: Some(_), .. } => {
                Err("it has both `column` and `folder`; make two items of it".into())
            }
            Expectation { within: None, by: None, .. } => {
                Err("say when data should come, with `within: 1d` or `by: {at: \"07:00\"}`".into())
            }
            _ if !has_subject && !found.values.is_empty() => {
                Err("say what the `values` are of, with `column` or `folder`".into())
            }
            _ if found.values.len() > Expectation::MOST_VALUES => {
                Err(format!("list no more than {} values", Expectation::MOST_VALUES))
            }
            _ => Ok::<_, String>(found),
        })
    };
    items.iter().filter_map(read).collect()
}

fn expectation(section: &mut Section, scope: &Scope) -> Expectation {
    let column = section.get("column").and_then(|value| {
        value.read(|name| match scope.columns[scope.find(name)?] {
            (name, None | Some(ColumnType::String | ColumnType::Int32 | ColumnType::Int64)) => {
                Ok(name.to_owned())
            }
            (name, Some(other)) => {
                Err(format!("{name} is of type {other}; use a string or an integer column"))
            }
        })
    });
    let is_integer = |(name, column_type): &(&str, Option<ColumnType>)| {
        column.as_deref() == Some(name) && column_type.is_some_and(ColumnType::is_number)
    };
    let read = |text: &str| match scope.columns.iter().any(is_integer) {
        true => text
            .parse::<i64>()
            .map(|it| it.to_string())
            .map_err(|_| format!("{text:?} is not an integer, so no row can have it; correct it")),
        false => Ok(text.to_owned()),
    };
    Expectation {
        values: section.items("values").iter().filter_map(|value| value.read(read)).collect(),
        column,
        folder: section.get("folder").and_then(|value| value.at_least(1)),
        // A mistake in either is reported once, and not again as if it were missing.
        within: section.get("within").map(|value| value.read(duration).unwrap_or_default()),
        by: section.get("by").map(calendar),
    }
}

pub(super) fn calendar(value: Value) -> Calendar {
    let mut calendar =
        Calendar { at: [].into(), days: Vec::new(), timezone: TimeZone::UTC, holidays: [].into() };
    if value.is_text() {
        value.report("write it like {at: \"07:00\", days: weekdays, timezone: Europe/Paris}");
        return calendar;
    }
    value.section(|section| {
        let at = section.need("at").map(|at| (at, at.one_or_more()));
        if let Some((at, _)) = at.as_ref().filter(|(_, times)| times.is_empty()) {
            at.report("give at least one time");
        }
        calendar.at =
            at.iter().flat_map(|(_, times)| times).filter_map(|it| it.read(time)).collect();
        let given = section.get("days");
        let named = given.map(Value::one_or_more).unwrap_or_default();
        if let Some(given) = given.filter(|_| named.is_empty()) {
            given.report("give at least one day, or remove it for every day");
        }
        let named = Vec::from_iter(named.iter().filter_map(|it| it.read(days)).flatten());
        calendar.days = week().filter(|day| named.is_empty() || named.contains(day)).collect();
        let zone = section.get("timezone").and_then(|value| value.read(super::source::timezone));
        calendar.timezone = zone.unwrap_or(TimeZone::UTC);
        calendar.holidays =
            section.items("holidays").iter().filter_map(|it| it.read(day)).collect();
    });
    calendar
}

fn week() -> impl Iterator<Item = Weekday> {
    std::iter::successors(Some(Weekday::Mon), |day| Some(day.succ())).take(7)
}

fn time(text: &str) -> Result<NaiveTime, String> {
    NaiveTime::parse_from_str(text, "%H:%M")
        .map_err(|_| format!("{text:?} is not a time of day; write it like 07:00 or 18:30"))
}

fn days(text: &str) -> Result<Vec<Weekday>, String> {
    match text.parse() {
        Ok(day) => Ok(vec![day]),
        Err(_) if text.eq_ignore_ascii_case("weekdays") => Ok(week().take(5).collect()),
        Err(_) => Err(format!("{text:?} is not a day; write weekdays, or a list like [mon, thu]")),
    }
}

fn day(text: &str) -> Result<NaiveDate, String> {
    text.parse().map_err(|_| format!("{text:?} is not a date; write it like 2026-12-25"))
}
