//! The validator: bronze to staging.
//!
//! For each job it stages the rows that the table is to get, and a reject record for each row that
//! is rejected or no longer is. Whether a row's key is free is for the compactor to say.
//!
//! `job` gathers what a job needs, `plan` says which operation each delivery gets, and `work` hands
//! that to `validate` (loads, retries, fixes and backfills), `review` (withdrawals, reviews and
//! deletes) or `restore` (rollbacks).

mod deletes;
mod duplicates;
mod erased;
mod expected;
mod hashing;
mod head_start;
mod job;
mod kept_keys;
mod lineage;
mod numbering;
mod plan;
mod read;
mod references;
mod restore;
mod review;
mod seen;
mod snapshot;
mod stage;
mod stored;
mod validate;
mod work;

use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_journal::Catalog;
use weir_ledger::{Copying, Dataset, Datasets, OpenWork, Sweeps};
use weir_proto::Validated;
use weir_store::{DeliveryId, JobId, LEASE_PAUSE, Result, keys::Step};
use weir_worker::{Malformed, Progress, Service, dataset_of, wake};

use crate::{head_start::HeadStarts, job::Job};

/// A load that has failed this often in one process is held, so that the rest of its job goes on.
const TRIES: u32 = 3;

/// The validator service.
pub struct Validator {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    sweeps: Sweeps,
    head_starts: Arc<HeadStarts>,
    /// Listened to from the start, as an ingestor may be quicker than the first call of `hints`.
    copies: Mutex<BoxStream<'static, Arc<Copying>>>,
    /// How often each job has failed in a row, other than in an outage.
    failures: Mutex<BTreeMap<Task, u32>>,
}

/// A piece of the service's work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Validate a job.
    Job(DatasetName, JobId),
    /// Validate a file that this process is copying to bronze.
    Copying(DatasetName, DeliveryId),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(dataset, job) => write!(f, "job {job} of {dataset}"),
            Self::Copying(dataset, delivery) => write!(f, "delivery {delivery} of {dataset}"),
        }
    }
}

impl Validator {
    /// A validator for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        let (copies, sweeps) = (Mutex::new(datasets.copies()), Sweeps::new(datasets.clone()));
        Self {
            datasets,
            bus,
            sweeps,
            head_starts: Arc::default(),
            copies,
            failures: Mutex::default(),
        }
    }

    async fn validate(&self, dataset: &Dataset, id: JobId, last_try: bool) -> Result<Progress> {
        if dataset.staging.cached(id, Step::Validated).is_some() {
            return Ok(Progress::Nothing);
        }
        let Some(job) = Box::pin(Job::open(&self.datasets, dataset, id)).await? else {
            return Ok(Progress::Nothing);
        };
        // To look costs as much as to do a lone small file twice, and that is rare.
        let is_small =
            job.planned.len() == 1 && job.decision.is_none() && job.size_bytes() < 1 << 20;
        if !is_small && dataset.staging.result(id, Step::Validated).await?.is_some() {
            return Ok(Progress::Nothing);
        }
        let work = async {
            dataset
                .staging
                .record(Step::Validated, job.run(&self.head_starts, last_try).await?)
                .await
        };
        let lease = dataset.keys.lease(&format!("validate.{id}"));
        if dataset.lake.leased(&lease, job.size_bytes(), Box::pin(work)).await?.is_none() {
            return Ok(Progress::Later(LEASE_PAUSE));
        }
        wake(&*self.bus, Validated { dataset: dataset.name.to_string(), pass: id.to_string() })
            .await;
        Ok(Progress::Worked)
    }
}

/// The jobs of a dataset that can be validated now, and are not.
async fn waiting(dataset: &Dataset) -> Result<Vec<JobId>> {
    let (catalog, mut jobs) = (dataset.journal.recent_catalog().await?, Vec::new());
    for table in
        catalog.iter().flat_map(Catalog::live).filter(|table| !table.is_gold()).collect::<Vec<_>>()
    {
        let version = dataset.delta(table).recent().await?;
        let open = dataset
            .open_work_in(table, version, OpenWork::WINDOW)
            .await?
            .jobs
            .into_iter()
            .enumerate();
        jobs.extend(
            open.filter(|(place, job)| *place == 0 || !job.is_decision()).map(|(_, job)| job.id),
        );
    }
    if !jobs.is_empty() {
        let taken = dataset.staging.steps().await?;
        jobs.retain(|job| !taken.contains_key(&(*job, Step::Validated)));
    }
    Ok(jobs)
}

#[async_trait]
impl Service for Validator {
    type Task = Task;
    const NAME: &'static str = "validator";
    const TOPICS: &'static [Topic] = &[Topic::Ingested];
    const COALESCES: bool = false;

    /// A small file mostly waits for the store, and large ones take turns at the memory.
    fn concurrency(&self) -> usize {
        8
    }

    fn dataset(task: &Task) -> Option<&DatasetName> {
        let (Task::Job(name, _) | Task::Copying(name, _)) = task;
        Some(name)
    }

    fn tasks(&self, event: &Event) -> Result<Vec<Task>, Malformed> {
        let Event::Ingested(ingested) = event else { return Ok(Vec::new()) };
        let (dataset, job) = (dataset_of(event)?, ingested.pass.parse().map_err(Malformed::new)?);
        self.datasets.hear(&dataset, event);
        Ok(vec![Task::Job(dataset, job)])
    }

    async fn sweep(&self) -> Result<Vec<Task>> {
        self.head_starts.sweep(self.datasets.lake().now());
        let mut tasks = Vec::new();
        for name in self.sweeps.due().await? {
            match waiting(&self.datasets.get(&name)).await {
                Ok(jobs) => tasks.extend(jobs.into_iter().map(|job| Task::Job(name.clone(), job))),
                Err(error) if error.is_transient() => return Err(error),
                // The other datasets go on, and the services that have a task for this
                // one report it.
                Err(error) => tracing::debug!(dataset = %name, %error, "cannot find the open jobs"),
            }
        }
        Ok(tasks)
    }

    async fn step(&self, task: &Task) -> Result<Progress> {
        let (name, id) = match task {
            Task::Job(name, id) => (name, *id),
            Task::Copying(name, id) => {
                return self
                    .head_starts
                    .make(&self.datasets, &self.datasets.get(name), *id)
                    .await
                    .map(|()| Progress::Nothing);
            }
        };
        let failures = self.failures.lock().remove(task).unwrap_or(0);
        let outcome = self.validate(&self.datasets.get(name), id, failures + 1 >= TRIES).await;
        if let Err(error) = &outcome {
            self.failures.lock().insert(task.clone(), failures + u32::from(!error.is_transient()));
        }
        outcome
    }

    fn hints(&self) -> BoxStream<'static, Task> {
        let head_starts = self.head_starts.clone();
        let expect = move |copy: Arc<Copying>| {
            let task = Task::Copying(copy.dataset.clone(), copy.delivery.id);
            head_starts.expect(copy);
            task
        };
        std::mem::replace(&mut *self.copies.lock(), stream::pending().boxed()).map(expect).boxed()
    }
}
