//! The run that carries out a rollback.
//!
//! It copies the old files into its own folder. So no file that has left a table ever joins it
//! again, and the janitor never has to ask whether one might.

use std::collections::{BTreeMap, BTreeSet};

use weir_commit::{Manifest, Purpose, Restore};
use weir_journal::TableEntry;
use weir_query::Pins;
use weir_store::{Error, Result, each, keys};
use weir_table::Folders;

use crate::turn::Turn;

pub(crate) async fn manifest(turn: &Turn<'_>, restore: Restore) -> Result<Manifest> {
    let (log, now, keys) = (&turn.log, &turn.read.files, turn.log.log.keys());
    let old = log.log.version(restore.version).await?;
    let then = &old.files;
    let returning = then.values().filter(|file| !now.contains_key(&file.path));
    let wanted: Vec<_> =
        returning.map(|file| Ok(file.part(keys.root())?.key)).collect::<Result<_>>()?;

    // Only the manifest of the run that wrote a file has its checksum.
    let runs: BTreeSet<_> = wanted.iter().filter_map(|key| Some(keys.in_run(key)?.0)).collect();
    let written =
        each(runs, |run| log.manifest(run)).await?.into_iter().flat_map(|run| run.adds.clone());
    let written: BTreeMap<_, _> = written.map(|file| (file.stored.key.clone(), file)).collect();

    let id = turn.dataset.lake.fresh_run(turn.read.version);
    let mut adds = Vec::new();
    let mut folders = Folders::new(old.metadata.partition_columns.clone());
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
        each(0..adds.len(), |n| turn.dataset.store().copy_within(&wanted[n], &adds[n].stored.key))
            .await
    })
    .await?;
    // The columns that the table has, if those files fit them: new ones are for a run to bring.
    let (journal, present) = (&turn.dataset.journal, turn.read.commit.note.definition);
    let definition = journal.with_layout_of(old.commit.note.definition, present).await?;
    let table = TableEntry { definition, ..turn.table };
    let definition = journal.definition(definition).await?;
    Ok(Manifest {
        adds,
        removes: now.keys().filter(|path| !then.contains_key(*path)).cloned().collect(),
        ..Manifest::new(id, table, &definition, Purpose::Restore(restore), ())?
    })
}
