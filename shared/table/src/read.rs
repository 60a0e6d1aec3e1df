//! Reads one file as rows of its table.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use arrow::{
    array::{RecordBatch, RecordBatchOptions, UInt32Array},
    compute::{cast, take_record_batch},
    datatypes::{FieldRef, SchemaRef},
    error::ArrowError,
};
use bytes::Bytes;
use futures::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use parquet::{
    arrow::{
        ParquetRecordBatchStreamBuilder, ProjectionMask,
        arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReader, RowSelection},
        async_reader::{AsyncFileReader, ParquetRecordBatchStream},
    },
    errors::ParquetError,
    file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader},
};
use roaring::RoaringBitmap;
use weir_store::{CONCURRENT_REQUESTS, Error, Path, Result, Store, ahead, computing, each};

use crate::{Partition, loose, partition};

const BATCH_ROWS: usize = 8192;

/// The first request reads this much of a file's end: its footer, or all of a small file.
const TAIL_BYTES: u64 = 256 << 10;

/// Loose files that lie together are fetched about this many bytes at a time.
const PACKED_BYTES: u64 = 2 << 20;

/// A file to read.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// Where it is.
    pub key: Path,
    /// Where it begins there, if it is loose.
    pub offset: u64,
    /// Its length.
    pub size_bytes: u64,
    /// The values of the partition columns, which are not in the file.
    pub partition: Partition,
    /// The rows of a loose file, once it is held.
    held: Option<RecordBatch>,
    /// The places of the rows that a deletion vector takes out of it.
    pub deleted: Option<Arc<RoaringBitmap>>,
}

impl Part {
    /// The file `key`, whose rows all have the values in `partition`.
    pub fn new(key: Path, size_bytes: u64, partition: Partition) -> Self {
        Self { key, size_bytes, partition, offset: 0, held: None, deleted: None }
    }

    /// The same file, without just the rows that are `deleted`.
    #[must_use]
    pub fn without(self, deleted: Option<Arc<RoaringBitmap>>) -> Self {
        Self { deleted, ..self }
    }

    /// Those of the `rows` that the file stores which are not deleted, if any is.
    pub fn undeleted(&self, rows: usize) -> Option<RowSelection> {
        let deleted = self.deleted.as_ref()?.iter().map(|place| place as usize);
        let starts = [0].into_iter().chain(deleted.clone().map(|place| place + 1));
        let kept = starts.zip(deleted.chain([rows])).map(|(start, end)| start..end);
        Some(RowSelection::from_consecutive_ranges(kept.filter(|it| !it.is_empty()), rows))
    }

