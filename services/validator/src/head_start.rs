//! Judges a large file while an ingestor in this process still copies it to bronze.
//!
//! The result is only remembered. It counts if the pass that is then opened is the one that was
//! expected, and its file in bronze is that very copy. Otherwise the pass is done afresh.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use chrono::{DateTime, TimeDelta, Utc};
use weir_lake::{PassId, Path, Result};
use weir_ledger::{Arrival, Copying, Dataset, Datasets, Delivery, Pass, Staged};

use crate::{Task, job::Job};

/// How long a result waits for its pass. Giving one up loses only time.
const PATIENCE: TimeDelta = TimeDelta::minutes(30);

#[derive(Default)]
pub(crate) struct HeadStarts(Mutex<BTreeMap<Task, State>>);

enum State {
    Due(Arc<Copying>),
    Made(Box<Made>),
}

/// What was staged for a pass that was expected.
struct Made {
    pass: Pass,
    delivery: Arc<Delivery>,
    folder: Path,
    staged: Staged,
    at: DateTime<Utc>,
}

impl HeadStarts {
    fn states(&self) -> MutexGuard<'_, BTreeMap<Task, State>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a copy has begun, and gives the task of its pass.
    pub(crate) async fn expect(&self, datasets: &Datasets, copy: Arc<Copying>) -> Result<Task> {
        let catalog = datasets.get(&copy.dataset).catalog_at(copy.delivery.catalog).await?;
        let pass = PassId::first(copy.delivery.id, catalog.promoted()?.no);
        let task = Task { dataset: copy.dataset.clone(), pass };
        self.states().entry(task.clone()).or_insert(State::Due(copy));
        Ok(task)
    }

    /// Does the work of `task`, whose pass is not open, if its file is being copied.
    pub(crate) async fn make(&self, dataset: &Dataset, task: &Task) -> Result<()> {
        let is_due = |_: &Task, state: &mut State| matches!(state, State::Due(_));
        let due = self.states().extract_if(task.clone()..=task.clone(), is_due).next();
        let Some((_, State::Due(copy))) = due else { return Ok(()) };
        let _room = dataset.lake.memory().for_step(copy.delivery.size_bytes()).await;
        if copy.is_out_of_reach() || dataset.arrival(copy.delivery.id).await?.is_some() {
            return Ok(());
        }
        let job =
            Job::ahead(dataset, task.pass, copy.delivery.clone(), dataset.passing(copy)).await?;
        match Box::pin(job.run()).await {
            Ok(staged) => {
                let (Job { pass, delivery, folder, .. }, at) = (job, dataset.lake.now());
                let made = Made { pass, delivery, folder, staged, at };
                self.states().insert(task.clone(), State::Made(made.into()));
                Ok(())
            }
            Err(error) => {
                tracing::debug!(%error, "a file will be judged from bronze instead");
                discard(dataset, &job.folder).await
            }
        }
    }

    /// What was staged ahead for `job`, if it is just what the job would stage.
    pub(crate) fn take(&self, task: &Task, job: &Job<'_>) -> Option<Staged> {
        let State::Made(made) = self.states().remove(task)? else { return None };
        let (expected, found) = (&made.delivery, &job.delivery);
        let holds = made.pass == job.pass
            && (found.ingested_at, found.catalog) == (expected.ingested_at, expected.catalog)
            && (&found.refusal, found.repeat_of) == (&None, None)
            && matches!(&found.files[..], [file] if file.stored.key == expected.files[0].stored.key);
        holds.then_some(made.staged)
    }

    /// Deletes what was staged for passes that did not come, as when a file changed meanwhile.
    pub(crate) async fn sweep(&self, datasets: &Datasets) -> Result<()> {
        let tasks: Vec<Task> = self.states().keys().cloned().collect();
        for task in tasks {
            let dataset = datasets.get(&task.dataset);
            let arrival = dataset.arrival(task.pass.delivery).await?;
            let is_none = arrival.is_some_and(|it| !matches!(it, Arrival::Delivery(_)));
            let is_over = |_: &Task, state: &mut State| match state {
                State::Made(made) => is_none || dataset.lake.now() - made.at > PATIENCE,
                State::Due(_) => is_none,
            };
            let over = self.states().extract_if(task.clone()..=task, is_over).next();
            if let Some((_, State::Made(made))) = over {
                discard(&dataset, &made.folder).await?;
            }
        }
        Ok(())
    }
}

async fn discard(dataset: &Dataset, folder: &Path) -> Result<()> {
    // Loose files lie beside the folder.
    let staged = dataset.store().list(&dataset.keys.staging()).await?.into_iter();
    let ours =
        staged.map(|object| object.location).filter(|it| it.as_ref().starts_with(folder.as_ref()));
    dataset.store().delete(ours.collect()).await
}
