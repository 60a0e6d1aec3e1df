//! Works out which rows do not stay, or go, where their files are.
//!
//! Only rows that are displaced or may share a key are read. What happens to one key depends on no
//! other, so they are sorted by key, and no more than one of them need be in memory for each.

use std::collections::{BTreeSet, HashMap};

use weir_dataset::WriteMode;
use weir_lake::{DeliveryId, Result};
use weir_ledger::{Scope, reserve::Mark};
use weir_spill::{Sorted, Sorter};

use crate::{
    clash::{self, Book, Clash},
    resolve::{Claim, Race, Rank, Rules},
    rivals::add_rivals,
    row::Row,
    run::{Home, Run, Source},
    scan::Scanner,
    scope::Displaced,
    spots::{Move, Moves, Spot, Spots},
};

/// Gives the moves, and enters repeats and conflicts in the `books` of their passes.
pub(crate) async fn plan(run: &Run<'_>, books: &mut [Book<'_>]) -> Result<Moves> {
    let (mut scanner, mut moves) = (Scanner::new(run), Moves::default());
    let displaced = Displaced::find(run, books, &mut scanner, &mut moves).await?;
    let mut planner = Planner { run, scanner, displaced, moves, seated: Spots::default() };

    let rows = planner.read(&planner.concerned().await?).await?;
    let entrants = planner.displace(&rows).await?;
    if run.definition.write.mode != WriteMode::Append || !run.definition.key.is_empty() {
        let clashes = planner.decide(&rows, &planner.rules(entrants).await?, books).await?;
        clash::enter(books, &clashes, &planner.scanner.origins).await?;
    }
    books.iter_mut().for_each(|book| book.note_freed(&planner.displaced.freed));
    Ok(planner.moves)
}

struct Planner<'a> {
    run: &'a Run<'a>,
    scanner: Scanner<'a>,
    displaced: Displaced,
    moves: Moves,
    /// The staged rows that come again with other values, for the key that they had.
    seated: Spots,
}

/// The origins of the rows that race for a key.
#[derive(Default)]
struct Entrants {
    /// Those whose place in delivery order matters.
    ranked: BTreeSet<u32>,
    /// Those that have a [`Mark::AllKept`].
    keep_all: BTreeSet<u32>,
}

