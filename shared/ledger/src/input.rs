//! Lets the reader, which blocks, read an object. A large one in bronze is read a few requests ahead.

use std::{collections::VecDeque, io, ops::Range, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use weir_reader::Input;
use weir_store::{Error, Gauge, ObjectMeta, Path, Result, Store};

use crate::bronze::WHOLE_BYTES;

const READS_AHEAD: usize = 2;

/// What is left to hash is fetched this many bytes at a time.
const HASHED_BYTES: u64 = 4 << 20;

type Fetch = (Range<u64>, AbortOnDropHandle<Result<Bytes>>);

#[derive(Debug)]
pub(crate) struct Ranged {
    store: Store,
    key: Path,
    size_bytes: u64,
    gauge: Arc<Gauge>,
    runtime: Handle,
    /// Where the last read ended, and the reads that would follow it.
    ahead: Mutex<(u64, VecDeque<Fetch>)>,
    /// Of the bytes from the start up to the first that has not been read in order.
    hasher: Mutex<blake3::Hasher>,
}

impl Ranged {
    pub(crate) fn new(store: Store, key: Path, size_bytes: u64, gauge: Arc<Gauge>) -> Self {
        let (ahead, hasher) = Default::default();
        Self { store, key, size_bytes, gauge, runtime: Handle::current(), ahead, hasher }
    }

    pub(crate) fn key(&self) -> &Path {
        &self.key
    }

    /// The hash of all its bytes. This blocks.
    pub(crate) fn checksum(&self) -> Result<blake3::Hash> {
        loop {
            let start = self.hasher.lock().count();
            if start == self.size_bytes {
                return Ok(self.hasher.lock().finalize());
            }
            self.take(start..self.size_bytes.min(start + HASHED_BYTES))?;
        }
    }

    fn fetch(&self, range: Range<u64>) -> Fetch {
        let (store, key, wanted) = (self.store.clone(), self.key.clone(), range.clone());
        let read = async move { store.exact_range(&key, wanted).await };
        (range, AbortOnDropHandle::new(self.runtime.spawn(read)))
    }

    fn take(&self, range: Range<u64>) -> Result<Bytes> {
        let mut guard = self.ahead.lock();
        let (end, ahead) = &mut *guard;
        let is_in_order = std::mem::replace(end, range.end) == range.start;
        let (_, fetch) = ahead.pop_front_if(|(begun, _)| *begun == range).unwrap_or_else(|| {
            ahead.clear();
            self.fetch(range.clone())
        });
        while is_in_order && ahead.len() < READS_AHEAD {
            let start = ahead.back().map_or(range.end, |(last, _)| last.end);
            match start..self.size().min(start + range.end - range.start) {
                next if next.is_empty() => break,
                next => ahead.push_back(self.fetch(next)),
            }
        }
        drop(guard);
        let bytes = self.runtime.block_on(fetch).map_err(Error::internal)??;
        let mut hasher = self.hasher.lock();
        if range.contains(&hasher.count()) {
            let hashed = (hasher.count() - range.start) as usize;
            hasher.update(&bytes[hashed..]);
        }
        Ok(bytes)
    }
}

impl Input for Ranged {
    fn size(&self) -> u64 {
        self.size_bytes
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let bytes = self.take(range).map_err(io::Error::other)?;
        self.gauge.advance(bytes.len() as u64);
        Ok(bytes)
    }
}

/// Exactly the object that a listing showed. Once it has changed, a read is [`io::ErrorKind::NotFound`].
pub struct Listed(Store, ObjectMeta, Handle);

impl Listed {
    /// Its bytes, to be read inside [`weir_store::blocking`] only.
    pub fn input(store: &Store, object: &ObjectMeta) -> Arc<dyn Input> {
        Arc::new(Self(store.clone(), object.clone(), Handle::current()))
    }

    /// The same, but a small object is fetched now, and only once.
    pub async fn fetched(store: &Store, object: &ObjectMeta) -> Result<Arc<dyn Input>> {
        match object.size {
            0 => Ok(Arc::new(Bytes::new())),
            size @ ..=WHOLE_BYTES => match store.range_of(object, 0..size).await? {
                Some(bytes) => Ok(Arc::new(bytes)),
                None => Err(Error::Missing { key: object.location.clone() }),
            },
            _ => Ok(Self::input(store, object)),
        }
    }
}

impl Input for Listed {
    fn size(&self) -> u64 {
        self.1.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let Self(store, object, runtime) = self;
        let bytes = runtime.block_on(store.range_of(object, range)).map_err(io::Error::other)?;
        bytes.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}
