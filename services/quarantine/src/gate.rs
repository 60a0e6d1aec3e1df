//! The gate: clears validated passes, or holds them for a person.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use weir_bus::Bus;
use weir_dataset::{Approval, Definition, Otherwise, WriteMode};
use weir_lake::{
    Created, PassId, Result, each,
    keys::{Entry, Step},
};
use weir_ledger::{
    Account, Act, Action, BreakerState, Catalog, Cursor, Dataset, Decision, Delivery, Dossier,
    Fate, Held, Hold, OpenWork, Pass, PassKind, Receipt, Scope, Staged, Standing, TableEntry,
};
use weir_worker::{Progress, alert, wake};

use crate::{
    breaker,
    guard::{self, Finding, Guard},
};

/// How soon to look again at a load that waits for those before it to be committed.
const PAUSE: Duration = Duration::from_secs(1);

/// A validated pass that is not cleared yet.
struct Waiting {
    pass: Pass,
    staged: Staged,
    delivery: Arc<Delivery>,
    definition: Arc<Definition>,
    table: TableEntry,
    /// What held it at the last look.
    held: Option<Hold>,
    /// It loads a delivery that another table has loaded or refused before this one began.
    is_replay: bool,
    /// It loads a delivery that another table has let through already.
    is_vetted: bool,
    /// It loads a new delivery into a table that must first catch up with what came before.
    is_early: bool,
}

impl Waiting {
    /// Whether it brings rows that no person or gate has seen.
    fn is_new(&self) -> bool {
        self.pass.kind == PassKind::Load
            && !self.is_vetted
            && self.staged.account.fate == Fate::Loaded
    }

    fn was_held(&self) -> bool {
        self.held.is_some()
    }

    /// Whether it must be compared with its table.
    fn is_guarded(&self) -> bool {
        self.is_new() && !self.is_replay && guard::concerns(&self.definition, &self.staged)
    }

    /// What only an approval can lift.
    fn needs_approval(&self) -> Option<Hold> {
        let mut holding =
            self.definition.rules.iter().filter(|rule| rule.otherwise == Otherwise::Hold);
        let broken = holding.find_map(|rule| {
            Some(Hold::Rule {
                rule: rule.name.clone(),
                rows: *self.staged.warnings.get(&rule.name)?,
            })
        });
        broken
            .or((self.definition.approval == Approval::Manual).then_some(Hold::Approval))
            .filter(|_| self.is_new())
    }
}

/// How the gate lets a pass through.
#[derive(Clone, Copy, PartialEq)]
enum Cleared {
    /// With all that was staged.
    AsStaged,
    /// With none of it: a person rejected the delivery.
    Withdrawn,
    /// With none of it: see [`Fate::Deferred`].
    Deferred,
}

impl Cleared {
    /// What is to be committed of `staged`.
    fn apply(self, staged: Staged) -> Staged {
        let account = match self {
            Self::AsStaged => return staged,
            Self::Withdrawn => staged.account.withdrawn(),
            Self::Deferred => Account::without_rows(Fate::Deferred, staged.account.files),
        };
        Staged { detected: staged.detected, ..Staged::bare(account, Scope::Nothing) }
    }
}

/// Decides on a pass, given what people have said of its delivery and the `harm` that it would do.
fn decide(
    waiting: &Waiting,
    standing: &Standing,
    harm: Option<Hold>,
    breaker_is_open: bool,
) -> Result<Cleared, Hold> {
    let replaces = !waiting.delivery.replaces.is_empty()
        && matches!(waiting.staged.account.fate, Fate::Loaded | Fate::Deferred);
    if waiting.pass.kind != PassKind::Load {
        Ok(Cleared::AsStaged)
    } else if standing.replacing {
        Ok(Cleared::Deferred)
    } else if standing.withdrawn && !waiting.is_vetted {
        Ok(Cleared::Withdrawn)
    } else if let Some(hold) = harm.or(waiting.needs_approval()).filter(|_| !standing.approved) {
        Err(hold)
    } else if breaker_is_open && waiting.is_new() {
        Err(Hold::Breaker)
    } else if replaces && !waiting.is_vetted {
        Ok(Cleared::Deferred)
    } else {
        Ok(Cleared::AsStaged)
    }
}

