//! Keeps rows whose key a large delivery seems to have had already out of its other files.
//!
//! The compactor still decides what they are. But the files that are left then lose no row, so it
//! can take them as they are; and as the doubles come with their text, it need not read bronze.

use arrow::{
    array::{AsArray, BooleanArray, RecordBatch},
    compute::{filter_record_batch, not},
    datatypes::{Int64Type, SchemaRef},
};
use parquet::bloom_filter::Sbbf;
use weir_dataset::system;
use weir_lake::{Error, Result, keys};
use weir_ledger::{Verdict, VerdictWriter};
use weir_reader::Chunk;
use weir_table::{DataFile, FileWriter, Partition, conform, index};

use crate::job::Job;

/// A smaller delivery is as quickly written again.
const LARGE_BYTES: u64 = 4 << 20;

/// With this much of a filter for each key, about one new key in 25,000 is taken for a double.
const BYTES_PER_KEY: usize = 4;
const FIRST_FILTER_BYTES: usize = 8 << 20;
const LATER_FILTER_BYTES: usize = 32 << 20;

pub(crate) struct Doubles<'a> {
    job: &'a Job<'a>,
    key_columns: SchemaRef,
    seen: Seen,
    pub(crate) rows: FileWriter,
    quotes: VerdictWriter,
}

impl<'a> Doubles<'a> {
    /// `None` if the job gains nothing by it.
    pub(crate) fn of(job: &'a Job<'a>) -> Result<Option<Self>> {
        let (lake, definition) = (&job.dataset.lake, &job.definition);
        let pays = job.pass.id.n == 0 && job.delivery.size_bytes() > LARGE_BYTES;
        let key_columns = definition.key_schema().filter(|_| pays && definition.has_clashes());
        let Some(key_columns) = key_columns else { return Ok(None) };
        Ok(Some(Self {
            job,
            key_columns,
            seen: Seen::within(lake.memory().step_bytes() / 4),
            rows: job.writer("doubles"),
            quotes: VerdictWriter::new(lake, keys::join(&job.folder, "quotes")?),
        }))
    }

    /// Stages the doubles among `rows`, which came from `chunk`, and gives the others.
    pub(crate) async fn take_from(
        &mut self,
        rows: RecordBatch,
        source: &str,
        chunk: &Chunk,
    ) -> Result<RecordBatch> {
        let keys = conform(&rows, &self.key_columns, &Partition::new()).map_err(Error::internal)?;
        let is_double: BooleanArray =
            index::hashes(&keys)?.into_iter().map(|hash| self.seen.note(hash)).collect();
        if is_double.true_count() == 0 {
            return Ok(rows);
        }
        let doubles = filter_record_batch(&rows, &is_double).map_err(Error::internal)?;
        self.rows.write(&doubles).await?;

        let Job { delivery, pass, .. } = self.job;
        let numbers = doubles[system::ROW].as_primitive::<Int64Type>().values();
        for row in numbers.iter().filter_map(|row| chunk.original(row.cast_unsigned())) {
            let quote = Verdict::undecided(delivery, source, row, pass.definition)?;
            self.quotes.write(quote).await?;
        }
        not(&is_double).and_then(|rest| filter_record_batch(&rows, &rest)).map_err(Error::internal)
    }

    /// The files of the rows, and those of their text.
    pub(crate) async fn finish(self) -> Result<(Vec<DataFile>, Vec<DataFile>)> {
        futures::try_join!(self.rows.finish(), self.quotes.finish())
    }

    pub(crate) async fn abandon(self) {
        futures::join!(self.rows.abandon(), self.quotes.abandon());
    }
}

/// The hashes of keys so far, roughly. Once its memory is spent it learns no more.
struct Seen {
    filters: Vec<Sbbf>,
    /// How many more keys the last filter takes.
    room: usize,
    spare_bytes: usize,
}

impl Seen {
    fn within(spare_bytes: usize) -> Self {
        Self { filters: Vec::new(), room: 0, spare_bytes }
    }

    /// Whether `hash` seems to have been noted before.
    fn note(&mut self, hash: u64) -> bool {
        if self.filters.iter().any(|filter| filter.check(&hash)) {
            return true;
        }
        if self.room == 0
            && let Some(spare) = self.spare_bytes.checked_ilog2().filter(|bits| *bits >= 10)
        {
            let most =
                if self.filters.is_empty() { FIRST_FILTER_BYTES } else { LATER_FILTER_BYTES };
            let bytes = most.min(1 << spare);
            self.filters.push(Sbbf::new_with_num_of_bytes(bytes));
            (self.room, self.spare_bytes) = (bytes / BYTES_PER_KEY, self.spare_bytes - bytes);
        }
        if let Some(filter) = self.filters.last_mut().filter(|_| self.room > 0) {
            filter.insert(&hash);
            self.room -= 1;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_keys_than_fit_are_not_all_taken_for_doubles() {
        let mut seen = Seen::within(3 << 10);
        assert!((0..100_000).filter(|hash| seen.note(*hash)).count() < 100);
        assert!((0..700).all(|hash| seen.note(hash)));
    }
}
