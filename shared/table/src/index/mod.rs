//! Finds the rows of a file that may have some keys, without reading the file.
//!
//! Random ids defeat min/max statistics, so each large file of a keyed table has an index beside
//! it: the fingerprints of its keys, sorted. Equal keys have equal fingerprints and seldom the
//! other way round, so an index only says which rows to compare. It is derived: where one is
//! missing or damaged, the file's own key columns are read instead.

mod segment;
mod sought;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::{DataType, SchemaRef},
};
use futures::TryStreamExt;
use quick_cache::sync::Cache;
use tokio_util::task::AbortOnDropHandle;
use weir_store::{Error, Memory, Path, Result, Store, Stored, Upload, computing, keys};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::segment::{PLACE_BITS, Segment};
pub use self::sought::Sought;
use crate::{Part, Partition, conform, picked::Picked};

/// A file with fewer rows has no index, as its keys are read about as quickly.
pub const INDEXED_ROWS: u64 = 8_192;

/// The greatest fingerprint.
pub const LAST_FINGERPRINT: u64 = u64::MAX >> PLACE_BITS;

/// A row of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// The fingerprint of its key.
    pub fingerprint: u64,
    /// Its place in the file, from 0.
    pub place: u32,
}

/// A hash of all the columns of each row. Indexes store it, so it must never change.
pub fn hashes(keys: &RecordBatch) -> Result<Vec<u64>> {
    let mut hashes = vec![0; keys.num_rows()];
    for column in keys.columns() {
        match column.data_type() {
            DataType::Utf8 => {
                let strings = column.as_string::<i32>();
                mix(&mut hashes, column, |row| strings.value(row).as_bytes());
            }
            DataType::Binary => {
                let bytes = column.as_binary::<i32>();
                mix(&mut hashes, column, |row| bytes.value(row));
            }
            DataType::Boolean => {
                let bools = column.as_boolean();
                mix(&mut hashes, column, |row| if bools.value(row) { &[1] } else { &[0] });
            }
            other => {
                let width = other.primitive_width();
                let width = width.ok_or_else(|| Error::internal(format!("a key of {other}")))?;
                let data = column.to_data();
                let bytes = &data.buffers()[0][data.offset() * width..];
                mix(&mut hashes, column, |row| &bytes[row * width..][..width]);
            }
        }
    }
    Ok(hashes)
}

/// The entries of rows with these `hashes`, the first of which is at the place `first`.
fn entries_of(hashes: Vec<u64>, first: u32) -> impl Iterator<Item = Entry> {
    let entry = |(hash, place)| Entry { fingerprint: hash >> PLACE_BITS, place };
    hashes.into_iter().zip(first..).map(entry)
}

fn mix<'a>(hashes: &mut [u64], column: &dyn Array, value: impl Fn(usize) -> &'a [u8]) {
    let nulls = column.nulls();
    for (row, hash) in hashes.iter_mut().enumerate() {
        let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
        *hash = xxh3_64_with_seed(if is_null { &[] } else { value(row) }, *hash);
    }
}

impl Part {
    /// The `sought` among the entries of this file of `rows` rows, in no order.
    pub async fn entries(
        &self,
        store: &Store,
        rows: u64,
        key_columns: &SchemaRef,
        sought: &Sought,
    ) -> Result<Vec<Entry>> {
        if rows >= INDEXED_ROWS {
            match self.indexed(store, rows, sought).await {
                Err(error @ (Error::Missing { .. } | Error::Damaged { .. })) => {
                    tracing::debug!(%error, "reading a file's keys, for want of its index");
                }
                found => return found,
            }
        }
        let (mut found, mut first) = (Vec::new(), 0);
        let mut batches = self.read(store, key_columns).await?;
        while let Some(batch) = batches.try_next().await? {
            found.extend(sought.filter(entries_of(hashes(&batch)?, first)));
            first += batch.num_rows() as u32;
        }
        Ok(found)
    }

    async fn indexed(&self, store: &Store, rows: u64, sought: &Sought) -> Result<Vec<Entry>> {
        let (key, mut found) = (keys::index_of(&self.key), Vec::new());
        for segment in Segment::all(rows) {
            found.extend(segment.find(store, &key, sought).await?);
        }
        Ok(found)
    }
}

