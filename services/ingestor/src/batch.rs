//! The deliveries that are copied together, and then share an entry of the journal.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use weir_ledger::Dataset;
use weir_store::{Path, RunId};

use crate::bundle::Bundle;

/// One entry has at most this many.
pub(crate) const MOST_BUNDLES: usize = 128;

/// And at most this much, so that a large file has an entry of its own, and holds up no small one.
pub(crate) const MOST_BYTES: u64 = 8 << 20;

/// How many of the first `sizes` make one batch: at least one.
pub(crate) fn length(sizes: impl Iterator<Item = u64>, most_bytes: u64) -> usize {
    let mut bytes = 0;
    let fits = |size: &u64| {
        bytes += size;
        bytes <= most_bytes
    };
    sizes.take(MOST_BUNDLES).take_while(fits).count().max(1)
}

/// One attempt at copying a batch.
pub(crate) struct Batch<'a> {
    pub(crate) bundles: &'a [Bundle],
    dataset: &'a Dataset,
    /// The run whose folder they share, if they can. On a disk, a folder costs more than a file.
    shared: Option<RunId>,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(dataset: &'a Dataset, bundles: &'a [Bundle]) -> Self {
        let shared = have_plainly_distinct_names(bundles).then(|| dataset.lake.fresh_run(0));
        Self { bundles, dataset, shared }
    }

    /// A folder in bronze in which the names of the next bundle are free.
    pub(crate) fn folder(&self, now: DateTime<Utc>) -> Path {
        let run = self.shared.unwrap_or_else(|| self.dataset.lake.fresh_run(0));
        self.dataset.keys.bronze(now.date_naive(), run)
    }
}

/// A disk may take two names for one that differ only in case, or in how an accent is encoded.
fn have_plainly_distinct_names(bundles: &[Bundle]) -> bool {
    let mut names = HashSet::new();
    bundles.iter().all(|bundle| {
        let name = bundle.base_name();
        bundle.contents.is_none() && name.is_ascii() && names.insert(name.to_ascii_lowercase())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_files_go_together_and_a_large_one_alone() {
        let length = |sizes: &[u64]| length(sizes.iter().copied(), 10);
        assert_eq!(
            [&[3, 3, 3, 3][..], &[3, 11, 3], &[11, 3], &[0; 500]].map(length),
            [3, 1, 1, MOST_BUNDLES]
        );
    }
}
