//! When a run may not be committed.

use std::collections::{BTreeMap, BTreeSet};

use weir_lake::{PassId, Path};
use weir_ledger::{Manifest, SilverVersion};

/// Why a run is declined.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Decline {
    #[error("pass {0} is committed already")]
    Committed(PassId),
    #[error("pass {0} must be committed first")]
    OutOfTurn(PassId),
    #[error("it removes {0}, which is no longer in the table")]
    NotLive(String),
    #[error("it compared keys with version {read}, and the rows changed in version {changed}")]
    Stale { read: u64, changed: u64 },
    #[error("it read version {read}, and runs from before version {fence} count as abandoned")]
    Fenced { read: u64, fence: u64 },
    #[error("{0} is missing or does not have the size that the run wrote")]
    Missing(Path),
}

/// What the store has of the things that a manifest names.
#[derive(Debug, Default)]
pub(crate) struct Found {
    /// Those of its passes, and of the passes before them, that have a receipt.
    pub(crate) receipts: BTreeSet<PassId>,
    pub(crate) sizes: BTreeMap<Path, u64>,
}

/// Whether `manifest` may become the version after `table`, which must be settled.
pub(crate) fn check(
    manifest: &Manifest,
    table: &SilverVersion,
    found: &Found,
) -> Result<(), Decline> {
    for pass in manifest.passes.iter().map(|outcome| outcome.pass.id) {
        if found.receipts.contains(&pass) {
            return Err(Decline::Committed(pass));
        }
        if let Some(previous) =
            pass.previous().filter(|previous| !found.receipts.contains(previous))
        {
            return Err(Decline::OutOfTurn(previous));
        }
    }
    if let Some(path) = manifest.removes.iter().find(|path| !table.files.contains_key(*path)) {
        return Err(Decline::NotLive(path.clone()));
    }
    let (read, changed) = (manifest.run.read_version, table.commit.note.rows_version);
    if read < table.fence() {
        return Err(Decline::Fenced { read, fence: table.fence() });
    }
    if manifest.depends_on_rows && changed > read {
        return Err(Decline::Stale { read, changed });
    }
    match manifest
        .files()
        .map(|file| &file.stored)
        .find(|file| found.sizes.get(&file.key) != Some(&file.size_bytes))
    {
        Some(file) => Err(Decline::Missing(file.key.clone())),
        None => Ok(()),
    }
}
