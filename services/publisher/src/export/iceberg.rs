//! Iceberg metadata, for the tables that ask for it.

use weir_iceberg::{Export, State, exported, plan, point_at};
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_store::{Created, Error, Result, each, record};
use weir_worker::Progress;

/// Has Iceberg readers see the newest version of `table`.
pub(crate) async fn export(dataset: &Dataset, table: TableEntry) -> Result<Progress> {
    let (lake, journal, store) = (&dataset.lake, &dataset.journal, dataset.store());
    if !journal.definition(table.definition).await?.iceberg {
        return Ok(Progress::Nothing);
    }
    let (delta, cursor) = (dataset.delta(table), dataset.keys.iceberg_cursor(table.no));
    let keys = delta.log.keys();
    let (seen, hinted) = futures::try_join!(store.get(&cursor), exported(store, keys))?;
    let version = delta.latest().await?;
    // Without a hint, the janitor may have taken the manifests. After a move, they name the old place.
    let before = seen.as_ref().and_then(|seen| seen.record::<State>(&cursor).ok());
    let state = match before.filter(|state| hinted.is_some() && state.is_at(lake, keys)) {
        Some(state) if state.version >= version.version => {
            let metadata = keys.iceberg_metadata(state.version);
            if hinted >= Some(state.version) && store.head(&metadata).await?.is_some() {
                return Ok(Progress::Nothing);
            }
            state
        }
        before => {
            let revision = version.commit.note.definition;
            let columns = (revision, &*journal.definition(revision).await?);
            let Export { state, files } = plan(lake, keys, &version, columns, before)?;
            each(&files, |(key, bytes)| store.put(key, bytes.clone())).await?;
            // The cursor before the metadata: only the manifests that it names are sure to be kept.
            let next = record::encode(&state)?;
            let has_won = match &seen {
                Some(seen) => store.swap(&cursor, seen, next).await?.is_some(),
                None => store.create(&cursor, next).await? == Created::Won,
            };
            if !has_won {
                return Ok(Progress::Again);
            }
            state
        }
    };
    let metadata = serde_json::to_vec(&state.metadata()).map_err(Error::internal)?;
    store.put(&keys.iceberg_metadata(state.version), metadata.into()).await?;
    point_at(store, keys, state.version).await.map(|()| Progress::Worked)
}
