//! One Parquet row group, whose columns are encoded on all cores.

use std::{
    cmp::Reverse,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{
    array::{Array, ArrayRef, AsArray, DictionaryArray, Int8Array, RecordBatch, StringArray},
    datatypes::{DataType, FieldRef, Schema},
};
use futures::future::try_join_all;
use parquet::{
    arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves},
    basic::{Compression, Encoding, ZstdLevel},
    errors::ParquetError,
    file::properties::{EnabledStatistics, WriterProperties},
};
use weir_dataset::system;
use weir_lake::{Error, Result, blocking, cores};

/// Fewer bytes than this are not worth a second thread.
const BYTES_PER_THREAD: usize = 512 << 10;

/// About what a column's compressor holds, which its writer does not count.
const COMPRESSOR_BYTES: usize = 1 << 20;

/// Room for some 80,000 account numbers. A column that outgrows its dictionary is stored plainly.
const DICTIONARY_BYTES: usize = 2 << 20;

/// How files of `schema` are written. No two rows have the same values in the `key` columns.
pub(crate) fn packed(schema: &Schema, key: &[String]) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    if let [only] = key {
        properties = properties.set_column_dictionary_enabled(only.as_str().into(), false);
    }
    // Row numbers count up, and times mostly do, so they take little room as differences.
    let counts_up = |field: &&FieldRef| match field.data_type() {
        DataType::Int64 => field.name() == system::ROW,
        other => matches!(other, DataType::Timestamp(..)),
    };
    for name in schema.fields().iter().filter(counts_up).map(|field| field.name().as_str()) {
        properties = properties
            .set_column_dictionary_enabled(name.into(), false)
            .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    properties.build()
}

/// How a few rows are written that will soon be written again. Packing would be most of the work.
pub(crate) fn loose() -> WriterProperties {
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    properties.set_statistics_enabled(EnabledStatistics::Chunk).build()
}

/// `column` as a dictionary if all its strings are the same, so that they are not each looked up.
fn if_constant(column: &ArrayRef) -> Option<ArrayRef> {
    let strings =
        column.as_string_opt::<i32>().filter(|it| it.len() > 64 && it.null_count() == 0)?;
    let (ends, first) = (strings.value_offsets(), strings.value(0));
    let text = &strings.value_data()[ends[0] as usize..ends[strings.len()] as usize];
    let repeats = text[first.len()..] == text[..text.len() - first.len()]
        && ends.windows(2).all(|pair| (pair[1] - pair[0]) as usize == first.len());
    repeats.then(|| {
        let keys = Int8Array::from_value(0, strings.len());
        Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(vec![first])))) as ArrayRef
    })
}

/// A row group that is being written.
#[derive(Debug)]
pub(crate) struct RowGroup {
    /// A writer for each column. No table has a nested one.
    columns: Vec<ArrowColumnWriter>,
    pub(crate) rows: usize,
}

impl RowGroup {
    pub(crate) fn new(columns: Vec<ArrowColumnWriter>) -> Self {
        Self { columns, rows: 0 }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.memory_size() + COMPRESSOR_BYTES).sum()
    }

    /// Appends `rows`.
    pub(crate) async fn add(self, rows: Arc<[RecordBatch]>) -> Result<Self> {
        let count = self.rows + rows.iter().map(RecordBatch::num_rows).sum::<usize>();
        Ok(Self { columns: self.encode(rows, Ok).await?, rows: count })
    }

    /// Appends the last `rows`, and gives the columns as they go in the file.
    pub(crate) async fn end(self, rows: Arc<[RecordBatch]>) -> Result<Vec<ArrowColumnChunk>> {
        self.encode(rows, ArrowColumnWriter::close).await
    }

    async fn encode<T: Send + 'static>(
        self,
        rows: Arc<[RecordBatch]>,
        then: fn(ArrowColumnWriter) -> Result<T, ParquetError>,
    ) -> Result<Vec<T>> {
        let size = |place| -> usize {
            rows.iter().map(|batch| batch.column(place).get_buffer_memory_size()).sum()
        };
        let threads = (0..self.columns.len()).map(size).sum::<usize>() / BYTES_PER_THREAD;
        // The largest first, so that the threads end at about the same time.
        let mut queue: Vec<_> = self.columns.into_iter().enumerate().collect();
        queue.sort_by_cached_key(|(place, _)| Reverse(size(*place)));
        let queue = Arc::new(Mutex::new(queue.into_iter()));

        let thread = |_| {
            let (queue, rows) = (queue.clone(), rows.clone());
            let next = move || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            let column = move |(place, mut writer): (usize, ArrowColumnWriter)| {
                for batch in rows.iter() {
                    let field = batch.schema_ref().field(place);
                    let constant = if_constant(batch.column(place));
                    for leaf in
                        compute_leaves(field, constant.as_ref().unwrap_or(batch.column(place)))?
                    {
                        writer.write(&leaf)?;
                    }
                }
                Ok((place, then(writer)?))
            };
            blocking(move || {
                let done = std::iter::from_fn(next).map(column);
                done.collect::<Result<Vec<_>, ParquetError>>().map_err(Error::internal)
            })
        };
        let done = try_join_all((0..threads.clamp(1, cores())).map(thread)).await?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_unstable_by_key(|(place, _)| *place);
        Ok(done.into_iter().map(|(_, column)| column).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_constant_only_if_every_string_is_the_same() {
        let is_constant = |odd: [Option<&str>; 2]| {
            let strings = [Some("skipped")].into_iter().chain([Some("ab"); 99]).chain(odd);
            let column: ArrayRef = Arc::new(StringArray::from_iter(strings));
            if_constant(&column.slice(1, 101)).is_some()
        };
        assert!(is_constant([Some("ab"), Some("ab")]));
        for odd in [[Some("ab"), Some("ac")], [Some("a"), Some("bab")], [Some("ab"), None]] {
            assert!(!is_constant(odd), "{odd:?}");
        }
    }
}
