//! The fields of a gold dataset's file.

use weir_value::ColumnType;

use super::value::{Section, Value};
use super::{duration, expect, layout, rules};
use crate::sql::Scope;
use crate::{Column, Definition, Gold, Otherwise};

/// Completes `common`. Without `outputs`, the fields that name columns are left unread.
pub(super) fn gold(
    file: &mut Section,
    sql: Value,
    outputs: &[(String, ColumnType)],
    common: Option<Definition>,
) -> Option<Definition> {
    let scope = Scope {
        columns: outputs.iter().map(|(name, column_type)| (&**name, Some(*column_type))).collect(),
        timezone: weir_value::TimeZone::UTC,
        json_depth: weir_value::Parser::DEFAULT_JSON_DEPTH,
    };
    let [key, partitions] = ["key", "partition_by"]
        .map(|field| file.items(field))
        .map(|items| if outputs.is_empty() { Vec::new() } else { items });
    let key = layout::key(&key, &scope);
    let partition_by = layout::partitions(&partitions, &scope);
    if let Some(derived) = partition_by.iter().find(|partition| partition.part.is_some()) {
        partitions[0].report(format!(
            "a gold table is divided by columns of its query; compute {derived} there, and name it here"
        ));
    }
    let mut rules = rules(&file.items("rules"), &scope);
    // No row of a result can be rejected without making the rest wrong.
    for rule in rules.iter_mut().filter(|rule| rule.otherwise == Otherwise::Quarantine) {
        rule.otherwise = Otherwise::Hold;
    }

    let refresh = file.get("refresh").and_then(|value| value.read(duration));
    let schedule = file.get("schedule").inspect(|value| {
        if refresh.is_some() {
            value.report("the dataset also has `refresh`; keep only one");
        }
    });
    let schedule = schedule.map(expect::calendar);
    let timeout = file.get("timeout").and_then(|value| value.read(duration));
    let timeout = timeout.unwrap_or(Gold::DEFAULT_TIMEOUT);
    let current = file.get("current").and_then(Value::keyword).unwrap_or(false);

    Some(Definition {
        gold: Some(Gold { sql: sql.string()?, refresh, schedule, timeout, current }),
        columns: outputs.iter().map(|(name, it)| Column::plain(name, *it)).collect(),
        key,
        partition_by,
        rules,
        ..common?
    })
}
