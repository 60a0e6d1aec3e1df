//! Chooses the passes of a run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use weir_dataset::{DatasetName, Definition};
use weir_lake::{PassId, Result, each, keys::Step};
use weir_ledger::{
    Dataset, Delivery, DeltaVersion, Dossier, OpenWork, Pass, Staged, TableEntry, Tally,
};

/// A run takes no more passes once it has this many rows, or this many passes.
const RUN_ROWS: u64 = 2_000_000;
const RUN_PASSES: usize = 2_000;

/// How long a new delivery waits for an earlier one that is slow, or stuck, on its way to the gate.
const COURTESY: TimeDelta = TimeDelta::seconds(60);

/// After a commit of many deliveries, the next run waits this long for each, up to a limit.
const REST_PER_DELIVERY: TimeDelta = TimeDelta::milliseconds(20);
const LONGEST_REST: TimeDelta = TimeDelta::seconds(1);
const FEW_DELIVERIES: usize = 8;

/// How long to let a burst of deliveries gather, while more of it is on its way to the gate.
///
/// Each run leaves small files, and merging those would cost more than the wait.
pub(crate) fn rest(latest: &DeltaVersion, work: &OpenWork, now: DateTime<Utc>) -> Option<Duration> {
    let rest = rest_after(latest.commit.note.deliveries.len(), now - latest.commit.at)?;
    work.has_any_before(Step::Held).then_some(rest)
}

/// What is left of the rest after a commit of this many `deliveries`, this long `ago`.
fn rest_after(deliveries: usize, ago: TimeDelta) -> Option<Duration> {
    let rest = (REST_PER_DELIVERY * deliveries.min(RUN_PASSES) as i32).min(LONGEST_REST);
    // A commit from the future only shows that the clocks differ.
    let rests = deliveries > FEW_DELIVERIES && (TimeDelta::zero()..rest).contains(&ago);
    (rest - ago).to_std().ok().filter(|_| rests)
}

/// A pass that is cleared and not committed.
pub(crate) struct Ready {
    pub(crate) pass: Pass,
    pub(crate) delivery: Arc<Delivery>,
    pub(crate) staged: Staged,
    /// What its delivery adds to the totals now.
    pub(crate) before: Tally,
}

pub(crate) struct Selection {
    /// In the order of their deliveries.
    pub(crate) passes: Vec<Ready>,
    /// Whether some were left for later.
    pub(crate) waits: bool,
}

/// The loads that are still in the open index, though this process has seen them in a commit.
#[derive(Default)]
pub(crate) struct Committed(Mutex<BTreeMap<DatasetName, BTreeSet<PassId>>>);

impl Committed {
    /// Takes in the commit that made `version` of `table`, and gives those that are in `work`.
    pub(crate) fn among(
        &self,
        dataset: &Dataset,
        table: TableEntry,
        version: &DeltaVersion,
        work: &OpenWork,
    ) -> BTreeSet<PassId> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (passes, note) = (all.entry(dataset.name.clone()).or_default(), &version.commit.note);
        if note.decisions.is_empty() {
            passes.extend(note.deliveries.iter().map(|id| PassId::first(*id, table.no)));
        }
        passes.retain(|pass| work.passes.contains_key(pass));
        passes.clone()
    }
}

