//! What each service has yet to do, and what they gave up on.

use std::{collections::BTreeSet, iter::repeat_n};

use chrono::{DateTime, Utc};
use serde::Serialize;
use weir_lake::{Error, PassId, Result, each, keys::Step};
use weir_ledger::{Dataset, OpenWork};

use crate::{Admin, Status};

/// The work that waits for each service, by the bucket. What waits for a person is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Backlog<T = u64> {
    /// Files to take in. Those in a folder of landing that is too full to search are left out.
    pub ingestor: T,
    /// Passes to validate.
    pub validator: T,
    /// Passes to let through or close, and decisions to carry out.
    pub quarantine: T,
    /// Passes to merge into a run.
    pub compactor: T,
    /// Gold tables that are behind a source.
    pub aggregator: T,
    /// Runs to commit.
    pub publisher: T,
}

impl<T: Copy> Backlog<T> {
    /// Each service, and what waits for it.
    pub fn by_service(&self) -> [(&'static str, T); 6] {
        [
            ("ingestor", self.ingestor),
            ("validator", self.validator),
            ("quarantine", self.quarantine),
            ("compactor", self.compactor),
            ("aggregator", self.aggregator),
            ("publisher", self.publisher),
        ]
    }
}

/// The work that waits for one service in one dataset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// How many pieces there are.
    pub length: u64,
    /// Since when the oldest has waited, of those for which that is known.
    pub since: Option<DateTime<Utc>>,
}

impl FromIterator<Option<DateTime<Utc>>> for Queue {
    fn from_iter<I: IntoIterator<Item = Option<DateTime<Utc>>>>(times: I) -> Self {
        times.into_iter().fold(Self::default(), |queue, time| Self {
            length: queue.length + 1,
            since: queue.since.into_iter().chain(time).min(),
        })
    }
}

/// A message that a service gave up on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GivenUp {
    /// The service.
    pub service: String,
    /// Why it did.
    pub error: String,
}

impl Admin {
    /// The backlog of the datasets that stand as `statuses` say.
    pub async fn backlog(&self, statuses: &[Status]) -> Result<Backlog> {
        let queues = each(statuses, |status| self.queues(status, statuses)).await?;
        let sum = |of: fn(&Backlog<Queue>) -> Queue| queues.iter().map(|it| of(it).length).sum();
        Ok(Backlog {
            ingestor: sum(|it| it.ingestor),
            validator: sum(|it| it.validator),
            quarantine: sum(|it| it.quarantine),
            compactor: sum(|it| it.compactor),
            aggregator: sum(|it| it.aggregator),
            publisher: sum(|it| it.publisher),
        })
    }

    /// The backlog of one of `all` the datasets.
    pub(crate) async fn queues(&self, status: &Status, all: &[Status]) -> Result<Backlog<Queue>> {
        let dataset = self.datasets.get(&status.dataset);
        let work = dataset.open_work().await?;
        let times = |step| -> Vec<_> {
            work.at_step(step).iter().map(|pass| work.passes[pass].at(step)).collect()
        };
        let cleared = work.at_step(Step::Cleared);
        let receipts = each(&cleared, |pass| dataset.receipt(*pass));
        let (receipts, proposed) = futures::try_join!(receipts, proposed(&dataset, &work))?;
        let unmerged = (cleared.iter().zip(&receipts))
            .filter(|(pass, receipt)| receipt.is_none() && !proposed.contains(pass))
            .map(|(pass, _)| work.passes[pass].at(Step::Cleared));
        let committed = receipts.iter().flatten().map(|receipt| Some(receipt.committed_at));
        let decisions = repeat_n(None, status.decisions_pending as usize);
        let untimed = |length| Queue { length, since: None };
        Ok(Backlog {
            ingestor: untimed(status.files.waiting.unwrap_or(0).max(work.intakes.len() as u64)),
            validator: times(Step::Opened).into_iter().collect(),
            quarantine: times(Step::Validated)
                .into_iter()
                .chain(committed)
                .chain(decisions)
                .collect(),
            compactor: unmerged.collect(),
            aggregator: untimed((work.proposals.is_empty() && is_behind(status, all)).into()),
            publisher: Queue { length: work.proposals.len() as u64, since: work.proposed_at },
        })
    }

    /// The dead letters, oldest first.
    pub async fn given_up(&self) -> Result<Vec<GivenUp>> {
        let letters = self.bus.dead_letters().await;
        let letters =
            letters.map_err(|cause| Error::unavailable("cannot read the dead letters", cause))?;
        Ok(letters.into_iter().map(|it| GivenUp { service: it.service, error: it.error }).collect())
    }
}

/// The passes that are in a run which waits for the publisher.
async fn proposed(dataset: &Dataset, work: &OpenWork) -> Result<BTreeSet<PassId>> {
    if work.proposals.is_empty() {
        return Ok(BTreeSet::new());
    }
    let tables: Vec<_> = dataset.catalog().await?.live().collect();
    let runs = each(tables, |table| dataset.proposed(work, table)).await?;
    Ok(runs.iter().flatten().flat_map(|run| &run.passes).map(|it| it.pass.id).collect())
}

/// Whether a source has rows that neither a gold table nor its held run has read.
fn is_behind(status: &Status, all: &[Status]) -> bool {
    let Some(gold) = status.gold.as_ref().filter(|gold| !gold.paused) else { return false };
    let read = gold.candidate.as_ref().map_or(&gold.sources, |held| &held.basis.sources);
    all.iter().any(|source| {
        read.get(&source.dataset).is_some_and(|read| {
            read.schema_v != source.schema_v || read.version < source.rows_version
        })
    })
}
