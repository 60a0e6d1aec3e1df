//! Chooses the passes of a run.

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;
use weir_dataset::Definition;
use weir_lake::{
    PassId, Result, each,
    keys::{Entry, Step},
};
use weir_ledger::{Cleared, Dataset, Delivery, OpenWork, Pass, Staged, TableEntry, Tally};

/// A run takes no more passes once it has this many rows, or this many passes.
const RUN_ROWS: u64 = 2_000_000;
const RUN_PASSES: usize = 2_000;

/// How long a new delivery waits for an earlier one that is slow, or stuck, on its way to the gate.
const COURTESY: TimeDelta = TimeDelta::seconds(60);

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

pub(crate) async fn select(
    dataset: &Dataset,
    table: TableEntry,
    definition: &Definition,
    work: &OpenWork,
) -> Result<Selection> {
    let at = |step| work.at_step(step).into_iter().filter(|id| id.table == table.no);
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
                && dataset.receipt(id).await?.is_none()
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
    if dataset.store().head(&dataset.keys.receipt(id)).await?.is_some() {
        return Ok(None);
    }
    let key = dataset.keys.entry(Entry::Pass(id, Step::Cleared));
    let records = futures::try_join!(
        dataset.pass(id),
        dataset.staged(id),
        dataset.store().read::<Cleared>(&key)
    )?;
    let (Some(pass), Some(staged), Some(cleared)) = records else { return Ok(None) };
    let before = dataset
        .receipt_before(id)
        .await?
        .map(|receipt| receipt.outcome.account.tally())
        .unwrap_or_default();
    Ok(Some(Ready {
        delivery: dataset.delivery(id.delivery).await?,
        pass,
        staged: cleared.apply(staged),
        before,
    }))
}
