//! `write`, `breaker` and `cutoff`.

use weir_value::{ColumnType, Parser};

use super::value::{Section, Value};
use super::{duration, share};
use crate::keyword::Keyword;
use crate::sql::Scope;
use crate::{Breaker, Cutoff, Write, WriteMode};

pub(super) fn write(section: &mut Section, scope: &Scope, has_key: bool) -> Write {
    let written = section.get("mode");
    let read = written.map_or(Some(WriteMode::default()), Value::keyword);
    if let Some(written) = written.filter(|_| read == Some(WriteMode::Upsert) && !has_key) {
        written.report("an upsert needs to know which rows are the same; add `key`");
    }
    let mut only_for = |wanted: WriteMode, field| {
        let (value, fits) = (section.get(field)?, read.is_none_or(|mode| mode == wanted));
        let misplaced = || format!("this is only for `mode: {}`; remove it", wanted.word());
        value.check(fits.then_some(value).ok_or_else(misplaced))
    };
    let min_share = only_for(WriteMode::Snapshot, "min_share").and_then(|value| value.read(share));
    let mut for_upsert = |field| only_for(WriteMode::Upsert, field);
    let order_by = for_upsert("order_by").and_then(|value| value.read(|name| scope.find(name)));
    let delete_when = for_upsert("delete_when")
        .and_then(|value| value.read(|sql| scope.compile(sql, ColumnType::Bool))?);
    Write {
        mode: read.unwrap_or_default(),
        order_by: order_by.map(|position| scope.columns[position].0.to_owned()),
        delete_when,
        same_name: section.get("same_name").and_then(Value::keyword).unwrap_or_default(),
        min_share: min_share.unwrap_or(Write::default().min_share),
    }
}

pub(super) fn breaker(section: &mut Section) -> Breaker {
    let default = Breaker::default();
    let same_error = section.get("same_error").and_then(|value| value.at_least(0));
    let window = section.get("window").and_then(|value| value.read(duration));
    let min_share = section.get("min_share").and_then(|value| value.read(share));
    Breaker {
        same_error: same_error.unwrap_or(default.same_error),
        window: window.unwrap_or(default.window),
        min_share: min_share.unwrap_or(default.min_share),
    }
}

pub(super) fn cutoff(section: &mut Section, scope: &Scope) -> Option<Cutoff> {
    let column = section.need("column").and_then(|value| {
        value.read(|name| match scope.columns[scope.find(name)?] {
            (name, Some(other)) if !other.is_temporal() => {
                Err(format!("{name} is of type {other}; name a date or timestamp column"))
            }
            (name, _) => Ok(name.to_owned()),
        })
    });
    let value = section.need("before")?;
    let before = value.read(|text| {
        // Days are compared as text, which needs this one spelling.
        let iso = text.len() == 10 && text.as_bytes()[4] == b'-';
        let valid = iso && Parser::default().date(text.as_bytes()).is_ok();
        valid
            .then(|| text.to_owned())
            .ok_or_else(|| format!("{text:?} is not a day; write it like 2026-04-01"))
    })?;
    Cutoff::new(column?, before, |sql| value.check(scope.compile(sql, ColumnType::Bool))?)
}