/// Chooses among the passes in `work`, of which those that are `committed` need no look.
pub(crate) async fn select(
    dataset: &Dataset,
    table: TableEntry,
    definition: &Definition,
    work: &OpenWork,
    committed: &BTreeSet<PassId>,
) -> Result<Selection> {
    let is_due = |id: &PassId| id.table == table.no && !committed.contains(id);
    let at = |step| work.at_step(step).into_iter().filter(is_due);
    let mut ready: Vec<Ready> = each(at(Step::Cleared).collect::<Vec<_>>(), |id| read(dataset, id))
        .await?
        .into_iter()
        .flatten()
        .collect();
    ready.sort_by(|a, b| a.delivery.rank().cmp(&b.delivery.rank()));
    let cleared = ready.len();

    // The first row keeps a key, so which is first should not depend on which worker was quicker.
    if definition.has_clashes() && cleared > 0 {
        let coming = each(
            at(Step::Opened).chain(at(Step::Validated)).collect::<Vec<_>>(),
            |id| async move { Ok((id, dataset.delivery(id.delivery).await?)) },
        );
        let intakes = dataset
            .intakes(work)
            .await?
            .into_iter()
            .map(|delivery| (PassId::first(delivery.id, table.no), Arc::new(delivery)));
        let mut first = BTreeMap::<Queue, Arc<Delivery>>::new();
        for (id, delivery) in coming.await?.into_iter().chain(intakes) {
            let queue = Queue::of(id, &delivery, table);
            // An entry that a paused worker brought back is never going to be cleared.
            if first.get(&queue).is_none_or(|first| delivery.rank() < first.rank())
                && dataset.closes_at(id).await?.is_none()
            {
                first.insert(queue, delivery);
            }
        }
        let now = dataset.lake.now();
        ready.retain(|Ready { pass, delivery, .. }| {
            let queue = Queue::of(pass.id, delivery, table);
            let has_waited = work.passes[&pass.id]
                .at(Step::Cleared)
                .is_some_and(|cleared| now - cleared > COURTESY);
            first.get(&queue).is_none_or(|first| delivery.rank() <= first.rank())
                || (queue == Queue::New && has_waited)
        });
    }

    let passes = within_limits(whole_groups(ready));
    Ok(Selection { waits: passes.len() < cleared, passes })
}

/// Passes keep their order only among their own kind, so that none starves behind another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    New,
    Replayed,
    Correction,
}

impl Queue {
    fn of(pass: PassId, delivery: &Delivery, table: TableEntry) -> Self {
        match pass.n {
            0 if table.began_after(delivery) => Self::Replayed,
            0 => Self::New,
            _ => Self::Correction,
        }
    }
}

/// Leaves out the passes that must be committed together with one that is not ready.
fn whole_groups(mut ready: Vec<Ready>) -> Vec<Ready> {
    let mut members = BTreeMap::<u64, usize>::new();
    for Ready { pass, .. } in ready.iter().filter(|ready| ready.pass.together.is_some()) {
        *members.entry(pass.decision).or_default() += 1;
    }
    ready.retain(|Ready { pass, .. }| {
        pass.together.is_none_or(|all| members[&pass.decision] >= all)
    });
    ready
}

fn within_limits(mut ready: Vec<Ready>) -> Vec<Ready> {
    let (mut rows, mut passes) = (0, 0);
    ready.retain(|Ready { pass, staged, .. }| {
        let fits = rows < RUN_ROWS && passes < RUN_PASSES;
        rows += staged.rows.iter().map(|file| file.rows).sum::<u64>();
        passes += 1;
        fits || pass.together.is_some()
    });
    ready
}

async fn read(dataset: &Dataset, id: PassId) -> Result<Option<Ready>> {
    if dataset.closes_at(id).await?.is_some() {
        return Ok(None);
    }
    let Some(Dossier { pass, delivery, staged }) = dataset.dossier(id, Step::Cleared).await? else {
        return Ok(None);
    };
    let before = dataset
        .receipt_before(id)
        .await?
        .map(|receipt| receipt.outcome.account.tally())
        .unwrap_or_default();
    Ok(Some(Ready { pass, delivery, staged, before }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_commit_brings_a_rest_and_no_clock_makes_it_long() {
        let rest_ms = |deliveries, ago_ms| {
            rest_after(deliveries, TimeDelta::milliseconds(ago_ms)).map(|rest| rest.as_millis())
        };
        assert_eq!([rest_ms(8, 0), rest_ms(10, 50), rest_ms(10, 200)], [None, Some(150), None]);
        assert_eq!([rest_ms(2_000, 0), rest_ms(2_000, -3_600_000)], [Some(1_000), None]);
    }
}
