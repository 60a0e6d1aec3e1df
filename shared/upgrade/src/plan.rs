//! Works out the journal that format 1 amounts to, and what each table has applied of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use weir_commit::{
    Applied, Committed, Fate, History, Latest, Operation, OperationKind, Partial, PendingRun,
};
use weir_journal::{
    Action, Current, Decision, Delivery, DeliveryDecisions, Entry, Held, Hold, Holds, Point,
    Revision, TableEntry,
};
use weir_ledger::{Dataset, Scope, Staged, StagedJob};
use weir_store::{DeliveryId, Error, JobId, Result, TableNo};

use crate::{
    arrivals::arrivals,
    format_1::{Format1, Table},
    order::{self, Asked},
    outcomes::{Converter, Places},
};

/// An entry has at most this many deliveries or arrivals, and deliveries of this many bytes.
const BATCH: usize = 128;
const BATCH_BYTES: u64 = 8 << 20;

/// Names the record of each definition and decision. Only one plan counts, so none needs another.
pub(crate) const RECORD: u64 = 0;

/// All that is to be written, but for the manifests.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) revisions: Vec<Revision>,
    pub(crate) decisions: Vec<Decision>,
    pub(crate) entries: Vec<Entry>,
    /// Each table that has its log, with what it has applied and the run that waits beside it.
    pub(crate) tables: Vec<(TableEntry, Applied, Option<PendingRun>)>,
    /// The rows of the deliveries that are held, so far under their old keys.
    pub(crate) staged: Vec<StagedJob>,
}

/// Where a delivery stands in one table. Those of an entry must all stand alike.
#[derive(Clone, Copy, PartialEq)]
enum Stands {
    Committed,
    Held,
    Open,
}

impl Plan {
    pub(crate) async fn of(dataset: &Dataset, mut state: Format1) -> Result<Self> {
        let (current, landing) = (current(dataset, &state).await?, dataset.landing().await?);
        // A paused command may have handed in a file, and never recorded what that replaces.
        let named: BTreeSet<_> =
            state.decisions.iter().flat_map(|it| it.deliveries.clone()).collect();
        state.deliveries.retain(|id, it| !it.delivery.by_hand || named.contains(id));
        state
            .tables
            .sort_by_key(|table| (table.entry.schema_v != current.schema_v, table.entry.retired));
        let mut loaded = Vec::new();
        for table in &state.tables {
            loaded.push(BTreeSet::from_iter(table.passes()?.into_iter().map(|(id, _)| id)));
        }
        forget_ended_holds(&mut state, &loaded);
        let stands = |id: DeliveryId| -> Vec<Stands> {
            let stands = |(table, loaded): (&Table, &BTreeSet<_>)| match loaded.contains(&id) {
                true => Stands::Committed,
                false if table.held.contains_key(&id) => Stands::Held,
                false => Stands::Open,
            };
            state.tables.iter().zip(&loaded).map(stands).collect()
        };

        let (revisions, decisions) = (state.revisions.clone(), state.decisions.clone());
        let mut plan = Self {
            revisions,
            decisions,
            entries: Vec::new(),
            tables: Vec::new(),
            staged: Vec::new(),
        };
        plan.enter(dataset, &state, &asked(&state)?, stands)?;
        let places = Places::of(&plan.entries);
        plan.point_rollbacks(&state, &places);
        for table in &state.tables {
            plan.add_table(table, &places)?;
            plan.add_holds(table, &places, |id| {
                table.entry.schema_v == current.schema_v && !stands(id).contains(&Stands::Committed)
            });
        }
        let arrivals = arrivals(&state, &[landing.files, landing.markers].concat());
        let batches = arrivals
            .chunks(BATCH * 8)
            .map(|it| Entry::Deliveries { deliveries: Vec::new(), arrivals: it.to_vec() });
        plan.entries
            .extend(batches.chain(state.trip.map(Entry::Trip)).chain([Entry::Current(current)]));
        Ok(plan)
    }

    /// Makes the entries of what was `asked`, each after the revision that it was asked under.
    fn enter(
        &mut self,
        dataset: &Dataset,
        state: &Format1,
        asked: &[Asked],
        stands: impl Fn(DeliveryId) -> Vec<Stands>,
    ) -> Result<()> {
        let mut revisions = 0;
        let mut revise = |entries: &mut Vec<Entry>, up_to: u32| {
            entries.extend((revisions..up_to).map(|_| Entry::Definition { record: RECORD }));
            revisions = revisions.max(up_to);
        };
        revise(&mut self.entries, 1);
        for asked in asked {
            let id = match *asked {
                Asked::Load(id) => id,
                Asked::Decision(number) => {
                    let decision = state.decisions.get(number as usize - 1);
                    let decision = decision.ok_or_else(|| Error::Missing {
                        key: weir_store::keys::numbered(&dataset.keys.decisions(), number),
                    })?;
                    revise(&mut self.entries, decision.catalog);
                    self.entries.push(Entry::of_decision(RECORD, decision, None));
                    continue;
                }
            };
            let Some(delivery) = state.deliveries.get(&id).map(|it| &it.delivery) else { continue };
            revise(&mut self.entries, delivery.catalog);
            let batch = self.entries.last().map_or(&[][..], Entry::deliveries);
            let bytes = batch.iter().map(|it| it.size_bytes()).sum::<u64>() + delivery.size_bytes();
            let joins = batch.first().is_some_and(|first| {
                first.catalog == delivery.catalog && stands(first.id) == stands(id)
            }) && batch.iter().all(|other| other.source() != delivery.source());
            if !joins || batch.len() == BATCH || bytes > BATCH_BYTES {
                self.entries
                    .push(Entry::Deliveries { deliveries: Vec::new(), arrivals: Vec::new() });
            }
            let entry = self.entries.len() as u64;
            if let Some(Entry::Deliveries { deliveries, .. }) = self.entries.last_mut() {
                deliveries.push(Arc::new(Delivery { entry, ..delivery.clone() }));
            }
        }
        revise(&mut self.entries, state.revisions.len() as u32);
        Ok(())
    }

