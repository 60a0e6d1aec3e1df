//! The compactor: staging to a silver run.
//!
//! It takes all of a table's cleared passes in one run, so that commits batch up under load and a
//! lone file goes straight through. Whatever the passes are for, a run is made in the same way:
//!
//! 1. `select` chooses the passes.
//! 2. `scope` finds the rows that they displace, and `rivals` those that may share a key.
//! 3. `plan` reads just those, through `scan`, sorts them by key, and has `resolve` say which row gets each key.
//! 4. `clash` gives repeats and conflicts their verdicts.
//! 5. `rewrite` takes in the staged files, and writes again those that lose a row.
//!
//! It also merges the small files that those runs leave.

mod clash;
mod plan;
mod resolve;
mod rewrite;
mod rivals;
mod row;
mod run;
mod scan;
mod scope;
mod select;
mod spots;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::Semaphore;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::{DatasetName, WriteMode};
use weir_lake::{Error, LEASE_PAUSE, Result, RunId};
use weir_ledger::{Dataset, Datasets, OpenWork, TableEntry};
use weir_proto::Proposed;
use weir_upkeep::{Effort, Merge};
use weir_worker::{Malformed, Progress, Service, dataset_of, wake};

use crate::{
    rivals::Remembered,
    run::Run,
    select::{Committed, Selection},
};

/// How soon to look again when waiting for another service, whose message should come first.
const PAUSE: Duration = Duration::from_secs(5);

/// The compactor service.
pub struct Compactor {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    /// One merge at a time, so that a slot is always free for loads.
    merging: Semaphore,
    remembered: Remembered,
    committed: Committed,
}

/// A piece of the service's work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Make runs of a dataset's cleared passes.
    Load(DatasetName),
    /// Merge a dataset's small files, beside its loads.
    Merge(DatasetName),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Load(dataset) => write!(f, "{dataset}"),
            Self::Merge(dataset) => write!(f, "the small files of {dataset}"),
        }
    }
}

impl Compactor {
    /// A compactor for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self {
            datasets,
            bus,
            merging: Semaphore::new(1),
            remembered: Remembered::default(),
            committed: Committed::default(),
        }
    }

    /// Proposes the next run of a table that loads may rewrite the files of.
    ///
    /// A merge beside such loads could lose every race, so the two take turns.
    async fn load_or_merge(
        &self,
        dataset: &Dataset,
        table: TableEntry,
        work: &OpenWork,
    ) -> Result<Progress> {
        if is_waiting(work, table) {
            return Ok(Progress::Blocked(PAUSE));
        }
        let has_loaded = !dataset.delta(table).latest().await?.commit.note.deliveries.is_empty();
        if has_loaded && let progress @ Progress::Worked = self.merge(dataset, table).await? {
            return Ok(progress);
        }
        match self.load(dataset, table, work).await? {
            Progress::Nothing => self.merge(dataset, table).await,
            progress => Ok(progress),
        }
    }

    async fn load(
        &self,
        dataset: &Dataset,
        table: TableEntry,
        work: &OpenWork,
    ) -> Result<Progress> {
        // A second run would have the same passes, and be declined.
        if is_waiting(work, table) {
            return Ok(Progress::Blocked(PAUSE));
        }
        let definition = dataset.definition(table.definition).await?;
        let delta = dataset.delta(table);
        let read = delta.latest().await?;
        let committed = self.committed.among(dataset, table, &read, work);
        if let Some(rest) = select::rest(&read, work, dataset.lake.now()) {
            return Ok(Progress::Later(rest));
        }
        let Selection { passes, waits } =
            select::select(dataset, table, &definition, work, &committed).await?;
        // A gold table gets new columns only with a run that has passed its checks.
        let has_new_columns = !table.is_gold()
            && read.commit.note.definition < table.definition
            && read.metadata.schema()? != definition.table_schema();
        if passes.is_empty() && !has_new_columns {
            return Ok(if waits { Progress::Blocked(PAUSE) } else { Progress::Nothing });
        }

        let id = dataset.lake.fresh_run(read.version);
        let mut run =
            Run::open(dataset, table, id, &delta, &read, passes, &self.remembered).await?;
        let _room = dataset.lake.memory().for_step(run.rewritable_bytes()).await;
        let staged_bytes = run.staged_bytes();
        let work = async { dataset.propose(&delta, &run.build().await?).await.map(|()| id) };
        let lease = dataset.keys.lease(&format!("run.{}", table.no));
        let made = dataset.lake.leased(&lease, staged_bytes, Box::pin(work)).await;
        self.hand_over(dataset, table, read.version, made).await
    }

    async fn merge(&self, dataset: &Dataset, table: TableEntry) -> Result<Progress> {
        let read = dataset.delta(table).latest().await?;
        let Some(merge) = Merge::plan(dataset, table, &read, Effort::Tiers).await? else {
            return Ok(Progress::Nothing);
        };
        // Files that a waiting run removes would be merged in vain. The version first, the
        // proposals second, the version again: a run that has left the one is then in the other.
        let waiting = dataset.proposed(&dataset.open_work().await?, table).await?;
        if waiting.iter().any(|run| !run.removes.is_empty()) {
            return Ok(Progress::Blocked(PAUSE));
        }
        if !merge.applies_to(&*dataset.delta(table).latest().await?) {
            return Ok(Progress::Again);
        }
        let Ok(_alone) = self.merging.try_acquire() else {
            return Ok(Progress::Later(LEASE_PAUSE));
        };
        let lease = dataset.keys.lease(&format!("merge.{}", table.no));
        let made =
            dataset.lake.leased(&lease, merge.size_bytes(), merge.propose(dataset, table, &read));
        self.hand_over(dataset, table, read.version, made.await).await
    }

    /// Wakes the publisher for the run that was `made` of `read_version`, if one was.
    async fn hand_over(
        &self,
        dataset: &Dataset,
        table: TableEntry,
        read_version: u64,
        made: Result<Option<RunId>>,
    ) -> Result<Progress> {
        let delta = dataset.delta(table);
        let run = match made {
            Ok(Some(run)) => run.to_string(),
            Ok(None) => return Ok(Progress::Later(LEASE_PAUSE)),
            // Another replica's run was committed, and the janitor has been since.
            Err(Error::Missing { .. }) if delta.latest().await?.version > read_version => {
                return Ok(Progress::Again);
            }
            Err(error) => return Err(error),
        };
        let dataset = dataset.name.to_string();
        wake(&*self.bus, Proposed { dataset, schema_v: table.schema_v, run }).await;
        Ok(Progress::Worked)
    }
}

