//! One Parquet row group, whose columns are encoded on all cores.

use std::{
    cmp::Reverse,
    sync::{Arc, Mutex, PoisonError},
};

use arrow::{
    array::{Array, RecordBatch},
    datatypes::{DataType, Schema},
};
use futures::future::try_join_all;
use parquet::{
    arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves},
    basic::{Compression, Encoding, ZstdLevel},
    errors::ParquetError,
    file::properties::WriterProperties,
};
use weir_dataset::system;
use weir_lake::{Error, Result, blocking, cores};

/// Fewer bytes than this are not worth a second thread.
const BYTES_PER_THREAD: usize = 512 << 10;

/// About what a column's compressor holds, which its writer does not count.
const COMPRESSOR_BYTES: usize = 1 << 20;

/// How files of `schema` are written. No two rows have the same values in the `key` columns.
pub(crate) fn properties(schema: &Schema, key: &[String]) -> WriterProperties {
    let mut properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    if let [only] = key {
        properties = properties.set_column_dictionary_enabled(only.as_str().into(), false);
    }
    // Row numbers count up, and so take next to no room as differences.
    if schema.field_with_name(system::ROW).is_ok_and(|row| *row.data_type() == DataType::Int64) {
        properties = properties
            .set_column_dictionary_enabled(system::ROW.into(), false)
            .set_column_encoding(system::ROW.into(), Encoding::DELTA_BINARY_PACKED);
    }
    properties.build()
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
                    for leaf in compute_leaves(field, batch.column(place))? {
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
