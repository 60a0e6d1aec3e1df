//! Works out which rows do not stay, or go, where their files are.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use weir_dataset::{Definition, WriteMode, system};
use weir_lake::{DeliveryId, Result};
use weir_ledger::{RowId, Scope, Verdict, leaves_tombstone, reserve::Mark};

use crate::{
    resolve::{self, Rank},
    run::{Home, Run, Source},
    scan::{Identity, Origins, Row, Scanner, Spot},
};

/// What happens to a row instead of being where its file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    To(Home),
    /// Only a tombstone is left of it.
    Bury,
    Drop,
}

/// A staged row whose key another row has.
pub(crate) struct Clash {
    pub(crate) row: RowId,
    pub(crate) holder: (DeliveryId, RowId),
    /// Whether all their values are the same too.
    pub(crate) is_repeat: bool,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) moves: BTreeMap<Spot, Move>,
    /// By the place of the pass in the run.
    pub(crate) clashes: BTreeMap<usize, Vec<Clash>>,
    /// The verdicts that passes with a scope staged.
    pub(crate) verdicts: BTreeMap<usize, Vec<Verdict>>,
    /// The deliveries that gave up a key which a row that clashed may now take.
    pub(crate) freed: BTreeSet<DeliveryId>,
}

/// Whether a second row with a key is set aside.
pub(crate) fn has_clashes(definition: &Definition) -> bool {
    definition.write.mode == WriteMode::Append && !definition.key.is_empty()
}

pub(crate) async fn plan(run: &Run<'_>) -> Result<Plan> {
    let mut planner =
        Planner { run, scanner: Scanner::new(run), plan: Plan::default(), vacated: Vec::new() };
    let staged = planner
        .scanner
        .rows(&run.sources_where(|source| source.pass().is_some()), |_, _| true)
        .await?;
    let staged = planner.displace(staged).await?;
    match run.definition.write.mode {
        WriteMode::Append if run.definition.key.is_empty() => {}
        WriteMode::Append => planner.append(staged).await?,
        mode => planner.supersede(staged, mode).await?,
    }
    Ok(planner.plan)
}

struct Planner<'a> {
    run: &'a Run<'a>,
    scanner: Scanner<'a>,
    plan: Plan,
    /// The stored rows that the passes take out.
    vacated: Vec<Row>,
}

