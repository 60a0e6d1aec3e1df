//! `weir compact`: compacts on request, and to the end.

use serde::Serialize;
use weir_dataset::DatasetName;
use weir_ledger::Dataset;
use weir_store::{Error, Result};

use crate::{Effort, Merge, compact::merge_history};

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

/// Merges all that can be merged. `publish` must see the dataset's proposals through.
pub async fn compact(
    dataset: &Dataset,
    publish: impl AsyncFn() -> Result<()>,
) -> Result<Compacted> {
    let name = &dataset.name;
    publish().await?;
    let files_before = data_files(dataset).await?;
    for table in dataset.journal.catalog().await?.live() {
        let delta = dataset.delta(table);
        until_done(name, async || {
            let read = delta.latest().await?;
            let Some(merge) = Merge::plan(dataset, table, &read, Effort::All).await? else {
                return Ok(None);
            };
            let run = match merge.propose(dataset, table, &read).await {
                Err(Error::Missing { .. }) if !merge.applies_to(&*delta.latest().await?) => {
                    return Ok(Some(false));
                }
                run => run?,
            };
            publish().await?;
            Ok(Some(delta.version_of(run, &*delta.latest().await?).await?.is_some()))
        })
        .await?;
    }
    for (history, _) in dataset.quarantine.tables() {
        if history.exists().await? {
            until_done(name, async || merge_history(dataset, history, Effort::All).await).await?;
        }
    }
    Ok(Compacted { dataset: name.clone(), files_before, files_after: data_files(dataset).await? })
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
                "the files of {name} keep changing under the merge; the services go on merging, \
                 or try again when it is quieter"
            )));
        }
    }
    Ok(())
}

async fn data_files(dataset: &Dataset) -> Result<u64> {
    let mut files = 0;
    for table in dataset.journal.catalog().await?.live() {
        files += dataset.delta(table).latest().await?.files.len();
    }
    for (history, _) in dataset.quarantine.tables() {
        if history.exists().await? {
            files += history.latest().await?.files.len();
        }
    }
    Ok(files as u64)
}
