//! `weir gc`: collects on request, and to the end.

use serde::Serialize;
use weir_dataset::DatasetName;
use weir_ledger::Dataset;
use weir_store::Result;

use super::Removable;
use crate::{Garbage, Sweep, gc::closed::Closed};

/// What was, or in a dry run would be, deleted of a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Collected {
    /// The dataset.
    pub dataset: DatasetName,
    /// The objects.
    pub objects: Vec<Garbage>,
    /// Keys that Weir did not write, and leaves alone.
    pub strays: Vec<String>,
    /// Why files that `retention.landing` lets go must stay, if any must.
    pub kept: Option<String>,
}

/// Lists what [`collect`] would delete.
pub async fn garbage(dataset: &Dataset) -> Result<Collected> {
    let name = &dataset.name;
    dataset.doubt();
    let closed = Closed::of(dataset).await?;
    let sweep = Sweep::of(dataset).await?;
    let landed = Removable::of(dataset).await?;
    let mut objects = [closed.garbage, sweep.garbage, sweep.expiring, landed.garbage()].concat();
    objects.sort();
    let strays = closed.strays.iter().chain(&sweep.strays).map(ToString::to_string).collect();
    Ok(Collected { dataset: name.clone(), objects, strays, kept: landed.kept })
}

/// Deletes what nothing needs. `publish` must see the dataset's proposals through.
pub async fn collect(
    dataset: &Dataset,
    publish: impl AsyncFn() -> Result<()>,
) -> Result<Collected> {
    let name = &dataset.name;
    dataset.doubt();
    let mut sweep = Sweep::of(dataset).await?;
    if !sweep.expiring.is_empty() {
        sweep.expire(dataset).await?;
        publish().await?;
        // Only a sweep that has seen the commit, and then the pins, may delete what it frees.
        sweep = Sweep::of(dataset).await?;
    }
    let closed = Closed::of(dataset).await?;
    let mut objects = [closed.garbage, sweep.garbage].concat();
    Garbage::delete(dataset, &objects).await?;
    let landed = Removable::of(dataset).await?;
    objects.extend(Box::pin(landed.remove(dataset)).await?);
    objects.sort();
    let strays = closed.strays.iter().chain(&sweep.strays).map(ToString::to_string).collect();
    Ok(Collected { dataset: name.clone(), objects, strays, kept: landed.kept })
}
