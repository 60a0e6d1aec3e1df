//! Lets the reader, which blocks, read a large object a few requests ahead.

use std::{
    collections::VecDeque,
    io,
    ops::Range,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use weir_lake::{Error, Gauge, ObjectMeta, Path, Result, Store};
use weir_reader::Input;

use crate::dataset::locked;

const READS_AHEAD: usize = 2;
const HASH_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Object {
    /// One that never changes.
    Bronze { key: Path, size_bytes: u64 },
    /// One in landing, for as long as it is as described.
    Landed(ObjectMeta),
}

impl Object {
    fn size_bytes(&self) -> u64 {
        match self {
            Self::Bronze { size_bytes, .. } => *size_bytes,
            Self::Landed(object) => object.size,
        }
    }

    async fn read(self, store: Store, range: Range<u64>) -> Result<Bytes> {
        match self {
            Self::Bronze { key, .. } => store.exact_range(&key, range).await,
            Self::Landed(object) => {
                store.range_of(&object, range).await?.ok_or(Error::Missing { key: object.location })
            }
        }
    }
}

type Fetch = (Range<u64>, AbortOnDropHandle<Result<Bytes>>);

#[derive(Debug)]
pub(crate) struct Ranged {
    store: Store,
    object: Object,
    gauge: Arc<Gauge>,
    runtime: Handle,
    /// Where the last read ended, and the reads that would follow it.
    ahead: Mutex<(u64, VecDeque<Fetch>)>,
}

impl Ranged {
    pub(crate) fn new(store: Store, object: Object, gauge: Arc<Gauge>) -> Self {
        Self { store, object, gauge, runtime: Handle::current(), ahead: Mutex::default() }
    }

    fn fetch(&self, range: Range<u64>) -> Fetch {
        let read = self.object.clone().read(self.store.clone(), range.clone());
        (range, AbortOnDropHandle::new(self.runtime.spawn(read)))
    }
}

impl Input for Ranged {
    fn size(&self) -> u64 {
        self.object.size_bytes()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut guard = locked(&self.ahead);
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
        let bytes = self.runtime.block_on(fetch)?.map_err(io::Error::other)?;
        self.gauge.advance(bytes.len() as u64);
        Ok(bytes)
    }
}

/// A file in landing, which is hashed as it is read.
#[derive(Debug)]
pub struct LandingInput {
    input: Ranged,
    hasher: Mutex<blake3::Hasher>,
}

impl LandingInput {
    pub(crate) fn new(input: Ranged) -> Self {
        Self { input, hasher: Mutex::default() }
    }

    /// The hash of all its bytes. Those that the reader did not come to in order are read now.
    pub async fn blake3(&self) -> Result<String> {
        let (Ranged { store, object, .. }, mut hasher) =
            (&self.input, locked(&self.hasher).clone());
        for start in (hasher.count()..self.size()).step_by(HASH_BYTES as usize) {
            let range = start..self.size().min(start + HASH_BYTES);
            hasher.update(&object.clone().read(store.clone(), range).await?);
        }
        Ok(hasher.finalize().to_hex().to_string())
    }
}

impl Input for LandingInput {
    fn size(&self) -> u64 {
        self.input.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let bytes = self.input.read(range.clone())?;
        let mut hasher = locked(&self.hasher);
        if hasher.count() == range.start {
            hasher.update(&bytes);
        }
        Ok(bytes)
    }
}
