//! `weir upgrade`: turns a dataset of format 1 into one of format 2.
//! Only this crate reads format 1.
//!
//! 1. `seal` takes the next number of every log and sequence, so that no old worker can add to one.
//! 2. `plan` reads the state and works out the journal. The first plan that is stored counts, as an
//!    old ingestor that was paused can still change what a second look would find.
//! 3. `convert` writes all that follows from the plan. Entry 1 of the journal comes last, and until
//!    it is there every other command asks for the upgrade.
//! 4. `clear` removes the records that nothing reads any more.
//!
//! Each step can be repeated, so the command may be killed at any point.

mod arrivals;
mod convert;
mod format_1;
mod order;
mod outcomes;
mod plan;
mod seal;

use serde::{Deserialize, Serialize};
use weir_dataset::DatasetName;
use weir_journal::Entry;
use weir_ledger::{Dataset, Datasets};
use weir_store::{Error, Result};

use crate::{format_1::Format1, plan::Plan};

/// What was, or in a dry run would be, done to a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Upgraded {
    /// The dataset.
    pub dataset: DatasetName,
    /// What goes into its journal; `None` if it has today's format already.
    pub journal: Option<Contents>,
}

/// What a new journal has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Contents {
    /// The revisions of the catalog.
    pub revisions: u64,
    /// The deliveries.
    pub deliveries: u64,
    /// The decisions.
    pub decisions: u64,
    /// The deliveries and gold runs that wait for a person.
    pub held: u64,
}

/// The record of an upgrade. It stays when its plan has gone, so that no second plan can count.
#[derive(Serialize, Deserialize)]
struct Record {
    plan: Option<Plan>,
}

weir_store::records!(Record);

/// Upgrades a dataset, or finishes an upgrade that was cut short.
pub async fn upgrade(dataset: &Dataset, dry_run: bool) -> Result<Upgraded> {
    // Afresh, as the manifests and log entries that a process remembers are about to change.
    let dataset = &*Datasets::new(dataset.lake.clone()).get(&dataset.name);
    let (store, key, name) = (dataset.store(), format_1::upgrade(dataset), dataset.name.clone());
    let is_done = match dataset.journal.catalog().await {
        Err(Error::NeedsUpgrade { .. }) => false,
        catalog => catalog.map(|_| true)?,
    };
    let record = match store.read(&key).await? {
        Some(record) => record,
        None if is_done => return Ok(Upgraded { dataset: name, journal: None }),
        None if dry_run => {
            Record { plan: Some(Plan::of(dataset, Format1::read(dataset).await?).await?) }
        }
        None => {
            seal::seal(dataset).await?;
            let mut plan = Plan::of(dataset, Format1::read(dataset).await?).await?;
            for decision in &mut plan.decisions {
                decision.action = dataset.with_cells_in_bronze(decision.action.clone()).await?;
            }
            store.get_or_put(&key, Record { plan: Some(plan) }).await?
        }
    };
    if !dry_run {
        if let Some(plan) = record.plan.as_ref().filter(|_| !is_done) {
            Box::pin(convert::convert(dataset, plan)).await?;
        }
        seal::clear(dataset).await?;
        store.write(&key, &Record { plan: None }).await?;
    }
    Ok(Upgraded { dataset: name, journal: record.plan.as_ref().map(Contents::of) })
}

impl Contents {
    fn of(plan: &Plan) -> Self {
        let held = |entry: &Entry| match entry {
            Entry::Holds(holds) => holds.held.len(),
            Entry::PendingRun { .. } => 1,
            _ => 0,
        };
        Self {
            revisions: plan.revisions.len() as u64,
            deliveries: plan.entries.iter().map(|entry| entry.deliveries().len() as u64).sum(),
            decisions: plan.decisions.len() as u64,
            held: plan.entries.iter().map(held).sum::<usize>() as u64,
        }
    }
}
