//! The entries of the journal that a table has applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_journal::{Fold, Point, Ranges};
use weir_store::{DeliveryId, JobId};

/// The entries that a table has applied. Its open work is the rest of the journal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Applied {
    /// Those that are done.
    pub entries: Ranges,
    /// The one that takes several commits, and has had some. No earlier entry is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partial: Option<Partial>,
}

/// An entry that is applied in part.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Partial {
    /// The entry.
    pub entry: u64,
    /// How many commits it has had.
    pub parts: u32,
    /// How many of its deliveries those have dealt with.
    pub done: usize,
    /// The version of the last of them.
    pub version: u64,
    /// The keys that this gave up. The rows that were rejected for having them are tried next.
    pub freed: Freed,
}

/// The deliveries that gave up keys, each with the first version whose duplicates that concerns.
pub type Freed = BTreeMap<DeliveryId, u64>;

/// How far a job takes its entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobProgress {
    /// The job.
    pub job: JobId,
    /// How many of the entry's deliveries are dealt with after it, unless that is all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stops_at: Option<usize>,
    /// See [`Partial::freed`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub freed: Freed,
}

/// What a run adds to the applied set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Applies {
    /// Its jobs, in the order of the journal.
    pub jobs: Vec<JobProgress>,
    /// The entries that ask nothing of this table, such as definitions and holds.
    pub skipped: Ranges,
    /// The last entry that the run had read.
    pub journal: u64,
}

impl Applied {
    /// The part of `entry` that comes next, unless all of it is applied.
    pub fn next_part(&self, entry: u64) -> Option<u32> {
        let partial = self.partial.as_ref().filter(|partial| partial.entry == entry);
        (!self.entries.contains(entry)).then(|| partial.map_or(0, |partial| partial.parts))
    }

    /// Whether `job` is committed.
    pub fn has(&self, job: JobId) -> bool {
        self.next_part(job.entry).is_none_or(|next| job.part < next)
    }

    /// The set once `version` has committed a run that `applies` more.
    #[must_use]
    pub fn and(&self, applies: &Applies, version: u64) -> Self {
        let mut after = self.clone();
        after.entries.merge(&applies.skipped);
        for JobProgress { job, stops_at, freed } in &applies.jobs {
            if stops_at.is_none() && freed.is_empty() {
                after.entries.extend([job.entry]);
            } else {
                let (done, freed) = (stops_at.unwrap_or(usize::MAX), freed.clone());
                after.partial =
                    Some(Partial { entry: job.entry, parts: job.part + 1, done, version, freed });
            }
        }
        after.partial.take_if(|partial| after.entries.contains(partial.entry));
        after
    }

    /// How far the decisions of `fold` are carried out.
    pub fn point(&self, fold: &Fold) -> Point {
        let begun =
            fold.decision_entries().rfind(|entry| self.next_part(*entry) != Some(0)).unwrap_or(0);
        Point { entry: begun, parts: self.next_part(begun).unwrap_or(u32::MAX) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applies(job: &str, stops_at: Option<usize>) -> Applies {
        let job = JobProgress { job: job.parse().unwrap(), stops_at, freed: Freed::new() };
        Applies { jobs: vec![job], ..Applies::default() }
    }

    #[test]
    fn a_load_may_overtake_an_entry_that_is_applied_in_parts() {
        let applied =
            Applied::default().and(&applies("1.2.0", Some(5)), 1).and(&applies("1.3.0", None), 2);
        assert_eq!([2, 3, 4].map(|entry| applied.next_part(entry)), [Some(1), None, Some(0)]);
        let has = |job: &str| applied.has(job.parse().unwrap());
        assert_eq!(["1.2.0", "1.2.1", "1.3.0"].map(has), [true, false, true]);
        let applied = applied.and(&applies("1.2.1", None), 3);
        assert_eq!(applied, Applied { entries: Ranges::from_iter([2, 3]), partial: None });
    }
}
