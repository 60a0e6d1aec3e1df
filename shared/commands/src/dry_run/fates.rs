//! The rows whose fate differs between two sandboxes.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;
use weir_commit::{Fate, State};
use weir_journal::RowSet;
use weir_rejects::RejectedRows;
use weir_store::{DeliveryId, Result};

use super::forecast::Side;

/// Some rows that go from one fate to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct FateChange {
    /// Their fate so far; none if they are held, in a refused file or new.
    pub from: Option<State>,
    /// Their fate afterwards; none if their file is no longer read as having them.
    pub to: Option<State>,
    /// How many there are.
    pub rows: u64,
}

type Moves = BTreeMap<(Option<State>, Option<State>), u64>;

/// The fates of one delivery's rows.
#[derive(Default)]
struct Fates {
    aside: Option<RejectedRows>,
    /// How many others there are. Only their number is on record, and they share one fate.
    others: u64,
    is_withdrawn: bool,
}

impl Fates {
    async fn of(side: &Side<'_>, delivery: DeliveryId) -> Result<Self> {
        let (dataset, table) = (side.dataset, side.table.no);
        let Some(last) = dataset.delta(side.table).history(delivery).await?.0.pop() else {
            return Ok(Self::default());
        };
        let (fate, rows) = (last.outcome.account.fate, last.outcome.account.rows);
        let mut aside = None;
        if rows.quarantined + rows.condemned > 0 {
            aside = Some(
                dataset.quarantine.rejected_rows(&dataset.lake, table, delivery, u64::MAX).await?,
            );
        }
        let others = rows.published + rows.withdrawn;
        Ok(Self { aside, others, is_withdrawn: fate == Fate::Withdrawn })
    }

    /// Takes `rows` from among the others, and gives their fate if there were that many.
    fn take(&mut self, rows: u64) -> Option<State> {
        self.others = self.others.checked_sub(rows)?;
        Some(if self.is_withdrawn { State::Withdrawn } else { State::Published })
    }

    fn count_moves(mut self, mut after: Self, moves: &mut Moves) {
        let mut named = RowSet::default();
        self.aside.iter().chain(&after.aside).for_each(|aside| named |= &aside.rows());
        for id in named.ids() {
            let [from, to] = [&mut self, &mut after].map(|fates| {
                fates.aside.as_ref().and_then(|it| it.state(&id)).or_else(|| fates.take(1))
            });
            *moves.entry((from, to)).or_default() += 1;
        }
        // First the rows that both have, then those that only one has.
        for rows in [self.others.min(after.others), self.others.abs_diff(after.others)] {
            *moves.entry((self.take(rows), after.take(rows))).or_default() += rows;
        }
    }
}

pub(super) async fn changes(old: &Side<'_>, new: &Side<'_>) -> Result<Vec<FateChange>> {
    let mut moves = Moves::new();
    for delivery in touched(old, new).await? {
        Fates::of(old, delivery).await?.count_moves(Fates::of(new, delivery).await?, &mut moves);
    }
    let moves = moves.into_iter().filter(|((from, to), rows)| from != to && *rows > 0);
    Ok(moves.map(|((from, to), rows)| FateChange { from, to, rows }).collect())
}

/// The deliveries of the commits that only one of the two has.
async fn touched(old: &Side<'_>, new: &Side<'_>) -> Result<BTreeSet<DeliveryId>> {
    let mut deliveries = BTreeSet::new();
    for version in (1..=old.version.version.max(new.version.version)).rev() {
        let mut notes = Vec::new();
        for side in [old, new] {
            if version <= side.version.version {
                notes.push(side.dataset.delta(side.table).log.commit_of(version).await?.note);
            }
        }
        if matches!(&notes[..], [one, other] if one.run == other.run) {
            break;
        }
        deliveries.extend(notes.into_iter().flat_map(|note| note.deliveries));
    }
    Ok(deliveries)
}
