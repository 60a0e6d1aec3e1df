//! Corrections. Each works out exactly what it concerns, and records that as a decision.

mod backfill;
mod delete;
mod gate;
pub(crate) mod gold;
mod retract;
mod rollback;

use std::{collections::BTreeSet, sync::Arc};

use serde::Serialize;
use weir_dataset::{DatasetName, Definition};
use weir_lake::{DeliveryId, Error, Result};
use weir_ledger::{
    Action, Catalog, Dataset, Decision, Delivery, Fixes, Standing, TableEntry, TableVersion,
};

pub use self::gate::Waiting;
use crate::{Admin, Asker, Forecast, file_path};

/// What a correction concerns, and for a dry run what it would change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Effect {
    /// The dataset.
    pub dataset: DatasetName,
    /// Whether there is anything to do.
    pub changes: bool,
    /// The number of the decision that was recorded.
    pub decision: Option<u64>,
    /// How many rows it names, if it picks single rows and not whole files.
    pub rows: Option<u64>,
    /// The files that it concerns.
    pub files: Vec<String>,
    /// What else the person should know.
    pub notes: Vec<String>,
    /// What it would change, if it was rehearsed.
    pub forecast: Option<Forecast>,
}

/// Names one delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Which {
    /// By the path of its file, or the last segments of that.
    File(String),
    /// By its id.
    Delivery(DeliveryId),
}

/// A decision that is worked out and not yet recorded.
#[derive(Default)]
pub(crate) struct Draft {
    /// `None` if there is nothing to do.
    pub(crate) action: Option<Action>,
    pub(crate) deliveries: BTreeSet<DeliveryId>,
    /// How many single rows it names.
    pub(crate) rows: u64,
    pub(crate) notes: Vec<String>,
}

impl Draft {
    pub(crate) fn nothing(why: impl Into<String>) -> Self {
        Self { notes: vec![why.into()], ..Self::default() }
    }
}

/// A dataset as it stands when a decision is worked out.
pub(crate) struct Situation {
    pub(crate) dataset: Arc<Dataset>,
    pub(crate) catalog: Catalog,
    /// The table that the person is looking at.
    pub(crate) table: TableEntry,
    pub(crate) definition: Arc<Definition>,
    pub(crate) decisions: Vec<(u64, Arc<Decision>)>,
    carried_out: u64,
}

impl Situation {
    /// The cursor is read before anything that decisions change. One that ends meanwhile then
    /// still counts as pending, so no command that is repeated misses both it and its effect.
    pub(crate) async fn of(dataset: Arc<Dataset>, schema_v: Option<u32>) -> Result<Self> {
        let (catalog, table) = (dataset.catalog().await?, dataset.table(schema_v).await?);
        if catalog.is_gold() {
            let name = &dataset.name;
            return Err(Error::Invalid(format!(
                "{name} is computed by a query, and has no deliveries; correct a source and it follows, or use `weir refresh {name}`"
            )));
        }
        Ok(Self {
            carried_out: dataset.cursor(table).await?.decisions,
            decisions: dataset.decisions.after(0).await?,
            definition: dataset.definition(table.definition).await?,
            dataset,
            catalog,
            table,
        })
    }