impl Planner<'_> {
    fn source(&self, row: &Row) -> &Source {
        &self.run.sources[row.spot.source as usize]
    }

    /// Takes out the stored rows that the passes displace, and gives the staged rows that are news.
    async fn displace(&mut self, staged: Vec<Row>) -> Result<Vec<Row>> {
        let (erasures, mut staged): (Vec<Row>, Vec<Row>) =
            staged.into_iter().partition(|row| row.mark == Some(Mark::Erase));
        self.plan.moves.extend(erasures.iter().map(|row| (row.spot, Move::Drop)));
        let earlier = self.in_scope(&staged, &erasures).await?;

        // A row that comes again with the same values stays where it is, and so does its file.
        let by_identity: HashMap<Identity, Spot> =
            earlier.iter().map(|row| (row.identity(), row.spot)).collect();
        let twins: Vec<[Spot; 2]> = staged
            .iter()
            .filter_map(|row| Some([row.spot, *by_identity.get(&row.identity())?]))
            .collect();
        let values = self.scanner.values(twins.concat()).await?;
        let unchanged: HashSet<Spot> =
            twins.into_iter().filter(|[new, old]| values[new] == values[old]).flatten().collect();
        self.plan.moves.extend(
            staged
                .extract_if(.., |row| unchanged.contains(&row.spot))
                .map(|row| (row.spot, Move::Drop)),
        );

        let erased: HashSet<Identity> = erasures.iter().map(Row::identity).collect();

        for row in earlier.into_iter().filter(|row| !unchanged.contains(&row.spot)) {
            let is_erased = erased.contains(&row.identity());
            if is_erased && leaves_tombstone(&self.run.definition) {
                // It keeps its place in the race for its key, or an older row would come back.
                self.plan.moves.extend(row.mark.is_none().then_some((row.spot, Move::Bury)));
                continue;
            }
            self.plan.moves.insert(row.spot, Move::Drop);
            if !is_erased && has_clashes(&self.run.definition) {
                self.plan.freed.insert(self.scanner.origins.delivery(row.origin));
            }
            self.vacated.push(row);
        }
        Ok(staged)
    }

    /// The stored rows that lie in the scope of a pass.
    async fn in_scope(&mut self, staged: &[Row], erasures: &[Row]) -> Result<Vec<Row>> {
        let mut scopes = BTreeMap::new();
        let mut named = HashSet::<Identity>::new();
        for (pass, ready) in
            self.run.passes.iter().enumerate().filter(|(_, ready)| ready.pass.id.n > 0)
        {
            let verdicts =
                Verdict::read_staged(self.run.dataset.store(), &ready.staged.verdicts).await?;
            named.extend(verdicts.iter().map(|verdict| {
                (self.scanner.origins.number(verdict.delivery, &verdict.id.source), verdict.id.row)
            }));
            self.plan.verdicts.insert(pass, verdicts);
            if ready.staged.scope != Scope::Nothing {
                scopes.insert(ready.delivery.id, ready.staged.scope);
            }
        }
        let scope =
            |row: &Row, origins: &Origins| scopes.get(&origins.delivery(row.origin)).copied();
        named.extend(
            staged
                .iter()
                .chain(erasures)
                .filter(|row| scope(row, &self.scanner.origins) == Some(Scope::Rows))
                .map(Row::identity),
        );

        let ids: Vec<String> = scopes.keys().map(ToString::to_string).collect();
        let likely = self.run.sources_where(|source| {
            source.pass().is_none()
                && ids.iter().any(|id| source.stats.may_hold(system::DELIVERY_ID, id))
        });
        let is_in_scope = |row: &Row, origins: &Origins| match scope(row, origins) {
            Some(Scope::Delivery) => true,
            Some(Scope::Rows) => named.contains(&row.identity()),
            _ => false,
        };
        self.scanner.rows(&likely, is_in_scope).await
    }

    /// `staged`, and the rows that stay stored in `homes` with a key that is staged or vacated.
    async fn contenders(
        &mut self,
        staged: Vec<Row>,
        homes: &[Home],
        all_keys: bool,
    ) -> Result<Vec<Row>> {
        let keys: HashSet<u128> = staged.iter().chain(&self.vacated).map(|row| row.key).collect();
        let stored = self.run.sources_where(|source| {
            source.pass().is_none() && homes.contains(&source.home) && !keys.is_empty()
        });
        let moves = &self.plan.moves;
        let contends = |row: &Row, _: &Origins| {
            (all_keys || keys.contains(&row.key)) && moves.get(&row.spot) != Some(&Move::Drop)
        };
        let stored = self.scanner.rows(&stored, contends).await?;
        let mut rows = staged;
        rows.extend(stored);
        Ok(rows)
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
            Some(Rank {
                delivery,
                file: deliveries[delivery]
                    .files
                    .iter()
                    .position(|file| file.source == *source)
                    .unwrap_or(0),
            })
        };
        Ok(files.iter().map(|file| rank(file).unwrap_or_default()).collect())
    }

    async fn append(&mut self, staged: Vec<Row>) -> Result<()> {
        if staged.is_empty() {
            return Ok(());
        }
        let ranks = self.ranks(staged.iter()).await?;
        let rows = self.contenders(staged, &[Home::Table], false).await?;
        let seats: HashSet<(Identity, u128)> =
            self.vacated.iter().map(|row| (row.identity(), row.key)).collect();
        let claim = |row: &Row| match self.source(row).pass() {
            None => resolve::Claim::Stored,
            Some(_) if !seats.is_empty() && seats.contains(&(row.identity(), row.key)) => {
                resolve::Claim::Seated
            }
            Some(_) => resolve::Claim::New(ranks[row.origin as usize], row.row),
        };
        let clashes = resolve::first_wins(&rows, claim);

        let values = self
            .scanner
            .values(clashes.iter().flat_map(|(loser, holder)| [loser.spot, holder.spot]).collect())
            .await?;
        let name = |row: &Row| {
            let (delivery, source) = self.scanner.origins.files[row.origin as usize].clone();
            (delivery, RowId { source, row: row.row })
        };
        for (loser, holder) in clashes {
            let Some(pass) = self.run.sources[loser.spot.source as usize].pass() else { continue };
            let clash = Clash {
                row: name(loser).1,
                holder: name(holder),
                is_repeat: values[&loser.spot] == values[&holder.spot],
            };
            self.plan.clashes.entry(pass).or_default().push(clash);
            self.plan.moves.insert(loser.spot, Move::Drop);
        }
        Ok(())
    }

    async fn supersede(&mut self, staged: Vec<Row>, mode: WriteMode) -> Result<()> {
        // A superseded row can win only when some other row has gone.
        let homes: &[Home] = if self.vacated.is_empty() {
            &[Home::Table, Home::Marks]
        } else {
            &[Home::Table, Home::Marks, Home::Superseded]
        };
        let rows = self.contenders(staged, homes, mode == WriteMode::Snapshot).await?;
        let ranks = self.ranks(rows.iter()).await?;
        let winners = if mode == WriteMode::Snapshot {
            resolve::snapshot(&rows, &ranks)
        } else {
            resolve::last_wins(&rows, &ranks)
        };
        for row in rows.iter().filter(|row| row.mark.is_none()) {
            let home = if winners.contains(&row.spot) { Home::Table } else { Home::Superseded };
            if home != self.source(row).home {
                self.plan.moves.entry(row.spot).or_insert(Move::To(home));
            }
        }
        Ok(())
    }
}
