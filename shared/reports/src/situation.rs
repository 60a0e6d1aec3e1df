//! A dataset as it stands, and the deliveries that a person means by a name or an id.

use std::{collections::BTreeMap, sync::Arc};

use weir_commit::DeltaVersion;
use weir_dataset::Definition;
use weir_journal::{
    Action, Catalog, Decision, Decisions, Delivery, DeliveryDecisions, Fold, TableEntry,
};
use weir_ledger::{Dataset, Fixes};
use weir_store::{DeliveryId, Error, Result};

use crate::file_path;

/// Names one delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Which {
    /// By the path of its file, or the last segments of that.
    File(String),
    /// By its id.
    Delivery(DeliveryId),
}

/// A dataset as it stands when a decision is worked out.
pub struct Situation {
    /// The dataset.
    pub dataset: Arc<Dataset>,
    /// Its catalog.
    pub catalog: Catalog,
    /// The table that the person is looking at.
    pub table: TableEntry,
    /// The definition of that table.
    pub definition: Arc<Definition>,
    /// Its journal.
    pub fold: Arc<Fold>,
    /// Every decision in that.
    pub decisions: Decisions,
    /// The newest version of that table, unless it is lost.
    version: Option<Arc<DeltaVersion>>,
}

impl Situation {
    /// The table is read before anything that decisions change. One that ends meanwhile then
    /// still counts as pending, so no command that is repeated misses both it and its effect.
    pub async fn of(dataset: Arc<Dataset>, schema_v: Option<u32>) -> Result<Self> {
        let (catalog, table) =
            (dataset.journal.catalog().await?, dataset.journal.table(schema_v).await?);
        if catalog.is_gold() {
            let name = &dataset.name;
            return Err(Error::Invalid(format!(
                "{name} is computed by a query, and has no deliveries; correct a source and it \
                 follows, or use `weir refresh {name}`"
            )));
        }
        let version = match dataset.delta(table).log.latest().await {
            Err(Error::Missing { .. }) => None,
            version => Some(version?),
        };
        let fold = dataset.journal.latest().await?;
        Ok(Self {
            decisions: dataset.journal.decisions(&fold, |_| true).await?,
            fold,
            version,
            definition: dataset.journal.definition(table.definition).await?,
            dataset,
            catalog,
            table,
        })
    }

    /// The version that the person is looking at.
    pub async fn version(&self) -> Result<Arc<DeltaVersion>> {
        match &self.version {
            Some(version) => Ok(version.clone()),
            None => self.dataset.delta(self.table).latest().await,
        }
    }

    /// What has come of each of `ids` in that version.
    pub async fn histories(
        &self,
        ids: Vec<DeliveryId>,
    ) -> Result<BTreeMap<DeliveryId, weir_commit::History>> {
        self.dataset.delta(self.table).histories(&*self.version().await?, &ids).await
    }

    /// What has come of one delivery so far.
    pub async fn history(&self, id: DeliveryId) -> Result<weir_commit::History> {
        self.dataset.delta(self.table).history(id).await
    }

    /// The decisions that the services have yet to carry out.
    pub fn pending(&self) -> impl Iterator<Item = &Decision> {
        let is_done = |entry: u64| {
            self.version.as_ref().is_some_and(|it| it.commit.note.applied.entries.contains(entry))
        };
        let asks_nothing = |decision: &Decision| {
            decision.deliveries.is_empty()
                || matches!(decision.action, Action::Backfill { schema_v, .. } if schema_v != self.table.schema_v)
        };
        self.decisions
            .iter()
            .filter(move |(entry, decision)| !is_done(*entry) && !asks_nothing(decision))
            .map(|(_, decision)| &**decision)
    }

    /// What those add up to for one delivery.
    pub fn decided(&self, delivery: DeliveryId) -> DeliveryDecisions {
        DeliveryDecisions::of(delivery, &self.decisions)
    }

    /// The cells of `delivery` that are fixed, or about to be.
    pub async fn fixes(&self, delivery: DeliveryId) -> Result<Fixes> {
        let fixes = self.dataset.fixes(delivery, &self.decided(delivery)).await?.into_iter();
        Ok(fixes.map(|(row, cells)| (row, self.definition.with_current_names(cells))).collect())
    }

    /// Every delivery that `which` could mean; at least one.
    pub async fn named(&self, which: &Which) -> Result<Vec<Arc<Delivery>>> {
        let dataset = &self.dataset;
        let (found, what) = match which {
            Which::Delivery(id) => {
                (dataset.journal.deliveries([*id]).await?, format!("delivery {id}"))
            }
            Which::File(path) => {
                (file_path::deliveries_at(dataset, path).await?, format!("file named {path}"))
            }
        };
        if found.is_empty() {
            let name = &dataset.name;
            return Err(Error::Invalid(format!(
                "{name} has taken in no {what}; `weir history {name}` lists its files, and `weir \
                 up` takes in those that have landed"
            )));
        }
        Ok(found)
    }

    /// The delivery that `which` means. One that still counts is preferred to any that do not.
    pub async fn delivery(&self, which: &Which) -> Result<Arc<Delivery>> {
        let (counting, others): (Vec<_>, Vec<_>) =
            self.named(which).await?.into_iter().partition(|delivery| self.counts(delivery));
        only_one(if counting.is_empty() { others } else { counting })
    }

    /// Whether a delivery is neither withdrawn nor a repeat that was never loaded.
    pub fn counts(&self, delivery: &Delivery) -> bool {
        delivery.repeat_of.is_none() && !self.decided(delivery.id).withdrawn
    }
}

/// The one of `deliveries`, or else an error that lists them.
pub fn only_one(mut deliveries: Vec<Arc<Delivery>>) -> Result<Arc<Delivery>> {
    if deliveries.len() == 1 {
        return Ok(deliveries.remove(0));
    }
    let line = |delivery: &Arc<Delivery>| {
        format!(
            "\n  {}  landed {}  {}",
            delivery.id,
            delivery.landed_at.format("%F %T"),
            delivery.source()
        )
    };
    let latest: String = deliveries.iter().rev().take(20).map(line).collect();
    Err(Error::Invalid(format!(
        "{} deliveries have that file name; choose one by its folders, or with --delivery \
         ID:{latest}",
        deliveries.len()
    )))
}
