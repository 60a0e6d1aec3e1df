//! Which of a table's objects lie behind a fence and an oldest retained version.

use std::collections::{BTreeMap, BTreeSet};

use weir_store::{ObjectMeta, Path, RunId};
use weir_table::Snapshot;

use super::{Garbage, Reason};

/// A fence and an oldest retained version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Line {
    pub(super) fence: u64,
    pub(super) oldest_retained: u64,
}

impl Line {
    pub(super) fn is_reached_by<N>(self, version: &Snapshot<N>) -> bool {
        version.fence() >= self.fence && version.oldest_retained() >= self.oldest_retained
    }
}

/// What a listing shows in the folder of one run.
#[derive(Debug, Default)]
pub(super) struct RunFolder {
    pub(super) data: Vec<ObjectMeta>,
    pub(super) manifest: Option<ObjectMeta>,
    pub(super) is_settled: bool,
}

/// The folders of a table's runs.
pub(super) type Runs = BTreeMap<RunId, RunFolder>;

/// What must stay.
///
/// A file joins a table once and leaves it once. So if any retained version has it, then
/// either the oldest retained version has it, or its run was committed after that.
pub(super) struct Keep {
    pub(super) line: Line,
    /// The files of the oldest retained version, and of the pinned versions.
    pub(super) files: BTreeSet<Path>,
    /// The runs in which one of those files is not listed. It may be there under another spelling,
    /// as any file of the run.
    pub(super) runs: BTreeSet<RunId>,
}

impl Keep {
    /// The fenced runs that may hold garbage. Only the log can tell.
    pub(super) fn doubtful<'a>(
        &'a self,
        runs: &'a Runs,
    ) -> impl Iterator<Item = (&'a RunId, &'a RunFolder)> {
        runs.iter().filter(|(run, folder)| {
            let is_kept = |file: &ObjectMeta| self.files.contains(&file.location);
            let may_be_replaced =
                run.read_version < self.line.oldest_retained && !folder.data.iter().all(is_kept);
            let may_be_abandoned = !folder.is_settled && !folder.data.iter().any(is_kept);
            run.read_version < self.line.fence
                && !self.runs.contains(run)
                && (may_be_replaced || may_be_abandoned)
        })
    }

    /// The garbage of each run, given the version that `committed` each of the doubtful ones.
    pub(super) fn garbage(
        &self,
        runs: &Runs,
        committed: &BTreeMap<RunId, u64>,
    ) -> Vec<(RunId, Garbage)> {
        let mut garbage = Vec::new();
        for (run, folder) in self.doubtful(runs) {
            let (reason, manifest) = match committed.get(run) {
                Some(version) if *version > self.line.oldest_retained => continue,
                Some(_) => (Reason::Replaced, None),
                // It was committed to a log that has been lost and begun again.
                None if folder.is_settled => (Reason::Replaced, None),
                None => (Reason::Abandoned, folder.manifest.as_ref()),
            };
            let unneeded = folder.data.iter().filter(|file| !self.files.contains(&file.location));
            garbage.extend(unneeded.chain(manifest).map(|file| (*run, Garbage::of(file, reason))));
        }
        garbage
    }
}

/// The `checkpoints` that neither a `pinned` version nor one from the `oldest_retained` on
/// is read from.
pub(super) fn old_checkpoints(
    checkpoints: &BTreeSet<u64>,
    pinned: impl Iterator<Item = u64>,
    oldest_retained: u64,
) -> BTreeSet<u64> {
    let start_of = |version| checkpoints.range(..=version).next_back();
    let used: BTreeSet<&u64> = pinned.chain([oldest_retained]).filter_map(start_of).collect();
    checkpoints
        .range(..oldest_retained)
        .filter(|version| !used.contains(version))
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_retained_version_keeps_the_checkpoint_that_it_is_read_from() {
        let checkpoints = [10, 20, 30, 40, 50].into();
        assert_eq!(old_checkpoints(&checkpoints, [25].into_iter(), 45), [10, 30].into());
        assert!(old_checkpoints(&checkpoints, [].into_iter(), 19).is_empty());
    }
}
