//! Reads a file on all cores, a few chunks ahead of whoever writes them.

use std::{collections::BTreeMap, sync::Arc};

use roaring::RoaringTreemap;
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use weir_dataset::Definition;
use weir_journal::RowSet;
use weir_ledger::{Fixes, refusal};
use weir_reader::{Chunk, Detected, Division, Input, ReadError, Reader, Refusal, Unvalidated};
use weir_store::{Error, Lake, Result, blocking, computing, cores};

use crate::hashing::Hashing;

/// One chunk may be ahead for each this many bytes that a step may hold.
const BYTES_PER_CHUNK: usize = 12 << 20;

/// A file up to this size is in memory, and is mostly one chunk.
const SMALL_BYTES: u64 = 256 << 10;

/// Which rows of a file to read, and the cells that people have fixed in them.
pub(crate) struct Wanted {
    only: Option<RoaringTreemap>,
    fixes: BTreeMap<u64, BTreeMap<String, String>>,
}

impl Wanted {
    /// What concerns the file `source`.
    pub(crate) fn of(source: &str, only: Option<&RowSet>, fixes: &Fixes) -> Self {
        let fixes = fixes.iter().filter(|(id, _)| id.source == source);
        Self {
            only: only.map(|rows| rows.of(source)),
            fixes: fixes.map(|(id, cells)| (id.row, cells.clone())).collect(),
        }
    }

    fn narrow(self, reader: Reader) -> Reader {
        self.only.into_iter().fold(reader.amended(self.fixes), Reader::only)
    }

    pub(crate) fn is_nothing(&self) -> bool {
        self.only.as_ref().is_some_and(RoaringTreemap::is_empty)
    }
}

/// The next chunk, if there is one.
type Next = Option<Result<Chunk, ReadError>>;
type Coming = AbortOnDropHandle<Result<Next>>;

pub(crate) struct Reading {
    reader: Arc<Mutex<Reader>>,
    /// Of a small file, as a second trip to another thread would cost more than its rows do.
    first: Next,
    coming: mpsc::Receiver<Coming>,
    _starter: Option<AbortOnDropHandle<()>>,
}

impl Reading {
    pub(crate) async fn begin(
        lake: &Lake,
        input: Arc<dyn Input>,
        definition: Arc<Definition>,
        wanted: Wanted,
    ) -> Result<Result<Self, Refusal>> {
        let hashing = Hashing::of(lake, &definition).await?.map(Arc::new);
        let (is_small, first_hashing) = (input.size() <= SMALL_BYTES, hashing.clone());
        let open = move || {
            let mut reader = match Reader::open(input, definition) {
                Ok(reader) => Box::new(wanted.narrow(reader)),
                Err(error) => return Ok(Err(error)),
            };
            let rows = if is_small { reader.split() } else { None };
            Ok(Ok((reader, validate(rows, first_hashing)?)))
        };
        let opened = if is_small { computing(open).await } else { blocking(open).await };
        let (reader, first) = match opened? {
            Ok(opened) => opened,
            Err(error) => return refusal(error).map(Err),
        };
        let (has_more, reader) = (!reader.has_ended(), Arc::new(Mutex::new(*reader)));
        let ahead = (lake.memory().step_bytes() / BYTES_PER_CHUNK).clamp(1, 4 * cores());
        let (sender, coming) = mpsc::channel(ahead);
        let start = || tokio::spawn(start_chunks(reader.clone(), hashing, sender));
        let _starter = has_more.then(start).map(AbortOnDropHandle::new);
        Ok(Ok(Self { reader, first, coming, _starter }))
    }

    /// The next chunk, or why all those before it must be dropped.
    pub(crate) async fn next(&mut self) -> Result<Result<Option<Chunk>, Refusal>> {
        let mut next = self.first.take();
        if next.is_none()
            && let Some(coming) = self.coming.recv().await
        {
            next = coming.await.map_err(Error::internal)??;
        }
        next.transpose().map(Ok).or_else(|error| refusal(error).map(Err))
    }

    /// How the file was read, and where the rows began.
    pub(crate) async fn end(self) -> (Detected, Division) {
        let reader = self.reader.lock().await;
        (reader.detected(), reader.division())
    }
}

/// Chunks are split in turn and validated at once, each on the thread that has its text in cache.
async fn start_chunks(
    reader: Arc<Mutex<Reader>>,
    hashing: Option<Arc<Hashing>>,
    sender: mpsc::Sender<Coming>,
) {
    // One more than the cores, as one of them may be waiting for bytes.
    let threads = Arc::new(Semaphore::new(cores() + 1));
    while let Ok(place) = sender.reserve().await {
        let thread = threads.clone().acquire_owned().await;
        let mut reader = reader.clone().lock_owned().await;
        if reader.has_ended() {
            return;
        }
        let hashing = hashing.clone();
        let chunk = blocking(move || {
            let (rows, _thread) = (reader.split(), thread);
            drop(reader);
            validate(rows, hashing)
        });
        place.send(AbortOnDropHandle::new(tokio::spawn(chunk)));
    }
}

fn validate(
    rows: Option<Result<Unvalidated, ReadError>>,
    hashing: Option<Arc<Hashing>>,
) -> Result<Next> {
    let mut chunk = rows.map(|rows| rows.and_then(Unvalidated::validate));
    if let (Some(hashing), Some(Ok(chunk))) = (hashing, &mut chunk) {
        chunk.rows = hashing.apply(&chunk.rows)?;
    }
    Ok(chunk)
}