/// Clears or holds all that is at a dataset's gate.
pub(crate) async fn gate(dataset: &Dataset, bus: &dyn Bus) -> Result<Progress> {
    // The breaker first, the open work second. The reverse could take a delivery that another
    // replica has counted since for one that has left the gate, and so count it twice.
    let key = dataset.keys.breaker();
    let (catalog, seen) = futures::try_join!(dataset.find_catalog(), dataset.store().get(&key))?;
    let Some(catalog) = &catalog else { return Ok(Progress::Nothing) };
    let gate = Gate { dataset, bus, catalog };
    let work = dataset.open_work_in_turn().await?;
    let waiting = gate.waiting(&work).await?;
    if waiting.is_empty() {
        return Ok(Progress::Nothing);
    }

    let promoted = catalog.promoted()?;
    let to_count = waiting
        .iter()
        .filter(|pass| pass.is_new() && !pass.was_held() && pass.pass.id.table == promoted.no);
    let to_count: Vec<_> = to_count.map(|pass| (pass.delivery.id, &pass.staged)).collect();
    let state: Option<BreakerState> = seen.as_ref().map(|seen| seen.record(&key)).transpose()?;
    let gone = state
        .unwrap_or_default()
        .counted
        .into_iter()
        .filter(|id| work.reached(PassId::first(*id, promoted.no)).is_none())
        .collect::<BTreeSet<_>>();
    let settings = &dataset.definition(promoted.definition).await?.breaker;
    let breaker_is_open = breaker::count(dataset, bus, settings, seen, &to_count, &gone).await?;

    // Most loads concern no decision, and are spared reading them all.
    let concerned = |pass: &Waiting| {
        pass.was_held()
            || pass.needs_approval().is_some()
            || !pass.delivery.replaces.is_empty()
            || pass.is_guarded()
    };
    let decisions =
        if waiting.iter().any(concerned) { dataset.decisions.after(0).await? } else { Vec::new() };
    let mut guards = BTreeMap::new();
    for table in catalog.live() {
        if waiting.iter().any(|pass| pass.table == table && pass.is_guarded()) {
            guards.insert(table.no, Guard::new(dataset, table, &work, &decisions).await?);
        }
    }

    let (mut rulings, mut progress) = (Vec::new(), Progress::Nothing);
    for pass in &waiting {
        let Waiting { definition, delivery, staged, held, .. } = pass;
        let standing = if concerned(pass) {
            Standing::of(delivery.id, &decisions)
        } else {
            Standing::default()
        };
        let is_answered = standing.approved || standing.withdrawn || standing.replacing;
        // Comparing can take long, and is not repeated for what waits anyway.
        let waits_anyway = match held {
            Some(Hold::Approval | Hold::Rule { .. }) => true,
            Some(Hold::Breaker) => breaker_is_open,
            _ => false,
        };
        let mut guard = guards.get_mut(&pass.table.no).filter(|_| pass.pass.kind == PassKind::Load);
        let finding = match &mut guard {
            Some(guard) if pass.is_guarded() && !is_answered && !waits_anyway => {
                Box::pin(guard.examine(definition, delivery, staged, held.as_ref())).await?
            }
            _ => Finding::Harmless,
        };
        let ruling = match finding {
            Finding::Harmless => Some(decide(pass, &standing, None, breaker_is_open)),
            Finding::Harmful(hold) => Some(decide(pass, &standing, Some(hold), breaker_is_open)),
            Finding::Unknown => None,
        };
        match (guard, &ruling) {
            (Some(guard), Some(Ok(Cleared::AsStaged))) => guard.follow(delivery, Some(staged)),
            (Some(guard), Some(Ok(Cleared::Deferred)) | None) => guard.follow(delivery, None),
            _ => {}
        }
        let Some(ruling) = ruling else {
            progress = progress.and(Progress::Blocked(PAUSE));
            continue;
        };
        if ruling == Ok(Cleared::Deferred) && !standing.replacing {
            gate.record_swap(delivery).await?;
        }
        if pass.was_held() {
            // One by one: the compactor does not wait for a held pass, so it must meet them in order.
            progress = progress.and(Progress::of(gate.record(pass, ruling).await?));
        } else {
            rulings.push((pass, ruling));
        }
    }
    let worked = each(rulings, |(pass, ruling)| gate.record(pass, ruling)).await?.contains(&true);
    Ok(progress.and(Progress::of(worked)))
}

