//! What the entries of a journal add up to.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_store::{DeliveryId, RunId, TableNo};

use crate::{Current, Entry, TableEntry, Trip};

/// Where the record of a definition or a decision is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pointer {
    pub(crate) entry: u64,
    pub(crate) record: u64,
}

/// A dataset's state after some entries. It does not grow with the deliveries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fold {
    /// The last of those entries.
    pub end: u64,
    pub(crate) revisions: Vec<Pointer>,
    /// The revisions that are an [`Entry::NewColumns`], and so have no record.
    #[serde(default)]
    pub(crate) unrecorded: BTreeSet<u32>,
    pub(crate) decisions: Vec<Pointer>,
    /// The number of each of those that is about an erasure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) erasures: Vec<u64>,
    /// The hash of each erased key that a file gave to somebody else, with the last such entry.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) released: BTreeMap<String, u64>,
    /// For each entry that had deliveries held, the entries that say so.
    pub(crate) holds: BTreeMap<u64, Vec<u64>>,
    /// The same for each delivery that still waits.
    pub(crate) held: BTreeMap<DeliveryId, Vec<u64>>,
    /// How often the circuit breaker has opened.
    pub trips: u64,
    /// Why it is open, if it is.
    pub breaker: Option<Trip>,
    /// The entry that last closed it. It counts only the deliveries after that.
    pub resumed_at: u64,
    /// The last run that was held beside each gold table. It may have been overtaken since.
    pub pending_runs: BTreeMap<TableNo, RunId>,
    /// The current table, unless that is still the first.
    pub(crate) current: Option<Current>,
}
weir_store::records!(Fold);

impl Fold {
    /// Takes in the next entry.
    pub fn advance(&mut self, next: &Entry) {
        self.end += 1;
        let entry = self.end;
        match next {
            Entry::Deliveries { deliveries, .. } => {
                let files = deliveries.iter().flat_map(|delivery| &delivery.files);
                self.released
                    .extend(files.flat_map(|it| &it.released).map(|it| (it.clone(), entry)));
            }
            Entry::Lookups { .. } => {}
            &Entry::Definition { record } => self.revisions.push(Pointer { entry, record }),
            Entry::NewColumns { .. } => {
                self.revisions.push(Pointer { entry, record: 0 });
                self.unrecorded.insert(self.revision());
            }
            &Entry::Decision { record, ref deliveries, ends_holds, resumes, erases, .. } => {
                self.decisions.push(Pointer { entry, record });
                self.erasures.extend(erases.then_some(self.decisions.len() as u64));
                if ends_holds {
                    deliveries.iter().for_each(|id| _ = self.held.remove(id));
                }
                if self.breaker.take_if(|trip| Some(trip.number) == resumes).is_some() {
                    self.resumed_at = entry;
                }
            }
            Entry::Holds(holds) => {
                self.holds.entry(holds.job.entry).or_default().push(entry);
                for held in holds.held.iter().filter(|held| !held.is_moot) {
                    self.held.entry(held.delivery).or_default().push(entry);
                }
            }
            Entry::Trip(trip) => (self.trips, self.breaker) = (trip.number, Some(trip.clone())),
            &Entry::PendingRun { table, run } => _ = self.pending_runs.insert(table, run),
            &Entry::Current(current) => self.current = Some(current),
        }
    }

    /// The newest revision of the catalog; 0 if the dataset is not registered.
    pub fn revision(&self) -> u32 {
        self.revisions.len() as u32
    }

    /// The newest revision up to `entry`.
    pub fn revision_at(&self, entry: u64) -> u32 {
        self.revisions.partition_point(|revision| revision.entry <= entry) as u32
    }

    /// How many decisions there are.
    pub fn decision_count(&self) -> u64 {
        self.decisions.len() as u64
    }

    /// The entry of each decision, in order.
    pub fn decision_entries(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.decisions.iter().map(|decision| decision.entry)
    }

    /// The last entry that is about an erasure; 0 if none is.
    pub fn last_erasure(&self) -> u64 {
        self.erasures.last().map_or(0, |number| self.decisions[*number as usize - 1].entry)
    }

    /// The last entry that gave an erased key to somebody else; 0 if none did.
    pub fn last_release(&self) -> u64 {
        self.released.values().copied().max().unwrap_or(0)
    }

    /// Whether `entry` is a decision.
    pub fn is_decision(&self, entry: u64) -> bool {
        self.decisions.binary_search_by_key(&entry, |decision| decision.entry).is_ok()
    }

    /// The entry that began `table`. It replays those before.
    pub fn began(&self, table: TableEntry) -> u64 {
        self.revisions.get(table.no.0 as usize - 1).map_or(self.end, |revision| revision.entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Held, Hold, Holds};

    #[test]
    fn a_hold_lasts_until_a_decision_ends_it_and_a_trip_until_its_own_resume() {
        let delivery = "0".repeat(24).parse().unwrap();
        let held =
            vec![Held { delivery, hold: Hold::Breaker, rows: 1, rejected: 1, is_moot: false }];
        let holds = Holds { job: "1.1.0".parse().unwrap(), schema_v: 1, leads_after: None, held };
        let trip = Trip {
            number: 2,
            at: Default::default(),
            reason: "r".into(),
            rejected: 1,
            decisions: 0,
            received: 1,
        };
        let decision = |ends_holds, resumes| Entry::Decision {
            record: 0,
            deliveries: vec![delivery],
            ends_holds,
            resumes,
            erases: false,
            only: None,
            handed_in: None,
        };
        let mut fold = Fold::default();
        for (entry, expected) in [
            (Entry::Trip(trip), (true, 0)),
            (Entry::Holds(holds.into()), (true, 1)),
            (decision(false, Some(1)), (true, 1)),
            (decision(true, Some(2)), (false, 0)),
        ] {
            fold.advance(&entry);
            assert_eq!((fold.breaker.is_some(), fold.held.len()), expected, "{entry:?}");
        }
        assert_eq!((fold.end, fold.resumed_at, fold.decision_count()), (4, 4, 2));
    }
}
