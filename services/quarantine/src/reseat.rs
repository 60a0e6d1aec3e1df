//! Lets repeats and conflicts take the keys that a decision has freed.

use std::collections::BTreeSet;

use weir_lake::{DeliveryId, Result};
use weir_ledger::{Outcome, Pass, PassKind, Receipt};

use crate::plan::{Passes, Planner, Stage};

impl Planner<'_> {
    /// The second stage of decision `n`, once the passes of its `targets` are closed.
    ///
    /// It is done when no row is set aside for a clash that is older than the freeing of the key.
    pub(crate) async fn reseat(&self, n: u64, targets: &[Passes]) -> Result<Stage> {
        let frees =
            |receipt: &Receipt| receipt.outcome.pass.decision == n && receipt.outcome.frees_keys;
        let freed: BTreeSet<DeliveryId> = targets
            .iter()
            .filter(|target| target.receipts.iter().any(frees))
            .map(|target| target.delivery)
            .collect();
        if freed.is_empty() {
            return Ok(Stage::Done);
        }
        let (dataset, table) = (self.dataset, self.table.no);
        let mut passes = Vec::new();
        for delivery in dataset.deliveries(dataset.quarantine.clashed_with(&freed).await?).await? {
            let so_far = self.passes(delivery.id).await?;
            let Some(last) = so_far.at_rest() else {
                if so_far.receipts.is_empty() {
                    // It clashed in another table, and has no rows in this one yet.
                    continue;
                }
                return Ok(Stage::Waiting);
            };
            // Its file is no longer divided as it was, and another try would come to the same.
            let Outcome { pass, verdicts, .. } = &last.outcome;
            if pass.kind == PassKind::Reseat && pass.decision >= n && verdicts.is_empty() {
                continue;
            }
            let set_aside = dataset.set_aside(table, delivery.id, last.version).await?;
            let stale = dataset.stale_clashes(table, &set_aside).await?;
            // These rows were good under the definition that judged them, so they keep it.
            if let Some(definition) = stale.definition {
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
