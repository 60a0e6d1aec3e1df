//! One Parquet row group, whose columns are encoded on all cores.

mod dictionary;
mod floats;
mod hybrid;
mod strings;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, sync::Arc};

use arrow::{
    array::AsArray,
    datatypes::{DataType, FieldRef, Schema},
};
use bytes::Bytes;
use futures::future::try_join_all;
use parking_lot::Mutex;
use parquet::{
    arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves},
    basic::{Compression, ZstdLevel},
    column::writer::ColumnCloseResult,
    errors::ParquetError,
    file::{
        metadata::KeyValue,
        properties::WriterProperties,
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
};
use weir_dataset::system;
use weir_store::{Error, Result, computing, cores};
use zstd::bulk::Compressor;

use self::strings::StringWriter;
use crate::picked::Picked;

pub(crate) use self::floats::name_older_order;

/// Fewer bytes than this are not worth a second thread.
const BYTES_PER_THREAD: usize = 512 << 10;

/// About what a column's compressor holds, which its writer does not count.
const COMPRESSOR_BYTES: usize = 1 << 20;

/// Spark takes a file without this note for one in the calendar of Spark 2, and so refuses its
/// dates before 1582 and its times before 1900.
pub(crate) fn calendar_note() -> KeyValue {
    KeyValue::new("org.apache.spark.version".to_owned(), "3.5.0".to_owned())
}

/// The fastest that still codes single bytes, which halves an id in hexadecimal.
fn level() -> ZstdLevel {
    ZstdLevel::default()
}

/// How files of `schema` are written. No two rows have the same values in the `key` columns.
pub(crate) fn properties(schema: &Schema, key: &[String], page_rows: usize) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_data_page_row_count_limit(page_rows)
        .set_compression(Compression::ZSTD(level()))
        .set_key_value_metadata(Some(vec![calendar_note()]));
    if let [only] = key {
        properties = properties.set_column_dictionary_enabled(only.as_str().into(), false);
    }
    // Row numbers, times and amounts have too many values for a dictionary to pay. They are left
    // plain, as readers of Parquet's first version refuse its other encodings.
    let is_dense = |field: &&FieldRef| match field.data_type() {
        DataType::Int64 => field.name() == system::ROW,
        DataType::Decimal128(digits, _) => (2..=18).contains(digits),
        other => matches!(other, DataType::Timestamp(..)),
    };
    for name in schema.fields().iter().filter(is_dense).map(|field| field.name().as_str()) {
        properties = properties.set_column_dictionary_enabled(name.into(), false);
    }
    properties.build()
}

/// A column that is being written.
#[derive(Debug)]
enum Column {
    Strings(Box<StringWriter>),
    /// One writer for each leaf.
    Other(Vec<ArrowColumnWriter>),
}

/// A leaf as it goes in the file.
pub(crate) enum Chunk {
    /// Its pages, with a footer that counts from their start.
    Pages(Bytes, Box<ColumnCloseResult>),
    Other(Box<ArrowColumnChunk>),
}

impl Column {
    fn write(&mut self, rows: &Picked, place: usize, zstd: &mut Compressor) -> Encoded<()> {
        match self {
            Self::Strings(writer) => {
                writer.write(rows.among.column(place).as_string(), rows.places(), zstd)
            }
            Self::Other(writers) => {
                let field = rows.among.schema_ref().field(place);
                let leaves = compute_leaves(field, &rows.column(place)?)?;
                writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))
            }
        }
    }

    fn close(self, zstd: &mut Compressor) -> Encoded<Vec<Chunk>> {
        let close = |writer: ArrowColumnWriter| {
            let mut chunk = writer.close()?;
            floats::widen_bounds(chunk.close_mut())?;
            Ok(Chunk::Other(chunk.into()))
        };
        match self {
            Self::Strings(writer) => {
                writer.close(zstd).map(|(pages, close)| vec![Chunk::Pages(pages, close.into())])
            }
            Self::Other(writers) => writers.into_iter().map(close).collect(),
        }
    }
}

impl Chunk {
    pub(crate) fn size_bytes(&self) -> usize {
        match self {
            Self::Pages(pages, _) => pages.len(),
            Self::Other(chunk) => chunk.close().bytes_written as usize,
        }
    }

