//! What each service has yet to do, and what they gave up on.

use serde::Serialize;
use weir_lake::{Error, Result, each, keys::Step};

use crate::{Admin, Status};

/// The work that waits for each service, by the bucket. What waits for a person is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Backlog {
    /// Files to take in. Those in a folder of landing that is too full to search are left out.
    pub ingestor: u64,
    /// Passes to validate.
    pub validator: u64,
    /// Passes to let through or close, and decisions to carry out.
    pub quarantine: u64,
    /// Passes to merge into a run.
    pub compactor: u64,
    /// Gold tables that are behind a source.
    pub aggregator: u64,
    /// Runs to commit.
    pub publisher: u64,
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
        let open = each(statuses, |status| async move {
            let dataset = self.datasets.get(&status.dataset);
            let work = dataset.open_work().await?;
            let receipts = each(work.at_step(Step::Cleared), |pass| dataset.receipt(pass)).await?;
            Ok((work, receipts.iter().flatten().count()))
        });
        let mut backlog = Backlog::default();
        for (status, (work, committed)) in statuses.iter().zip(open.await?) {
            let at = |step| work.at_step(step).len() as u64;
            backlog.ingestor += status.files.waiting.unwrap_or(0).max(work.intakes.len() as u64);
            backlog.validator += at(Step::Opened);
            backlog.quarantine += at(Step::Validated) + committed as u64 + status.decisions_pending;
            backlog.compactor += at(Step::Cleared) - committed as u64;
            backlog.aggregator +=
                u64::from(work.proposals.is_empty() && is_behind(status, statuses));
            backlog.publisher += work.proposals.len() as u64;
        }
        Ok(backlog)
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
    let read = gold.candidate.as_ref().map_or(&gold.sources, |held| &held.basis.sources);
    all.iter().any(|source| {
        read.get(&source.dataset).is_some_and(|read| {
            read.schema_v != source.schema_v || read.version < source.freshness.version
        })
    })
}
