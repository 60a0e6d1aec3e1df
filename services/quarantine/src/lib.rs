//! The quarantine service: all that stands between a validated pass and the people who answer for it.
//!
//! - `gate` clears passes, or holds them for a person. `guard` finds those that would wipe out values.
//! - `follow` copies the verdicts of each commit into the quarantine tables.
//! - `plan` turns people's decisions into passes.

mod breaker;
mod follow;
mod gate;
mod guard;
mod loss;
mod plan;
mod purge;
mod replay;
mod reseat;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::Result;
use weir_ledger::Datasets;
use weir_worker::{Malformed, Progress, Rests, Service, dataset_of};

/// The quarantine service.
pub struct Quarantine {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    following: Rests,
}

/// A piece of the service's work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Clear or hold a dataset's validated passes.
    Gate(DatasetName),
    /// Catch up with a dataset's commits, and then with its decisions.
    Follow(DatasetName),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gate(dataset) => write!(f, "the gate of {dataset}"),
            Self::Follow(dataset) => write!(f, "the verdicts and decisions of {dataset}"),
        }
    }
}

impl Quarantine {
    /// A quarantine service for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { datasets, bus, following: Rests::default() }
    }

    async fn follow(&self, name: &DatasetName) -> Result<Progress> {
        if let Some(later) = self.following.too_soon(name) {
            return Ok(later);
        }
        let (dataset, bus) = (&*self.datasets.get(name), &*self.bus);
        // A gold dataset has neither verdicts nor decisions, and this service may not read its log.
        let catalog = dataset.find_catalog().await?.filter(|catalog| !catalog.is_gold());
        let Some(catalog) = catalog else { return Ok(Progress::Nothing) };
        let (mut worked, mut is_correcting) = (false, false);
        for table in catalog.live() {
            worked |= follow::follow(dataset, bus, table).await?;
            let advance = plan::Planner { dataset, bus, table }.advance().await?;
            worked |= advance.worked;
            is_correcting |= !advance.is_done;
        }
        // The next stage of a correction waits for this step. Loads do not.
        if !is_correcting {
            self.following.rest(name);
        }
        Ok(Progress::of(worked))
    }
}

fn both(dataset: DatasetName) -> [Task; 2] {
    [Task::Gate(dataset.clone()), Task::Follow(dataset)]
}

#[async_trait]
impl Service for Quarantine {
    type Task = Task;
    const NAME: &'static str = "quarantine";
    const TOPICS: &'static [Topic] = &[Topic::Validated, Topic::Published, Topic::Decided];

    fn tasks(&self, event: &Event) -> Result<Vec<Task>, Malformed> {
        let dataset = dataset_of(event)?;
        Ok(match event {
            Event::Validated(_) => vec![Task::Gate(dataset)],
            Event::Published(_) => vec![Task::Follow(dataset)],
            _ => {
                self.following.end();
                both(dataset).into()
            }
        })
    }

    async fn sweep(&self) -> Result<Vec<Task>> {
        self.following.end();
        Ok(self.datasets.names().await?.into_iter().flat_map(both).collect())
    }

    async fn step(&self, task: &Task) -> Result<Progress> {
        match task {
            Task::Gate(name) => gate::gate(&self.datasets.get(name), &*self.bus).await,
            Task::Follow(name) => self.follow(name).await,
        }
    }
}
