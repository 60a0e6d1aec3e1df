//! The freshness watch.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_bus::Bus;
use weir_journal::Catalog;
use weir_ledger::Dataset;
use weir_store::{Result, TableNo};
use weir_worker::alert;

const KIND: &str = "stale";

/// The version after which the last alert said that nothing had come.
#[derive(PartialEq, Serialize, Deserialize)]
struct Alerted {
    table: TableNo,
    version: u64,
}

weir_store::records!(Alerted);

/// Raises an alert if the current table has missed its target: once, until it has been fresh again.
pub(crate) async fn watch(dataset: &Dataset, bus: &dyn Bus, catalog: &Catalog) -> Result<()> {
    if dataset.journal.definition(catalog.promoted()?.definition).await?.freshness.is_none() {
        return Ok(());
    }
    let table = catalog.current()?;
    let delta = dataset.delta(table);
    if !dataset.freshness(table, &*delta.recent().await?).await?.stale {
        return Ok(());
    }
    let freshness = dataset.freshness(table, &*delta.latest().await?).await?;
    let (key, now) =
        (dataset.keys.alerted(KIND), Alerted { table: table.no, version: freshness.version });
    if !freshness.stale
        || dataset.store().read(&key).await?.is_some_and(|last: Alerted| last == now)
    {
        return Ok(());
    }
    let target = Duration::from_secs(freshness.target_seconds.unwrap_or_default());
    let message = format!(
        "{name} has had no new data since {} UTC, and its freshness target is {}; `weir status \
         {name}` shows what waits",
        freshness.updated_at.format("%Y-%m-%d %H:%M:%S"),
        humantime::format_duration(target),
        name = dataset.name
    );
    // The alert first: a crash between the two then repeats it, where otherwise it would be lost.
    alert(bus, &dataset.name, KIND, message).await;
    dataset.store().write(&key, &now).await
}
