//! Repeats and conflicts whose key may have come free.

use std::collections::BTreeMap;

use weir_lake::{DeliveryId, Result, TableNo, each};

use crate::{Dataset, PassKind, Receipt, RowSet, SetAside, Verdict};

/// The rows that clashed with a delivery which has given up keys since.
#[derive(Debug, Default)]
pub struct StaleClashes {
    /// Which they are.
    pub rows: RowSet,
    /// The latest definition that judged one of them, if there are any.
    pub definition: Option<u32>,
}

impl Dataset {
    /// Those among `set_aside`.
    pub async fn stale_clashes(
        &self,
        table: TableNo,
        set_aside: &SetAside,
    ) -> Result<StaleClashes> {
        let holders = &set_aside.holders;
        let receipts = each(holders, |holder| self.receipts(*holder, table)).await?;
        let receipts: BTreeMap<DeliveryId, Vec<Receipt>> =
            holders.iter().copied().zip(receipts).collect();
        let (mut stale, mut clashes) =
            (StaleClashes::default(), set_aside.verdicts_on(&set_aside.clashes)?);
        while let Some(Verdict { id, duplicate_of, version, definition, .. }) =
            clashes.next().await?
        {
            if duplicate_of.is_some_and(|holder| has_freed_since(&receipts[&holder], version)) {
                stale.rows.insert(&id.source, id.row);
                stale.definition = stale.definition.max(Some(definition));
            }
        }
        Ok(stale)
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