struct Gate<'a> {
    dataset: &'a Dataset,
    bus: &'a dyn Bus,
    catalog: &'a Catalog,
}

impl Gate<'_> {
    /// The passes to decide on, in the order of their deliveries.
    async fn waiting(&self, work: &OpenWork) -> Result<Vec<Waiting>> {
        let mut waiting = Vec::new();
        for table in self.catalog.live() {
            let ids = [Step::Validated, Step::Held]
                .into_iter()
                .flat_map(|step| work.at_step(step))
                .filter(|id| id.table == table.no);
            let ids: Vec<PassId> = ids.collect();
            if !ids.is_empty() {
                let dossiers = each(ids, |id| self.dataset.dossier(id, Step::Validated));
                let (cursor, dossiers) = futures::try_join!(self.dataset.cursor(table), dossiers)?;
                waiting.extend(
                    each(dossiers.into_iter().flatten().collect::<Vec<Dossier>>(), |dossier| {
                        let was_held = work.reached(dossier.pass.id) == Some(Step::Held);
                        self.assess(table, cursor, dossier, was_held)
                    })
                    .await?,
                );
            }
        }
        waiting.retain(|pass| !pass.is_early);
        waiting.sort_by(|a, b| a.delivery.rank().cmp(&b.delivery.rank()));
        Ok(waiting)
    }

    async fn assess(
        &self,
        table: TableEntry,
        cursor: Cursor,
        Dossier { pass, delivery, staged }: Dossier,
        was_held: bool,
    ) -> Result<Waiting> {
        let (dataset, id) = (self.dataset, pass.id);
        let definition = dataset.definition(pass.definition).await?;
        let (is_load, is_replay) = (pass.kind == PassKind::Load, table.began_after(&delivery));
        // The table in force speaks for the others, which people do not watch.
        let mut vouchers = BTreeSet::new();
        if is_load && is_replay {
            let then = dataset.catalog_at(delivery.catalog).await?;
            vouchers.extend(then.live().chain(self.catalog.live()).map(|other| other.no));
        } else if is_load && was_held {
            vouchers.insert(self.catalog.promoted()?.no);
        }
        vouchers.remove(&table.no);
        let is_let_through = |receipts: &Vec<Receipt>| {
            receipts
                .last()
                .is_some_and(|last| !matches!(last.outcome.account.fate, Fate::Refused(_)))
        };
        let elsewhere = each(vouchers, |no| dataset.receipts(id.delivery, no)).await?;
        let is_vetted = elsewhere.iter().any(is_let_through);
        let is_early = is_load
            && !is_replay
            && (!cursor.built || self.is_behind_a_decision(&pass, &definition, cursor).await?);
        // One that is still held must not slip into a new table.
        let is_replay = is_replay && elsewhere.iter().any(|receipts| !receipts.is_empty());
        let held = match was_held {
            true => dataset.store().read(&dataset.keys.entry(Entry::Pass(id, Step::Held))).await?,
            false => None,
        };
        let held = held.map(|Held { hold }| hold);
        Ok(Waiting {
            pass,
            staged,
            delivery,
            definition,
            table,
            held,
            is_replay,
            is_vetted,
            is_early,
        })
    }

    /// Whether a load must wait for decisions that were made before its file came.
    ///
    /// Where the first row keeps a key, they may hand one to a row that came earlier. Nothing waits
    /// for a backfill, which can take long.
    async fn is_behind_a_decision(
        &self,
        load: &Pass,
        definition: &Definition,
        cursor: Cursor,
    ) -> Result<bool> {
        if definition.write.mode != WriteMode::Append || definition.key.is_empty() {
            return Ok(false);
        }
        let earlier = self.dataset.decisions.range(cursor.decisions + 1..=load.decision).await?;
        Ok(!earlier.is_empty()
            && !earlier
                .iter()
                .any(|(_, decision)| matches!(decision.action, Action::Backfill { .. })))
    }

    /// Records the decision that swaps a delivery for those it replaces, unless that is there.
    async fn record_swap(&self, delivery: &Delivery) -> Result<()> {
        let dataset = self.dataset;
        loop {
            let decisions = dataset.decisions.after(0).await?;
            if Standing::of(delivery.id, &decisions).replacing {
                return Ok(());
            }
            let reason = Some(format!("new bytes came under the name {}", delivery.source()));
            let decision = Decision {
                act: Act { by: "weir".into(), at: dataset.lake.now(), reason },
                catalog: self.catalog.revision,
                seen: None,
                deliveries: delivery.replaces.iter().copied().chain([delivery.id]).collect(),
                action: Action::Retract { replacement: Some(delivery.id) },
            };
            dataset.decisions.append(decisions.len() as u64, &decision).await?;
        }
    }

    /// Records a ruling, and says whether it is news.
    async fn record(&self, waiting: &Waiting, ruling: Result<Cleared, Hold>) -> Result<bool> {
        let (store, id) = (self.dataset.store(), waiting.pass.id);
        let (dataset, key) =
            (self.dataset.name.to_string(), |step| self.dataset.keys.entry(Entry::Pass(id, step)));
        // Alerts first: a crash before the record then repeats them, where otherwise they would be lost.
        if !waiting.was_held() {
            self.raise_alerts(waiting).await;
        }
        match ruling {
            Ok(cleared) => {
                let (pass, delivery) = (waiting.pass.clone(), waiting.delivery.clone());
                let dossier =
                    Dossier { pass, delivery, staged: cleared.apply(waiting.staged.clone()) };
                if store.offer(&key(Step::Cleared), &dossier).await? == Created::Won {
                    wake(self.bus, weir_proto::Cleared { dataset, pass: id.to_string() }).await;
                }
            }
            Err(hold) => {
                if waiting.held.as_ref() == Some(&hold) {
                    return Ok(false);
                }
                self.alert_on_harm(waiting, &hold).await?;
                let held = Held { hold };
                store.write(&key(Step::Held), &held).await?;
                wake(
                    self.bus,
                    weir_proto::Held {
                        dataset,
                        delivery: id.delivery.to_string(),
                        reason: held.hold.to_string(),
                    },
                )
                .await;
            }
        }
        Ok(true)
    }

    async fn alert_on_harm(&self, waiting: &Waiting, hold: &Hold) -> Result<()> {
        let kind = match hold {
            Hold::Shrink { .. } => "shrink",
            Hold::LostColumn { .. } => "lost_column",
            _ => return Ok(()),
        };
        if self.dataset.in_force(self.catalog).await? == waiting.table {
            let (name, file) = (&self.dataset.name, waiting.delivery.source());
            let message =
                format!("{file} is held, as {hold}; `weir approve {name}` or `weir reject {name}`");
            alert(self.bus, name, kind, message).await;
        }
        Ok(())
    }

    async fn raise_alerts(&self, waiting: &Waiting) {
        let Waiting { staged, delivery, definition, .. } = waiting;
        let (name, file, rows) = (&self.dataset.name, delivery.source(), staged.account.rows);
        let rejected = rows.quarantined + rows.condemned;
        // A refusal's message can quote the file, so only its code goes in an alert.
        if let Some(refusal) = &staged.passed_over {
            let message = format!(
                "{file} keeps the rows it had in schema_v {}, as the present definition cannot read it, or would divide it into other rows ({})",
                waiting.table.schema_v, refusal.code
            );
            alert(self.bus, name, "passed_over", message).await;
        } else if let Fate::Refused(refusal) = &staged.account.fate
            && matches!(waiting.pass.kind, PassKind::Load | PassKind::Replace)
        {
            let (code, schema_v) = (&refusal.code, waiting.table.schema_v);
            let message = match waiting.is_vetted {
                true => format!(
                    "{file} was refused by schema_v {schema_v} ({code}), so that table lacks its rows; `weir quarantine list {name} --schema-v {schema_v}` says why"
                ),
                false => format!("{file} was refused ({code}); `weir status {name}` says why"),
            };
            alert(self.bus, name, "refused", message).await;
        } else if waiting.is_new() && definition.quarantine.is_alarming(rejected, rows.received) {
            let message = format!(
                "{rejected} of the {} rows of {file} were rejected; see `weir quarantine list {name}`",
                rows.received
            );
            alert(self.bus, name, "rejected_share", message).await;
        }
    }
}
