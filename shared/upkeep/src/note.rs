//! What upkeep needs to know of a commit, whichever kind of table it is in.

use weir_lake::{Result, RunId, Store};
use weir_ledger::{DeltaNote, Manifest};
use weir_table::{DataFile, Note, Part, Table};

/// A commit's note, which names the run that it commits.
pub trait RunNote: Note {
    /// That run.
    fn run(&self) -> Option<RunId>;

    /// The run whose manifest lists the table's reserve.
    fn reserve(&self) -> Option<RunId>;
}

impl RunNote for DeltaNote {
    fn run(&self) -> Option<RunId> {
        self.run
    }

    fn reserve(&self) -> Option<RunId> {
        self.reserve
    }
}

impl RunNote for Option<RunId> {
    fn run(&self) -> Option<RunId> {
        *self
    }

    fn reserve(&self) -> Option<RunId> {
        None
    }
}

/// Every file that `version` needs: those in the log, and those of its reserve.
pub async fn files_of<N: RunNote>(
    store: &Store,
    log: &Table<N>,
    version: &weir_table::Snapshot<N>,
) -> Result<Vec<Part>> {
    let root = log.keys().root();
    let mut parts = version.files.values().map(|add| add.part(root)).collect::<Result<Vec<_>>>()?;
    if let Some(run) = version.commit.note.reserve() {
        let manifest: Manifest = store.require(&log.keys().manifest(run)).await?;
        let reserve = manifest.reserve.unwrap_or_default();
        parts.extend(reserve.superseded.iter().chain(&reserve.marks).map(DataFile::part));
    }
    Ok(parts)
}
