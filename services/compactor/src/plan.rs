//! Works out which rows do not stay, or go, where their files are.
//!
//! Only rows that are displaced or may share a key are read. What happens to one key depends on no
//! other, so if those rows are too many for memory, they are taken a slice of the keys at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use weir_dataset::WriteMode;
use weir_lake::{DeliveryId, Result, each};
use weir_ledger::{Scope, reserve::Mark};

use crate::{
    clash::{Book, Clash},
    resolve::{self, Rank},
    rivals::add_rivals,
    run::{Home, Run, Source},
    scan::{Identity, Origins, Row, Scanner, Slice},
    scope::Displaced,
    spots::{Move, Moves, Spot, Spots},
};

/// What a row takes, with its part in the maps that decide on it.
const BYTES_PER_ROW: u64 = 512;

/// Gives the moves, and enters repeats and conflicts in the `books` of their passes.
pub(crate) async fn plan(run: &Run<'_>, books: &mut [Book<'_>]) -> Result<Moves> {
    let (mut scanner, mut moves) = (Scanner::new(run), Moves::default());
    let displaced = Displaced::find(run, books, &mut scanner, &mut moves).await?;
    let mut planner = Planner { run, scanner, displaced, moves };

    let rows = planner.concerned().await?;
    let fitting = (run.dataset.lake.memory().step_bytes() as u64 / BYTES_PER_ROW).max(1);
    let of = rows.count().div_ceil(fitting);
    for number in 0..of {
        let mut clashes = planner.decide(&rows, Slice { number, of }).await?;
        let origins = &planner.scanner.origins;
        let books = books.iter_mut().enumerate();
        let books = books.filter_map(|(pass, book)| Some((book, clashes.remove(&pass)?)));
        each(books.collect::<Vec<_>>(), |(book, clashes)| book.enter(clashes, origins)).await?;
    }
    books.iter_mut().for_each(|book| book.note_freed(&planner.displaced.freed));
    Ok(planner.moves)
}

struct Planner<'a> {
    run: &'a Run<'a>,
    scanner: Scanner<'a>,
    displaced: Displaced,
    moves: Moves,
}

impl Planner<'_> {
    fn source(&self, row: &Row) -> &Source {
        &self.run.sources[row.spot.source as usize]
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

    /// Decides on those of `spots` that are in `slice`, and gives the clashes by pass.
    async fn decide(&mut self, spots: &Spots, slice: Slice) -> Result<BTreeMap<usize, Vec<Clash>>> {
        let (definition, mut rows) = (&self.run.definition, Vec::new());
        let may_come_again = self.displaced.rows.count() > 0
            && self.run.sources.iter().any(|source| source.pass().is_some());
        let keep =
            |row: Row, _: &Origins| rows.extend((row.mark != Some(Mark::Erase)).then_some(row));
        self.scanner.scan(spots, slice, may_come_again || definition.has_clashes(), keep).await?;

        let seats = self.displace(&rows);
        rows.retain(|row| self.moves.get(row.spot) != Some(Move::Drop));
        match definition.write.mode {
            WriteMode::Append if definition.key.is_empty() => {}
            WriteMode::Append => return self.append(&rows, &seats).await,
            mode => self.supersede(&rows, mode).await?,
        }
        Ok(BTreeMap::new())
    }

    /// Takes out the displaced among `rows`, and gives the identity and key that each has left.
    fn displace(&mut self, rows: &[Row]) -> HashSet<(Identity, u128)> {
        let earlier = rows.iter().filter(|row| self.displaced.rows.contains(row.spot));
        let earlier: Vec<&Row> = earlier.collect();
        let by_identity: HashMap<Identity, &Row> =
            earlier.iter().map(|row| (row.identity(), *row)).collect();

        // A row that comes again with the same values stays where it is, and so does its file.
        let mut unchanged = HashSet::new();
        for row in rows {
            if let Some(twin) = by_identity.get(&row.identity())
                && self.source(row).pass().is_some()
                && twin.values == row.values
            {
                self.moves.set(row.spot, Move::Drop);
                unchanged.insert(twin.spot);
            }
        }
        let Self { run, scanner, displaced, moves } = self;
        let changed = earlier.into_iter().filter(|row| !unchanged.contains(&row.spot));
        let vacated = changed.filter(|row| displaced.take_out(run, row, &scanner.origins, moves));
        vacated.map(|row| (row.identity(), row.key)).collect()
    }

    /// The place in delivery order of the file that each of `rows` came in, by origin.
    async fn ranks(&self, rows: impl Iterator<Item = &Row>) -> Result<Vec<Rank>> {
        let mut used = vec![false; self.scanner.origins.files.len()];
        rows.for_each(|row| used[row.origin as usize] = true);
        let files = &self.scanner.origins.files;
        let ids: BTreeSet<DeliveryId> =
            files.iter().zip(used).filter(|(_, used)| *used).map(|((id, _), _)| *id).collect();
        let deliveries = self.run.dataset.deliveries(ids).await?;
        let places: HashMap<DeliveryId, usize> =
            deliveries.iter().enumerate().map(|(place, delivery)| (delivery.id, place)).collect();
        let rank = |(id, source): &(DeliveryId, String)| {
            let delivery = *places.get(id)?;
            let file = deliveries[delivery].files.iter().position(|file| file.source == *source);
            Some(Rank { delivery, file: file.unwrap_or(0) })
        };
        Ok(files.iter().map(|file| rank(file).unwrap_or_default()).collect())
    }

    async fn append(
        &mut self,
        rows: &[Row],
        seats: &HashSet<(Identity, u128)>,
    ) -> Result<BTreeMap<usize, Vec<Clash>>> {
        let ranks = self.ranks(rows.iter().filter(|row| self.source(row).pass().is_some())).await?;
        let claim = |row: &Row| match self.source(row).pass() {
            None => resolve::Claim::Stored,
            Some(_) if seats.contains(&(row.identity(), row.key)) => resolve::Claim::Seated,
            Some(_) => resolve::Claim::New(ranks[row.origin as usize], row.row),
        };
        let mut clashes = BTreeMap::<usize, Vec<Clash>>::new();
        for (loser, holder) in resolve::first_wins(rows, claim) {
            let Some(pass) = self.source(loser).pass() else { continue };
            clashes.entry(pass).or_default().push(Clash {
                row: loser.identity(),
                holder: holder.identity(),
                is_repeat: loser.values == holder.values,
            });
            self.moves.set(loser.spot, Move::Drop);
        }
        Ok(clashes)
    }

    async fn supersede(&mut self, rows: &[Row], mode: WriteMode) -> Result<()> {
        let ranks = self.ranks(rows.iter()).await?;
        let winners = match mode {
            WriteMode::Snapshot => resolve::snapshot(rows, &ranks),
            _ => resolve::last_wins(rows, &ranks),
        };
        for row in rows.iter().filter(|row| row.mark.is_none()) {
            let home = if winners.contains(&row.spot) { Home::Table } else { Home::Superseded };
            if home != self.source(row).home && self.moves.get(row.spot).is_none() {
                self.moves.set(row.spot, Move::To(home));
            }
        }
        Ok(())
    }
}
