//! What a run must pass to be published. A failure is told in counts, never in row values.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use datafusion::{
    functions_aggregate::count::count_all,
    logical_expr::{Expr, ident, lit},
    prelude::DataFrame,
};
use weir_dataset::{Definition, Otherwise, Rule};
use weir_query::{Relation, Sql, failure};
use weir_store::{Error, Result};

use crate::turn::Turn;

/// No column has this name, as none has a space.
const ROWS: &str = "its rows";

/// Counts the rows that break each rule.
pub(crate) struct RowChecks<'a>(Vec<(&'a Rule, u64)>);

impl<'a> RowChecks<'a> {
    pub(crate) fn new(definition: &'a Definition) -> Self {
        Self(definition.rules.iter().map(|rule| (rule, 0)).collect())
    }

    pub(crate) fn validate(&mut self, batch: &RecordBatch) -> Result<()> {
        for (rule, broken) in &mut self.0 {
            let result = rule.check.evaluate(batch).map_err(Error::internal)?;
            *broken += (result.values.as_boolean().false_count() + result.errors.len()) as u64;
        }
        Ok(())
    }

    /// The failures, and the counts of the rules that only warn.
    pub(crate) fn finish(self) -> (Vec<String>, BTreeMap<String, u64>) {
        let (mut failed, mut warnings) = (Vec::new(), BTreeMap::new());
        for (rule, rows) in self.0.into_iter().filter(|(_, rows)| *rows > 0) {
            if rule.otherwise == Otherwise::Warn {
                warnings.insert(rule.name.clone(), rows);
            } else {
                failed.push(format!("rule {} fails for {rows} of its rows", rule.name));
            }
        }
        (failed, warnings)
    }
}

/// The failures of the key and the assertions, on the table that `sql` has under
/// the dataset's name.
pub(crate) async fn table(turn: &Turn<'_>, sql: &Sql) -> Result<Vec<String>> {
    let mut failed = Vec::new();
    let key = &turn.definition.key;
    if !key.is_empty() {
        let rows = sql.frame(&Relation::rows(turn.dataset.name.clone())).await?;
        let bad = bad_keys(rows, key).await.map_err(failure)?;
        if bad > 0 {
            let key = key.join(", ");
            failed.push(format!("the key ({key}) is repeated or null for {bad} of its values"));
        }
    }
    for assertion in &turn.gold.assertions {
        let value = sql.counterexample(assertion).await?;
        failed.extend(value.map(|value| format!("assertion {} is {value}", assertion.name)));
    }
    Ok(failed)
}

async fn bad_keys(rows: DataFrame, key: &[String]) -> datafusion::common::Result<usize> {
    let nulls = key.iter().map(|column| ident(column).is_null());
    let is_bad = nulls.fold(ident(ROWS).gt(lit(1)), Expr::or);
    let groups = rows.aggregate(key.iter().map(ident).collect(), vec![count_all().alias(ROWS)])?;
    groups.filter(is_bad)?.count().await
}
