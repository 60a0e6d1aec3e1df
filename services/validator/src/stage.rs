//! The files that one attempt at a pass writes to staging.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::{FutureExt, future::OptionFuture};
use weir_dataset::system;
use weir_lake::{Error, Result};
use weir_ledger::{
    Account, RowId, RowSet, Scope, Staged, State, VerdictWriter, Verdicts, reserve::Mark,
};
use weir_table::FileWriter;

use crate::{doubles::Doubles, job::Job};

/// Rows are marked this many at a time.
const MARKED_ROWS: usize = 8_192;

pub(crate) struct Stage<'a> {
    job: &'a Job<'a>,
    pub(crate) rows: FileWriter,
    pub(crate) doubles: Option<Doubles<'a>>,
    pub(crate) marks: FileWriter,
    pub(crate) verdicts: VerdictWriter,
}

impl<'a> Stage<'a> {
    pub(crate) fn new(job: &'a Job<'a>) -> Self {
        let (lake, folder) = (&job.dataset.lake, &job.folder);
        Self {
            job,
            rows: job.writer("rows"),
            doubles: None,
            marks: FileWriter::new(lake, folder.clone(), "marks", Vec::new()).staging(&[]),
            verdicts: VerdictWriter::new(lake, folder.clone(), "verdicts"),
        }
    }

    /// About how many partitions have had a row.
    pub(crate) fn partitions(&self) -> usize {
        let doubles = self.doubles.as_ref().map_or(0, |doubles| doubles.rows.partitions().len());
        self.rows.partitions().len().max(doubles)
    }

    /// Stages `mark` for each of `rows`.
    pub(crate) async fn mark(&mut self, mark: Mark, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.marks.write(&mark.on(rows, &self.job.definition)?).await
    }

    /// Stages verdicts that move the rows of `verdicts` on to `state`.
    pub(crate) async fn move_on(&mut self, mut verdicts: Verdicts, state: State) -> Result<()> {
        while let Some(verdict) = verdicts.next().await? {
            self.verdicts.write(verdict.then(state)).await?;
        }
        Ok(())
    }

    /// Stages `mark` for rows of which only the identity is known.
    pub(crate) async fn mark_ids(&mut self, mark: Mark, rows: &RowSet) -> Result<()> {
        let mut ids = rows.ids();
        for _ in 0..rows.len().div_ceil(MARKED_ROWS as u64) {
            let some: Vec<RowId> = ids.by_ref().take(MARKED_ROWS).collect();
            self.mark(mark, &self.identities(&some)?).await?;
        }
        Ok(())
    }

    fn identities(&self, ids: &[RowId]) -> Result<RecordBatch> {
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
        RecordBatch::try_from_iter(columns).map_err(Error::internal)
    }

    pub(crate) async fn finish(self, account: Account, scope: Scope) -> Result<Staged> {
        let of_doubles = self.doubles.iter().flat_map(|doubles| doubles.rows.partitions());
        let partitions = self.rows.partitions().chain(of_doubles).cloned().collect();
        let doubles = self.doubles.map(|doubles| Box::pin(doubles.finish()));
        let doubles = OptionFuture::from(doubles).map(Option::transpose);
        let (mut rows, doubles, marks, verdicts) = futures::try_join!(
            Box::pin(self.rows.finish()),
            doubles,
            self.marks.finish(),
            self.verdicts.finish()
        )?;
        let (doubles, quotes) = doubles.unwrap_or_default();
        rows.extend(doubles);
        Ok(Staged { rows, partitions, marks, verdicts, quotes, ..Staged::bare(account, scope) })
    }

    pub(crate) async fn abandon(self) {
        let doubles = OptionFuture::from(self.doubles.map(Doubles::abandon));
        futures::join!(self.rows.abandon(), doubles, self.marks.abandon(), self.verdicts.abandon());
    }
}
