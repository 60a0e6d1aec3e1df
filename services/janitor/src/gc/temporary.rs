//! What a crash leaves in a local folder: files named `.name#N`, which listings hide.

use std::{fs, io, time::Duration};

use chrono::{DateTime, Utc};
use walkdir::WalkDir;
use weir_journal::Catalog;
use weir_ledger::Dataset;
use weir_store::{Error, Path, Result, Store, blocking, keys};

use super::{Garbage, Reason, erased_at, survey::ago};

/// Deleting a file that is being written only fails that write, but there is no call to.
const LEAST_AGE: Duration = Duration::from_mins(1);

pub(super) async fn find(
    dataset: &Dataset,
    catalog: &Catalog,
    now: DateTime<Utc>,
    grace: Duration,
) -> Result<Vec<Garbage>> {
    let store = dataset.store();
    if store.local_path(&keys::control()).is_none() {
        return Ok(Vec::new());
    }
    let (kinds, _) = store.children(&keys::control()).await?;
    let mut folders: Vec<Path> = kinds.iter().map(|kind| dataset.keys.within(kind)).collect();
    folders.extend(catalog.live().map(|table| dataset.delta(table).log.keys().root().clone()));
    folders.push(dataset.keys.current());
    folders.extend([dataset.keys.staging(), dataset.keys.quarantined(), dataset.keys.condemned()]);
    let (store, mut before) = (store.clone(), ago(now, Some(grace.max(LEAST_AGE))));
    if let Some(erased_at) = erased_at(dataset).await? {
        folders.push(dataset.keys.all_bronze());
        before = before.max(erased_at);
    }
    blocking(move || Ok(folders.iter().flat_map(|folder| below(&store, folder, before)).collect()))
        .await
}

/// Files that cannot be looked at are passed over: most have just been renamed.
fn below(store: &Store, folder: &Path, before: DateTime<Utc>) -> Vec<Garbage> {
    let Some(root) = store.local_path(folder) else { return Vec::new() };
    let leftover = |entry: walkdir::DirEntry| {
        let relative = entry.path().strip_prefix(&root).ok()?.to_str()?;
        let (name, number) = entry.file_name().to_str()?.rsplit_once('#')?;
        let target = entry.path().with_file_name(name.strip_prefix('.').unwrap_or(name));
        // Number 0 belongs to compare-and-swap, which uses the same file again each time.
        number.parse::<u64>().ok().filter(|number| *number > 0)?;
        // A second writer could take the freed name, and a first that was only paused would then
        // put the second's bytes in place as its own. That cannot happen in a run, which has one
        // writer, nor once the object has been created.
        let is_safe = relative.contains("run_id=") || target.exists();
        let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        let is_old = DateTime::<Utc>::from(file.modified().ok()?) < before;
        let key = keys::join(folder, relative).ok().filter(|_| is_safe && is_old)?;
        Some(Garbage { reason: Reason::Temporary, key, size_bytes: file.len() })
    };
    WalkDir::new(&root).sort_by_file_name().into_iter().flatten().filter_map(leftover).collect()
}

pub(super) async fn delete(store: &Store, keys: Vec<Path>) -> Result<()> {
    let paths: Vec<_> = keys.iter().filter_map(|key| store.local_path(key)).collect();
    blocking(move || {
        paths.iter().try_for_each(|path| match fs::remove_file(path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(Error::unavailable(format!("cannot delete {}", path.display()), cause))
            }
            _ => Ok(()),
        })
    })
    .await
}
