//! The publisher: run to table version. It is the only service that writes a silver or gold log.
//!
//! `docs/commits.md` walks through the protocol and its races.

mod absences;
mod announce;
mod commit;
mod latest;
mod new_data;
mod rules;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::{Result, RunId, TableNo, keys::Entry};
use weir_ledger::{Dataset, Datasets, DeltaVersion, TableEntry};
use weir_proto::Declined;
use weir_worker::{Malformed, Progress, Rests, Service, dataset_of, wake};

/// The publisher service.
pub struct Publisher {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    known: Mutex<BTreeMap<(DatasetName, TableNo), Known>>,
    /// The pointer's version is only a hint, and some stores take one write a second to an object.
    pointing: Rests,
}

/// What this process has done for a table since its last sweep, and so need not look up.
#[derive(Clone, Copy, Default)]
struct Known {
    /// The last version that it settled, or found settled.
    settled: u64,
    /// The last version that it announced.
    announced: Option<u64>,
}

impl Publisher {
    /// A publisher for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { datasets, bus, known: Mutex::default(), pointing: Rests::default() }
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<(DatasetName, TableNo), Known>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Commits or declines each of `runs`, announces what is new, and gives the newest version.
    async fn publish(
        &self,
        dataset: &Dataset,
        table: TableEntry,
        runs: Vec<RunId>,
    ) -> Result<(Arc<DeltaVersion>, Progress)> {
        let (delta, bus, id) = (dataset.delta(table), &*self.bus, (dataset.name.clone(), table.no));
        let mut known = self.known().get(&id).copied().unwrap_or_default();
        let mut committed = None;
        for &run in &runs {
            let outcome = commit::commit(dataset, bus, table, run, &mut known.settled).await?;
            dataset
                .store()
                .delete(vec![dataset.keys.entry(Entry::Proposal(table.no, run))])
                .await?;
            committed = outcome.as_ref().ok().cloned();
            if let Err(reason) = outcome.map_err(|reason| reason.to_string()) {
                tracing::info!(%run, reason, "declined a run");
                let (dataset, run) = (dataset.name.to_string(), run.to_string());
                wake(bus, Declined { dataset, schema_v: table.schema_v, run, reason }).await;
            }
        }
        let newest = match committed {
            Some(version) => version,
            None => delta.latest().await?,
        };
        // A publisher that died after its commit left no proposal that says so.
        let worked =
            commit::settle(dataset, &delta, &newest, &mut known.settled).await? || !runs.is_empty();
        let announced =
            announce::announce(dataset, bus, table, &newest, worked, &mut known.announced).await?;
        self.known().insert(id, known);
        Ok((newest, Progress::of(worked).and(announced)))
    }
}

#[async_trait]
impl Service for Publisher {
    type Task = DatasetName;
    const NAME: &'static str = "publisher";
    const TOPICS: &'static [Topic] = &[Topic::Proposed, Topic::Decided];

    fn tasks(&self, event: &Event) -> Result<Vec<DatasetName>, Malformed> {
        if matches!(event, Event::Decided(_)) {
            self.pointing.end();
        }
        Ok(vec![dataset_of(event)?])
    }

    async fn sweep(&self) -> Result<Vec<DatasetName>> {
        // A sweep takes nothing for granted, and so mends what was lost from the bucket.
        self.known().clear();
        self.pointing.end();
        self.datasets.names().await
    }

    async fn step(&self, name: &DatasetName) -> Result<Progress> {
        let dataset = self.datasets.get(name);
        let (catalog, proposals) = futures::try_join!(dataset.find_catalog(), dataset.proposals())?;
        let Some(catalog) = catalog else { return Ok(Progress::Nothing) };
        let (mut progress, mut versions) = (Progress::Nothing, BTreeMap::new());
        for table in catalog.live() {
            let runs = proposals.iter().filter(|(no, _)| *no == table.no).map(|(_, run)| *run);
            let (newest, published) = self.publish(&dataset, table, runs.collect()).await?;
            versions.insert(table.no, newest.version);
            progress = progress.and(published);
        }
        // A promotion waits for the pointer, so there is no rest while there are several tables.
        let rest = self.pointing.too_soon(name).filter(|_| versions.len() == 1);
        if let Some(later) = rest {
            return Ok(if progress == Progress::Worked { progress } else { progress.and(later) });
        }
        let pointed = latest::point(&dataset, &*self.bus, &catalog, &versions).await?;
        self.pointing.rest(name);
        Ok(progress.and(pointed))
    }
}
