//! A lake in memory with one dataset, whose services take a step only when told to.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::TryStreamExt;
use weir_bus::Bus;
use weir_commands::{Asker, Commands, DatasetFile};
use weir_commit::{DeltaTable, DeltaVersion};
use weir_dataset::DatasetName;
use weir_janitor::Collected;
use weir_journal::TableEntry;
use weir_ledger::{Dataset, Datasets};
use weir_store::{Lake, Result, Store, keys};
use weir_worker::{Progress, Service};

use super::watched::Watched;

pub(crate) struct Rig {
    pub(crate) store: Watched,
    pub(crate) commands: Commands,
    pub(crate) name: DatasetName,
    bus: Arc<dyn Bus>,
    /// Counts the files that were landed and the processes that were started.
    serial: AtomicU64,
}

fn process(store: &Watched, seed: u64) -> Datasets {
    let (objects, clock) = (Arc::new(store.clone()), store.clone());
    let store = Store::new(objects, "memory:///".parse().unwrap());
    Datasets::new(Lake::with(store, Arc::new(move || clock.now()), seed))
}

/// Sweeps once, and says whether that changed anything.
async fn turn(service: impl Service) -> bool {
    let mut worked = false;
    for task in service.sweep().await.unwrap() {
        worked |= matches!(service.step(&task).await.unwrap(), Progress::Worked | Progress::Again);
    }
    worked
}

impl Rig {
    pub(crate) async fn with(definition: &str) -> Self {
        let (store, bus) = (Watched::default(), weir_bus::in_process());
        store.set_time("2026-03-01T00:00:00Z".parse().unwrap());
        let commands = Commands::new(process(&store, 0), bus.clone());
        let file = DatasetFile { label: "dataset.yaml".into(), text: definition.into() };
        let name = commands.apply(&[file], &Self::asker()).await.unwrap().remove(0).dataset;
        Self { store, commands, name, bus, serial: AtomicU64::new(1) }
    }

    pub(crate) fn asker() -> Asker {
        Asker { by: "tester".into(), reason: None, dry_run: false }
    }

    /// From here on, nothing that was read before is remembered.
    pub(crate) fn restart(&mut self) {
        let seed = self.serial.fetch_add(1, Ordering::Relaxed);
        self.commands = Commands::new(process(&self.store, seed), self.bus.clone());
    }

    pub(crate) async fn apply(&self, definition: &str) {
        let file = DatasetFile { label: "dataset.yaml".into(), text: definition.into() };
        self.commands.apply(&[file], &Self::asker()).await.unwrap();
    }

    /// Gives the services the webhook `url`, as this `variable` would.
    pub(crate) fn post_alerts_to(&mut self, variable: &str, url: String) {
        let webhooks = weir_bus::Webhooks::among([(variable.to_owned(), url)].into_iter()).unwrap();
        let datasets = Datasets::with_webhooks(self.commands.datasets().lake().clone(), webhooks);
        self.commands = Commands::new(datasets, self.bus.clone());
    }

    /// Divides the sizes at which work is done in another way.
    pub(crate) fn shrink(&mut self, by: u64) {
        let lake = self.commands.datasets().lake().clone().with_thresholds_divided(by);
        self.commands = Commands::new(Datasets::new(lake), self.bus.clone());
    }

    pub(crate) fn skip(&self, time: Duration) {
        self.store.set_time(self.store.now() + time);
    }

    pub(crate) fn dataset(&self) -> Arc<Dataset> {
        self.commands.datasets().get(&self.name)
    }

    pub(crate) async fn table(&self) -> TableEntry {
        self.dataset().journal.table(None).await.unwrap()
    }

    pub(crate) async fn delta(&self) -> Arc<DeltaTable> {
        self.dataset().delta(self.table().await)
    }

    pub(crate) async fn latest(&self) -> Arc<DeltaVersion> {
        self.delta().await.latest().await.unwrap()
    }

    /// The keys below `prefix`.
    pub(crate) async fn keys(&self, prefix: &str) -> Vec<String> {
        let listed = self.dataset().store().list(&prefix.into()).await.unwrap();
        listed.into_iter().map(|object| object.location.into()).collect()
    }

    /// Reads every row of a version, and counts them.
    pub(crate) async fn rows_at(&self, version: u64) -> Result<usize> {
        let delta = self.delta().await;
        let version = delta.log.version(version).await?;
        let (parts, schema) = (delta.parts(&version)?, version.metadata.schema()?);
        weir_table::read_parts(self.dataset().store(), parts, &schema)
            .try_fold(0, async |rows, (_, batch)| Ok(rows + batch.num_rows()))
            .await
    }

    pub(crate) async fn rows(&self) -> usize {
        self.rows_at(self.latest().await.version).await.unwrap()
    }

    /// Lands a CSV file, and lets a minute pass.
    pub(crate) async fn land(&self, text: impl Into<String>) {
        let (dataset, n) = (self.dataset(), self.serial.fetch_add(1, Ordering::Relaxed));
        let key = keys::join(&dataset.keys.landing(), &format!("{n:06}.csv")).unwrap();
        dataset.store().put(&key, text.into().into()).await.unwrap();
        self.skip(Duration::from_mins(1));
    }

    /// Lands a CSV file, and lets every service finish.
    pub(crate) async fn load(&self, text: impl Into<String>) {
        self.land(text).await;
        self.settle().await;
    }

    /// Gives each of these services one turn, and says whether any changed anything.
    pub(crate) async fn step(&self, services: &[&str]) -> bool {
        let mut worked = false;
        for service in services {
            let (datasets, bus) = (self.commands.datasets().clone(), self.bus.clone());
            worked |= match *service {
                "ingestor" => turn(weir_ingestor::Ingestor::new(datasets, bus)).await,
                "validator" => turn(weir_validator::Validator::new(datasets, bus)).await,
                "quarantine" => turn(weir_quarantine::Quarantine::new(datasets, bus)).await,
                "compactor" => turn(weir_compactor::Compactor::new(datasets, bus)).await,
                "aggregator" => turn(weir_aggregator::Aggregator::new(datasets, bus)).await,
                "publisher" => turn(weir_publisher::Publisher::new(datasets, bus)).await,
                "janitor" => turn(weir_janitor::Janitor::new(datasets, bus)).await,
                other => panic!("there is no service {other}"),
            };
        }
        worked
    }

    /// Runs these services until they are idle.
    pub(crate) async fn run(&self, services: &[&str]) {
        for _ in 0..100 {
            if !Box::pin(self.step(services)).await {
                return;
            }
        }
        panic!("the services never come to rest");
    }

    pub(crate) async fn settle(&self) {
        self.run(super::fleet::SERVICES).await;
    }

    async fn publish(&self) -> Result<()> {
        weir_publisher::Publisher::new(self.commands.datasets().clone(), self.bus.clone())
            .publish(&self.name)
            .await
    }

    /// Has a janitor do what it does after a commit, and no more.
    pub(crate) async fn clear_staging(&self) {
        let janitor =
            weir_janitor::Janitor::new(self.commands.datasets().clone(), self.bus.clone());
        janitor.step(&weir_janitor::Task::Close(self.name.clone())).await.unwrap();
    }

    /// `weir compact`.
    pub(crate) async fn compact(&self) {
        weir_compactor::compact(&self.dataset(), async || self.publish().await).await.unwrap();
    }

    /// `weir gc`.
    pub(crate) async fn gc(&self) -> Collected {
        weir_janitor::collect(&self.dataset(), async || self.publish().await).await.unwrap()
    }
}
