//! Merges and collects on request, and to the end.

use serde::Serialize;
use weir_dataset::DatasetName;
use weir_lake::{Error, Result};
use weir_ledger::Dataset;
use weir_upkeep::{Closed, Effort, Garbage, Look, Merge, Sweep, merge_history};

use crate::Admin;

/// A command gives up after losing this many races with the services in a row.
const RACES: usize = 8;

/// What merging did to a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Compacted {
    /// The dataset.
    pub dataset: DatasetName,
    /// How many data files its tables had, the quarantine tables among them.
    pub files_before: u64,
    /// How many they have now.
    pub files_after: u64,
}

/// What was, or in a dry run would be, deleted of a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Collected {
    /// The dataset.
    pub dataset: DatasetName,
    /// The objects.
    pub objects: Vec<Garbage>,
    /// Keys that Weir did not write, and leaves alone.
    pub strays: Vec<String>,
}

impl Admin {
    /// The dataset `name`, which must be registered, or else all that are.
    pub async fn chosen(&self, name: Option<&DatasetName>) -> Result<Vec<DatasetName>> {
        let Some(name) = name else { return self.datasets.names().await };
        match self.datasets.get(name).catalog().await {
            // It is registered, and an audit must be able to say what is wrong with it.
            Ok(_) | Err(Error::Damaged { .. }) => Ok(vec![name.clone()]),
            Err(error) => Err(error),
        }
    }

    /// Merges all that can be merged. `publish` must see the dataset's proposals through.
    pub async fn compact(
        &self,
        name: &DatasetName,
        publish: impl AsyncFn() -> Result<()>,
    ) -> Result<Compacted> {
        let dataset = self.datasets.get(name);
        publish().await?;
        let files_before = data_files(&dataset).await?;
        for table in dataset.catalog().await?.live() {
            let delta = dataset.delta(table);
            until_done(name, async || {
                let read = delta.latest().await?;
                let Some(merge) = Merge::plan(&dataset, table, &read, Effort::All).await? else {
                    return Ok(None);
                };
                let run = match merge.propose(&dataset, table, &read).await {
                    Err(Error::Missing { .. }) if !merge.applies_to(&*delta.latest().await?) => {
                        return Ok(Some(false));
                    }
                    run => run?,
                };
                publish().await?;
                Ok(Some(dataset.store().head(&delta.log.keys().success(run)).await?.is_some()))
            })
            .await?;
        }
        for (history, _) in dataset.quarantine.tables() {
            if history.exists().await? {
                until_done(name, async || merge_history(&dataset, history, Effort::All).await)
                    .await?;
            }
        }
        Ok(Compacted {
            dataset: name.clone(),
            files_before,
            files_after: data_files(&dataset).await?,
        })
    }

    /// Lists what [`Admin::collect`] would delete.
    pub async fn garbage(&self, name: &DatasetName) -> Result<Collected> {
        let dataset = self.datasets.get(name);
        let closed = Closed::of(&dataset, &dataset.catalog().await?, Look::Thorough).await?;
        let sweep = Sweep::of(&dataset).await?;
        let mut objects = [closed.garbage, sweep.garbage, sweep.expiring].concat();
        objects.sort();
        let strays = closed.strays.iter().chain(&sweep.strays).map(ToString::to_string).collect();
        Ok(Collected { dataset: name.clone(), objects, strays })
    }

    /// Deletes what nothing needs. `publish` must see the dataset's proposals through.
    pub async fn collect(
        &self,
        name: &DatasetName,
        publish: impl AsyncFn() -> Result<()>,
    ) -> Result<Collected> {
        let dataset = self.datasets.get(name);
        let mut sweep = Sweep::of(&dataset).await?;
        if !sweep.expiring.is_empty() {
            sweep.expire(&dataset).await?;
            publish().await?;
            // Only a sweep that has seen the commit, and then the pins, may delete what it frees.
            sweep = Sweep::of(&dataset).await?;
        }
        let closed = Closed::of(&dataset, &dataset.catalog().await?, Look::Thorough).await?;
        let mut objects = [closed.garbage, sweep.garbage].concat();
        objects.sort();
        Garbage::delete(&dataset, &objects).await?;
        let strays = closed.strays.iter().chain(&sweep.strays).map(ToString::to_string).collect();
        Ok(Collected { dataset: name.clone(), objects, strays })
    }
}

/// Repeats `merge`, which says whether it was committed, until it finds nothing to do.
async fn until_done(
    name: &DatasetName,
    merge: impl AsyncFn() -> Result<Option<bool>>,
) -> Result<()> {
    let mut lost = 0;
    while let Some(committed) = merge().await? {
        lost = if committed { 0 } else { lost + 1 };
        if lost == RACES {
            return Err(Error::Invalid(format!(
                "the files of {name} keep changing under the merge; the services go on merging, or try again when it is quieter"
            )));
        }
    }
    Ok(())
}

async fn data_files(dataset: &Dataset) -> Result<u64> {
    let mut files = 0;
    for table in dataset.catalog().await?.live() {
        files += dataset.delta(table).latest().await?.files.len();
    }
    for (history, _) in dataset.quarantine.tables() {
        if history.exists().await? {
            files += history.latest().await?.files.len();
        }
    }
    Ok(files as u64)
}