    fn point_rollbacks(&mut self, state: &Format1, places: &Places) {
        let names = |n: u64, id| {
            let decision = &state.decisions[n as usize - 1];
            !is_approval(decision) && decision.names(id)
        };
        for decision in &mut self.decisions {
            if let Action::Rollback { to, .. } = &mut decision.action {
                let last = order::point(decision.number, &state.rewinds[&decision.number], names);
                *to = Point {
                    entry: places.decisions.get(&last).copied().unwrap_or(0),
                    parts: u32::MAX,
                };
            }
        }
    }

    /// Adds what follows from the commits of `table`.
    fn add_table(&mut self, table: &Table, places: &Places) -> Result<()> {
        let (no, mut histories) = (table.entry.no, BTreeMap::<DeliveryId, History>::new());
        let (mut applied, mut converter) =
            (Applied::default(), Converter::new(no, places, &self.decisions));
        let next = places.decisions.get(&(table.decisions + 1)).copied();
        let mut partial = next.map(|entry| Partial {
            entry,
            parts: 0,
            done: 0,
            version: 0,
            freed: BTreeMap::new(),
        });
        for (version, key, json) in &table.manifests {
            let manifest = converter.convert(*version, key, json.clone())?;
            for (place, outcome) in manifest.outcomes.into_iter().enumerate() {
                let Operation { delivery, kind, .. } = outcome.operation;
                // Format 1 may have stopped before it let duplicates take the keys that
                // a decision freed.
                if let Some(partial) = partial.as_mut().filter(|it| it.entry == outcome.job.entry) {
                    partial.parts = partial.parts.max(outcome.job.part + 1);
                    if json["passes"][place]["frees_keys"] == true {
                        let since = if let OperationKind::Restore { undone } = kind {
                            undone
                        } else {
                            None
                        };
                        partial.freed.insert(delivery, since.unwrap_or(0));
                        partial.version = *version;
                    }
                }
                let committed = Committed {
                    version: *version,
                    committed_at: Default::default(),
                    run: manifest.run,
                    outcome,
                };
                histories.entry(delivery).or_default().0.push(committed);
            }
        }
        applied.partial = partial.filter(|partial| partial.parts > 0);
        applied
            .entries
            .extend(histories.keys().filter_map(|id| places.deliveries.get(id).copied()));
        let done =
            self.decisions.iter().filter(|it| it.number <= table.decisions || is_approval(it));
        applied.entries.extend(done.map(|decision| places.decisions[&decision.number]));
        applied.partial.take_if(|partial| applied.entries.contains(partial.entry));

        self.add_readings(table.entry, &histories, places);
        // What one table has let through is not held again in a table that began later.
        let is_let_through =
            |it: &History| it.account().is_some_and(|it| !matches!(it.fate, Fate::Refused(_)));
        for (number, revision) in (1..)
            .zip(&mut self.revisions)
            .filter(|(n, it)| *n > 1 && it.tables.iter().any(|table| table.no.0 == *n))
        {
            let is_vetted = |it: &Arc<Delivery>| {
                it.catalog < number && histories.get(&it.id).is_some_and(is_let_through)
            };
            let vetted = (1..)
                .zip(&self.entries)
                .filter(|(_, entry)| entry.deliveries().iter().any(is_vetted));
            revision.vetted.extend(vetted.map(|(n, _)| n));
        }
        let pending_run = table.pending_run.clone();
        self.entries
            .extend(pending_run.iter().map(|it| Entry::PendingRun { table: no, run: it.run }));
        self.tables.push((table.entry, applied, pending_run));
        Ok(())
    }

    /// Gives the decisions that were made on the `schema_v` of `table` the readings that
    /// number their rows.
    fn add_readings(
        &mut self,
        table: TableEntry,
        histories: &BTreeMap<DeliveryId, History>,
        places: &Places,
    ) {
        let was_seen = |no: TableNo| {
            self.revisions[no.0 as usize - 1]
                .tables
                .iter()
                .any(|it| it.no == no && it.schema_v == table.schema_v)
        };
        for decision in self
            .decisions
            .iter_mut()
            .filter(|it| was_seen(it.seen) && !matches!(it.action, Action::Retry { .. }))
        {
            let entry = places.decisions[&decision.number];
            let reading = |id: &DeliveryId| {
                let then =
                    histories.get(id)?.0.iter().take_while(|it| it.outcome.job.entry < entry);
                Some((*id, History(then.cloned().collect()).reading()?))
            };
            let named =
                decision.deliveries.iter().filter(|id| !decision.action.rows_of(**id).is_empty());
            decision.readings = named.filter_map(reading).collect();
        }
    }

