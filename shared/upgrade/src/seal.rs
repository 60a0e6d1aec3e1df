//! Shuts out the workers of format 1, and clears away their records.

use serde::{Deserialize, Serialize};
use weir_commit::{DeltaNote, NewData};
use weir_ledger::Dataset;
use weir_store::{Created, Path, Result, keys};
use weir_table::{Commit, Note, Table};

use crate::format_1;

/// The word in the log for both commits of an upgrade. They change no file.
pub(crate) const OPERATION: &str = "upgrade";

/// Takes a number in a sequence of format 1, which refuses it for its format.
#[derive(PartialEq, Serialize, Deserialize)]
struct Seal {}

weir_store::records!(Seal);

/// Takes the next number of every sequence and log.
pub(crate) async fn seal(dataset: &Dataset) -> Result<()> {
    // The catalog first, as it says which logs there are.
    for kind in ["catalog", "decisions", "steering"] {
        let folder = format_1::folder(dataset, kind);
        let mut next = numbered(dataset, &folder).await?.len().max(1) as u64;
        // One that is there may be the last of format 1, or the seal of an earlier attempt.
        loop {
            let key = keys::numbered(&folder, next);
            if dataset.store().put_if_absent(&key, &Seal {}).await? == Created::Won
                || format_1::read(dataset, &key).await?.is_none()
            {
                break;
            }
            next += 1;
        }
    }
    let revisions = format_1::revisions(dataset).await?;
    for table in revisions.last().into_iter().flat_map(|it| &it.tables).filter(|it| !it.retired) {
        let log = &dataset.delta(*table).log;
        let note = async |before: &DeltaNote| {
            let version = before.rows_version;
            let new_data = NewData { version, at: log.commit_of(version).await?.at };
            Ok(DeltaNote {
                run: None,
                deliveries: Vec::new(),
                rows_added: 0,
                rows_removed: 0,
                new_data,
                ..before.clone()
            })
        };
        seal_log(dataset, log, note).await?;
    }
    for (log, _) in dataset.quarantine.tables() {
        seal_log(dataset, log, async |_| Ok(None)).await?;
    }
    Ok(())
}

async fn seal_log<N: Note>(
    dataset: &Dataset,
    log: &Table<N>,
    note: impl AsyncFn(&N) -> Result<N>,
) -> Result<()> {
    while log.exists().await? {
        let read = log.latest().await?;
        if read.commit.operation == OPERATION {
            break;
        }
        // An upgrade that was paused here must add nothing to a table that is in use again.
        if dataset.store().head(&format_1::upgrade(dataset)).await?.is_some() {
            break;
        }
        log.commit(
            &read,
            Commit::new(dataset.lake.now(), OPERATION, note(&read.commit.note).await?),
        )
        .await?;
    }
    Ok(())
}

async fn numbered(dataset: &Dataset, folder: &Path) -> Result<Vec<Path>> {
    let listed = dataset.store().list(folder).await?.into_iter().map(|object| object.location);
    Ok(listed.filter(|key| keys::record_name::<u64>(key).is_some()).collect())
}

/// Removes what only format 1 read. No number is freed, or a command that was paused could take it.
pub(crate) async fn clear(dataset: &Dataset) -> Result<()> {
    let (store, mut old) = (dataset.store(), Vec::new());
    // A decision can quote rows, which a purge would not reach there.
    for key in numbered(dataset, &dataset.keys.decisions()).await? {
        store.write(&key, &Seal {}).await?;
    }
    for kind in ["open", "receipts", "hashes", "arrivals", "deliveries", "gate", "candidates"] {
        old.extend(store.list(&format_1::folder(dataset, kind)).await?);
    }
    let staging = dataset.keys.staging();
    let is_old =
        |key: &Path| keys::below(&staging, key).is_some_and(|name| name.starts_with("pass="));
    old.extend(store.list(&staging).await?.into_iter().filter(|it| is_old(&it.location)));
    store.delete(old.into_iter().map(|object| object.location).collect()).await
}
