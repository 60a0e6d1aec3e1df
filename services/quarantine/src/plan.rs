//! Turns decisions into passes, one decision at a time and in order.
//!
//! It keeps no plan. Each look compares a decision with the receipts of its deliveries, and opens
//! what is missing. A pass carries the number of its decision, so none is carried out twice.

use weir_bus::Bus;
use weir_lake::{DeliveryId, PassId, Result, each, keys::Step};
use weir_ledger::{
    Action, Cursor, Dataset, Decision, Fate, OpenWork, Pass, PassKind, Receipt, TableEntry,
};
use weir_proto::{Decided, Ingested};
use weir_worker::wake;

/// A decision that need not be one commit opens this many passes at a time, so that new deliveries
/// never queue behind more.
pub(crate) const WINDOW: usize = 64;

/// Carries out the decisions on one table.
pub(crate) struct Planner<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) bus: &'a dyn Bus,
    pub(crate) table: TableEntry,
}

/// What a look at the decisions came to.
pub(crate) struct Advance {
    pub(crate) worked: bool,
    /// Whether every decision is carried out.
    pub(crate) is_done: bool,
}

/// Where one stage of a decision stands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Done,
    /// Passes were opened just now.
    Opened,
    /// Passes that were opened earlier are still under way.
    Waiting,
}

/// One delivery's passes over the table.
pub(crate) struct Passes {
    pub(crate) delivery: DeliveryId,
    pub(crate) receipts: Vec<Receipt>,
    /// The one that is not committed yet.
    pub(crate) open: Option<Pass>,
    /// Whether the quarantine tables have the verdicts of those that are.
    closed: bool,
}

impl Passes {
    /// The last receipt, if another pass may be opened after it.
    pub(crate) fn at_rest(&self) -> Option<&Receipt> {
        self.receipts.last().filter(|_| self.closed && self.open.is_none())
    }

    fn have_committed(&self, decision: u64) -> bool {
        self.receipts.last().is_some_and(|receipt| receipt.outcome.pass.decision >= decision)
    }
}

