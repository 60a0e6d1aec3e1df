//! Keeps rows whose key a large delivery seems to have had already out of its other files.
//!
//! The compactor still decides what they are. But the files that are left then lose no row, so it
//! can take them as they are; and as the doubles come with their text, it need not read bronze.

use arrow::{array::RecordBatch, buffer::BooleanBuffer, datatypes::SchemaRef};
use weir_lake::{Error, Result};
use weir_ledger::{Verdict, VerdictWriter};
use weir_reader::Chunk;
use weir_table::{DataFile, FileWriter, Partition, conform, index};

use crate::{job::Job, seen::Seen};

/// A smaller delivery is as quickly written again.
const LARGE_BYTES: u64 = 4 << 20;

pub(crate) struct Doubles<'a> {
    job: &'a Job<'a>,
    key_columns: SchemaRef,
    seen: Seen,
    pub(crate) rows: FileWriter,
    quotes: VerdictWriter,
}

impl<'a> Doubles<'a> {
    /// `None` if the job gains nothing by it.
    pub(crate) fn of(job: &'a Job<'a>) -> Option<Self> {
        let (lake, definition) = (&job.dataset.lake, &job.definition);
        let pays = job.pass.id.n == 0 && job.delivery.size_bytes() > LARGE_BYTES;
        let key_columns = definition.key_schema().filter(|_| pays && definition.has_clashes());
        Some(Self {
            job,
            key_columns: key_columns?,
            seen: Seen::within(lake.memory().step_bytes() / 4),
            rows: job.writer("doubles"),
            quotes: VerdictWriter::new(lake, job.folder.clone(), "quotes"),
        })
    }

    /// Stages the doubles among the `kept` of `rows`, which are those of `chunk`. Gives the others.
    pub(crate) async fn take_from(
        &mut self,
        rows: &RecordBatch,
        kept: &BooleanBuffer,
        source: &str,
        chunk: &Chunk,
    ) -> Result<BooleanBuffer> {
        let keys = conform(rows, &self.key_columns, &Partition::new()).map_err(Error::internal)?;
        let is_double = self.seen.note_all(&index::hashes(&keys)?, kept);
        self.rows.write_some(rows, &is_double).await?;

        let Job { delivery, pass, .. } = self.job;
        for place in is_double.set_indices() {
            let quote =
                Verdict::undecided(delivery, source, chunk.original(place), pass.definition);
            self.quotes.write(quote?).await?;
        }
        Ok(kept ^ &is_double)
    }

    /// The files of the rows, and those of their text.
    pub(crate) async fn finish(self) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
        futures::try_join!(self.rows.finish(), self.quotes.finish())
    }

    pub(crate) async fn abandon(self) {
        futures::join!(self.rows.abandon(), self.quotes.abandon());
    }
}
