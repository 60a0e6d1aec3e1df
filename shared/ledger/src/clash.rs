//! Repeats and conflicts whose key may have come free.

use std::collections::{BTreeMap, BTreeSet};

use weir_lake::{DeliveryId, Result, TableNo, each};

use crate::{Dataset, PassKind, Receipt, RowId, Verdict};

impl Dataset {
    /// Those of `set_aside` that clashed with a delivery which has given up keys since.
    pub async fn stale_clashes<'v>(
        &self,
        table: TableNo,
        set_aside: &'v BTreeMap<RowId, Verdict>,
    ) -> Result<Vec<&'v Verdict>> {
        let holders: BTreeSet<DeliveryId> =
            set_aside.values().filter_map(|verdict| verdict.duplicate_of).collect();
        let receipts = each(&holders, |holder| self.receipts(*holder, table)).await?;
        let receipts: BTreeMap<DeliveryId, Vec<Receipt>> =
            holders.iter().copied().zip(receipts).collect();
        let is_stale = |verdict: &&Verdict| {
            verdict
                .duplicate_of
                .is_some_and(|holder| has_freed_since(&receipts[&holder], verdict.version))
        };
        Ok(set_aside.values().filter(is_stale).collect())
    }
}

fn has_freed_since(receipts: &[Receipt], version: u64) -> bool {
    receipts.iter().filter(|receipt| receipt.outcome.frees_keys && receipt.version > version).any(
        |receipt| match receipt.outcome.pass.kind {
            // A clash from before the point that it went back to is as true as it was then.
            PassKind::Restore { as_after } => receipts[as_after as usize + 1].version <= version,
            _ => true,
        },
    )
}
