//! The publisher: run to table version. It is the only service that writes a silver or gold log.
//!
//! `docs/commits.md` walks through the protocol and its races.

mod announce;
mod commit;
mod latest;
mod rules;

use std::sync::Arc;

use async_trait::async_trait;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::{Result, keys::Entry};
use weir_ledger::Datasets;
use weir_proto::Declined;
use weir_worker::{Malformed, Progress, Service, dataset_of, wake};

/// The publisher service.
pub struct Publisher {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
}

impl Publisher {
    /// A publisher for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { datasets, bus }
    }
}

#[async_trait]
impl Service for Publisher {
    type Task = DatasetName;
    const NAME: &'static str = "publisher";
    const TOPICS: &'static [Topic] = &[Topic::Proposed, Topic::Decided];

    fn tasks(&self, event: &Event) -> Result<Vec<DatasetName>, Malformed> {
        Ok(vec![dataset_of(event)?])
    }

    async fn sweep(&self) -> Result<Vec<DatasetName>> {
        self.datasets.names().await
    }

    async fn step(&self, name: &DatasetName) -> Result<Progress> {
        let (dataset, bus) = (self.datasets.get(name), &*self.bus);
        let Some(catalog) = dataset.find_catalog().await? else { return Ok(Progress::Nothing) };
        let proposals = dataset.open_work().await?.proposals;
        let mut progress = Progress::Nothing;
        for table in catalog.live() {
            let delta = dataset.delta(table);
            let mut worked = false;
            for &(_, run) in proposals.iter().filter(|(no, _)| *no == table.no) {
                dataset.require_whole_log(table).await?;
                let declined = commit::commit(&dataset, &delta, run).await?.err();
                dataset
                    .store()
                    .delete(vec![dataset.keys.entry(Entry::Proposal(table.no, run))])
                    .await?;
                if let Some(reason) = declined.map(|reason| reason.to_string()) {
                    tracing::info!(%run, reason, "declined a run");
                    wake(
                        bus,
                        Declined {
                            dataset: name.to_string(),
                            schema_v: table.schema_v,
                            run: run.to_string(),
                            reason,
                        },
                    )
                    .await;
                }
                worked = true;
            }
            // A publisher that died after its commit left no proposal that says so.
            let newest = delta.latest().await?;
            worked |= commit::settle(&dataset, &delta, &newest).await?;
            progress = progress
                .and(Progress::of(worked))
                .and(announce::announce(&dataset, bus, table, &newest, worked).await?);
        }
        Ok(progress.and(latest::point(&dataset, bus, &catalog).await?))
    }
}
