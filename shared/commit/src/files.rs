//! What maintenance needs to know of a commit, whichever kind of table it is in.

use weir_store::{Result, RunId, Store};
use weir_table::{DataFile, Note, Part, Table};

use crate::{DeltaNote, Manifest};

/// A commit's note, which names the run that it commits.
pub trait RunNote: Note {
    /// That run.
    fn run(&self) -> Option<RunId>;

    /// The run whose manifest lists the table's superseded rows and marks.
    fn superseded_files(&self) -> Option<RunId>;
}

impl RunNote for DeltaNote {
    fn run(&self) -> Option<RunId> {
        self.run
    }

    fn superseded_files(&self) -> Option<RunId> {
        self.superseded_files
    }
}

impl RunNote for Option<RunId> {
    fn run(&self) -> Option<RunId> {
        *self
    }

    fn superseded_files(&self) -> Option<RunId> {
        None
    }
}

/// Every file that `version` needs: those in the log, and its superseded rows and marks.
pub async fn files_of<N: RunNote>(
    store: &Store,
    log: &Table<N>,
    version: &weir_table::Snapshot<N>,
) -> Result<Vec<Part>> {
    let root = log.keys().root();
    let mut parts = version.files.values().map(|add| add.part(root)).collect::<Result<Vec<_>>>()?;
    if let Some(run) = version.commit.note.superseded_files() {
        let manifest: Manifest = store.require(&log.keys().manifest(run)).await?;
        let superseded_files = manifest.superseded_files.unwrap_or_default();
        parts.extend(superseded_files.all().map(DataFile::part));
    }
    Ok(parts)
}
