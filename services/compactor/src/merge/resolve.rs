//! Which row gets each key. No answer depends on the order in which the rows are given.

use std::collections::BTreeSet;

use weir_commit::superseded_files::Mark;
use weir_dataset::WriteMode;

use crate::merge::row::Row;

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
    New,
}

/// What is the same for every key.
pub(crate) struct Rules {
    pub(crate) mode: WriteMode,
    /// By origin.
    pub(crate) ranks: Vec<Rank>,
    /// The deliveries, by rank, that as snapshots delete the keys which they lack.
    pub(crate) sweeping: BTreeSet<usize>,
}

/// The rows of one key, of which it keeps only the best.
pub(crate) struct Race<'a> {
    rules: &'a Rules,
    leader: Option<(Claim, Row)>,
    /// The snapshots, by rank, that leave the key as it was.
    keeping: BTreeSet<usize>,
}

impl<'a> Race<'a> {
    pub(crate) fn new(rules: &'a Rules) -> Self {
        Self { rules, leader: None, keeping: BTreeSet::new() }
    }

    fn place(&self, row: &Row) -> (Rank, u64) {
        (self.rules.ranks[row.origin as usize], row.row)
    }

    pub(crate) fn enter(&mut self, claim: Claim, row: Row) {
        let place = self.place(&row);
        if self.rules.mode == WriteMode::Snapshot {
            match row.mark {
                Some(Mark::Kept) => {
                    self.keeping.insert(place.0.delivery);
                    return;
                }
                Some(Mark::AllKept | Mark::Snapshot | Mark::Erase) => return,
                Some(Mark::Tombstone) | None => {}
            }
        }
        let is_beaten = |(held, leader): &(Claim, Row)| match self.rules.mode {
            WriteMode::Append => (claim, place) < (*held, self.place(leader)),
            WriteMode::Upsert => (&row.order, place) > (&leader.order, self.place(leader)),
            WriteMode::Snapshot => place > self.place(leader),
        };
        if self.leader.as_ref().is_none_or(is_beaten) {
            self.leader = Some((claim, row));
        }
    }

    /// The row or tombstone that gets the key, unless a later snapshot deletes it.
    pub(crate) fn winner(mut self) -> Option<Row> {
        let (_, row) = self.leader.take()?;
        let mut later = self.rules.sweeping.range(self.place(&row).0.delivery + 1..);
        let survives = self.rules.mode != WriteMode::Snapshot
            || later.all(|delivery| self.keeping.contains(delivery));
        survives.then_some(row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merge::positions::RowPosition;

    /// Rows of (delivery, key, order, mark), each with its index in the list as its position.
    fn rows(rows: &[(u32, u128, u8, Option<Mark>)]) -> Vec<Row> {
        let row = |(place, &(origin, key, order, mark))| Row {
            position: RowPosition { source: 0, place },
            origin,
            row: u64::from(place),
            key,
            values: 0,
            order: [order].into(),
            mark,
            cells: Vec::new(),
        };
        (0..).zip(rows).map(row).collect()
    }

    /// The places of the winners, if the rows of delivery 1 have this `claim` and the
    /// others are new.
    fn winners(mode: WriteMode, claim: Claim, mut rows: Vec<Row>) -> Vec<u32> {
        let deletes = |delivery: &usize| {
            let ours = || rows.iter().filter(|row| row.origin as usize == *delivery);
            ours().count() > 0 && ours().all(|row| row.mark != Some(Mark::AllKept))
        };
        let ranks = (0..9).map(|delivery| Rank { delivery, file: 0 }).collect();
        let rules = Rules { mode, ranks, sweeping: (0..9).filter(deletes).collect() };
        let winners = |rows: &[Row]| {
            let winner = |key| {
                let mut race = Race::new(&rules);
                for row in rows.iter().filter(|row| row.key == key) {
                    race.enter(if row.origin == 1 { claim } else { Claim::New }, row.clone());
                }
                Some(race.winner()?.position.place)
            };
            (0..9).filter_map(winner).collect::<BTreeSet<_>>()
        };
        let forwards = winners(&rows);
        rows.reverse();
        assert_eq!(winners(&rows), forwards);
        forwards.into_iter().collect()
    }

    #[test]
    fn a_stored_row_keeps_its_key_from_an_earlier_delivery() {
        let rows = || rows(&[(0, 7, 0, None), (0, 7, 0, None), (1, 7, 0, None)]);
        for (claim, winner) in [(Claim::Stored, 2), (Claim::Seated, 2), (Claim::New, 0)] {
            assert_eq!(winners(WriteMode::Append, claim, rows()), [winner]);
        }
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
        assert_eq!(winners(WriteMode::Upsert, Claim::New, rows), [0, 2, 5]);
    }

    #[test]
    fn a_snapshot_deletes_what_it_lacks_but_not_what_it_had_rejected() {
        let old = [(0, 1, 0, None), (0, 2, 0, None), (0, 3, 0, None)];
        let after =
            |new: &[_]| winners(WriteMode::Snapshot, Claim::New, rows(&[&old, new].concat()));
        assert_eq!(after(&[(1, 1, 0, None), (1, 2, 0, Some(Mark::Kept))]), [1, 3]);
        assert_eq!(after(&[(1, 1, 0, None), (1, 0, 0, Some(Mark::AllKept))]), [1, 2, 3]);
        assert_eq!(
            after(&[(1, 0, 0, Some(Mark::Snapshot)), (2, 2, 0, Some(Mark::Kept))]),
            [0_u32; 0]
        );
    }
}
