//! Reads a few rows of a file, and skips the pages that hold none of them.

use std::collections::BTreeSet;

use arrow::{array::RecordBatch, compute::concat_batches, datatypes::SchemaRef};
use futures::TryStreamExt;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, arrow_reader::RowSelection};
use weir_lake::{Error, Result, Store};

use super::{Part, Source, TAIL_BYTES, conform};

impl Part {
    /// The rows at `places`, counted from 0 and in that order, with the columns of `schema`.
    pub async fn pick(
        &self,
        store: &Store,
        schema: &SchemaRef,
        places: &BTreeSet<usize>,
    ) -> Result<RecordBatch> {
        let tail_start = self.size_bytes.saturating_sub(TAIL_BYTES);
        let tail = store.exact_range(&self.key, tail_start..self.size_bytes).await?;
        let source = Source { store: store.clone(), part: self.clone(), tail_start, tail };
        let failure = |cause| self.failure(cause);
        let builder = ParquetRecordBatchStreamBuilder::new(source).await.map_err(failure)?;
        let (stored, rows) =
            (builder.schema().clone(), builder.metadata().file_metadata().num_rows());
        let ranges = places.iter().map(|place| *place..place + 1);
        let selection = RowSelection::from_consecutive_ranges(ranges, rows as usize);
        let batches = builder.with_row_selection(selection).build().map_err(failure)?;
        let batches: Vec<_> = batches.try_collect().await.map_err(failure)?;
        concat_batches(&stored, &batches)
            .and_then(|batch| conform(&batch, schema, &self.partition))
            .map_err(|cause| Error::damaged(&self.key, cause))
    }
}
