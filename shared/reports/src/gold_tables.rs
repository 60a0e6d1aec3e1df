//! The live tables of a gold dataset, as they stand.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use weir_commit::{DeltaVersion, PendingRun};
use weir_journal::TableEntry;
use weir_ledger::{Dataset, GoldDecisions};
use weir_store::{Error, Result, RunId, each};

/// One live table of a gold dataset, as it stands.
pub struct GoldTable {
    /// The table.
    pub table: TableEntry,
    /// Its newest version.
    pub version: Arc<DeltaVersion>,
    /// What people have asked of it.
    pub gold_decisions: GoldDecisions,
    /// Its held run, unless that was rejected.
    pub pending_run: Option<PendingRun>,
}

impl GoldTable {
    /// Every live table, the current one first.
    pub async fn all(dataset: &Dataset) -> Result<Vec<Self>> {
        let catalog = dataset.journal.catalog().await?;
        if !catalog.is_gold() {
            return Err(Error::Invalid(format!(
                "{} is loaded from files, and this is for datasets that a query computes",
                dataset.name
            )));
        }
        let current = catalog.current()?;
        let mut all = Vec::new();
        for table in [current].into_iter().chain(catalog.live().filter(|it| *it != current)) {
            let version = dataset.delta(table).latest().await?;
            let gold_decisions = dataset.gold_decisions(table, &version).await?;
            let pending_run =
                dataset.pending_run(&*dataset.journal.cached().await?, table, &version).await?;
            let pending_run = pending_run.filter(|it| !gold_decisions.rejected.contains(&it.run));
            all.push(Self { table, version, gold_decisions, pending_run });
        }
        Ok(all)
    }

    /// The first of `all` that holds `run`, or any run.
    pub fn holding(all: &[Self], run: Option<RunId>) -> Option<(&Self, &PendingRun)> {
        let mut held = all.iter().filter_map(|it| Some((it, it.pending_run.as_ref()?)));
        held.find(|(_, pending_run)| run.is_none_or(|run| run == pending_run.run))
    }
}

/// When the oldest run began that is under way for one of `all`.
pub async fn running_since(dataset: &Dataset, all: &[GoldTable]) -> Result<Option<DateTime<Utc>>> {
    let tables = Vec::from_iter(all.iter().map(|it| it.table));
    Ok(each(tables, |table| dataset.running_since(table)).await?.into_iter().flatten().min())
}

/// How many rows a version has.
pub fn row_count(version: &DeltaVersion) -> u64 {
    version.files.values().map(|file| file.stats().num_records).sum()
}
