//! The validator: bronze to staging.
//!
//! For each pass it stages the rows that the table is to get, and a verdict on each row that is
//! set aside or no longer is. Whether a row's key is free is for the compactor to say.

mod job;
mod judge;
mod numbering;
mod read;
mod restore;
mod review;
mod stage;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::{
    LEASE_PAUSE, PassId, Result,
    keys::{Entry, Step},
};
use weir_ledger::Datasets;
use weir_proto::Validated;
use weir_worker::{Malformed, Progress, Service, dataset_of, wake};

use crate::job::Job;

/// The validator service.
pub struct Validator {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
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
        Self { datasets, bus }
    }
}

#[async_trait]
impl Service for Validator {
    type Task = Task;
    const NAME: &'static str = "validator";
    const TOPICS: &'static [Topic] = &[Topic::Ingested];
    const COALESCES: bool = false;

    fn tasks(&self, event: &Event) -> Result<Vec<Task>, Malformed> {
        let Event::Ingested(ingested) = event else { return Ok(Vec::new()) };
        Ok(vec![Task {
            dataset: dataset_of(event)?,
            pass: ingested.pass.parse().map_err(Malformed::new)?,
        }])
    }

    async fn sweep(&self) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for dataset in self.datasets.names().await? {
            let waiting = self.datasets.get(&dataset).open_work().await?.at_step(Step::Opened);
            tasks.extend(waiting.into_iter().map(|pass| Task { dataset: dataset.clone(), pass }));
        }
        Ok(tasks)
    }

    async fn step(&self, task: &Task) -> Result<Progress> {
        let dataset = self.datasets.get(&task.dataset);
        let Some(job) = Job::open(&dataset, task.pass).await? else { return Ok(Progress::Nothing) };
        let result = dataset.keys.entry(Entry::Pass(task.pass, Step::Validated));
        let work = async { dataset.store().offer(&result, &job.run().await?).await };
        let lease = dataset.keys.lease(&format!("validate.{}", task.pass));
        if dataset.lake.leased(&lease, job.delivery.size_bytes(), work).await?.is_none() {
            return Ok(Progress::Later(LEASE_PAUSE));
        }
        wake(
            &*self.bus,
            Validated { dataset: task.dataset.to_string(), pass: task.pass.to_string() },
        )
        .await;
        Ok(Progress::Worked)
    }
}
