//! What a run must pass to be published. A failure is told in counts, never in row values.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use futures::TryStreamExt;
use weir_dataset::{Assertion, Definition, Otherwise, Rule};
use weir_query::{Answer, Failing, Relation, Sql, failure};
use weir_store::{Error, Result};

use crate::run::stored;

/// What the checks make of a run.
#[derive(Default)]
pub(crate) struct Findings {
    /// The name of each that fails, and a line about it.
    pub(crate) failed: Vec<(String, String)>,
    /// How many rows broke each that only warns.
    pub(crate) warnings: BTreeMap<String, u64>,
}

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

    pub(crate) fn finish(self) -> Findings {
        let mut found = Findings::default();
        for (Rule { name, otherwise, .. }, rows) in self.0.into_iter().filter(|(_, rows)| *rows > 0)
        {
            if *otherwise == Otherwise::Warn {
                found.warnings.insert(name.clone(), rows);
            } else {
                found
                    .failed
                    .push((name.clone(), format!("rule {name} fails for {rows} of its rows")));
            }
        }
        found
    }
}

/// How many rows of the whole table break each rule that only warns.
pub(crate) async fn warnings(definition: &Definition, sql: &Sql) -> Result<BTreeMap<String, u64>> {
    let rows = sql.frame(&Relation::rows(definition.name.clone())).await?;
    let (mut answer, mut checks) = (Answer::of(rows).await?, RowChecks::new(definition));
    while let Some(batch) = answer.batches.try_next().await? {
        checks.validate(&stored(&batch, &definition.table_schema(), &[])?)?;
    }
    Ok(checks.finish().warnings)
}

/// Runs the key and the assertions, on the table that `sql` has under the dataset's name.
pub(crate) async fn table(definition: &Definition, sql: &Sql, found: &mut Findings) -> Result<()> {
    if !definition.key.is_empty() {
        let (key, bad) = (definition.key.join(", "), sql.bad_keys(definition).await?);
        let bad = bad.count().await.map_err(failure)?;
        let line = format!("the key ({key}) is repeated or null for {bad} of its values");
        found.failed.extend((bad > 0).then(|| ("key".into(), line)));
    }
    for assertion @ Assertion { name, only_warns, .. } in &definition.assertions {
        match sql.failing(assertion, 0).await? {
            Failing { rows: 0, .. } => {}
            Failing { rows, .. } if *only_warns => _ = found.warnings.insert(name.clone(), rows),
            Failing { is_false, .. } => {
                let value = if is_false { "false" } else { "NULL" };
                found.failed.push((name.clone(), format!("assertion {name} is {value}")));
            }
        }
    }
    Ok(())
}