/// The entries of smaller files, each of which would otherwise cost a request or two.
/// Clones share them.
#[derive(Clone, Debug)]
pub struct IndexCache(pub Arc<Cache<Path, Arc<[Entry]>, ByBytes>>);

/// Weighs what an [`IndexCache`] holds of a file.
#[derive(Clone, Debug)]
pub struct ByBytes;

impl quick_cache::Weighter<Path, Arc<[Entry]>> for ByBytes {
    fn weight(&self, file: &Path, entries: &Arc<[Entry]>) -> u64 {
        (size_of_val(&**entries) + 2 * file.as_ref().len()) as u64
    }
}

impl IndexCache {
    /// One that takes a small part of `memory`.
    pub fn within(memory: &Memory) -> Self {
        Self(Arc::new(Cache::with_weighter(32, memory.step_bytes() as u64 / 16, ByBytes)))
    }
}

/// How the files of one writer are indexed.
#[derive(Debug)]
pub(crate) struct Indexing {
    pub(crate) key_columns: SchemaRef,
    pub(crate) cache: Option<IndexCache>,
}

/// Writes the index of one file.
#[derive(Debug)]
pub(crate) struct IndexWriter {
    upload: Upload,
    /// Where the entries go if the file is too small for an index, and under which key.
    cache: Option<(IndexCache, Path)>,
    key_columns: SchemaRef,
    partition: Partition,
    /// The hashes of the segment that is not yet written.
    hashes: Vec<u64>,
    /// The segment before that, which is sorted while rows go on coming.
    sorting: Option<AbortOnDropHandle<Result<Vec<u8>>>>,
    rows: u64,
}

impl IndexWriter {
    pub(crate) fn new(
        store: &Store,
        file: &Path,
        Indexing { key_columns, cache }: &Indexing,
        partition: &Partition,
    ) -> Self {
        Self {
            upload: store.upload(keys::index_of(file)),
            cache: cache.as_ref().map(|cache| (cache.clone(), file.clone())),
            key_columns: key_columns.clone(),
            partition: partition.clone(),
            hashes: Vec::new(),
            sorting: None,
            rows: 0,
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        let sorted = if self.sorting.is_some() { 2 << PLACE_BITS } else { 0 };
        self.upload.held_bytes() + (self.hashes.capacity() + sorted) * size_of::<u64>()
    }

    pub(crate) async fn add(&mut self, rows: &Picked) -> Result<()> {
        // A key column that is also a partition column is hashed as it will be read.
        let keys = conform(&rows.among, &self.key_columns, &self.partition);
        let hashes = hashes(&keys.map_err(Error::internal)?)?;
        if self.sorting.as_ref().is_some_and(AbortOnDropHandle::is_finished) {
            self.write_sorted().await?;
        }
        for place in rows.places() {
            self.hashes.push(hashes[*place as usize]);
            self.rows += 1;
            if self.hashes.len() == 1 << PLACE_BITS {
                self.end_segment().await?;
            }
        }
        Ok(())
    }

    async fn end_segment(&mut self) -> Result<()> {
        let hashes = std::mem::take(&mut self.hashes);
        let Some(segment) = Segment::all(self.rows).last().filter(|_| !hashes.is_empty()) else {
            return Ok(());
        };
        self.write_sorted().await?;
        let sort = computing(move || Ok(segment.bytes(hashes)));
        self.sorting = Some(AbortOnDropHandle::new(tokio::spawn(sort)));
        Ok(())
    }

    async fn write_sorted(&mut self) -> Result<()> {
        let Some(sorting) = self.sorting.take() else { return Ok(()) };
        self.upload.write(sorting.await.map_err(Error::internal)??.into()).await
    }

    /// Makes the index appear, if the file is large enough to have one.
    pub(crate) async fn finish(mut self) -> Result<Option<Stored>> {
        if self.rows < INDEXED_ROWS {
            if let Some((cache, file)) = self.cache {
                cache.0.insert(file, entries_of(self.hashes, 0).collect());
            }
            return Ok(None);
        }
        self.end_segment().await?;
        self.write_sorted().await?;
        self.upload.finish().await.map(Some)
    }

    pub(crate) async fn abandon(self) {
        self.upload.abandon().await;
    }
}
