//! The index of open work. Sweeps read only this, so recovery costs what is open.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use weir_lake::{
    DeliveryId, PassId, Path, Result, RunId, TableNo, each,
    keys::{Entry, Step},
};

use crate::{Dataset, Delivery, Manifest, TableEntry};

/// The steps that the index shows for a pass, each with the time of its record.
#[derive(Clone, Debug, Default)]
pub struct OpenPass(BTreeMap<Step, DateTime<Utc>>);

impl OpenPass {
    /// When `step` was recorded, if it was.
    pub fn at(&self, step: Step) -> Option<DateTime<Utc>> {
        self.0.get(&step).copied()
    }

    /// The furthest step recorded. `None` if these are only leftovers of a pass that has closed.
    pub fn reached(&self) -> Option<Step> {
        self.at(Step::Opened).and(self.0.keys().next_back().copied())
    }

    /// Every step recorded.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        self.0.keys().copied()
    }
}

/// One listing of a dataset's open work.
///
/// A pass stays here for a while after it is committed, and a worker that was paused can bring back
/// the entry of one that has closed. Only a receipt says whether a pass is done.
#[derive(Clone, Debug, Default)]
pub struct OpenWork {
    /// Deliveries whose passes may not be open yet.
    pub intakes: Vec<DeliveryId>,
    /// Passes.
    pub passes: BTreeMap<PassId, OpenPass>,
    /// Runs that wait for the publisher, oldest first.
    pub proposals: Vec<(TableNo, RunId)>,
    /// When the first of them was proposed.
    pub proposed_at: Option<DateTime<Utc>>,
}

impl OpenWork {
    /// The passes that have come exactly as far as `step`, in the order they were opened.
    pub fn at_step(&self, step: Step) -> Vec<PassId> {
        let mut passes: Vec<_> =
            self.passes.iter().filter(|(_, pass)| pass.reached() == Some(step)).collect();
        passes.sort_by_key(|(_, pass)| pass.at(Step::Opened));
        passes.into_iter().map(|(id, _)| *id).collect()
    }

    /// Whether any delivery has yet to reach `step`.
    pub fn has_any_before(&self, step: Step) -> bool {
        let mut reached = self.passes.values().filter_map(OpenPass::reached);
        !self.intakes.is_empty() || reached.any(|reached| reached < step)
    }

    /// How far the pass `id` has come, if it is open.
    pub fn reached(&self, id: PassId) -> Option<Step> {
        self.passes.get(&id)?.reached()
    }
}

impl Dataset {
    /// The deliveries of `work` whose passes may not be open yet.
    pub async fn intakes(&self, work: &OpenWork) -> Result<Vec<Delivery>> {
        let read = |id| async move { self.store().read(&self.keys.entry(Entry::Intake(id))).await };
        Ok(each(work.intakes.clone(), read).await?.into_iter().flatten().collect())
    }

    /// The manifests of the runs in `work` that are proposed for `table`.
    pub async fn proposed(&self, work: &OpenWork, table: TableEntry) -> Result<Vec<Manifest>> {
        let delta = self.delta(table);
        let runs = work.proposals.iter().filter(|(no, _)| *no == table.no);
        let keys: Vec<_> = runs.map(|(_, run)| delta.log.keys().manifest(*run)).collect();
        Ok(each(&keys, |key| self.store().read(key)).await?.into_iter().flatten().collect())
    }

    /// Lists the open work.
    pub async fn open_work(&self) -> Result<OpenWork> {
        self.work_below(&self.keys.open()).await
    }

    /// The same for a step that every message causes, which rests first if there is a backlog.
    pub async fn open_work_in_turn(&self) -> Result<OpenWork> {
        self.turns.take().await;
        let work = self.open_work().await?;
        if work.has_any_before(Step::Validated) {
            let steps: usize = work.passes.values().map(|pass| pass.0.len()).sum();
            self.turns.note(work.intakes.len() + steps);
        } else {
            // However long the index is, no flood of messages is coming.
            self.turns.note(0);
        }
        Ok(work)
    }

    /// Lists only the runs that wait for the publisher, oldest first.
    pub async fn proposals(&self) -> Result<Vec<(TableNo, RunId)>> {
        Ok(self.work_below(&self.keys.proposals()).await?.proposals)
    }

    async fn work_below(&self, folder: &Path) -> Result<OpenWork> {
        let mut listed = self.store().list(folder).await?;
        listed.sort_by_key(|object| object.last_modified);
        let mut work = OpenWork::default();
        for object in listed {
            match self.keys.parse_entry(&object.location) {
                Some(Entry::Intake(delivery)) => work.intakes.push(delivery),
                Some(Entry::Pass(id, step)) => {
                    work.passes.entry(id).or_default().0.insert(step, object.last_modified);
                }
                Some(Entry::Proposal(table, run)) => {
                    work.proposals.push((table, run));
                    work.proposed_at.get_or_insert(object.last_modified);
                }
                None => {}
            }
        }
        Ok(work)
    }
}
