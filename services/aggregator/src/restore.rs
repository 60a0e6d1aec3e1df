//! The run that carries out a rollback.
//!
//! It copies the old files into its own folder. So no file that has left a table ever joins it
//! again, and the janitor never has to ask whether one might.

use std::collections::{BTreeMap, BTreeSet};

use object_store::ObjectStoreExt;
use weir_lake::{Error, Path, Result, Store, each, keys};
use weir_ledger::{Manifest, Purpose, Restore, TableEntry};
use weir_query::Pins;
use weir_table::Folders;

use crate::turn::Turn;

pub(crate) async fn manifest(turn: &Turn<'_>, restore: Restore) -> Result<Manifest> {
    let (log, now, keys) = (&turn.log, &turn.read.files, turn.log.log.keys());
    let then = log.log.version(restore.version).await?.files;
    let returning = then.values().filter(|file| !now.contains_key(&file.path));
    let wanted: Vec<_> =
        returning.map(|file| Ok(file.part(keys.root())?.key)).collect::<Result<_>>()?;

    // Only the manifest of the run that wrote a file has its checksum.
    let runs: BTreeSet<_> = wanted.iter().filter_map(|key| Some(keys.in_run(key)?.0)).collect();
    let written = each(runs, |run| log.manifest(run)).await?.into_iter().flat_map(|run| run.adds);
    let written: BTreeMap<_, _> = written.map(|file| (file.stored.key.clone(), file)).collect();

    let id = turn.dataset.lake.fresh_run(turn.read.version);
    let mut adds = Vec::new();
    let mut folders = Folders::new(turn.read.metadata.partition_columns.clone());
    for (n, key) in wanted.iter().enumerate() {
        let file = written.get(key).ok_or_else(|| Error::damaged(key, "no manifest lists it"))?;
        let name = format!("{}part-{n:04}.parquet", folders.of(&file.partition));
        let mut file = file.clone();
        (file.stored.key, file.stored.object_version) = (keys::join(&keys.run(id), &name)?, None);
        adds.push(file);
    }
    let pins = Pins::new(format!("run {id} of {}", turn.dataset.name));
    pins.during(async {
        pins.pin(turn.dataset, turn.table, restore.version).await?;
        copy(
            turn.dataset.store(),
            wanted.iter().zip(adds.iter().map(|it| &it.stored.key)).collect(),
        )
        .await
    })
    .await?;
    // The columns that the table has: new ones are for a run to bring.
    let table = TableEntry { definition: turn.read.commit.note.definition, ..turn.table };
    let definition = turn.dataset.definition(table.definition).await?;
    Ok(Manifest {
        adds,
        removes: now.keys().filter(|path| !then.contains_key(*path)).cloned().collect(),
        ..Manifest::new(id, table, &definition, Purpose::Restore(restore), ())?
    })
}

/// Copies the first key of each pair to the second, within the store.
async fn copy(store: &Store, pairs: Vec<(&Path, &Path)>) -> Result<()> {
    let copy = |place: usize| {
        let (from, to) = pairs[place];
        async move {
            store.objects().copy(from, to).await.map_err(|cause| match cause {
                object_store::Error::NotFound { .. } => Error::Missing { key: from.clone() },
                cause => store.failure("copy", from, cause),
            })
        }
    };
    each(0..pairs.len(), copy).await.map(drop)
}
