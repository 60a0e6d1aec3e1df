//! The deliveries that are copied together, and whose passes are then opened together and in order.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use weir_lake::{Path, RunId};
use weir_ledger::Dataset;

use crate::arrival::Bundle;

pub(crate) const MOST_BUNDLES: usize = 64;

/// A batch ends once it has this much, so that a large file is validated while the next is copied.
const ENOUGH_BYTES: u64 = 64 << 20;

/// Divides `bundles` into batches, keeping their order.
pub(crate) fn split(mut bundles: &[Bundle]) -> impl Iterator<Item = &[Bundle]> {
    std::iter::from_fn(move || {
        let sizes = bundles.iter().take(MOST_BUNDLES).scan(0, |before, bundle| {
            Some(std::mem::replace(before, *before + bundle.size_bytes()))
        });
        let count = sizes.take_while(|before| *before < ENOUGH_BYTES).count();
        bundles.split_off(..count).filter(|batch| !batch.is_empty())
    })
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
    use weir_lake::{DeliveryId, ObjectMeta, keys};
    use weir_ledger::Landed;

    use super::*;

    fn bundle(name: &str, size: u64) -> Bundle {
        let (location, last_modified) = (keys::parse(name).unwrap(), DateTime::UNIX_EPOCH);
        let object = ObjectMeta { location, last_modified, size, e_tag: None, version: None };
        Bundle::lone(Landed { id: DeliveryId::of(name, ""), name: name.into(), object })
    }

    #[test]
    fn a_batch_ends_at_a_count_or_after_a_large_file() {
        let lengths = |sizes: &[u64]| {
            let bundles: Vec<_> = sizes.iter().map(|size| bundle("a.csv", *size)).collect();
            split(&bundles).map(<[_]>::len).collect::<Vec<_>>()
        };
        assert_eq!(lengths(&[]), [0; 0]);
        assert_eq!(lengths(&[1; 130]), [64, 64, 2]);
        assert_eq!(lengths(&[1, ENOUGH_BYTES, ENOUGH_BYTES, 0, 1]), [2, 1, 2]);
    }

    #[test]
    fn files_share_a_folder_only_if_no_disk_could_confuse_their_names() {
        let share = |names: [&str; 2]| have_plainly_distinct_names(&names.map(|n| bundle(n, 1)));
        assert!(share(["a/1.csv", "b/2.csv"]));
        assert!(!share(["a/1.csv", "b/1.csv"]));
        assert!(!share(["a/1.csv", "b/1.CSV"]));
        assert!(!share(["a/\u{e9}.csv", "b/e\u{301}.csv"]));
    }
}
