//! Finds the records of a numbered log that mention a key, without reading the others.
//!
//! A segment is a Parquet file of (hash of a key, number of a record), sorted. It covers 16
//! records, or 64, 256 and so on, so the length of the log alone says which segments there
//! are. None is ever changed or deleted, and one that is missing or damaged is worked out from
//! those below it.

use std::{
    collections::BTreeSet,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt64Array},
    datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type},
};
use bytes::Bytes;
use futures::{TryStreamExt, future::BoxFuture};
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    basic::Compression,
    file::{metadata::RowGroupMetaData, properties::WriterProperties, statistics::Statistics},
};
use quick_cache::sync::Cache;
use weir_store::{BoxError, Error, Lake, Path, Result, Store, computing, each, keys};
use weir_table::{Part, Partition};

/// How many records the smallest segment covers, and how many segments make a larger one.
const SMALLEST: u64 = 16;
const FAN_OUT: u64 = 4;
const LARGEST: u64 = 16 << 12;
/// A segment is read this many pairs at a time.
const BLOCK_PAIRS: usize = 64 << 10;

type Pair = (u64, u64);

/// The records from `first` on, which is one more than a multiple of `length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Span {
    first: u64,
    length: u64,
}

impl Span {
    /// The fewest that cover the records from 1 to `end`.
    fn covering(end: u64) -> Vec<Self> {
        let (mut spans, mut first, mut length) = (Vec::new(), 1, LARGEST);
        while first <= end {
            if first + length - 1 <= end {
                spans.push(Self { first, length });
                first += length;
            } else {
                length = Self::shorter(length);
            }
        }
        spans
    }

    fn shorter(length: u64) -> u64 {
        if length == SMALLEST { 1 } else { length / FAN_OUT }
    }

    fn parts(self) -> Vec<Self> {
        let length = Self::shorter(self.length);
        (0..self.length / length).map(|n| Self { first: self.first + n * length, length }).collect()
    }
}

/// What is indexed.
pub trait Log: Sync {
    /// The hashes of the keys that record `n` mentions.
    fn keys(&self, n: u64) -> impl Future<Output = Result<Vec<u64>>> + Send;
}

/// A segment, or one block of it.
#[derive(Clone, Debug)]
enum Piece {
    Pairs(Arc<[Pair]>),
    /// A stored segment, by the least and the greatest hash of each block.
    Stored(Arc<(Part, Vec<RangeInclusive<u64>>)>),
}

#[derive(Clone)]
struct ByBytes;

impl quick_cache::Weighter<(Span, Option<usize>), Piece> for ByBytes {
    fn weight(&self, _: &(Span, Option<usize>), piece: &Piece) -> u64 {
        256 + if let Piece::Pairs(pairs) = piece { size_of_val(&**pairs) as u64 } else { 0 }
    }
}

/// The index of one log.
#[derive(Debug)]
pub struct Index {
    store: Store,
    folder: Path,
    cache: Cache<(Span, Option<usize>), Piece, ByBytes>,
    /// Every segment up to this record is known to be stored.
    written: AtomicU64,
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(
        ["key", "record"].map(|name| Field::new(name, DataType::UInt64, false)).to_vec(),
    ))
}

impl Index {
    /// The index whose segments are in `folder`.
    pub fn new(lake: &Lake, folder: Path) -> Self {
        // With so few items expected there is one shard, which can take the largest block.
        Self {
            store: lake.store().clone(),
            folder,
            cache: Cache::with_weighter(32, lake.memory().step_bytes() as u64 / 8, ByBytes),
            written: AtomicU64::new(0),
        }
    }

    /// For each of `keys`, the records up to `end` that mention it, in order.
    pub async fn find(&self, log: &impl Log, end: u64, keys: &[u64]) -> Result<Vec<Vec<u64>>> {
        let mut found = vec![Vec::new(); keys.len()];
        let spans = if keys.is_empty() { Vec::new() } else { Span::covering(end) };
        for hits in each(spans, |span| self.search(log, span, keys)).await? {
            hits.into_iter().for_each(|(place, record)| found[place].push(record));
        }
        Ok(found)
    }

    async fn search(&self, log: &impl Log, span: Span, keys: &[u64]) -> Result<Vec<(usize, u64)>> {
        let mut hits = Vec::new();
        let wanted = |bounds: &RangeInclusive<u64>| keys.iter().any(|key| bounds.contains(key));
        for pairs in self.blocks(log, span, &wanted).await? {
            for (place, key) in keys.iter().enumerate() {
                let alike = pairs[pairs.partition_point(|(other, _)| other < key)..].iter();
                hits.extend(alike.take_while(|(other, _)| other == key).map(|(_, n)| (place, *n)));
            }
        }
        Ok(hits)
    }

    /// The blocks of a segment that are `wanted`.
    async fn blocks(
        &self,
        log: &impl Log,
        span: Span,
        wanted: &(dyn Fn(&RangeInclusive<u64>) -> bool + Sync),
    ) -> Result<Vec<Arc<[Pair]>>> {
        let stored = async {
            let segment = match self.cache.get(&(span, None)) {
                None if span.length > 1 => self.open(span).await?,
                cached => cached,
            };
            let Some(Piece::Stored(stored)) = &segment else {
                return Ok(segment.and_then(|it| {
                    if let Piece::Pairs(pairs) = it { Some(vec![pairs]) } else { None }
                }));
            };
            let (part, bounds) = &**stored;
            let blocks: Vec<usize> =
                (0..bounds.len()).filter(|block| wanted(&bounds[*block])).collect();
            each(blocks, |block| self.block(span, part, block)).await.map(Some)
        };
        match stored.await {
            Ok(Some(blocks)) => return Ok(blocks),
            Ok(None) | Err(Error::Missing { .. }) => {}
            Err(error @ Error::Damaged { .. }) => tracing::warn!(%error, "passing over an index"),
            Err(error) => return Err(error),
        }
        let pairs = self.work_out(log, span).await?;
        self.cache.insert((span, None), Piece::Pairs(pairs.clone()));
        Ok(vec![pairs])
    }

