//! The staging and the index entries of passes that are closed.
//!
//! A pass is closed when it is committed and the quarantine tables have its verdicts. Until then,
//! its staging is the only typed copy of its rows, however old it is.

use std::collections::{BTreeMap, BTreeSet};

use weir_lake::{
    PassId, Path, Result, each,
    keys::{Entry, Step},
};
use weir_ledger::{Arrival, Catalog, Dataset};

use super::{Garbage, Reason};

/// What a dataset's closed passes have left. Finding it costs what is open, not what is stored.
#[derive(Debug, Default)]
pub struct Closed {
    /// What can be deleted.
    pub garbage: Vec<Garbage>,
    /// Whether some pass is committed, and will close once its verdicts are copied.
    pub closing: bool,
    /// Keys that Weir did not write. They are left alone.
    pub strays: Vec<Path>,
}

/// Which passes to ask after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// All that have left anything, as a worker that died or was paused may.
    Thorough,
    /// Those that the gate has cleared, so that a backlog before it costs no requests.
    Quick,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Open,
    Committed,
    Over,
}

/// The life of each of `passes`.
async fn lives(dataset: &Dataset, catalog: &Catalog, passes: &[PassId]) -> Result<Vec<Life>> {
    let closes_at = each(passes, |pass| async move {
        if catalog.has_ended(pass.table) {
            return Ok(Some(0));
        }
        dataset.closes_at(*pass).await
    });
    let (mut followed, mut lives) = (BTreeMap::new(), Vec::new());
    for (pass, closes_at) in passes.iter().zip(closes_at.await?) {
        if closes_at > Some(0) && !followed.contains_key(&pass.table) {
            followed.insert(pass.table, dataset.quarantine.followed(pass.table).await?);
        }
        lives.push(match closes_at {
            None => Life::Open,
            Some(version) if version <= *followed.get(&pass.table).unwrap_or(&0) => Life::Over,
            Some(_) => Life::Committed,
        });
    }
    Ok(lives)
}

/// A validator may stage a file that is still being copied, and that then proves to be no delivery.
async fn will_never_open(dataset: &Dataset, pass: PassId) -> Result<bool> {
    let arrival = dataset.arrival(pass.delivery).await?;
    Ok(arrival.is_some_and(|arrival| !matches!(arrival, Arrival::Delivery(_))))
}

impl Closed {
    /// Looks at a dataset. This changes nothing.
    pub async fn of(dataset: &Dataset, catalog: &Catalog, look: Look) -> Result<Self> {
        let (store, keys) = (dataset.store(), &dataset.keys);
        let mut closed = Self::default();
        let mut passes = BTreeMap::<PassId, Vec<Garbage>>::new();
        let mut cleared = BTreeSet::new();
        for object in store.list(&keys.open()).await? {
            match keys.parse_entry(&object.location) {
                Some(Entry::Pass(pass, step)) => {
                    let reason =
                        if step == Step::Opened { Reason::ClosedPass } else { Reason::Staging };
                    passes.entry(pass).or_default().push(Garbage::of(&object, reason));
                    cleared.extend((step == Step::Cleared).then_some(pass));
                }
                Some(Entry::Proposal(table, _)) if catalog.has_ended(table) => {
                    closed.garbage.push(Garbage::of(&object, Reason::Abandoned));
                }
                Some(_) => {}
                None => closed.strays.push(object.location),
            }
        }
        // Staging is listed too: a worker that was paused can write there long after its pass closed.
        for object in store.list(&keys.staging()).await? {
            match keys.parse_staged(&object.location) {
                Some(pass) => {
                    passes.entry(pass).or_default().push(Garbage::of(&object, Reason::Staging))
                }
                None => closed.strays.push(object.location),
            }
        }
        passes.retain(|pass, _| look == Look::Thorough || cleared.contains(pass));
        let ids: Vec<PassId> = passes.keys().copied().collect();
        let mut lives = lives(dataset, catalog, &ids).await?;
        for ((pass, objects), life) in passes.iter().zip(&mut lives) {
            let is_opened = objects.iter().any(|object| object.reason == Reason::ClosedPass);
            if *life == Life::Open && !is_opened && will_never_open(dataset, *pass).await? {
                *life = Life::Over;
            }
        }
        closed.closing = lives.contains(&Life::Committed);
        let over = passes.into_values().zip(lives).filter(|(_, life)| *life == Life::Over);
        closed.garbage.extend(over.flat_map(|(objects, _)| objects));
        Ok(closed)
    }
}
