//! Rejects the rows whose value is not in the table that their column `references`.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{
    array::{AsArray, RecordBatch},
    buffer::BooleanBuffer,
    datatypes::Int64Type,
};
use weir_commit::OperationKind;
use weir_dataset::{Reference, system};
use weir_journal::Unmatched;
use weir_ledger::{REFERENCE, Referenced, fingerprint};
use weir_reader::{Chunk, Reason, Reject, each_text};
use weir_store::{Error, Result};

use crate::{deletes::Condition, work::Work};

/// The references of one operation.
pub(crate) struct References {
    /// Each with its column, and with its values unless an earlier job has looked them up.
    all: Vec<(String, Reference, Option<Arc<Referenced>>)>,
    /// A row that deletes its key needs no other value.
    deletes: Option<Condition>,
    /// The rows that have failed, here or in that earlier job.
    unmatched: Unmatched,
}

impl References {
    pub(crate) async fn of(work: &Work<'_>) -> Result<Self> {
        let Work { dataset, job, table, definition, .. } = work;
        // Those rows have passed, and were rejected only for their key.
        let columns = definition
            .references()
            .filter(|_| work.operation.kind != OperationKind::RetryDuplicates);
        let (columns, mut recorded) = (Vec::from_iter(columns), None);
        if !columns.is_empty() && table.born < table.no.0 {
            let fold = dataset.journal.recent().await?;
            let (entry, delivery) = (job.id.entry, work.delivery.id);
            recorded = dataset.journal.unmatched(&fold, table.schema_v, entry, delivery).await?;
        }
        let mut all = Vec::new();
        for (column, reference) in columns {
            let values =
                if recorded.is_none() { Some(job.referenced(reference).await?) } else { None };
            all.push((column.to_owned(), reference.clone(), values));
        }
        let deletes = definition.write.delete_when.clone().map(Condition::from);
        Ok(Self { all, deletes, unmatched: recorded.unwrap_or_default() })
    }

    /// Rejects those of the accepted rows of `chunk` that fail. `rows` has them in the table's columns.
    pub(crate) fn check(
        &mut self,
        source: &str,
        rows: &RecordBatch,
        chunk: &mut Chunk,
    ) -> Result<()> {
        let deleting = self.deletes.as_ref().filter(|_| !self.all.is_empty());
        let is_checked = match deleting {
            Some(condition) => &chunk.is_accepted & &!&condition.meets(rows)?,
            None => chunk.is_accepted.clone(),
        };
        let numbers = rows[system::ROW].as_primitive::<Int64Type>().values();
        let mut failed = BTreeMap::<usize, Vec<Reason>>::new();
        for (column, reference, values) in &self.all {
            let unmatched = self.unmatched.entry(column.clone()).or_default();
            each_text(&rows[column.as_str()], |place, text| {
                let row = numbers[place].cast_unsigned();
                let fails = match values {
                    Some(values) => !values.has(fingerprint(text)),
                    None => unmatched.contains(source, row),
                };
                if fails && is_checked.value(place) {
                    unmatched.insert(source, row);
                    failed.entry(place).or_default().push(reason(column, reference, text));
                }
            })
            .map_err(Error::internal)?;
        }
        if failed.is_empty() {
            return Ok(());
        }
        let (is_rejected, rejects) = (!&chunk.is_accepted, std::mem::take(&mut chunk.rejects));
        let mut rejects = BTreeMap::from_iter(is_rejected.set_indices().zip(rejects));
        for (place, reasons) in failed {
            rejects.insert(place, Reject { original: chunk.original(place), reasons });
        }
        chunk.is_accepted =
            BooleanBuffer::collect_bool(rows.num_rows(), |it| !rejects.contains_key(&it));
        chunk.rejects = rejects.into_values().collect();
        Ok(())
    }

    /// What the journal must be told, unless nothing was looked up.
    pub(crate) fn finish(mut self) -> Option<Unmatched> {
        self.unmatched.retain(|_, rows| !rows.is_empty());
        self.all.iter().any(|(.., values)| values.is_some()).then_some(self.unmatched)
    }
}

fn reason(column: &str, reference: &Reference, value: &str) -> Reason {
    let message = format!(
        "{} is not in {reference}; the row is tried again once it is, or correct it",
        weir_reader::quote(value)
    );
    Reason { value: Some(value.to_owned()), ..Reason::of_column(REFERENCE, column, message) }
}
