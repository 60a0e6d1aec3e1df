//! What each service has yet to do, and what they gave up on.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use weir_store::{Error, Result, each, keys::Step};

use crate::{Reports, Status};

/// The work that waits for each service, by the bucket. What waits for a person is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Backlog<T = u64> {
    /// Files to take in. Those in a folder of landing that is too full to search are left out.
    pub ingestor: T,
    /// Jobs to validate.
    pub validator: T,
    /// Jobs to approve or hold.
    pub quarantine: T,
    /// Jobs to merge into a run.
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

impl Reports {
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
        let (steps, mut waiting) =
            (dataset.staging.steps().await?, Backlog::<Vec<Option<DateTime<Utc>>>>::default());
        for table in dataset.journal.catalog().await?.live().collect::<Vec<_>>() {
            let (runs, delta) = (dataset.staging.proposals(table.no).await?, dataset.delta(table));
            let proposed = if runs.is_empty() {
                Vec::new()
            } else {
                dataset.staging.proposed(table.no, &delta).await?
            };
            waiting.publisher.extend(runs.iter().map(|(at, _)| Some(*at)));
            for job in dataset.open_work(table, usize::MAX).await?.jobs {
                let at = |step| steps.get(&(job.id, step)).copied();
                match (at(Step::Validated), at(Step::Approved)) {
                    _ if proposed
                        .iter()
                        .flat_map(|run| &run.applies.jobs)
                        .any(|it| it.job == job.id) => {}
                    (_, since @ Some(_)) => waiting.compactor.push(since),
                    (since @ Some(_), None) => waiting.quarantine.push(since),
                    (None, None) => {
                        waiting.validator.push(job.deliveries().next().map(|it| it.ingested_at))
                    }
                }
            }
        }
        let untimed = |length| Queue { length, since: None };
        Ok(Backlog {
            ingestor: untimed(status.files.waiting.unwrap_or(0)),
            aggregator: untimed((waiting.publisher.is_empty() && is_behind(status, all)).into()),
            validator: waiting.validator.into_iter().collect(),
            quarantine: waiting.quarantine.into_iter().collect(),
            compactor: waiting.compactor.into_iter().collect(),
            publisher: waiting.publisher.into_iter().collect(),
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

/// Whether a source has rows that neither a gold table nor its held run has read.
fn is_behind(status: &Status, all: &[Status]) -> bool {
    let Some(gold) = status.gold.as_ref().filter(|gold| !gold.paused) else { return false };
    let read = gold.pending_run.as_ref().map_or(&gold.sources, |held| &held.basis.sources);
    all.iter().any(|source| {
        read.get(&source.dataset).is_some_and(|read| {
            read.schema_v != source.schema_v || read.version < source.rows_version
        })
    })
}
