//! The compactor: staging to a silver run.
//!
//! It takes all of a table's cleared passes in one run, so that commits batch up under load and a
//! lone file goes straight through. Whatever the passes are for, a run is made in the same way:
//!
//! 1. `select` chooses the passes.
//! 2. `plan` finds the rows that they displace or share a key with, through `scan`, and has
//!    `resolve` say which row gets each key.
//! 3. `rewrite` writes the staged rows, and the files that lose or gain a row, where they belong.
//! 4. `clash` gives repeats and conflicts their verdicts.

mod clash;
mod plan;
mod resolve;
mod rewrite;
mod run;
mod scan;
mod select;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::DatasetName;
use weir_lake::{Error, LEASE_PAUSE, Result};
use weir_ledger::{Dataset, Datasets, OpenWork, TableEntry};
use weir_proto::Proposed;
use weir_worker::{Malformed, Progress, Service, dataset_of, wake};

use crate::{run::Run, select::Selection};

/// How soon to look again when waiting for another service, whose message should come first.
const PAUSE: Duration = Duration::from_secs(5);

/// The compactor service.
pub struct Compactor {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
}

impl Compactor {
    /// A compactor for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { datasets, bus }
    }

    async fn propose(
        &self,
        dataset: &Dataset,
        table: TableEntry,
        work: &OpenWork,
    ) -> Result<Progress> {
        // A second run would have the same passes, and be declined.
        if work.proposals.iter().any(|(no, _)| *no == table.no) {
            return Ok(Progress::Blocked(PAUSE));
        }
        let definition = dataset.definition(table.definition).await?;
        let Selection { passes, waits } = select::select(dataset, table, &definition, work).await?;
        let silver = dataset.silver(table);
        let read = silver.latest().await?;
        let has_new_columns = read.commit.note.definition < table.definition
            && read.metadata.schema()? != definition.table_schema();
        if passes.is_empty() && !has_new_columns {
            return Ok(if waits { Progress::Blocked(PAUSE) } else { Progress::Nothing });
        }

        let id = dataset.lake.fresh_run(read.version);
        let run = Run::open(dataset, table, id, &silver, &read, passes).await?;
        let work = async { dataset.propose(&silver, &run.build().await?).await };
        match dataset
            .lake
            .leased(&dataset.keys.lease(&format!("run.{}", table.no)), run.staged_bytes(), work)
            .await
        {
            Ok(Some(())) => {}
            Ok(None) => return Ok(Progress::Later(LEASE_PAUSE)),
            // Another replica's run was committed, and the janitor has been since.
            Err(Error::Missing { .. }) if silver.latest().await?.version > read.version => {
                return Ok(Progress::Again);
            }
            Err(error) => return Err(error),
        }
        wake(
            &*self.bus,
            Proposed {
                dataset: dataset.name.to_string(),
                schema_v: table.schema_v,
                run: id.to_string(),
            },
        )
        .await;
        Ok(Progress::Worked)
    }
}

#[async_trait]
impl Service for Compactor {
    type Task = DatasetName;
    const NAME: &'static str = "compactor";
    const TOPICS: &'static [Topic] =
        &[Topic::Cleared, Topic::Held, Topic::Declined, Topic::Published, Topic::Decided];

    fn concurrency(&self) -> usize {
        2
    }

    fn tasks(&self, event: &Event) -> Result<Vec<DatasetName>, Malformed> {
        Ok(vec![dataset_of(event)?])
    }

    async fn sweep(&self) -> Result<Vec<DatasetName>> {
        self.datasets.names().await
    }

    async fn step(&self, name: &DatasetName) -> Result<Progress> {
        let dataset = self.datasets.get(name);
        // The open work first, the catalog second: then no pass is pinned to a definition that is
        // newer than the one whose columns the run writes.
        let work = dataset.open_work().await?;
        let Some(catalog) = dataset.find_catalog().await? else { return Ok(Progress::Nothing) };
        let mut progress = Progress::Nothing;
        for table in catalog.live() {
            progress = progress.and(self.propose(&dataset, table, &work).await?);
        }
        Ok(progress)
    }
}
