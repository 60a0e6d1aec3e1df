//! The few rows that a small delivery stages, as one Arrow IPC stream and the XXH3 of that.
//!
//! They will soon be written again with others, and making them Parquet would be most of the work.
//! The file has the partition columns too, so it is one request however many partitions it touches.

use arrow::{
    array::RecordBatch,
    datatypes::SchemaRef,
    error::ArrowError,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use bytes::Bytes;
use weir_lake::{Error, Path, Result, Store, keys};
use xxhash_rust::xxh3::xxh3_64;

use crate::{DataFile, Part, Partition, read::conform, stats::Gatherer};

/// A writer that has had more than either makes Parquet. Loose files are read whole, many at once.
pub(crate) const MOST_ROWS: usize = 2_048;
pub(crate) const MOST_BYTES: usize = 1 << 20;

pub(crate) const EXTENSION: &str = "arrow";

/// Writes `rows` beside `folder`, with statistics of the `bounded` columns.
pub(crate) async fn write(
    store: &Store,
    folder: &Path,
    stem: &str,
    rows: &RecordBatch,
    bounded: &[&str],
) -> Result<DataFile> {
    let bounded: Result<Vec<_>, _> =
        bounded.iter().map(|it| rows.schema_ref().index_of(it)).collect();
    let bounded = bounded.and_then(|places| rows.project(&places)).map_err(Error::internal)?;
    let mut upload = store.upload(keys::beside(folder, &format!("{stem}.{EXTENSION}")));
    upload.write(encode(rows).map_err(Error::internal)?).await?;
    Ok(DataFile {
        stored: upload.finish().await?,
        rows: rows.num_rows() as u64,
        partition: Partition::new(),
        stats: Gatherer::of(&bounded).map_err(Error::internal)?,
        index: None,
    })
}

fn encode(rows: &RecordBatch) -> Result<Bytes, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(rows)?;
    let mut bytes = writer.into_inner()?;
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    Ok(bytes.into())
}

impl Part {
    /// The rows of a loose file that has these `bytes`, with the columns of `schema`.
    pub fn decode(&self, bytes: &[u8], schema: &SchemaRef) -> Result<RecordBatch> {
        let rows = conform(&decode(&self.key, bytes)?, schema, &self.partition);
        rows.map_err(|cause| Error::damaged(&self.key, cause))
    }
}

/// The rows that the file `key` holds, if these `bytes` are as they were written.
pub(crate) fn decode(key: &Path, bytes: &[u8]) -> Result<RecordBatch> {
    let is_intact = |(stream, sum): &(&[u8], &[u8; 8])| xxh3_64(stream).to_le_bytes() == **sum;
    let whole = bytes.split_last_chunk().filter(is_intact);
    let (stream, _) = whole.ok_or_else(|| Error::damaged(key, "it does not match its checksum"))?;
    let rows = StreamReader::try_new(stream, None).and_then(|mut it| it.next().transpose());
    let rows = rows.map_err(|cause| Error::damaged(key, cause))?;
    rows.ok_or_else(|| Error::damaged(key, "it has no rows"))
}
