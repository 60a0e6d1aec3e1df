//! Raises an alert for each task of a service that keeps failing, as on a full disk.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::time::Instant;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_ledger::{Cause, Dataset, Datasets, NewAlert};
use weir_store::{Error, Result};
use weir_worker::{Malformed, Progress, Service};

/// A task is stuck once it has failed this often, or for this long in an outage.
const FAILURES: u32 = 3;
const OUTAGE: Duration = Duration::from_mins(1);

/// Its alert ends by itself after this long, as the task may have been done by another replica.
const TERM: Duration = Duration::from_mins(15);

/// A service, with alerts for its failures.
pub(crate) struct Alerting<S> {
    service: S,
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    failing: Mutex<BTreeMap<String, Failing>>,
    /// The datasets whose alerts have been read, for the tasks that failed in an earlier process.
    known: Mutex<BTreeSet<DatasetName>>,
}

struct Failing {
    since: Instant,
    faults: u32,
    told_at: Option<Instant>,
}

impl Failing {
    fn new() -> Self {
        Self { since: Instant::now(), faults: 0, told_at: None }
    }
}

impl<S: Service> Alerting<S> {
    pub(crate) fn new(
        service: fn(Datasets, Arc<dyn Bus>) -> S,
        datasets: &Datasets,
        bus: &Arc<dyn Bus>,
    ) -> Self {
        let (datasets, bus, (failing, known)) = (datasets.clone(), bus.clone(), Default::default());
        Self { service: service(datasets.clone(), bus.clone()), datasets, bus, failing, known }
    }

    async fn failed(&self, dataset: &Dataset, task: String, error: &Error) {
        let is_first = {
            let mut all = self.failing.lock();
            let failing = all.entry(task.clone()).or_insert_with(Failing::new);
            failing.faults += u32::from(!error.is_transient());
            let is_stuck = failing.faults >= FAILURES || failing.since.elapsed() >= OUTAGE;
            if !is_stuck || failing.told_at.is_some_and(|at| at.elapsed() < TERM / 3) {
                return;
            }
            failing.told_at.replace(Instant::now()).is_none()
        };
        let message =
            format!("the {} keeps failing at {task}, and goes on trying: {error}", S::NAME);
        let cause = Cause::Task { service: S::NAME.into(), task, until: dataset.lake.now() + TERM };
        let alert = NewAlert { kind: "stuck", cause, message };
        if dataset.raise(&*self.bus, vec![alert.clone()]).await.is_err() && is_first {
            dataset.raise_unrecorded(&*self.bus, alert).await;
        }
    }

    async fn succeeded(&self, dataset: &Dataset, done: String) -> Result<()> {
        if self.known.lock().insert(dataset.name.clone()) {
            for cause in dataset.causes().await? {
                if let Cause::Task { service, task, .. } = cause
                    && service == S::NAME
                {
                    let failing = Failing { faults: FAILURES, ..Failing::new() };
                    self.failing.lock().entry(task).or_insert(failing);
                }
            }
        }
        let failing = self.failing.lock().remove(&done);
        if failing.is_some_and(|it| it.faults >= FAILURES || it.told_at.is_some()) {
            let is_it = |_: &str, cause: &Cause| matches!(cause, Cause::Task { service, task, .. } if service == S::NAME && *task == done);
            dataset.clear(is_it).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl<S: Service> Service for Alerting<S> {
    type Task = S::Task;
    const NAME: &'static str = S::NAME;
    const TOPICS: &'static [Topic] = S::TOPICS;
    const COALESCES: bool = S::COALESCES;

    fn concurrency(&self) -> usize {
        self.service.concurrency()
    }

    fn tasks(&self, event: &Event) -> Result<Vec<S::Task>, Malformed> {
        self.service.tasks(event)
    }

    async fn sweep(&self) -> Result<Vec<S::Task>> {
        self.service.sweep().await
    }

    async fn step(&self, task: &S::Task) -> Result<Progress> {
        let outcome = self.service.step(task).await;
        let Some(dataset) = S::dataset(task).map(|name| self.datasets.get(name)) else {
            return outcome;
        };
        match &outcome {
            Err(error) => self.failed(&dataset, task.to_string(), error).await,
            // The alert then ends by itself.
            Ok(_) => _ = self.succeeded(&dataset, task.to_string()).await,
        }
        outcome
    }

    fn hints(&self) -> BoxStream<'static, S::Task> {
        self.service.hints()
    }
}
