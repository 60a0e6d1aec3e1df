//! The files that one attempt at a pass writes to staging.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use weir_dataset::system;
use weir_lake::{Error, Result};
use weir_ledger::{Account, RowId, Scope, Staged, VerdictWriter, reserve::Mark};
use weir_table::FileWriter;

use crate::job::Job;

pub(crate) struct Stage<'a> {
    job: &'a Job<'a>,
    pub(crate) rows: FileWriter,
    pub(crate) marks: FileWriter,
    pub(crate) verdicts: VerdictWriter,
}

impl<'a> Stage<'a> {
    pub(crate) fn new(job: &'a Job<'a>) -> Self {
        let (store, lake) = (job.dataset.store(), &job.dataset.lake);
        let folder = job.dataset.keys.staged(job.pass.id, lake.fresh_run(0));
        Self {
            job,
            rows: FileWriter::new(
                store,
                folder.clone(),
                "rows",
                job.definition.partition_columns(),
            ),
            marks: FileWriter::new(store, folder.clone(), "marks", Vec::new()),
            verdicts: VerdictWriter::new(store, folder),
        }
    }

    /// Stages `mark` for each of `rows`.
    pub(crate) async fn mark(&mut self, mark: Mark, rows: &RecordBatch) -> Result<()> {
        self.marks.write(&mark.on(rows, &self.job.definition)?).await
    }

    /// Stages `mark` for rows of which only the identity is known.
    pub(crate) async fn mark_ids(&mut self, mark: Mark, ids: &[RowId]) -> Result<()> {
        let delivery = self.job.delivery.id.to_string();
        let columns: [(&str, ArrayRef); 3] = [
            (
                system::DELIVERY_ID,
                Arc::new(StringArray::from_iter_values(ids.iter().map(|_| &delivery))),
            ),
            (
                system::SOURCE,
                Arc::new(StringArray::from_iter_values(ids.iter().map(|id| &id.source))),
            ),
            (
                system::ROW,
                Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| id.row.cast_signed()))),
            ),
        ];
        self.mark(mark, &RecordBatch::try_from_iter(columns).map_err(Error::internal)?).await
    }

    pub(crate) async fn finish(self, account: Account, scope: Scope) -> Result<Staged> {
        let (rows, marks, verdicts) =
            futures::try_join!(self.rows.finish(), self.marks.finish(), self.verdicts.finish())?;
        Ok(Staged { rows, marks, verdicts, ..Staged::bare(account, scope) })
    }

    pub(crate) async fn abandon(self) {
        futures::join!(self.rows.abandon(), self.marks.abandon(), self.verdicts.abandon());
    }
}
