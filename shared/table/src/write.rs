//! Rows to partitioned zstd Parquet, in memory that does not grow with their number.

use std::collections::BTreeMap;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::{Compression, ZstdLevel},
    file::properties::WriterProperties,
};
use serde::{Deserialize, Serialize};
use weir_lake::{Error, Path, Result, Store, Stored, Upload, blocking, each, keys};

use crate::{Part, Partition, Stats, partition, stats::Gatherer};

/// Rows wait as Arrow, over all partitions, until there are this many bytes of them.
const WAITING_BYTES: usize = 32 << 20;
/// Unfinished files hold at most this much between them.
const UNFINISHED_BYTES: usize = 64 << 20;
/// About what a file remembers of each column of each row group, for its footer.
const CHUNK_METADATA_BYTES: usize = 1 << 10;
/// A file that has reached this size takes no more rows.
const FILE_BYTES: u64 = 256 << 20;

/// A Parquet file that was written whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    /// Its key, size and checksum.
    #[serde(flatten)]
    pub stored: Stored,
    /// How many rows it holds.
    pub rows: u64,
    /// The values of the partition columns, which are not in the file.
    #[serde(default, skip_serializing_if = "Partition::is_empty")]
    pub partition: Partition,
    pub(crate) stats: String,
}

impl DataFile {
    /// The file, ready to be read.
    pub fn part(&self) -> Part {
        Part {
            key: self.stored.key.clone(),
            size_bytes: self.stored.size_bytes,
            partition: self.partition.clone(),
        }
    }

    /// What is known of its rows without reading them.
    pub fn stats(&self) -> Stats {
        Stats::parse(&self.stats)
    }
}

/// Writes rows as `{folder}/{partition}/{stem}-0000.parquet` and so on, keeping their order.
#[derive(Debug)]
pub struct FileWriter {
    place: Place,
    lanes: BTreeMap<Partition, Lane>,
    waiting_bytes: usize,
    file_bytes: u64,
    finished: Vec<DataFile>,
}

#[derive(Debug)]
struct Place {
    store: Store,
    folder: Path,
    stem: &'static str,
    partition_columns: Vec<String>,
    files: usize,
}

/// The rows of one partition that are not yet in a finished file.
#[derive(Debug, Default)]
struct Lane {
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    file: Option<Box<OpenFile>>,
}

impl FileWriter {
    /// A writer into `folder`, which must be fresh.
    pub fn new(
        store: &Store,
        folder: Path,
        stem: &'static str,
        partition_columns: Vec<String>,
    ) -> Self {
        let place = Place { store: store.clone(), folder, stem, partition_columns, files: 0 };
        Self {
            place,
            lanes: BTreeMap::new(),
            waiting_bytes: 0,
            file_bytes: FILE_BYTES,
            finished: Vec::new(),
        }
    }

    /// The same writer, whose files take rows until they have this size.
    #[must_use]
    pub fn with_file_bytes(self, file_bytes: u64) -> Self {
        Self { file_bytes, ..self }
    }

    /// How many partitions have had a row.
    pub fn partitions(&self) -> usize {
        self.lanes.len()
    }