    /// The same, for a loose file that begins at `offset` of its object.
    #[must_use]
    pub fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Which bytes of its object it is.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.size_bytes
    }

    /// Whether it is a few staged rows that are not Parquet, so that no table may take it as it is.
    pub fn is_loose(&self) -> bool {
        self.key.extension() == Some(loose::EXTENSION)
    }

    /// Fetches loose files now, and keeps them for all the reads that follow. Those that lie
    /// together take one request.
    pub async fn hold(store: &Store, parts: Vec<&mut Self>) -> Result<()> {
        let mut packs = BTreeMap::<Path, Vec<&mut Self>>::new();
        for part in parts.into_iter().filter(|part| part.is_loose() && part.held.is_none()) {
            packs.entry(part.key.clone()).or_default().push(part);
        }
        let ranges =
            |parts: &[&mut Self]| parts.iter().map(|part| part.range()).collect::<Vec<_>>();
        let wanted: Vec<_> =
            packs.iter().map(|(key, parts)| (key.clone(), ranges(parts))).collect();
        let found =
            each(wanted, |(key, ranges)| async move { store.ranges(&key, &ranges).await }).await?;
        for (part, bytes) in packs.into_values().flatten().zip(found.into_iter().flatten()) {
            part.held = Some(loose::decode(&part.key, &bytes)?);
        }
        Ok(())
    }

    async fn loose_rows(&self, store: &Store) -> Result<RecordBatch> {
        if let Some(rows) = &self.held {
            return Ok(rows.clone());
        }
        loose::decode(&self.key, &store.exact_range(&self.key, self.range()).await?)
    }

    /// Its rows in order, with the columns of `schema`. One that the file lacks reads as null.
    pub async fn read(
        &self,
        store: &Store,
        schema: &SchemaRef,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.read_some(store, schema, None).await
    }

    /// The same for just the rows at `places`, which are sorted and count deleted rows too. Other
    /// pages are not fetched.
    pub async fn read_at(
        &self,
        store: &Store,
        schema: &SchemaRef,
        places: &[u32],
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.read_some(store, schema, Some(places)).await
    }

    /// The same for just one row group of a Parquet file.
    pub async fn read_group(
        &self,
        store: &Store,
        schema: &SchemaRef,
        group: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        Box::pin(self.read_parquet(store, schema, None, Some(group))).await
    }

    async fn read_some(
        &self,
        store: &Store,
        schema: &SchemaRef,
        places: Option<&[u32]>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        if !self.is_loose() {
            return Box::pin(self.read_parquet(store, schema, places.map(selection), None)).await;
        }
        let rows = conform(&self.loose_rows(store).await?, schema, &self.partition);
        let rows = rows.and_then(|rows| match places {
            Some(places) => take_record_batch(&rows, &UInt32Array::from(places.to_vec())),
            None => Ok(rows),
        });
        Ok(stream::iter([rows.map_err(|cause| Error::damaged(&self.key, cause))]).boxed())
    }

    async fn read_parquet(
        &self,
        store: &Store,
        schema: &SchemaRef,
        rows: Option<RowSelection>,
        group: Option<usize>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut source = self.source(store).await?;
        let is_large = source.tail_start > 0;
        source.finds_pages = is_large && rows.is_some();
        let mut builder = ParquetRecordBatchStreamBuilder::new(source)
            .await
            .map_err(|cause| self.failure(cause))?;
        let wanted =
            schema.fields().iter().filter_map(|field| builder.schema().index_of(field.name()).ok());
        let mask = ProjectionMask::roots(builder.parquet_schema(), wanted);
        let stored_rows = builder.metadata().file_metadata().num_rows() as usize;
        if let Some(rows) = rows.or_else(|| self.undeleted(stored_rows)) {
            builder = builder.with_row_selection(rows);
        }
        if let Some(group) = group {
            builder = builder.with_row_groups(vec![group]);
        }
        let groups = builder
            .with_projection(mask)
            .with_batch_size(BATCH_ROWS)
            .build()
            .map_err(|cause| self.failure(cause))?;
        let decoder =
            Decoder { part: self.clone(), schema: schema.clone(), groups, group: None, is_large };
        Ok(stream::try_unfold(Box::new(decoder), Decoder::next).boxed())
    }

    async fn source(&self, store: &Store) -> Result<Source> {
        let tail_start = self.size_bytes.saturating_sub(TAIL_BYTES);
        let tail = store.exact_range(&self.key, tail_start..self.size_bytes).await?;
        Ok(Source {
            store: store.clone(),
            part: self.clone(),
            tail_start,
            tail,
            finds_pages: false,
        })
    }

    /// Its Parquet metadata.
    pub async fn footer(&self, store: &Store) -> Result<Arc<ParquetMetaData>> {
        self.source(store).await?.get_metadata(None).await.map_err(|cause| self.failure(cause))
    }

    /// The same with what it says of each page.
    pub(crate) async fn footer_with_pages(&self, store: &Store) -> Result<ParquetMetaData> {
        let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
        let footer = reader.load_and_finish(&mut self.source(store).await?, self.size_bytes).await;
        footer.map_err(|cause| self.failure(cause))
    }

    /// Tells an outage, which travels through the decoder, from a damaged file.
    fn failure(&self, cause: ParquetError) -> Error {
        match cause {
            ParquetError::External(cause) => {
                cause.downcast().map_or_else(|other| Error::damaged(&self.key, other), |ours| *ours)
            }
            other => Error::damaged(&self.key, other),
        }
    }
}

fn selection(places: &[u32]) -> RowSelection {
    let runs = places.chunk_by(|place, next| place + 1 == *next);
    let runs = runs.map(|run| run[0] as usize..run[0] as usize + run.len());
    RowSelection::from_consecutive_ranges(runs, places.last().map_or(0, |last| *last as usize + 1))
}

struct Decoder {
    part: Part,
    schema: SchemaRef,
    groups: ParquetRecordBatchStream<Source>,
    group: Option<ParquetRecordBatchReader>,
    /// Whether decoding takes long enough to be worth another thread.
    is_large: bool,
}