    pub(crate) fn append_to(self, group: &mut SerializedRowGroupWriter<Vec<u8>>) -> Encoded<()> {
        match self {
            Self::Pages(pages, close) => group.append_column(&pages, *close),
            Self::Other(chunk) => chunk.append_to_row_group(group),
        }
    }
}

type Encoded<T> = Result<T, ParquetError>;

/// A row group that is being written.
#[derive(Debug)]
pub(crate) struct RowGroup {
    columns: Vec<Column>,
    pub(crate) rows: usize,
}

impl RowGroup {
    /// The next one of `file`, given the library's writer for each column of `schema`.
    pub(crate) fn new(
        file: &SerializedFileWriter<Vec<u8>>,
        schema: &Schema,
        writers: Vec<ArrowColumnWriter>,
    ) -> Self {
        let (leaves, mut columns) = (file.schema_descr(), Vec::new());
        for (leaf, writer) in writers.into_iter().enumerate() {
            let place = leaves.get_column_root_idx(leaf);
            if let Some(Column::Other(siblings)) = columns.get_mut(place) {
                siblings.push(writer);
            } else if *schema.field(place).data_type() == DataType::Utf8 {
                let column = leaves.column(leaf);
                let has_dictionary = file.properties().dictionary_enabled(column.path());
                let page_rows = file.properties().data_page_row_count_limit();
                let writer = StringWriter::new(column, has_dictionary, page_rows);
                columns.push(Column::Strings(writer.into()));
            } else {
                columns.push(Column::Other(vec![writer]));
            }
        }
        Self { columns, rows: 0 }
    }

    /// The same with only the columns at these `places`.
    pub(crate) fn only(self, places: &[usize]) -> Self {
        let columns = self.columns.into_iter().enumerate().filter(|(at, _)| places.contains(at));
        Self { columns: columns.map(|(_, column)| column).collect(), ..self }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        let held = |column: &Column| match column {
            Column::Strings(writer) => writer.held_bytes(),
            Column::Other(writers) => {
                writers.iter().map(|it| it.memory_size() + COMPRESSOR_BYTES).sum()
            }
        };
        self.columns.iter().map(held).sum()
    }

    /// Appends `rows`.
    pub(crate) async fn add(self, rows: Arc<[Picked]>) -> Result<Self> {
        let count = self.rows + rows.iter().map(Picked::len).sum::<usize>();
        Ok(Self { columns: self.encode(rows, |column, _| Ok(column)).await?, rows: count })
    }

    /// Appends the last `rows`, and gives the columns as they go in the file.
    pub(crate) async fn end(self, rows: Arc<[Picked]>) -> Result<Vec<Chunk>> {
        Ok(self.encode(rows, Column::close).await?.into_iter().flatten().collect())
    }

    async fn encode<T: Send + 'static>(
        self,
        rows: Arc<[Picked]>,
        then: fn(Column, &mut Compressor) -> Encoded<T>,
    ) -> Result<Vec<T>> {
        let size = |place| -> usize { rows.iter().map(|rows| rows.bytes_in(place)).sum() };
        let threads = (0..self.columns.len()).map(size).sum::<usize>() / BYTES_PER_THREAD;
        // The largest first, so that the threads end at about the same time.
        let mut queue: Vec<_> = self.columns.into_iter().enumerate().collect();
        queue.sort_by_cached_key(|(place, _)| Reverse(size(*place)));
        let queue = Arc::new(Mutex::new(queue.into_iter()));

        let thread = |_| {
            let (queue, rows) = (queue.clone(), rows.clone());
            let next = move || queue.lock().next();
            let work = move || {
                let (mut zstd, mut done) =
                    (Compressor::new(level().compression_level())?, Vec::new());
                while let Some((place, mut column)) = next() {
                    rows.iter().try_for_each(|rows| column.write(rows, place, &mut zstd))?;
                    done.push((place, then(column, &mut zstd)?));
                }
                Ok::<_, ParquetError>(done)
            };
            computing(move || work().map_err(Error::internal))
        };
        let done = try_join_all((0..threads.clamp(1, cores())).map(thread)).await?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_unstable_by_key(|(place, _)| *place);
        Ok(done.into_iter().map(|(_, column)| column).collect())
    }
}
