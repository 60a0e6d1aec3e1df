//! The janitor: removes the staging and the index entries of passes that are closed.
//!
//! A pass is closed when it is committed and the quarantine tables have its verdicts. Until then,
//! its staging is the only typed copy of its rows, however old it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::{
    ObjectMeta, PassId, Result, each,
    keys::{Entry, Step},
};
use weir_ledger::{Catalog, Dataset, Datasets};
use weir_proto::Swept;
use weir_worker::{Malformed, Progress, Service, dataset_of, wake};

/// How soon to look again at a committed pass whose verdicts are still being copied.
const PAUSE: Duration = Duration::from_secs(1);

/// The janitor service.
pub struct Janitor {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
}

impl Janitor {
    /// A janitor for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { datasets, bus }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Open,
    Committed,
    Over,
}

async fn life(dataset: &Dataset, catalog: &Catalog, pass: PassId) -> Result<Life> {
    if catalog.has_ended(pass.table) {
        return Ok(Life::Over);
    }
    Ok(match dataset.receipt(pass).await? {
        None => Life::Open,
        Some(receipt) if dataset.is_closed(&receipt).await? => Life::Over,
        Some(_) => Life::Committed,
    })
}

#[async_trait]
impl Service for Janitor {
    type Task = DatasetName;
    const NAME: &'static str = "janitor";
    const TOPICS: &'static [Topic] = &[Topic::Published];

    fn tasks(&self, event: &Event) -> Result<Vec<DatasetName>, Malformed> {
        Ok(vec![dataset_of(event)?])
    }

    async fn sweep(&self) -> Result<Vec<DatasetName>> {
        self.datasets.names().await
    }

    async fn step(&self, name: &DatasetName) -> Result<Progress> {
        let dataset = self.datasets.get(name);
        let Some(catalog) = dataset.find_catalog().await? else { return Ok(Progress::Nothing) };
        let (store, keys) = (dataset.store(), &dataset.keys);

        // Staging is listed too: a worker that was paused can write there long after its pass closed.
        let work = dataset.open_work().await?;
        let mut staged = BTreeMap::<PassId, Vec<ObjectMeta>>::new();
        for object in store.list(&keys.staging()).await? {
            if let Some(pass) = keys.parse_staged(&object.location) {
                staged.entry(pass).or_default().push(object);
            }
        }
        let passes: BTreeSet<PassId> = work.passes.keys().chain(staged.keys()).copied().collect();
        let lives = each(&passes, |pass| life(&dataset, &catalog, *pass)).await?;
        let over: Vec<PassId> = passes
            .iter()
            .zip(&lives)
            .filter(|(_, life)| **life == Life::Over)
            .map(|(pass, _)| *pass)
            .collect();

        let files: Vec<ObjectMeta> =
            over.iter().filter_map(|pass| staged.remove(pass)).flatten().collect();
        let steps = over
            .iter()
            .filter_map(|pass| Some((*pass, work.passes.get(pass)?)))
            .flat_map(|(id, pass)| pass.steps().map(move |step| (id, step)));
        let (entries, results): (Vec<_>, Vec<_>) =
            steps.partition(|(_, step)| *step == Step::Opened);
        let key = |(pass, step)| keys.entry(Entry::Pass(pass, step));
        let proposals = work.proposals.iter().filter(|(table, _)| catalog.has_ended(*table));
        let mut leftovers: Vec<_> =
            proposals.map(|&(table, run)| keys.entry(Entry::Proposal(table, run))).collect();
        leftovers.extend(
            files.iter().map(|object| object.location.clone()).chain(results.into_iter().map(key)),
        );

        let objects = (leftovers.len() + entries.len()) as u64;
        store.delete(leftovers).await?;
        // Last, so that a crash before this leaves the pass where the next sweep looks.
        store.delete(entries.into_iter().map(key).collect()).await?;
        if objects > 0 {
            wake(
                &*self.bus,
                Swept {
                    dataset: name.to_string(),
                    objects,
                    bytes: files.iter().map(|object| object.size).sum(),
                },
            )
            .await;
        }
        Ok(Progress::of(objects > 0).and(if lives.contains(&Life::Committed) {
            Progress::Blocked(PAUSE)
        } else {
            Progress::Nothing
        }))
    }
}