fn is_waiting(work: &OpenWork, table: TableEntry) -> bool {
    work.proposals.iter().any(|(no, _)| *no == table.no)
}

/// Whether an ordinary load of `table` rewrites files that it has.
async fn loads_rewrite(dataset: &Dataset, table: TableEntry) -> Result<bool> {
    Ok(dataset.definition(table.definition).await?.write.mode != WriteMode::Append)
}

fn both(dataset: DatasetName) -> [Task; 2] {
    [Task::Load(dataset.clone()), Task::Merge(dataset)]
}

#[async_trait]
impl Service for Compactor {
    type Task = Task;
    const NAME: &'static str = "compactor";
    const TOPICS: &'static [Topic] =
        &[Topic::Cleared, Topic::Held, Topic::Declined, Topic::Published, Topic::Decided];

    fn tasks(&self, event: &Event) -> Result<Vec<Task>, Malformed> {
        let dataset = dataset_of(event)?;
        Ok(match event {
            Event::Published(_) | Event::Declined(_) => both(dataset).into(),
            _ => vec![Task::Load(dataset)],
        })
    }

    async fn sweep(&self) -> Result<Vec<Task>> {
        Ok(self.datasets.names().await?.into_iter().flat_map(both).collect())
    }

    async fn step(&self, task: &Task) -> Result<Progress> {
        let (Task::Load(name) | Task::Merge(name)) = task;
        let dataset = self.datasets.get(name);
        // The open work first, the catalog second: then no pass is pinned to a definition that is
        // newer than the one whose columns the run writes.
        let work = match task {
            Task::Load(_) => Some(dataset.open_work_in_turn().await?),
            Task::Merge(_) => None,
        };
        let Some(catalog) = dataset.find_catalog().await? else { return Ok(Progress::Nothing) };
        let mut progress = Progress::Nothing;
        for table in catalog.live() {
            progress = progress.and(match (&work, loads_rewrite(&dataset, table).await?) {
                (Some(work), true) => self.load_or_merge(&dataset, table, work).await?,
                (Some(work), false) => self.load(&dataset, table, work).await?,
                (None, false) => self.merge(&dataset, table).await?,
                (None, true) => Progress::Nothing,
            });
        }
        Ok(progress)
    }
}
