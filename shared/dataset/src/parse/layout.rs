//! `key` and `partition_by`.

use weir_value::ColumnType;

use super::value::Value;
use crate::keyword::Keyword;
use crate::sql::Scope;
use crate::{DatePart, Partition};

pub(super) fn key(items: &[Value], scope: &Scope) -> Vec<String> {
    let mut key = Vec::new();
    for item in items {
        let Some(name) = item.read(|name| single_values(name, scope)) else { continue };
        if key.contains(&name) {
            item.report(format!("{name:?} is listed twice; keep only one"));
        }
        key.push(name);
    }
    key
}

/// The declared name of a column that rows can be compared by.
fn single_values(name: &str, scope: &Scope) -> Result<String, String> {
    match scope.columns[scope.find(name)?] {
        (name, Some(nested)) if nested.is_nested() => Err(format!(
            "{name} is of type {nested}; give the part that counts a column of its own, with `path`"
        )),
        (name, _) => Ok(name.to_owned()),
    }
}

pub(super) fn partitions(items: &[Value], scope: &Scope) -> Vec<Partition> {
    let mut partitions: Vec<Partition> = Vec::new();
    for item in items {
        let Some(partition) = item.read(|text| partition(text, scope)) else { continue };
        if partitions.iter().any(|earlier| earlier.name() == partition.name()) {
            item.report(format!("there is already a partition {:?}; keep one", partition.name()));
        } else {
            partitions.push(partition);
        }
    }
    let plain = partitions.iter().filter(|partition| partition.part.is_none()).count();
    if let Some(last) = items.last()
        && plain > 0
        && plain == scope.columns.len()
    {
        last.report("every column is a partition; leave at least one out");
    }
    partitions
}

fn partition(text: &str, scope: &Scope) -> Result<Partition, String> {
    let (part, name) = match text.trim().strip_suffix(')').and_then(|call| call.split_once('(')) {
        Some((function, name)) => {
            let part = DatePart::from_word(&function.trim().to_lowercase()).ok_or_else(|| {
                format!("{text:?} is not allowed; use a column, or year(), month() or day() of one")
            })?;
            (Some(part), name)
        }
        None => (None, text),
    };
    let (column, column_type) = scope.columns[scope.find(name.trim())?];
    match (part, column_type) {
        (Some(part), _) if scope.find(part.name()).is_ok() => Err(format!(
            "{text} adds a column {:?}, which is already declared; rename the declared column, \
             and keep its old name in `aliases`",
            part.name()
        )),
        (Some(_), Some(other)) if !other.is_temporal() => {
            Err(format!("{text} needs a date or timestamp, but {column} is of type {other}"))
        }
        (None, Some(ColumnType::Timestamp)) => Err(format!(
            "a timestamp cannot be a partition; use year({column}), month({column}) or day({column})"
        )),
        (
            None,
            Some(
                other @ (ColumnType::Float64
                | ColumnType::Decimal { .. }
                | ColumnType::Json
                | ColumnType::Binary
                | ColumnType::Nested(_)),
            ),
        ) => Err(format!(
            "{column} is of type {other}, which cannot be a partition; use a string, bool, \
                 integer or date column, which `expr` or `path` can derive from it"
        )),
        _ => Ok(Partition { column: column.to_owned(), part }),
    }
}