    fn key(&self, span: Span) -> Path {
        keys::segment(&self.folder, span.first, span.first + span.length - 1)
    }

    async fn open(&self, span: Span) -> Result<Option<Piece>> {
        let Some(object) = self.store.head(&self.key(span)).await? else { return Ok(None) };
        let part = Part::new(object.location, object.size, Partition::new());
        let bounds = |group: &RowGroupMetaData| match group.column(0).statistics()? {
            Statistics::Int64(it) => {
                Some(it.min_opt()?.cast_unsigned()..=it.max_opt()?.cast_unsigned())
            }
            _ => None,
        };
        let bounds =
            part.footer(&self.store).await?.row_groups().iter().map(bounds).collect::<Option<_>>();
        let bounds = bounds.ok_or_else(|| Error::damaged(&part.key, "it has no statistics"))?;
        let piece = Piece::Stored(Arc::new((part, bounds)));
        self.cache.insert((span, None), piece.clone());
        Ok(Some(piece))
    }

    async fn block(&self, span: Span, part: &Part, block: usize) -> Result<Arc<[Pair]>> {
        if let Some(Piece::Pairs(pairs)) = self.cache.get(&(span, Some(block))) {
            return Ok(pairs);
        }
        let (mut batches, mut pairs) =
            (part.read_group(&self.store, &schema(), block).await?, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            pairs.extend(pairs_in(&batch));
        }
        let pairs = Arc::<[Pair]>::from(pairs);
        self.cache.insert((span, Some(block)), Piece::Pairs(pairs.clone()));
        Ok(pairs)
    }

    fn work_out<'a>(&'a self, log: &'a impl Log, span: Span) -> BoxFuture<'a, Result<Arc<[Pair]>>> {
        Box::pin(async move {
            let mut pairs: Vec<Pair> = if span.length == 1 {
                log.keys(span.first).await?.into_iter().map(|key| (key, span.first)).collect()
            } else {
                let parts = each(span.parts(), |part| self.blocks(log, part, &|_| true)).await?;
                parts.concat().concat()
            };
            pairs.sort();
            pairs.dedup();
            Ok(pairs.into())
        })
    }

    /// The stored segments up to `end` that do not hold what the log says.
    pub async fn wrong(&self, log: &impl Log, end: u64) -> Result<Vec<Path>> {
        let mut wrong = Vec::new();
        for span in Span::covering(end).into_iter().filter(|span| span.length > 1) {
            let Some(stored) = self.store.get(&self.key(span)).await? else { continue };
            let records = span.first..span.first + span.length;
            let keys = records.clone().zip(each(records, |n| log.keys(n)).await?);
            let pairs: BTreeSet<Pair> =
                keys.flat_map(|(n, keys)| keys.into_iter().map(move |key| (key, n))).collect();
            if decode(stored.bytes).ok() != Some(Vec::from_iter(pairs)) {
                wrong.push(self.key(span));
            }
        }
        Ok(wrong)
    }

    /// Stores the segments up to `end` that are missing, and says whether any were.
    pub async fn write(&self, log: &impl Log, end: u64) -> Result<bool> {
        let written = self.written.load(Ordering::Relaxed);
        let is_new = |span: &Span| span.length > 1 && span.first + span.length - 1 > written;
        let mut has_written = false;
        for span in Span::covering(end).into_iter().filter(is_new) {
            if self.store.head(&self.key(span)).await?.is_none() {
                let pairs = self.work_out(log, span).await?;
                let bytes = computing(move || encode(&pairs).map_err(Error::Internal)).await?;
                self.store.create(&self.key(span), bytes).await?;
                has_written = true;
            }
        }
        self.written.fetch_max(end, Ordering::Relaxed);
        Ok(has_written)
    }
}

fn encode(pairs: &[Pair]) -> Result<Bytes, BoxError> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_dictionary_enabled(false)
        .set_max_row_group_row_count(Some(BLOCK_PAIRS));
    let (keys, records): (Vec<u64>, Vec<u64>) = pairs.iter().copied().unzip();
    let columns = [keys, records].map(|values| Arc::new(UInt64Array::from(values)) as ArrayRef);
    let mut writer = ArrowWriter::try_new(Vec::new(), schema(), Some(properties.build()))?;
    writer.write(&RecordBatch::try_new(schema(), columns.into())?)?;
    Ok(writer.into_inner()?.into())
}

fn pairs_in(batch: &RecordBatch) -> impl Iterator<Item = Pair> {
    let [keys, records] =
        [0, 1].map(|place| batch.column(place).as_primitive::<UInt64Type>().values());
    keys.iter().copied().zip(records.iter().copied())
}

fn decode(parquet: Bytes) -> Result<Vec<Pair>, BoxError> {
    let mut pairs = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(parquet)?.build()? {
        pairs.extend(pairs_in(&batch?.with_schema(schema())?));
    }
    Ok(pairs)
}
