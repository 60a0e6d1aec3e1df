//! The janitor: deletes what nothing needs.
//!
//! It clears away each job as it closes. Less often, because that lists whole tables, it collects
//! everything else. `docs/deletion.md` walks through the protocol and its races.

mod gc;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_journal::Catalog;
use weir_ledger::{Dataset, Datasets, Sweeps};
use weir_proto::{Proposed, Swept};
use weir_store::{Result, each};
use weir_worker::{Debounce, Malformed, Progress, Service, dataset_of, wake};

pub use crate::gc::{
    Garbage, Reason, Sweep,
    all::{Collected, collect, garbage},
};
use crate::{
    gc::{Closed, Expired, Removable},
    watch::Watch,
};

/// How soon to look again at a committed job whose reject records are still being copied.
const PAUSE: Duration = Duration::from_secs(3);

/// The time between collections of a dataset, unless its grace period is shorter.
const COLLECT_EVERY: Duration = Duration::from_hours(1);

/// The janitor service.
pub struct Janitor {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    stages: Mutex<BTreeMap<DatasetName, Stage>>,
    watches: Mutex<BTreeMap<DatasetName, Watch>>,
    /// The datasets that a sweep has found changed, and that may so have new alerts.
    changed: Mutex<BTreeSet<DatasetName>>,
    /// How far each journal has been searched for files that were cleaned.
    cleaned_up_to: Mutex<BTreeMap<DatasetName, u64>>,
    closing: Debounce,
    sweeps: Sweeps,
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
    /// Clear away a dataset's closed jobs.
    Close(DatasetName),
    /// Collect the rest of a dataset's garbage, if that is due.
    Collect(DatasetName),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Close(dataset) => write!(f, "the closed jobs of {dataset}"),
            Self::Collect(dataset) => write!(f, "the garbage of {dataset}"),
        }
    }
}

impl Janitor {
    /// A janitor for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self {
            sweeps: Sweeps::new(datasets.clone()),
            datasets,
            bus,
            stages: Mutex::default(),
            watches: Mutex::default(),
            changed: Mutex::default(),
            cleaned_up_to: Mutex::default(),
            closing: Debounce::default(),
        }
    }

    async fn close(&self, dataset: &Dataset) -> Result<Progress> {
        if let Some(later) = self.closing.too_soon(&dataset.name) {
            return Ok(later);
        }
        let closed = Closed::of(dataset).await?;
        let progress = self.delete(dataset, &closed.garbage).await?;
        let fold = dataset.journal.recent().await?;
        dataset.journal.write_checkpoint(&fold).await?;
        if fold.last_erasure() > 0 {
            Box::pin(self.remove_erased(dataset, fold.end)).await?;
        }
        let catalog = dataset.journal.catalog_of(&fold).await?;
        for table in catalog
            .iter()
            .flat_map(Catalog::live)
            .filter(|table| !table.is_gold())
            .collect::<Vec<_>>()
        {
            let delta = dataset.delta(table);
            delta.write_index(delta.recent().await?.version).await?;
        }
        self.closing.rest(&dataset.name);
        Ok(progress.and(if closed.closing { Progress::Blocked(PAUSE) } else { Progress::Nothing }))
    }

    /// Removes the landed copies of the files that were cleaned up to the entry `end`.
    async fn remove_erased(&self, dataset: &Dataset, end: u64) -> Result<()> {
        let seen = self.cleaned_up_to.lock().get(&dataset.name).copied();
        let since = Vec::from_iter(seen.into_iter().flat_map(|seen| seen + 1..=end));
        let entries = each(since, |n| dataset.journal.entry(n)).await?;
        let mut files = entries.iter().flat_map(|it| it.deliveries()).flat_map(|it| &it.files);
        if seen.is_none() || files.any(|file| file.cleaned.is_some()) {
            self.clear_landing(dataset).await?;
        }
        self.cleaned_up_to.lock().insert(dataset.name.clone(), end);
        Ok(())
    }

    async fn clear_landing(&self, dataset: &Dataset) -> Result<()> {
        let landed = Removable::of(dataset).await?;
        if let Some(why) = &landed.kept {
            tracing::warn!(dataset = %dataset.name, "{why}");
        }
        let removed = Box::pin(landed.remove(dataset)).await?;
        self.tell(dataset, &removed).await;
        Ok(())
    }

    async fn collect(&self, dataset: &Dataset) -> Result<Progress> {
        let Some(catalog) = dataset.journal.recent_catalog().await? else {
            return Ok(Progress::Nothing);
        };
        // Taken out, so that the step after one that failed takes nothing for granted.
        let known = self.watches.lock().remove(&dataset.name);
        let has_changed = self.changed.lock().remove(&dataset.name) || known.is_none();
        let mut watch = known.unwrap_or_default();
        watch.may_have_alerts |= has_changed;
        Box::pin(watch.look(dataset, &*self.bus, &catalog)).await?;
        self.watches.lock().insert(dataset.name.clone(), watch);
        let grace =
            dataset.journal.definition(catalog.promoted()?.definition).await?.retention.grace;
        let stage = self.stages().get(&dataset.name).copied();
        if matches!(stage, Some(Stage::Done(at)) if at.elapsed() < grace.min(COLLECT_EVERY)) {
            return Ok(Progress::Nothing);
        }
        let sweep = Sweep::of(dataset).await?;
        if let Some(first) = sweep.strays.first() {
            let (dataset, count) = (&dataset.name, sweep.strays.len());
            tracing::warn!(%dataset, count, %first, "leaving alone objects that Weir did not write");
        }
        self.clear_landing(dataset).await?;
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
        Garbage::delete(dataset, garbage).await?;
        self.tell(dataset, garbage).await;
        Ok(Progress::of(!garbage.is_empty()))
    }

    async fn tell(&self, dataset: &Dataset, garbage: &[Garbage]) {
        if garbage.is_empty() {
            return;
        }
        let swept = Swept {
            dataset: dataset.name.to_string(),
            objects: garbage.len() as u64,
            bytes: garbage.iter().map(|object| object.size_bytes).sum(),
        };
        wake(&*self.bus, swept).await;
    }

    fn stages(&self) -> MutexGuard<'_, BTreeMap<DatasetName, Stage>> {
        self.stages.lock()
    }
}

#[async_trait]
impl Service for Janitor {
    type Task = Task;
    const NAME: &'static str = "janitor";
    const TOPICS: &'static [Topic] = &[Topic::Published];

    fn dataset(task: &Task) -> Option<&DatasetName> {
        let (Task::Close(name) | Task::Collect(name)) = task;
        Some(name)
    }

    fn tasks(&self, event: &Event) -> Result<Vec<Task>, Malformed> {
        let dataset = dataset_of(event)?;
        self.datasets.hear(&dataset, event);
        Ok(vec![Task::Close(dataset)])
    }

    async fn sweep(&self) -> Result<Vec<Task>> {
        let tasks = |(name, is_due): (DatasetName, bool)| {
            is_due.then(|| Task::Close(name.clone())).into_iter().chain([Task::Collect(name)])
        };
        let datasets = self.sweeps.all().await?;
        self.changed.lock().extend(datasets.iter().filter(|it| it.1).map(|it| it.0.clone()));
        // Last, or a step could begin a debounce interval in between, and put this one off.
        self.closing.end();
        Ok(datasets.into_iter().flat_map(tasks).collect())
    }

    async fn step(&self, task: &Task) -> Result<Progress> {
        match task {
            Task::Close(name) => self.close(&self.datasets.get(name)).await,
            Task::Collect(name) => self.collect(&self.datasets.get(name)).await,
        }
    }
}
