//! The janitor: deletes what nothing needs.
//!
//! It clears away each pass as it closes. Less often, because that lists whole tables, it collects
//! everything else. `docs/deletion.md` walks through the protocol and its races.

mod freshness;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use tokio::time::Instant;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::Result;
use weir_ledger::{Dataset, Datasets};
use weir_proto::{Proposed, Swept};
use weir_upkeep::{Closed, Expired, Garbage, Look, Sweep};
use weir_worker::{Malformed, Progress, Rests, Service, dataset_of, wake};

/// How soon to look again at a committed pass whose verdicts are still being copied.
const PAUSE: Duration = Duration::from_secs(1);

/// The time between collections of a dataset, unless its grace period is shorter.
const COLLECT_EVERY: Duration = Duration::from_hours(1);

/// The janitor service.
pub struct Janitor {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    stages: Mutex<BTreeMap<DatasetName, Stage>>,
    closing: Rests,
    /// The datasets whose closed passes have not been looked for since the last sweep.
    swept: Mutex<BTreeSet<DatasetName>>,
}

/// How far the collection of a dataset has come. This only paces the work.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The commits are asked for, and the next sweep deletes what they free.
    Expiring,
    Done(Instant),
}

/// A piece of the service's work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Clear away a dataset's closed passes.
    Close(DatasetName),
    /// Collect the rest of a dataset's garbage, if that is due.
    Collect(DatasetName),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Close(dataset) => write!(f, "the closed passes of {dataset}"),
            Self::Collect(dataset) => write!(f, "the garbage of {dataset}"),
        }
    }
}

impl Janitor {
    /// A janitor for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self {
            datasets,
            bus,
            stages: Mutex::default(),
            closing: Rests::default(),
            swept: Mutex::default(),
        }
    }

    async fn close(&self, dataset: &Dataset) -> Result<Progress> {
        if let Some(later) = self.closing.too_soon(&dataset.name) {
            return Ok(later);
        }
        let Some(catalog) = dataset.find_catalog().await? else { return Ok(Progress::Nothing) };
        freshness::watch(dataset, &*self.bus, &catalog).await?;
        let is_swept = locked(&self.swept).remove(&dataset.name);
        let look = if is_swept { Look::Thorough } else { Look::Quick };
        let closed = Closed::of(dataset, &catalog, look).await?;
        let progress = self.delete(dataset, &closed.garbage).await?;
        self.closing.rest(&dataset.name);
        Ok(progress.and(if closed.closing { Progress::Blocked(PAUSE) } else { Progress::Nothing }))
    }

    async fn collect(&self, dataset: &Dataset) -> Result<Progress> {
        let Some(catalog) = dataset.find_catalog().await? else { return Ok(Progress::Nothing) };
        let grace = dataset.definition(catalog.promoted()?.definition).await?.retention.grace;
        let stage = self.stages().get(&dataset.name).copied();
        if matches!(stage, Some(Stage::Done(at)) if at.elapsed() < grace.min(COLLECT_EVERY)) {
            return Ok(Progress::Nothing);
        }
        let sweep = Sweep::of(dataset).await?;
        if let Some(first) = sweep.strays.first() {
            let (dataset, count) = (&dataset.name, sweep.strays.len());
            tracing::warn!(%dataset, count, %first, "leaving alone objects that Weir did not write");
        }
        let progress = self.delete(dataset, &sweep.garbage).await?;
        // A busy table always has more that could expire, and that can wait for the next round.
        let has_reaped = stage == Some(Stage::Expiring) && progress == Progress::Worked;
        if sweep.expiring.is_empty() || has_reaped {
            self.stages().insert(dataset.name.clone(), Stage::Done(Instant::now()));
            return Ok(progress);
        }
        self.stages().insert(dataset.name.clone(), Stage::Expiring);
        let Expired { committed, proposed } = sweep.expire(dataset).await?;
        for (table, run) in &proposed {
            let (dataset, run) = (dataset.name.to_string(), run.to_string());
            wake(&*self.bus, Proposed { dataset, schema_v: table.schema_v, run }).await;
        }
        Ok(progress.and(Progress::of(committed || !proposed.is_empty())))
    }

    async fn delete(&self, dataset: &Dataset, garbage: &[Garbage]) -> Result<Progress> {
        if garbage.is_empty() {
            return Ok(Progress::Nothing);
        }
        Garbage::delete(dataset, garbage).await?;
        let swept = Swept {
            dataset: dataset.name.to_string(),
            objects: garbage.len() as u64,
            bytes: garbage.iter().map(|object| object.size_bytes).sum(),
        };
        wake(&*self.bus, swept).await;
        Ok(Progress::Worked)
    }

    fn stages(&self) -> MutexGuard<'_, BTreeMap<DatasetName, Stage>> {
        locked(&self.stages)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[async_trait]
impl Service for Janitor {
    type Task = Task;
    const NAME: &'static str = "janitor";
    const TOPICS: &'static [Topic] = &[Topic::Published];

    fn tasks(&self, event: &Event) -> Result<Vec<Task>, Malformed> {
        Ok(vec![Task::Close(dataset_of(event)?)])
    }

    async fn sweep(&self) -> Result<Vec<Task>> {
        let both = |name: DatasetName| [Task::Close(name.clone()), Task::Collect(name)];
        let names = self.datasets.names().await?;
        locked(&self.swept).extend(names.iter().cloned());
        // Last, or a quick look could begin a rest in between, and put the thorough one off.
        self.closing.end();
        Ok(names.into_iter().flat_map(both).collect())
    }

    async fn step(&self, task: &Task) -> Result<Progress> {
        match task {
            Task::Close(name) => self.close(&self.datasets.get(name)).await,
            Task::Collect(name) => self.collect(&self.datasets.get(name)).await,
        }
    }
}