    /// The table as it is now, unless it is lost.
    async fn seen(&self) -> Result<Option<TableVersion>> {
        match self.dataset.delta(self.table).log.latest().await {
            Ok(newest) => Ok(Some(TableVersion { table: self.table.no, version: newest.version })),
            Err(Error::Missing { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The decisions that the services have yet to carry out.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &Decision> {
        self.decisions
            .iter()
            .filter(|(n, _)| *n > self.carried_out)
            .map(|(_, decision)| &**decision)
    }

    pub(crate) fn standing(&self, delivery: DeliveryId) -> Standing {
        Standing::of(delivery, &self.decisions)
    }

    /// The cells of `delivery` that are fixed, or about to be.
    pub(crate) async fn fixes(&self, delivery: DeliveryId) -> Result<Fixes> {
        self.dataset.fixes(delivery, &self.standing(delivery)).await
    }

    /// Every delivery that `which` could mean; at least one.
    pub(crate) async fn candidates(&self, which: &Which) -> Result<Vec<Arc<Delivery>>> {
        let dataset = &self.dataset;
        let (found, what) = match which {
            Which::Delivery(id) => (dataset.deliveries([*id]).await?, format!("delivery {id}")),
            Which::File(path) => {
                (file_path::deliveries_at(dataset, path).await?, format!("file named {path}"))
            }
        };
        if found.is_empty() {
            let name = &dataset.name;
            return Err(Error::Invalid(format!(
                "{name} has taken in no {what}; `weir history {name}` lists its files, and `weir up` takes in those that have landed"
            )));
        }
        Ok(found)
    }

    /// The delivery that `which` means. One that still counts is preferred to any that do not.
    pub(crate) async fn delivery(&self, which: &Which) -> Result<Arc<Delivery>> {
        let (counting, others): (Vec<_>, Vec<_>) =
            self.candidates(which).await?.into_iter().partition(|delivery| self.counts(delivery));
        only_one(if counting.is_empty() { others } else { counting })
    }

    /// Whether a delivery is neither withdrawn nor a repeat that was never loaded.
    pub(crate) fn counts(&self, delivery: &Delivery) -> bool {
        delivery.repeat_of.is_none() && !self.standing(delivery.id).withdrawn
    }

    /// What `draft` comes to, and its deliveries in their order.
    async fn effect(&self, draft: &Draft) -> Result<(Effect, Vec<DeliveryId>)> {
        let deliveries = self.dataset.deliveries(draft.deliveries.clone()).await?;
        let mut ids: Vec<DeliveryId> = deliveries.iter().map(|delivery| delivery.id).collect();
        // A replacement has no record until the ingestor has seen it.
        let recorded: BTreeSet<DeliveryId> = ids.iter().copied().collect();
        ids.extend(draft.deliveries.difference(&recorded));
        let mut notes = draft.notes.clone();
        if draft.action.is_none() && self.pending().next().is_some() {
            notes.push("earlier decisions are not carried out yet; if this builds on them, give it again after that".into());
        }
        let effect = Effect {
            dataset: self.dataset.name.clone(),
            changes: draft.action.is_some(),
            decision: None,
            rows: (draft.rows > 0).then_some(draft.rows),
            files: deliveries.iter().map(|delivery| delivery.source().to_owned()).collect(),
            notes,
            forecast: None,
        };
        Ok((effect, ids))
    }
}

pub(crate) fn only_one(mut deliveries: Vec<Arc<Delivery>>) -> Result<Arc<Delivery>> {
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
        "{} deliveries have that file name; choose one by its folders, or with --delivery ID:{latest}",
        deliveries.len()
    )))
}

impl Admin {
    /// Records or rehearses the decision that `draft` works out.
    pub(crate) async fn decide(
        &self,
        name: &DatasetName,
        schema_v: Option<u32>,
        asker: &Asker,
        draft: impl AsyncFn(&Situation) -> Result<Draft>,
    ) -> Result<Effect> {
        let venue = self.venue(name, asker).await?;
        venue.report(venue.admin.record(name, schema_v, &venue.asker, draft).await?).await
    }

    /// Records the decision that `draft` works out, unless this is a dry run.
    ///
    /// If another decision gets in first, it is worked out again in the light of that one.
    async fn record(
        &self,
        name: &DatasetName,
        schema_v: Option<u32>,
        asker: &Asker,
        draft: impl AsyncFn(&Situation) -> Result<Draft>,
    ) -> Result<Effect> {
        loop {
            let situation = Situation::of(self.datasets.get(name), schema_v).await?;
            let seen = situation.seen().await?;
            let draft = draft(&situation).await?;
            let (effect, deliveries) = situation.effect(&draft).await?;
            let Some(action) = draft.action.filter(|_| !asker.dry_run) else { return Ok(effect) };
            let decision = Decision {
                act: self.act(asker),
                catalog: situation.catalog.revision,
                seen,
                deliveries,
                action: situation.dataset.with_cells_in_bronze(action).await?,
            };
            let newest = situation.decisions.len() as u64;
            if situation.dataset.decisions.append(newest, &decision).await? {
                self.decided(&situation.dataset).await;
                return Ok(Effect { decision: Some(newest + 1), ..effect });
            }
        }
    }
}
