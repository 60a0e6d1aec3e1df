//! When a run may not be committed.

use std::collections::{BTreeMap, BTreeSet};

use weir_lake::{PassId, Path};
use weir_ledger::{DeltaVersion, Manifest, Purpose};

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
    #[error("it read version {read}, and another run was published in version {published}")]
    Overtaken { read: u64, published: u64 },
    #[error("its sources are older than those published")]
    OlderSources,
    #[error("it restores files on top of version {read}, and the table is at version {newest}")]
    Moved { read: u64, newest: u64 },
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
    table: &DeltaVersion,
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
    check_gold(&manifest.purpose, read, table)?;
    match manifest
        .files()
        .map(|file| &file.stored)
        .find(|file| found.sizes.get(&file.key) != Some(&file.size_bytes))
    {
        Some(file) => Err(Decline::Missing(file.key.clone())),
        None => Ok(()),
    }
}

fn check_gold(purpose: &Purpose, read: u64, table: &DeltaVersion) -> Result<(), Decline> {
    let lineage = &table.commit.note.lineage;
    match purpose {
        Purpose::Refresh(refresh)
            if lineage.basis.as_ref().is_some_and(|basis| refresh.basis.is_behind(basis)) =>
        {
            Err(Decline::OlderSources)
        }
        // It would undo a rollback, or leave partitions that were computed from other sources.
        Purpose::Refresh(_) if lineage.version > read => {
            Err(Decline::Overtaken { read, published: lineage.version })
        }
        // What it removes may no longer be all that is in the way.
        Purpose::Restore(_) if table.version != read => {
            Err(Decline::Moved { read, newest: table.version })
        }
        _ => Ok(()),
    }
}
