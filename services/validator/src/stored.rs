//! Finds the stored rows that a decision means by a condition, in one scan for all its deliveries.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use weir_dataset::Definition;
use weir_journal::{Action, Decision, Rows, identities};
use weir_ledger::{Dataset, OpenWork};
use weir_store::{DeliveryId, Result};
use weir_table::{Partition, is_in_partition};

use crate::deletes::Condition;

/// The rows of `ids` in the table that a delete or the backfill of a partition concerns.
///
/// A delivery whose rows can only be found in bronze has an empty set. Other decisions have `None`.
pub(crate) async fn concerned(
    dataset: &Dataset,
    work: &OpenWork,
    decision: &Decision,
    definition: u32,
    ids: &[DeliveryId],
) -> Result<Option<Rows>> {
    let definition = &dataset.journal.definition(definition).await?;
    let scan = Scan { dataset, work, definition, ids };
    match &decision.action {
        Action::Backfill { partition, .. } if !partition.is_empty() => {
            let is_there = |rows: &RecordBatch| {
                (0..rows.num_rows()).map(|row| is_in_partition(rows, row, partition)).collect()
            };
            scan.rows(partition, is_there).await.map(Some)
        }
        // Another table, or an earlier decision, may have let in rows that the person did not see.
        Action::Delete { condition, .. } => {
            let (condition, is_exact) =
                Condition::of_decision(dataset, work.table, definition, decision, condition)
                    .await?;
            let mut rows = Rows::new();
            if let Some(condition) = condition {
                rows = scan
                    .rows(&Partition::new(), |rows| Ok(condition.meets(rows)?.iter().collect()))
                    .await?;
            }
            if !is_exact {
                ids.iter().for_each(|id| _ = rows.entry(*id).or_default());
            }
            Ok(Some(rows))
        }
        _ => Ok(None),
    }
}

struct Scan<'a> {
    dataset: &'a Dataset,
    work: &'a OpenWork,
    definition: &'a Definition,
    ids: &'a [DeliveryId],
}

impl Scan<'_> {
    /// The rows that `pick` says yes to. Files outside `partition` are not read.
    async fn rows(
        &self,
        partition: &Partition,
        pick: impl Fn(&RecordBatch) -> Result<Vec<bool>>,
    ) -> Result<Rows> {
        let table = (&*self.dataset.delta(self.work.table), &*self.work.version);
        let mut batches =
            self.dataset.stored_rows(table, self.definition, Some(self.ids), partition).await?;
        let ids: HashMap<String, DeliveryId> =
            self.ids.iter().map(|id| (id.to_string(), *id)).collect();
        let mut rows = Rows::new();
        while let Some((_, batch)) = batches.try_next().await? {
            for ((id, source, row), _) in
                identities(&batch).zip(pick(&batch)?).filter(|(_, picked)| *picked)
            {
                if let Some(id) = ids.get(id) {
                    rows.entry(*id).or_default().insert(source, row);
                }
            }
        }
        Ok(rows)
    }
}
