//! Which row gets each key. No answer depends on the order in which the rows are given.

use std::collections::{BTreeSet, HashMap, HashSet, hash_map::Entry};

use weir_ledger::reserve::Mark;

use crate::{scan::Row, spots::Spot};

/// The place of a file in delivery order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) delivery: usize,
    pub(crate) file: usize,
}

/// How good a row's claim to its key is in an append. The least is the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    /// It is in the table.
    Stored,
    /// It is in the table with other values, and is being computed again.
    Seated,
    New(Rank, u64),
}

/// Append: each row that does not get its key, with the row that does.
pub(crate) fn first_wins(rows: &[Row], claim: impl Fn(&Row) -> Claim) -> Vec<(&Row, &Row)> {
    let mut holders = HashMap::<u128, &Row>::with_capacity(rows.len());
    let mut losers = Vec::new();
    for row in rows {
        match holders.entry(row.key) {
            Entry::Vacant(free) => drop(free.insert(row)),
            Entry::Occupied(mut held) if claim(row) < claim(held.get()) => {
                losers.push(held.insert(row))
            }
            Entry::Occupied(_) => losers.push(row),
        }
    }
    losers.into_iter().map(|loser| (loser, holders[&loser.key])).collect()
}

/// Upsert: the latest row or tombstone of each key. `ranks` is by origin.
pub(crate) fn last_wins(rows: &[Row], ranks: &[Rank]) -> HashSet<Spot> {
    let mut latest = HashMap::<u128, &Row>::new();
    for row in rows {
        let holder = latest.entry(row.key).or_insert(row);
        if (&row.order, ranks[row.origin as usize], row.row)
            > (&holder.order, ranks[holder.origin as usize], holder.row)
        {
            *holder = row;
        }
    }
    latest.into_values().map(|row| row.spot).collect()
}

/// Snapshot: for each key, the row of the latest delivery that does not leave the key as it was.
pub(crate) fn snapshot(rows: &[Row], ranks: &[Rank]) -> HashSet<Spot> {
    let rank = |row: &Row| ranks[row.origin as usize];
    let (mut deliveries, mut keep_all, mut kept) =
        (BTreeSet::new(), HashSet::new(), HashSet::new());
    let mut latest = HashMap::<u128, &Row>::new();
    for row in rows {
        let delivery = rank(row).delivery;
        deliveries.insert(delivery);
        match row.mark {
            Some(Mark::AllKept) => drop(keep_all.insert(delivery)),
            Some(Mark::Kept) => drop(kept.insert((delivery, row.key))),
            Some(Mark::Snapshot | Mark::Erase) => {}
            Some(Mark::Tombstone) | None => {
                let holder = latest.entry(row.key).or_insert(row);
                if (rank(row), row.row) > (rank(holder), holder.row) {
                    *holder = row;
                }
            }
        }
    }
    let survives = |row: &&Row| {
        let mut later = deliveries.range(rank(row).delivery + 1..);
        later.all(|delivery| keep_all.contains(delivery) || kept.contains(&(*delivery, row.key)))
    };
    latest.into_values().filter(survives).map(|row| row.spot).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows of (delivery, key, order, mark), each at the spot of its place in the list.
    fn rows(rows: &[(u32, u128, u8, Option<Mark>)]) -> Vec<Row> {
        let row = |(place, &(origin, key, order, mark))| Row {
            spot: Spot { source: 0, place },
            origin,
            row: u64::from(place),
            key,
            values: 0,
            order: [order].into(),
            mark,
        };
        (0..).zip(rows).map(row).collect()
    }

    fn winners(resolve: fn(&[Row], &[Rank]) -> HashSet<Spot>, mut rows: Vec<Row>) -> Vec<u32> {
        let ranks: Vec<Rank> = (0..9).map(|delivery| Rank { delivery, file: 0 }).collect();
        let forwards = resolve(&rows, &ranks);
        rows.reverse();
        assert_eq!(resolve(&rows, &ranks), forwards);
        forwards.into_iter().map(|spot| spot.place).collect::<BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn a_stored_row_keeps_its_key_from_an_earlier_delivery() {
        let rows = rows(&[(0, 7, 0, None), (0, 7, 0, None), (1, 7, 0, None)]);
        let claim = |row: &Row| {
            if row.origin == 1 { Claim::Stored } else { Claim::New(Rank::default(), row.row) }
        };
        let clashes: BTreeSet<_> = first_wins(&rows, claim)
            .iter()
            .map(|(loser, holder)| (loser.row, holder.row))
            .collect();
        assert_eq!(clashes, [(0, 2), (1, 2)].into());
    }

    #[test]
    fn a_late_older_row_neither_wins_nor_undoes_a_delete() {
        let tombstone = Some(Mark::Tombstone);
        let rows = rows(&[
            (0, 1, 5, None),
            (1, 1, 4, None),
            (0, 2, 5, tombstone),
            (1, 2, 4, None),
            (0, 3, 5, None),
            (1, 3, 5, None),
        ]);
        assert_eq!(winners(last_wins, rows), [0, 2, 5]);
    }

    #[test]
    fn a_snapshot_deletes_what_it_lacks_but_not_what_it_had_rejected() {
        let old = [(0, 1, 0, None), (0, 2, 0, None), (0, 3, 0, None)];
        let after = |new: &[_]| winners(snapshot, rows(&[&old, new].concat()));
        assert_eq!(after(&[(1, 1, 0, None), (1, 2, 0, Some(Mark::Kept))]), [1, 3]);
        assert_eq!(after(&[(1, 1, 0, None), (1, 0, 0, Some(Mark::AllKept))]), [1, 2, 3]);
        assert_eq!(
            after(&[(1, 0, 0, Some(Mark::Snapshot)), (2, 2, 0, Some(Mark::Kept))]),
            [0_u32; 0]
        );
    }
}