    /// Adds rows. Every batch must have the same schema.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        for (partition, rows) in
            partition::split(batch, &self.place.partition_columns).map_err(Error::internal)?
        {
            let (lane, bytes) =
                (self.lanes.entry(partition).or_default(), rows.get_array_memory_size());
            lane.waiting.push(rows);
            lane.waiting_bytes += bytes;
            self.waiting_bytes += bytes;
        }
        while self.waiting_bytes > WAITING_BYTES {
            self.encode_fullest().await?;
        }
        Ok(())
    }

    async fn encode_fullest(&mut self) -> Result<()> {
        if let Some((partition, lane)) =
            self.lanes.iter_mut().max_by_key(|(_, lane)| lane.waiting_bytes)
        {
            self.waiting_bytes -= std::mem::take(&mut lane.waiting_bytes);
            let file = self
                .place
                .file_for(partition, lane)?
                .add(std::mem::take(&mut lane.waiting))
                .await?;
            if file.upload.size_bytes() < self.file_bytes {
                lane.file = Some(file);
            } else {
                self.finished.push(file.finish().await?);
            }
        }
        let held = |lane: &Lane| lane.file.as_ref().map_or(0, |file| file.held_bytes());
        if self.lanes.values().map(held).sum::<usize>() > UNFINISHED_BYTES
            && let Some(file) = self
                .lanes
                .values_mut()
                .max_by_key(|lane| held(lane))
                .and_then(|lane| lane.file.take())
        {
            self.finished.push(file.finish().await?);
        }
        Ok(())
    }

    /// Writes what is left, and gives all the files.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        let mut lanes = self
            .lanes
            .into_iter()
            .filter(|(_, lane)| lane.file.is_some() || !lane.waiting.is_empty())
            .peekable();
        while lanes.peek().is_some() {
            let mut last = Vec::new();
            for (partition, mut lane) in lanes.by_ref().take(weir_lake::CONCURRENT_REQUESTS) {
                last.push((self.place.file_for(&partition, &mut lane)?, lane.waiting));
            }
            self.finished.extend(
                each(last, |(file, rows)| async { file.add(rows).await?.finish().await }).await?,
            );
        }
        Ok(self.finished)
    }

    /// Gives up. Files that are already finished stay, for the janitor.
    pub async fn abandon(self) {
        for file in self.lanes.into_values().filter_map(|lane| lane.file) {
            file.upload.abandon().await;
        }
    }
}

impl Place {
    /// Takes the lane's open file, or begins one for its waiting rows.
    fn file_for(&mut self, partition: &Partition, lane: &mut Lane) -> Result<Box<OpenFile>> {
        if let Some(file) = lane.file.take() {
            return Ok(file);
        }
        let schema =
            lane.waiting.first().ok_or_else(|| Error::internal("a file for no rows"))?.schema();
        let folders = partition::folders(partition, &self.partition_columns);
        let key =
            keys::join(&self.folder, &format!("{folders}{}-{:04}.parquet", self.stem, self.files))?;
        self.files += 1;
        OpenFile::new(self.store.upload(key), partition.clone(), schema).map(Box::new)
    }
}

#[derive(Debug)]
struct OpenFile {
    upload: Upload,
    partition: Partition,
    parquet: ArrowWriter<Vec<u8>>,
    stats: Gatherer,
}

impl OpenFile {
    fn new(upload: Upload, partition: Partition, schema: SchemaRef) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .build();
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let parquet = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)
            .map_err(Error::internal)?;
        Ok(Self { upload, partition, parquet, stats: Gatherer::new(schema) })
    }

    fn held_bytes(&self) -> usize {
        let chunks: usize =
            self.parquet.flushed_row_groups().iter().map(|group| group.num_columns()).sum();
        self.upload.held_bytes() + chunks * CHUNK_METADATA_BYTES
    }

    /// Appends one row group. The column encoders live only meanwhile, so an idle file is small.
    async fn add(mut self: Box<Self>, rows: Vec<RecordBatch>) -> Result<Box<Self>> {
        let mut file = blocking(move || {
            for batch in rows {
                self.stats.add(&batch);
                self.parquet.write(&batch).map_err(Error::internal)?;
            }
            self.parquet.flush().map_err(Error::internal)?;
            Ok(self)
        })
        .await?;
        file.send().await?;
        Ok(file)
    }

    async fn send(&mut self) -> Result<()> {
        self.upload.write(std::mem::take(self.parquet.inner_mut()).into()).await
    }

    async fn finish(mut self: Box<Self>) -> Result<DataFile> {
        self.parquet.finish().map_err(Error::internal)?;
        self.send().await?;
        let (rows, stats) = (self.stats.rows, self.stats.finish().map_err(Error::internal)?);
        Ok(DataFile { stored: self.upload.finish().await?, rows, partition: self.partition, stats })
    }
}
