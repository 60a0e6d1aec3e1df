//! Lets repeats and conflicts take the keys that a decision has freed.

use std::collections::{BTreeMap, BTreeSet};

use weir_lake::{DeliveryId, Result};
use weir_ledger::{Pass, PassKind, Receipt, Verdict};

use crate::plan::{Passes, Planner, Stage};

impl Planner<'_> {
    /// The second stage of decision `n`, once the passes of its `targets` are closed.
    ///
    /// It is done when no row is set aside for a clash that is older than the freeing of the key.
    pub(crate) async fn reseat(&self, n: u64, targets: &[Passes]) -> Result<Stage> {
        let frees =
            |receipt: &&Receipt| receipt.outcome.pass.decision == n && receipt.outcome.frees_keys;
        let freed_at =
            |target: &Passes| Some((target.delivery, target.receipts.iter().find(frees)?.version));
        let freed: BTreeMap<DeliveryId, u64> = targets.iter().filter_map(freed_at).collect();
        if freed.is_empty() {
            return Ok(Stage::Done);
        }
        let is_stale = |verdict: &&Verdict| {
            verdict
                .duplicate_of
                .and_then(|holder| freed.get(&holder))
                .is_some_and(|at| verdict.version < *at)
        };

        let quarantine = &self.dataset.quarantine;
        let clashed =
            quarantine.clashed_with(&freed.keys().copied().collect::<BTreeSet<_>>()).await?;
        let mut passes = Vec::new();
        for delivery in self.dataset.deliveries(clashed).await? {
            let so_far = self.passes(delivery.id).await?;
            let Some(last) = so_far.at_rest() else {
                if so_far.receipts.is_empty() {
                    // It clashed in another table, and has no rows in this one yet.
                    continue;
                }
                return Ok(Stage::Waiting);
            };
            let set_aside = quarantine.set_aside(self.table.no, delivery.id, last.version).await?;
            // These rows were good under the definition that judged them, so they keep it.
            if let Some(definition) =
                set_aside.values().filter(is_stale).map(|verdict| verdict.definition).max()
            {
                let Pass { id, decision, .. } = last.outcome.pass;
                passes.push(Pass {
                    id: id.next(),
                    kind: PassKind::Reseat,
                    definition,
                    decision: decision.max(n),
                    together: None,
                });
            }
        }
        if passes.is_empty() { Ok(Stage::Done) } else { self.open(passes).await }
    }
}
