//! The few rows that a small delivery stages, as one Arrow IPC stream and the XXH3 of that.
//!
//! They will soon be written again with others, and making them Parquet would be most of the work.
//! The file has the partition columns too, so it is one request however many partitions it touches.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::SchemaRef,
    error::ArrowError,
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use bytes::Bytes;
use weir_store::{Error, Path, Result, Store, Stored, Upload, keys};
use xxhash_rust::xxh3::xxh3_64;

use crate::{DataFile, Part, Partition, read::conform, stats::Gatherer};

/// A writer that has had more than either makes Parquet. Loose files are read whole, many at once.
pub(crate) const MOST_ROWS: usize = 2_048;
pub(crate) const MOST_BYTES: usize = 1 << 20;

pub(crate) const EXTENSION: &str = "arrow";

/// One object that takes the loose files of many writers, so that a batch of small deliveries costs
/// one request. Clones share it. None of its files may be read before [`Pack::finish`].
#[derive(Clone, Debug)]
pub struct Pack {
    key: Path,
    upload: Arc<tokio::sync::Mutex<Option<Upload>>>,
}

impl Pack {
    /// A pack called `name`, beside the staging `folder`.
    pub fn new(store: &Store, folder: &Path, name: &str) -> Self {
        let key = keys::beside(folder, &format!("{name}.{EXTENSION}"));
        Self { upload: Arc::new(Some(store.upload(key.clone())).into()), key }
    }

    /// Adds `rows`, with statistics of the `bounded` columns.
    pub(crate) async fn add(&self, rows: &RecordBatch, bounded: &[&str]) -> Result<DataFile> {
        let bounded: Result<Vec<_>, _> =
            bounded.iter().map(|it| rows.schema_ref().index_of(it)).collect();
        let bounded = bounded.and_then(|places| rows.project(&places)).map_err(Error::internal)?;
        let bytes = encode(rows).map_err(Error::internal)?;
        let (key, size_bytes) = (self.key.clone(), bytes.len() as u64);
        let mut upload = self.upload.lock().await;
        let upload = upload.as_mut().ok_or_else(|| Error::internal("a pack that is finished"))?;
        let offset = upload.size_bytes();
        upload.write(bytes).await?;
        Ok(DataFile {
            // The bytes end in a checksum of their own.
            stored: Stored { key, size_bytes, blake3: String::new(), object_version: None },
            offset,
            rows: rows.num_rows() as u64,
            partition: Partition::new(),
            stats: Gatherer::of(&bounded).map_err(Error::internal)?,
            index: None,
        })
    }

    /// Writes the object, if it has any file.
    pub async fn finish(&self) -> Result<()> {
        match self.upload.lock().await.take() {
            Some(upload) if upload.size_bytes() > 0 => upload.finish().await.map(drop),
            _ => Ok(()),
        }
    }

    /// Gives up.
    pub async fn abandon(&self) {
        if let Some(upload) = self.upload.lock().await.take() {
            upload.abandon().await;
        }
    }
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
