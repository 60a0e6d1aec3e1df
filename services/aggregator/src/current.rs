//! `current/`: the table in force as plain Hive-partitioned Parquet.

use std::{collections::BTreeMap, sync::Arc};

use weir_lake::{Path, Result, keys};
use weir_ledger::{Catalog, Dataset};
use weir_query::Pins;

use crate::restore::{copy, partition_folders};

/// A copy's name begins with this. Nothing else in the folder is touched.
const STEM: &str = "data-";

/// Brings the folder up to date, or empties it if it is not wanted, and says whether it changed.
///
/// A copy is named after its original, so replicas agree on it, and whatever a crashed or paused
/// one leaves behind is put right by the next look.
pub(crate) async fn export(dataset: &Arc<Dataset>, catalog: &Catalog) -> Result<bool> {
    let (store, folder) = (dataset.store(), dataset.keys.current());
    // The listing first: a newer version's copies, made meanwhile, are then not taken for stale.
    let listed = store.list(&folder).await?;
    let table = dataset.in_force(catalog).await?;
    let definition = dataset.definition(table.definition).await?;
    let log = dataset.delta(table);
    let version = log.latest().await?;

    let mut missing = BTreeMap::new();
    if definition.gold.as_ref().is_some_and(|gold| gold.current) {
        for part in log.parts(&version)? {
            let partition = partition_folders(log.log.keys(), &part.key)?;
            let hash = blake3::hash(part.key.as_ref().as_bytes()).to_hex();
            let name = format!("{partition}{STEM}{}.parquet", &hash[..16]);
            missing.insert(keys::join(&folder, &name)?, part);
        }
    }
    let mut stale: Vec<Path> = Vec::new();
    for weir_lake::ObjectMeta { location: key, size, .. } in listed {
        match missing.get(&key) {
            Some(part) if part.size_bytes == size => drop(missing.remove(&key)),
            None if key.filename().is_some_and(|name| name.starts_with(STEM)) => stale.push(key),
            _ => {}
        }
    }
    if missing.is_empty() && stale.is_empty() {
        return Ok(false);
    }

    let pins = Pins::new(format!("the export of {}", dataset.name));
    pins.during(async {
        pins.pin(dataset, table, version.version).await?;
        copy(store, missing.iter().map(|(to, from)| (&from.key, to)).collect()).await
    })
    .await?;
    store.delete(stale).await?;
    Ok(true)
}
