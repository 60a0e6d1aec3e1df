//! A gold dataset's held run, against what is published.

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::Int64Type,
};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::Serialize;
use weir_commit::{PendingRun, PendingRunState};
use weir_dataset::DatasetName;
use weir_query::{File, Pins, Relation, Sql, View};
use weir_store::{Error, Result};

use crate::{Failure, GoldTable, Reports, failures::texts, row_count};

/// A gold dataset's held run, against what is published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Diff {
    /// The dataset.
    pub dataset: DatasetName,
    /// The table that is compared.
    pub schema_v: u32,
    /// Its published version.
    pub version: u64,
    /// The run, if one is held.
    #[serde(flatten)]
    #[serde(rename = "candidate")]
    pub pending_run: Option<PendingRun>,
    /// How many rows are published.
    pub rows_published: u64,
    /// How many rows only the run has. A row that changes counts here and as removed.
    pub rows_added: u64,
    /// How many rows only the published version has.
    pub rows_removed: u64,
    /// The table's columns.
    pub columns: Vec<String>,
    /// The first of the rows that differ, in the order of the key.
    pub rows: Vec<DiffRow>,
    /// The rows for which it has failed its checks. An assertion has none once a version that it read has expired.
    pub failures: Vec<Failure>,
}

/// A row that differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct DiffRow {
    /// How many times more often the run has it; negative if less often.
    pub change: i64,
    /// Its values, as text.
    pub values: Vec<Option<String>>,
}

impl Reports {
    /// The held run against what is published, with at most `limit` of the rows that differ.
    pub async fn diff(&self, name: &DatasetName, limit: usize) -> Result<Diff> {
        let dataset = self.datasets.get(name);
        let all = GoldTable::all(&dataset).await?;
        let GoldTable { table, version, pending_run, .. } =
            GoldTable::holding(&all, None).map_or(&all[0], |(held_by, _)| held_by);
        let definition = dataset.journal.definition(table.definition).await?;
        let mut diff = Diff {
            dataset: name.clone(),
            schema_v: table.schema_v,
            version: version.version,
            pending_run: pending_run.clone(),
            rows_published: row_count(version),
            rows_added: 0,
            rows_removed: 0,
            columns: definition.columns.iter().map(|column| column.name.clone()).collect(),
            rows: Vec::new(),
            failures: Vec::new(),
        };
        let has_rows = |it: &&PendingRun| !matches!(it.state, PendingRunState::Broken { .. });
        let Some(pending_run) = pending_run.as_ref().filter(has_rows) else { return Ok(diff) };

        // Bound to files, so that these are the rows of the run that is named, whatever follows it.
        let (sql, log) = (Sql::new(&self.datasets), dataset.delta(*table));
        let old = Relation::rows(name.clone());
        let new = Relation { view: View::Held, ..old.clone() };
        let run = log.manifest(pending_run.run).await?;
        let (published, definition) = (
            dataset.definition_of(*table, version).await?,
            dataset.journal.definition(run.definition).await?,
        );
        diff.columns = definition.columns.iter().map(|column| column.name.clone()).collect();
        sql.bind(old.clone(), &published, File::all(&log, version)?);
        sql.bind(new.clone(), &definition, File::after(&log, version, &run)?);
        let pins = Pins::if_allowed("weir diff".into());
        pins.during(async {
            pins.pin(&dataset, *table, version.version).await?;
            let mut batches = sql.difference(&old, &new, &definition.key).await?.batches;
            while let Some(batch) = batches.try_next().await? {
                diff.add(&batch, limit)?;
            }
            if let PendingRunState::Failed { names, .. } = &pending_run.state {
                let table = (&*definition, File::after(&log, version, &run)?);
                diff.failures =
                    Box::pin(self.failures(table, &pending_run.basis, names, limit)).await?;
            }
            Ok(diff)
        })
        .await
    }
}

impl Diff {
    fn add(&mut self, batch: &RecordBatch, limit: usize) -> Result<()> {
        let changes =
            batch.columns().last().ok_or_else(|| Error::internal("a diff with no columns"))?;
        for (row, &change) in changes.as_primitive::<Int64Type>().values().iter().enumerate() {
            let count = if change > 0 { &mut self.rows_added } else { &mut self.rows_removed };
            *count += change.unsigned_abs();
            if self.rows.len() < limit {
                let mut values = texts(batch, row)?;
                values.pop();
                self.rows.push(DiffRow { change, values });
            }
        }
        Ok(())
    }
}
