//! The circuit breaker: stops a dataset when many rows fail in the same way.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use weir_bus::Bus;
use weir_commit::Window;
use weir_dataset::Definition;
use weir_journal::{Catalog, Entry, Fold, Trip};
use weir_ledger::{Cause, Dataset, Job, NewAlert, OpenWork, Staged, StagedJob};
use weir_store::Result;

/// The rows in the breaker's window: those that are committed, and those of open jobs.
pub(crate) struct Count {
    /// `None` in a table that the breaker does not go by.
    window: Option<Window>,
    definition: Arc<Definition>,
    fold: Arc<Fold>,
    began: u64,
    now: DateTime<Utc>,
}

impl Count {
    pub(crate) async fn new(dataset: &Dataset, catalog: &Catalog, work: &OpenWork) -> Result<Self> {
        let (promoted, now, fold) = (catalog.promoted()?, dataset.lake.now(), work.fold.clone());
        let definition = dataset.journal.definition(promoted.definition).await?;
        let window = work.version.commit.note.window.at(&definition.breaker, now, fold.resumed_at);
        Ok(Self {
            window: (work.table == promoted).then_some(window),
            definition,
            began: fold.began(work.table),
            fold,
            now,
        })
    }

    /// Counts the deliveries of a job, if they are new.
    pub(crate) fn add(&mut self, job: &Job, staged: &StagedJob) {
        let is_new = !job.is_decision() && job.id.entry > self.began;
        let Some(window) = self.window.as_mut().filter(|_| is_new) else { return };
        for Staged { account, reasons, .. } in &staged.staged {
            window.add(
                &self.definition.breaker,
                self.now,
                job.id.entry,
                account.rows.received,
                reasons,
            );
        }
    }

    /// Opens the breaker if the rejects of the job that was `staged` have made the count too high.
    pub(crate) async fn trip_if_due(
        &self,
        dataset: &Dataset,
        bus: &dyn Bus,
        staged: &StagedJob,
    ) -> Result<()> {
        let is_counted = staged.job.entry > self.fold.resumed_at.max(self.began)
            && staged.staged.iter().any(|it| !it.reasons.is_empty());
        let worst = self
            .window
            .as_ref()
            .filter(|_| is_counted)
            .and_then(|it| it.worst(&self.definition.breaker));
        let Some((reason, rejected, received)) = worst else { return Ok(()) };
        let name = &dataset.name;
        let message = format!(
            "the circuit breaker opened, as {rejected} of {received} rows failed on {reason}; \
             deliveries wait for `weir resume {name}`"
        );
        let trip = Trip {
            number: self.fold.trips + 1,
            at: self.now,
            reason,
            rejected,
            received,
            decisions: self.fold.decision_count(),
        };
        let is_stale = |now: &Fold| now.breaker.is_some() || now.trips != self.fold.trips;
        if self.fold.breaker.is_none() {
            let cause = Cause::Breaker { trip: trip.number };
            dataset.raise(bus, vec![NewAlert { kind: "breaker", cause, message }]).await?;
            dataset.journal.append_unless(Entry::Trip(trip), is_stale).await?;
        }
        Ok(())
    }
}