impl Planner<'_> {
    /// Does all that can be done now.
    pub(crate) async fn advance(&self) -> Result<Advance> {
        let (mut cursor, newest) =
            futures::try_join!(self.dataset.cursor(self.table), self.dataset.decisions.newest())?;
        let mut worked = false;
        while !cursor.built || cursor.decisions < newest {
            let (stage, next) = self.step(cursor).await?;
            if stage != Stage::Done {
                return Ok(Advance { worked: worked || stage == Stage::Opened, is_done: false });
            }
            let furthest = |stored: Option<Cursor>| async move {
                Ok(stored.map_or(next, |stored| stored.max(next)))
            };

            cursor = self
                .dataset
                .store()
                .update(&self.dataset.keys.carried_out(self.table.no), furthest)
                .await?;
            if cursor.built && cursor.deliveries == 0 {
                // The gate may have deliveries that waited for this, and the publisher a promotion.
                wake(self.bus, Decided { dataset: self.dataset.name.to_string() }).await;
            }
            worked = true;
        }
        Ok(Advance { worked, is_done: true })
    }

    /// Looks at what comes after `cursor`, and gives the cursor for when that is done.
    async fn step(&self, cursor: Cursor) -> Result<(Stage, Cursor)> {
        let work = self.dataset.open_work_in_turn().await?;
        if !cursor.built {
            let is_last = cursor.decisions >= self.table.earlier_decisions;
            let stage =
                self.replay_loads(&work, if is_last { u64::MAX } else { cursor.decisions }).await?;
            if stage != Stage::Done || is_last {
                return Ok((stage, Cursor { built: true, ..cursor }));
            }
        }
        let n = cursor.decisions + 1;
        let decision = self.dataset.decisions.get(n).await?;
        let past = Cursor { decisions: n, deliveries: 0, ..cursor };
        if !self.is_concerned(&decision) {
            return Ok((Stage::Done, past));
        }
        let rest = decision.deliveries.get(cursor.deliveries..).unwrap_or_default();
        let window =
            if is_one_commit(&decision.action) { rest } else { &rest[..rest.len().min(WINDOW)] };
        let next = if window.len() < rest.len() {
            Cursor { deliveries: cursor.deliveries + window.len(), ..cursor }
        } else {
            past
        };
        Ok((self.carry_out(n, &decision, window, &work).await?, next))
    }

    fn is_concerned(&self, decision: &Decision) -> bool {
        match decision.action {
            // These are for the gate.
            Action::Approve | Action::Resume { .. } => false,
            Action::Backfill { schema_v, .. } => schema_v == self.table.schema_v,
            _ => true,
        }
    }

    async fn carry_out(
        &self,
        n: u64,
        decision: &Decision,
        deliveries: &[DeliveryId],
        work: &OpenWork,
    ) -> Result<Stage> {
        let mut targets = each(deliveries, |delivery| self.passes(*delivery)).await?;
        if matches!(decision.action, Action::Backfill { .. }) {
            // A held delivery has no rows to compute again, and may wait for ever.
            targets.retain(|target| {
                work.reached(PassId::first(target.delivery, self.table.no)) != Some(Step::Held)
            });
        }
        if targets.iter().all(|target| target.have_committed(n)) {
            let closed = targets.iter().all(|target| target.closed);
            return if closed { self.reseat(n, &targets).await } else { Ok(Stage::Waiting) };
        }

        let definition = self.dataset.definition_then(self.table, decision.catalog).await?;
        let together = is_one_commit(&decision.action).then_some(targets.len());
        let mut passes = Vec::new();
        for target in targets.iter().filter(|target| !target.have_committed(n)) {
            match target.at_rest() {
                Some(last) => {
                    let kind = kind_for(&decision.action, target, self.table);
                    passes.push(Pass {
                        id: last.outcome.pass.id.next(),
                        kind,
                        definition,
                        decision: n,
                        together,
                    });
                }
                None if target.open.as_ref().is_some_and(|pass| pass.decision == n) => {}
                // None is opened before all can be, so that they keep their order.
                None => return Ok(Stage::Waiting),
            }
        }
        self.open(passes).await
    }

    pub(crate) async fn passes(&self, delivery: DeliveryId) -> Result<Passes> {
        let receipts = self.dataset.receipts(delivery, self.table.no).await?;
        let open = self
            .dataset
            .pass(PassId { delivery, table: self.table.no, n: receipts.len() as u32 })
            .await?;
        let closed = match receipts.last() {
            Some(last) => self.dataset.is_closed(last).await?,
            None => false,
        };
        Ok(Passes { delivery, receipts, open, closed })
    }

    /// Opens passes one after another: whoever sees one of them then sees all before it.
    pub(crate) async fn open(&self, passes: Vec<Pass>) -> Result<Stage> {
        for pass in &passes {
            self.dataset.open_pass(pass).await?;
            self.announce(pass.id).await;
        }
        Ok(if passes.is_empty() { Stage::Waiting } else { Stage::Opened })
    }

    pub(crate) async fn announce(&self, pass: PassId) {
        wake(self.bus, Ingested { dataset: self.dataset.name.to_string(), pass: pass.to_string() })
            .await;
    }
}

/// Whether readers must see all of it or none.
fn is_one_commit(action: &Action) -> bool {
    matches!(action, Action::Retract { .. } | Action::Rollback { .. } | Action::Delete { .. })
}

fn kind_for(action: &Action, target: &Passes, table: TableEntry) -> PassKind {
    let is_refused = target
        .receipts
        .last()
        .is_some_and(|last| matches!(last.outcome.account.fate, Fate::Refused(_)));
    match action {
        Action::Retry { .. } if is_refused => PassKind::Replace,
        Action::Retry { .. } | Action::Fix { .. } => PassKind::Retry,
        Action::Backfill { .. } => PassKind::Replace,
        Action::Retract { replacement } if *replacement == Some(target.delivery) => {
            PassKind::Replace
        }
        Action::Delete { .. } => PassKind::Delete,
        Action::Rollback { table: named, rewinds, .. }
            if let Some(rewind) = rewinds.get(&target.delivery) =>
        {
            // Another table has other passes, but it carried out the same decisions.
            let same_point = || {
                target
                    .receipts
                    .iter()
                    .rposition(|receipt| receipt.outcome.pass.decision <= rewind.decision)
            };
            PassKind::Restore {
                as_after: if *named == table.no {
                    rewind.pass
                } else {
                    same_point().unwrap_or(0) as u32
                },
            }
        }
        Action::Rollback { .. } | Action::Retract { .. } | Action::Reject => PassKind::Withdraw,
        Action::Review { .. } | Action::Approve | Action::Resume { .. } => PassKind::Review,
    }
}
