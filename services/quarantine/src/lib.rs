//! The quarantine service: all that stands between a validated job and the people who
//! answer for it.
//!
//! - `approval` goes through a table's jobs, and approves each delivery or holds it for a person.
//! - `ruling` says which, as a plain function.
//! - `guard` and `loss` find the deliveries that would wipe out values, and `breaker` a run
//!   of bad files.
//! - `assertions` runs the dataset's own checks on a delivery.
//! - `recheck` ends the holds whose cause has gone.
//! - `replace` has new bytes under an old name take the place of the old ones.

mod alerts;
mod approval;
mod assertions;
mod breaker;
mod guard;
mod loss;
mod recheck;
mod replace;
mod ruling;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_ledger::{Datasets, Sweeps};
use weir_store::{JobId, Result, keys::Step};
use weir_worker::{Malformed, Progress, Service, dataset_of};

use crate::{approval::Approval, assertions::Pasts};

/// The quarantine service.
pub struct Quarantine {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    sweeps: Sweeps,
    pasts: Pasts,
    /// The jobs that a message has just called validated, and that no replica has likely seen.
    hinted: Mutex<BTreeSet<(DatasetName, JobId)>>,
    /// The datasets in which a job or a hold waits for a commit.
    blocked: Mutex<BTreeSet<DatasetName>>,
}

impl Quarantine {
    /// A quarantine service for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self {
            sweeps: Sweeps::new(datasets.clone()),
            datasets,
            bus,
            pasts: Pasts::default(),
            hinted: Mutex::default(),
            blocked: Mutex::default(),
        }
    }
}

#[async_trait]
impl Service for Quarantine {
    type Task = DatasetName;
    const NAME: &'static str = "quarantine";
    const TOPICS: &'static [Topic] = &[Topic::Validated, Topic::Published, Topic::Decided];

    fn tasks(&self, event: &Event) -> Result<Vec<DatasetName>, Malformed> {
        let dataset = dataset_of(event)?;
        self.datasets.hear(&dataset, event);
        match event {
            Event::Validated(it) => {
                self.hinted.lock().extend(it.pass.parse().map(|job| (dataset.clone(), job)))
            }
            Event::Published(_) if !self.blocked.lock().contains(&dataset) => return Ok(Vec::new()),
            _ => {}
        }
        Ok(vec![dataset])
    }

    async fn sweep(&self) -> Result<Vec<DatasetName>> {
        self.sweeps.due().await
    }

    async fn step(&self, name: &DatasetName) -> Result<Progress> {
        let (dataset, bus) = (&*self.datasets.get(name), &*self.bus);
        let hinted: &BTreeSet<JobId> =
            &self.hinted.lock().extract_if(.., |(of, _)| of == name).map(|(_, job)| job).collect();
        if self.blocked.lock().remove(name) {
            dataset.doubt();
        }
        dataset.prefetch(hinted.first().copied(), Step::Validated).await?;
        // A gold dataset has no jobs, and this service may not read its log.
        let catalog = dataset.journal.recent_catalog().await?.filter(|catalog| !catalog.is_gold());
        let Some(catalog) = &catalog else { return Ok(Progress::Nothing) };
        let (mut progress, mut tables) = (Progress::Nothing, Vec::from_iter(catalog.live()));
        tables.sort_by_key(|table| table.schema_v != catalog.pointer.schema_v);
        for table in tables {
            let (has_worked, waits) = Box::pin(
                Approval {
                    datasets: &self.datasets,
                    dataset,
                    bus,
                    catalog,
                    table,
                    hinted,
                    pasts: &self.pasts,
                }
                .run(),
            )
            .await?;
            progress = progress.and(Progress::of(has_worked));
            if waits {
                self.blocked.lock().insert(name.clone());
                progress = progress.and(Progress::Blocked(approval::PAUSE));
            }
        }
        let (rechecked, may_end) = recheck::recheck(dataset, bus, catalog).await?;
        self.blocked.lock().extend(may_end.then(|| name.clone()));
        Ok(progress.and(rechecked))
    }
}
