//! The Iceberg form of each dataset's current table.

use serde_json::Value;
use weir_dataset::DatasetName;
use weir_iceberg::{exported, uri};
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_store::{Error, Path, Result, each};

use crate::Reports;

/// The current metadata file of `table`, if it asks for one and has one.
async fn metadata_key(dataset: &Dataset, table: TableEntry) -> Result<Option<Path>> {
    if !dataset.journal.definition(table.definition).await?.iceberg {
        return Ok(None);
    }
    let delta = dataset.delta(table);
    let version = exported(dataset.store(), delta.log.keys()).await?;
    Ok(version.map(|version| delta.log.keys().iceberg_metadata(version)))
}

/// The address of that file.
pub(crate) async fn iceberg_uri(dataset: &Dataset, table: TableEntry) -> Result<Option<String>> {
    Ok(metadata_key(dataset, table).await?.map(|key| uri(dataset.store(), &key)))
}

/// That of the table which last became current, so never one that is still being filled.
async fn current(dataset: &Dataset) -> Result<Option<Path>> {
    let catalog = dataset.journal.find_catalog().await?;
    match catalog.and_then(|catalog| catalog.numbered(catalog.pointer.table)) {
        Some(table) => metadata_key(dataset, table).await,
        None => Ok(None),
    }
}

impl Reports {
    /// The datasets that can be read as Iceberg.
    pub async fn iceberg_datasets(&self) -> Result<Vec<DatasetName>> {
        let if_it_has =
            |name| async move { Ok(current(&self.datasets.get(&name)).await?.map(|_| name)) };
        Ok(each(self.datasets.names().await?, if_it_has).await?.into_iter().flatten().collect())
    }

    /// The address and the content of a dataset's current metadata file, if it has one.
    pub async fn iceberg(&self, name: &DatasetName) -> Result<Option<(String, Value)>> {
        let dataset = self.datasets.get(name);
        let Some(key) = current(&dataset).await? else { return Ok(None) };
        let file =
            dataset.store().get(&key).await?.ok_or_else(|| Error::Missing { key: key.clone() })?;
        let metadata =
            serde_json::from_slice(&file.bytes).map_err(|cause| Error::damaged(&key, cause))?;
        Ok(Some((uri(dataset.store(), &key), metadata)))
    }
}