impl Planner<'_> {
    fn source(&self, row: &Row) -> &Source {
        &self.run.sources[row.spot.source as usize]
    }

    fn is_dropped(&self, row: &Row) -> bool {
        self.moves.get(row.spot) == Some(Move::Drop)
    }

    /// The rows that must be looked at. With any row come all those that have its key.
    async fn concerned(&self) -> Result<Spots> {
        let (run, displaced) = (self.run, &self.displaced.rows);
        // A superseded row can win only when some other row has gone.
        let homes: &[Home] = match displaced.count() {
            0 => &[Home::Table, Home::Marks],
            _ => &[Home::Table, Home::Marks, Home::Superseded],
        };
        if run.definition.write.mode == WriteMode::Snapshot {
            return Ok(run.all_rows_where(|source| homes.contains(&source.home)));
        }
        let may_come_again = |pass: usize| run.passes[pass].staged.scope != Scope::Nothing;
        let mut rows = run.all_rows_where(|source| source.pass().is_some_and(may_come_again));
        for source in displaced.sources() {
            for place in displaced.places(source, 0..u32::MAX) {
                rows.insert(Spot { source, place });
            }
        }
        if let Some(key_columns) = run.definition.key_schema() {
            add_rivals(run, &key_columns, homes, &mut rows).await?;
        }
        Ok(rows)
    }

    async fn read(&mut self, spots: &Spots) -> Result<Sorted<Row>> {
        let run = self.run;
        let may_come_again = self.displaced.rows.count() > 0
            && run.sources.iter().any(|source| source.pass().is_some());
        let mut scan = self.scanner.scan(spots, may_come_again || run.definition.has_clashes())?;
        let mut sorter = Sorter::new(run.dataset.lake.memory());
        while let Some(rows) = self.scanner.next(&mut scan).await? {
            for row in &rows {
                if row.mark != Some(Mark::Erase) {
                    sorter.push(row).await?;
                }
            }
        }
        sorter.finish().await
    }

    /// Takes out the displaced among `rows`, and says where the others are from.
    async fn displace(&mut self, rows: &Sorted<Row>) -> Result<Entrants> {
        let is_append = self.run.definition.write.mode == WriteMode::Append;
        let (mut rows, mut entrants) = (rows.cursor()?, Entrants::default());
        let (mut next, mut alike) = (rows.next().await?, Vec::<Row>::new());
        while let Some(row) = next {
            next = rows.next().await?;
            let is_alike = |next: &Row| (next.key, next.identity()) == (row.key, row.identity());
            let has_more = next.as_ref().is_some_and(is_alike);
            alike.push(row);
            if has_more {
                continue;
            }
            self.displace_among(&alike);
            for row in alike.drain(..).filter(|row| !self.is_dropped(row)) {
                if !is_append || self.source(&row).pass().is_some() {
                    entrants.ranked.insert(row.origin);
                }
                if row.mark == Some(Mark::AllKept) {
                    entrants.keep_all.insert(row.origin);
                }
            }
        }
        Ok(entrants)
    }

    /// The same for the few rows that have one identity and one key.
    fn displace_among(&mut self, alike: &[Row]) {
        let Self { run, scanner, displaced, moves, seated } = self;
        let staged =
            || alike.iter().filter(|it| run.sources[it.spot.source as usize].pass().is_some());
        for earlier in alike {
            if !displaced.rows.contains(earlier.spot) {
                continue;
            }
            // A row that comes again with the same values stays where it is, and so does its file.
            if let Some(again) = staged().find(|row| row.values == earlier.values) {
                moves.set(again.spot, Move::Drop);
            } else if displaced.take_out(run, earlier, &scanner.origins, moves) {
                staged().for_each(|row| seated.insert(row.spot));
            }
        }
    }

    async fn rules(&self, Entrants { ranked, keep_all }: Entrants) -> Result<Rules> {
        let origins = &self.scanner.origins;
        let ids: BTreeSet<DeliveryId> = ranked.iter().map(|it| origins.delivery(*it)).collect();
        let deliveries = self.run.dataset.deliveries(ids).await?;
        let places: HashMap<DeliveryId, usize> =
            deliveries.iter().enumerate().map(|(place, delivery)| (delivery.id, place)).collect();
        let rank = |(id, source): &(DeliveryId, String)| {
            let delivery = *places.get(id)?;
            let file = deliveries[delivery].files.iter().position(|file| file.source == *source);
            Some(Rank { delivery, file: file.unwrap_or(0) })
        };
        let ranks: Vec<Rank> =
            origins.files.iter().map(|it| rank(it).unwrap_or_default()).collect();
        let mut sweeping: BTreeSet<usize> = (0..deliveries.len()).collect();
        keep_all.iter().for_each(|origin| _ = sweeping.remove(&ranks[*origin as usize].delivery));
        Ok(Rules { mode: self.run.definition.write.mode, ranks, sweeping })
    }

    /// Goes over the rows of each key twice: to find which gets it, and to move the others.
    async fn decide(
        &mut self,
        rows: &Sorted<Row>,
        rules: &Rules,
        books: &mut [Book<'_>],
    ) -> Result<Sorted<Clash>> {
        let mut clashes = Sorter::new(self.run.dataset.lake.memory());
        let (mut ahead, mut behind) = (rows.cursor()?, rows.cursor()?);
        let mut next = ahead.next().await?;
        while let Some(key) = next.as_ref().map(|row| row.key) {
            let (mut race, mut count) = (Race::new(rules), 0_u64);
            while let Some(row) = next.take_if(|row| row.key == key) {
                if !self.is_dropped(&row) {
                    race.enter(self.claim(&row), row);
                }
                (next, count) = (ahead.next().await?, count + 1);
            }
            let winner = race.winner();
            for _ in 0..count {
                if let Some(row) = behind.next().await?
                    && let Some(clash) = self.settle(&row, winner.as_ref())
                {
                    books[clash.pass].expect(&clash, &self.scanner.origins);
                    clashes.push(&clash).await?;
                }
            }
        }
        clashes.finish().await
    }

    fn claim(&self, row: &Row) -> Claim {
        match self.source(row).pass() {
            None => Claim::Stored,
            Some(_) if self.seated.contains(row.spot) => Claim::Seated,
            Some(_) => Claim::New,
        }
    }

    /// Moves `row` to where it belongs now that its key has this `winner`.
    fn settle(&mut self, row: &Row, winner: Option<&Row>) -> Option<Clash> {
        if self.moves.get(row.spot).is_some() {
            return None;
        }
        let has_won = winner.is_some_and(|winner| winner.spot == row.spot);
        if self.run.definition.write.mode != WriteMode::Append {
            let home = if has_won { Home::Table } else { Home::Superseded };
            if row.mark.is_none() && home != self.source(row).home {
                self.moves.set(row.spot, Move::To(home));
            }
            return None;
        }
        let (pass, holder) = (self.source(row).pass()?, winner.filter(|_| !has_won)?);
        self.moves.set(row.spot, Move::Drop);
        let is_repeat = row.values == holder.values;
        Some(Clash { pass, row: row.identity(), holder: holder.identity(), is_repeat })
    }
}
