//! The validator: bronze to staging.
//!
//! For each pass it stages the rows that the table is to get, and a verdict on each row that is
//! set aside or no longer is. Whether a row's key is free is for the compactor to say.

mod deletes;
mod doubles;
mod head_start;
mod job;
mod judge;
mod kept_keys;
mod lineage;
mod numbering;
mod read;
mod restore;
mod review;
mod seen;
mod stage;

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::{LEASE_PAUSE, PassId, Result, keys::Step};
use weir_ledger::{Copying, Datasets};
use weir_proto::Validated;
use weir_worker::{Malformed, Progress, Service, dataset_of, wake};

use crate::{head_start::HeadStarts, job::Job};

/// The validator service.
pub struct Validator {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    head_starts: Arc<HeadStarts>,
    /// Listened to from the start, as an ingestor may be quicker than the first call of `hints`.
    copies: Mutex<BoxStream<'static, Arc<Copying>>>,
}

/// One pass to validate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    dataset: DatasetName,
    pass: PassId,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pass {} of {}", self.pass, self.dataset)
    }
}

impl Validator {
    /// A validator for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { copies: Mutex::new(datasets.copies()), datasets, bus, head_starts: Arc::default() }
    }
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

    fn tasks(&self, event: &Event) -> Result<Vec<Task>, Malformed> {
        let Event::Ingested(ingested) = event else { return Ok(Vec::new()) };
        Ok(vec![Task {
            dataset: dataset_of(event)?,
            pass: ingested.pass.parse().map_err(Malformed::new)?,
        }])
    }

    async fn sweep(&self) -> Result<Vec<Task>> {
        self.head_starts.sweep(&self.datasets).await?;
        let mut tasks = Vec::new();
        for dataset in self.datasets.names().await? {
            let waiting = self.datasets.get(&dataset).open_work().await?.at_step(Step::Opened);
            tasks.extend(waiting.into_iter().map(|pass| Task { dataset: dataset.clone(), pass }));
        }
        Ok(tasks)
    }

    async fn step(&self, task: &Task) -> Result<Progress> {
        let dataset = self.datasets.get(&task.dataset);
        let Some(job) = Job::open(&dataset, task.pass).await? else {
            return self.head_starts.make(&dataset, task).await.map(|()| Progress::Nothing);
        };
        let (lake, size_bytes) = (&dataset.lake, job.delivery.size_bytes());
        if let Some(staged) = self.head_starts.take(task, &job) {
            job.record(staged).await?;
        } else {
            let _room = lake.memory().for_step(size_bytes).await;
            let work = async { job.record(Box::pin(job.run()).await?).await };
            let lease = dataset.keys.lease(&format!("validate.{}", task.pass));
            if lake.leased(&lease, size_bytes, work).await?.is_none() {
                return Ok(Progress::Later(LEASE_PAUSE));
            }
        }
        wake(
            &*self.bus,
            Validated { dataset: task.dataset.to_string(), pass: task.pass.to_string() },
        )
        .await;
        Ok(Progress::Worked)
    }

    fn hints(&self) -> BoxStream<'static, Task> {
        let mut copies = self.copies.lock().unwrap_or_else(PoisonError::into_inner);
        let (datasets, head_starts) = (self.datasets.clone(), self.head_starts.clone());
        let expect = move |copy| {
            let (datasets, head_starts) = (datasets.clone(), head_starts.clone());
            async move { head_starts.expect(&datasets, copy).await.ok() }
        };
        std::mem::replace(&mut *copies, stream::pending().boxed()).filter_map(expect).boxed()
    }
}
