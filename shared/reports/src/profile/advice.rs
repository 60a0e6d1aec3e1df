//! Checks that what has come so far would pass.

use weir_dataset::{Column, ColumnType};

use super::{Suggestion, tally::Tally};

/// Fewer rows say too little of a column.
const LEAST_ROWS: u64 = 20;

fn quoted(column: &Column) -> String {
    format!("\"{}\"", column.name.replace('"', "\"\""))
}

/// Rules that every row passes, and that the column's own fields do not make already.
pub(super) fn rules(column: &Column, Tally { all, .. }: &Tally) -> Vec<Suggestion> {
    let mut checks = Vec::new();
    if all.nulls == 0 && !column.required {
        checks.push(("given", "IS NOT NULL".to_owned()));
    }
    let is_unsigned = all.ends.as_ref().is_some_and(|[(_, min), _]| !min.starts_with('-'));
    if column.column_type.is_number() && is_unsigned && column.min.is_none() {
        checks.push(("not_negative", ">= 0".to_owned()));
    }
    if let Some(choices) = all.choices()
        && column.column_type == ColumnType::String
        && column.allowed.is_none()
    {
        let texts = choices.iter().map(|text| format!("'{}'", text.replace('\'', "''")));
        checks.push(("known", format!("IN ({})", Vec::from_iter(texts).join(", "))));
    }
    let rule = |(name, check)| Suggestion {
        name: format!("{}_{name}", column.name),
        check: format!("{} {check}", quoted(column)),
    };
    checks.into_iter().filter(|_| all.rows >= LEAST_ROWS).map(rule).collect()
}

/// For a column that is mostly filled, but not always.
pub(super) fn assertion(column: &Column, Tally { all, .. }: &Tally) -> Option<Suggestion> {
    (all.rows >= LEAST_ROWS && all.nulls > 0 && all.null_share() <= 0.25).then(|| Suggestion {
        name: format!("{}_filled", column.name),
        check: format!("SELECT count({}) * 2 >= count(*) FROM delivery", quoted(column)),
    })
}

/// For a dataset that has had several deliveries.
pub(super) fn volume() -> Suggestion {
    Suggestion {
        name: "volume".into(),
        check:
            "SELECT count(*) >= (SELECT coalesce(0.6 * median(published), 0) FROM past_deliveries) \
                FROM delivery"
                .into(),
    }
}