impl Decoder {
    async fn next(mut self: Box<Self>) -> Result<Option<(RecordBatch, Box<Self>)>> {
        loop {
            let batch;
            (batch, self) = match self.is_large && self.group.is_some() {
                true => computing(move || Ok((self.decode(), self))).await?,
                false => (self.decode(), self),
            };
            if let Some(batch) = batch {
                return Ok(Some((batch.map_err(|it| Error::damaged(&self.part.key, it))?, self)));
            }
            // Lets go of the last group's bytes before it fetches more.
            self.group = None;
            self.group = self.groups.next_row_group().await.map_err(|it| self.part.failure(it))?;
            if self.group.is_none() {
                return Ok(None);
            }
        }
    }

    fn decode(&mut self) -> Option<Result<RecordBatch, ArrowError>> {
        let batch = self.group.as_mut()?.next()?;
        Some(batch.and_then(|batch| conform(&batch, &self.schema, &self.part.partition)))
    }
}

/// The rows of `parts` in order, each batch with the place of its part. Files are opened ahead.
pub fn read_parts(
    store: &Store,
    parts: Vec<Part>,
    schema: &SchemaRef,
) -> BoxStream<'static, Result<(usize, RecordBatch)>> {
    let (store, schema) = (store.clone(), schema.clone());
    let mut groups = Vec::<Vec<(usize, Part)>>::new();
    for (place, part) in parts.into_iter().enumerate() {
        let has_room = |group: &&mut Vec<(usize, Part)>| {
            let bytes: u64 = group.iter().map(|(_, part)| part.size_bytes).sum();
            part.is_loose() && group[0].1.key == part.key && bytes < PACKED_BYTES
        };
        match groups.last_mut().filter(has_room) {
            Some(group) => group.push((place, part)),
            None => groups.push(vec![(place, part)]),
        }
    }
    let open = move |mut group: Vec<(usize, Part)>| {
        let (store, schema) = (store.clone(), schema.clone());
        async move {
            Part::hold(&store, group.iter_mut().map(|(_, part)| part).collect()).await?;
            let mut streams = Vec::new();
            for (place, part) in group {
                streams.push(part.read(&store, &schema).await?.map_ok(move |batch| (place, batch)));
            }
            Ok::<_, Error>(stream::iter(streams).flatten())
        }
    };
    ahead(CONCURRENT_REQUESTS, groups.into_iter().map(open)).try_flatten().boxed()
}

/// `batch` with the columns of `schema`, taking those it lacks from `constants`, or else null.
pub fn conform(
    batch: &RecordBatch,
    schema: &SchemaRef,
    constants: &Partition,
) -> Result<RecordBatch, ArrowError> {
    let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
        // In Parquet, the parts of a nested type are labelled with their ids.
        Some(column) if column.data_type().is_nested() => cast(column, field.data_type()),
        Some(column) => Ok(column.clone()),
        None => partition::repeated(
            field,
            constants.get(field.name()).and_then(Option::as_deref),
            batch.num_rows(),
        ),
    };
    let columns = schema.fields().iter().map(column).collect::<Result<_, _>>()?;
    RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )
}

struct Source {
    store: Store,
    part: Part,
    tail_start: u64,
    tail: Bytes,
    /// Whether to read where each page lies.
    finds_pages: bool,
}

impl AsyncFileReader for Source {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, parquet::errors::Result<Bytes>> {
        self.get_byte_ranges(vec![range]).map_ok(|mut parts| parts.remove(0)).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, parquet::errors::Result<Vec<Bytes>>> {
        Box::pin(async move {
            if ranges
                .iter()
                .any(|range| range.start > range.end || range.end > self.part.size_bytes)
            {
                return Err(ParquetError::EOF("its footer points outside the file".into()));
            }
            if ranges.iter().all(|range| range.start >= self.tail_start) {
                let offset = |at| (at - self.tail_start) as usize;
                return Ok(ranges
                    .iter()
                    .map(|range| self.tail.slice(offset(range.start)..offset(range.end)))
                    .collect());
            }
            self.store
                .ranges(&self.part.key, &ranges)
                .await
                .map_err(|error| ParquetError::External(Box::new(error)))
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, parquet::errors::Result<Arc<ParquetMetaData>>> {
        let size_bytes = self.part.size_bytes;
        let pages =
            if self.finds_pages { PageIndexPolicy::Optional } else { PageIndexPolicy::Skip };
        ParquetMetaDataReader::new()
            .with_offset_index_policy(pages)
            .load_and_finish(self, size_bytes)
            .map_ok(Arc::new)
            .boxed()
    }
}