    /// Adds the holds of `table`. The tables that began later follow those that it `leads` with.
    fn add_holds(&mut self, table: &Table, places: &Places, leads: impl Fn(DeliveryId) -> bool) {
        let entries: BTreeSet<u64> =
            table.held.keys().filter_map(|id| places.deliveries.get(id)).copied().collect();
        for entry in entries {
            let (job, deliveries) = (
                JobId { table: table.entry.no, entry, part: 0 },
                self.entries[entry as usize - 1].deliveries(),
            );
            let (mut held, mut staged) = (Vec::new(), Vec::new());
            for (place, delivery) in deliveries.iter().map(|it| it.id).enumerate() {
                let (hold, validated) = &table.held[&delivery];
                let (account, definition) =
                    (validated.staged.account.clone(), validated.pass.definition);
                let (rows, rejected) =
                    (account.rows.received, account.rows.received - account.rows.published);
                held.push(Held { delivery, hold: hold.clone(), rows, rejected, is_moot: false });
                let operation = Operation { delivery, kind: OperationKind::Load, definition };
                staged.push(Staged {
                    place,
                    rows: validated.staged.rows.clone(),
                    ..Staged::bare(operation, account, Scope::Nothing)
                });
            }
            let leads_after = leads(deliveries[0].id).then_some(deliveries[0].catalog);
            let holds = Holds { job, schema_v: table.entry.schema_v, leads_after, held };
            self.entries.push(Entry::Holds(Arc::new(holds)));
            self.staged.push(StagedJob {
                job,
                staged,
                stops_at: None,
                contested: BTreeSet::new(),
                held: Vec::new(),
            });
        }
    }
}

/// Whether it only lets held deliveries load. Their own entries then stand where they were loaded.
fn is_approval(decision: &Decision) -> bool {
    matches!(decision.action, Action::Approve | Action::Resume { .. })
}

/// Format 1 left the record of a hold in place for a while after it was answered.
fn forget_ended_holds(state: &mut Format1, loaded: &[BTreeSet<DeliveryId>]) {
    let decisions: Vec<_> =
        state.decisions.iter().map(|it| (it.number, Arc::new(it.clone()))).collect();
    for (table, loaded) in state.tables.iter_mut().zip(loaded) {
        table.held.retain(|id, (hold, _)| {
            let DeliveryDecisions { approved, withdrawn, replacing, .. } =
                DeliveryDecisions::of(*id, &decisions);
            let waits = if *hold == Hold::Breaker { state.trip.is_some() } else { !approved };
            waits && !(withdrawn || replacing || loaded.contains(id) || table.entry.retired)
        });
    }
}

/// Every delivery and decision, in the order that the journal is to have.
fn asked(state: &Format1) -> Result<Vec<Asked>> {
    let changing = state.decisions.iter().filter(|decision| !is_approval(decision));
    let mut needs: BTreeMap<_, _> = changing.map(|it| (it.number, it.deliveries.clone())).collect();
    let mut committed = Vec::new();
    for table in &state.tables {
        for (id, pass) in table.passes()? {
            let is_load = pass.kind == "load";
            needs.entry(pass.decision).or_default().extend((!is_load).then_some(id));
            committed.push(if is_load { Asked::Load(id) } else { Asked::Decision(pass.decision) });
        }
    }
    let done = state.tables.first().map_or(0, |table| table.decisions);
    let mut all = Vec::from_iter(state.deliveries.values());
    all.sort_by(|a, b| (a.decisions, a.delivery.rank()).cmp(&(b.decisions, b.delivery.rank())));
    let open = all
        .iter()
        .flat_map(|it| [Asked::Decision(it.decisions.max(done)), Asked::Load(it.delivery.id)]);
    let last = Asked::Decision(state.decisions.len() as u64);
    Ok(order::order(committed.into_iter().chain(open).chain([last]), &needs))
}

/// Format 1 kept the current table in `_LATEST.json` alone.
async fn current(dataset: &Dataset, state: &Format1) -> Result<Current> {
    let newest = state.newest();
    let promoted = newest.tables.iter().find(|table| table.schema_v == newest.promoted);
    let promoted = *promoted
        .ok_or_else(|| Error::damaged(&dataset.keys.catalog(), "it has no promoted table"))?;
    Ok(match dataset.store().read(dataset.delta(promoted).pointer_key()).await? {
        Some(Latest { epoch, table, schema_v, .. }) => Current { epoch, table, schema_v },
        // Each epoch took a revision, so this is behind none that a gold table has seen.
        None => Current {
            epoch: state.revisions.len() as u64,
            table: promoted.no,
            schema_v: promoted.schema_v,
        },
    })
}
