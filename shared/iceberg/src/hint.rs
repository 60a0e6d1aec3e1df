//! `version-hint.text`, which names the current metadata file.

use weir_store::{Created, Path, Result, Seen, Store, keys::TableKeys};

fn version_in(hint: &Seen) -> Option<u64> {
    str::from_utf8(&hint.bytes).ok()?.parse::<u64>().ok()?.checked_sub(1)
}

/// The version of a table that its Iceberg readers see, if they see any.
pub async fn exported(store: &Store, table: &TableKeys) -> Result<Option<u64>> {
    Ok(store.get(&table.iceberg_hint()).await?.as_ref().and_then(version_in))
}

/// The address of a table's current metadata file, if it has one.
pub async fn metadata_uri(store: &Store, table: &TableKeys) -> Result<Option<String>> {
    Ok(exported(store, table).await?.map(|version| uri(store, &table.iceberg_metadata(version))))
}

/// Has them see `version`, unless they see a later one: a writer may have been paused.
pub async fn point_at(store: &Store, table: &TableKeys, version: u64) -> Result<()> {
    let (key, text) = (table.iceberg_hint(), || (version + 1).to_string().into());
    loop {
        let is_done = match store.get(&key).await? {
            Some(seen) if version_in(&seen) >= Some(version) => true,
            Some(seen) => store.swap(&key, &seen, text()).await?.is_some(),
            None => store.create(&key, text()).await? == Created::Won,
        };
        if is_done {
            return Ok(());
        }
    }
}

/// The address of `key`. Iceberg takes one as it stands, with nothing percent-coded for the purpose.
pub fn uri(store: &Store, key: &Path) -> String {
    let local = store.local_path(key).map(|path| format!("file://{}", path.display()));
    local.unwrap_or_else(|| store.url_of(key))
}
