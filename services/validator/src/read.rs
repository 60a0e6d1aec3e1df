//! Reads a file on all cores, a few chunks ahead of whoever writes them.

use std::{collections::BTreeMap, sync::Arc};

use roaring::RoaringTreemap;
use tokio::sync::{Mutex, mpsc};
use tokio_util::task::AbortOnDropHandle;
use weir_dataset::Definition;
use weir_journal::RowSet;
use weir_ledger::{Fixes, refusal};
use weir_reader::{Chunk, Detected, Division, Input, ReadError, Reader, Refusal, Unvalidated};
use weir_store::{Error, Lake, Result, blocking, cores};

use crate::hashing::Hashing;

/// One chunk may be ahead for each this many bytes that a step may hold.
const BYTES_PER_CHUNK: usize = 12 << 20;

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

    pub(crate) fn is_nothing(&self) -> bool {
        self.only.as_ref().is_some_and(RoaringTreemap::is_empty)
    }
}

/// The next chunk, if there is one.
type Coming = AbortOnDropHandle<Result<Option<Result<Chunk, ReadError>>>>;

pub(crate) struct Reading {
    reader: Arc<Mutex<Reader>>,
    coming: mpsc::Receiver<Coming>,
    _starter: AbortOnDropHandle<()>,
}

impl Reading {
    pub(crate) async fn begin(
        lake: &Lake,
        input: Arc<dyn Input>,
        definition: Arc<Definition>,
        wanted: Wanted,
    ) -> Result<Result<Self, Refusal>> {
        let hashing = Hashing::of(lake, &definition).await?.map(Arc::new);
        let reader = match blocking(|| Ok(Reader::open(input, definition))).await? {
            Ok(reader) => reader.amended(wanted.fixes),
            Err(error) => return refusal(error).map(Err),
        };
        let reader = Arc::new(Mutex::new(match wanted.only {
            Some(rows) => reader.only(rows),
            None => reader,
        }));
        let ahead = (lake.memory().step_bytes() / BYTES_PER_CHUNK).clamp(1, 4 * cores());
        let (sender, coming) = mpsc::channel(ahead);
        let _starter =
            AbortOnDropHandle::new(tokio::spawn(start_chunks(reader.clone(), hashing, sender)));
        Ok(Ok(Self { reader, coming, _starter }))
    }

    /// The next chunk, or why all those before it must be dropped.
    pub(crate) async fn next(&mut self) -> Result<Result<Option<Chunk>, Refusal>> {
        let Some(coming) = self.coming.recv().await else { return Ok(Ok(None)) };
        match coming.await.map_err(Error::internal)??.transpose() {
            Ok(chunk) => Ok(Ok(chunk)),
            Err(error) => refusal(error).map(Err),
        }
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
    while let Ok(place) = sender.reserve().await {
        let mut reader = reader.clone().lock_owned().await;
        if reader.has_ended() {
            return;
        }
        let hashing = hashing.clone();
        let chunk = blocking(move || {
            let rows = reader.split();
            drop(reader);
            let mut chunk = rows.map(|rows| rows.and_then(Unvalidated::validate));
            if let (Some(hashing), Some(Ok(chunk))) = (hashing, &mut chunk) {
                chunk.rows = hashing.apply(&chunk.rows)?;
            }
            Ok(chunk)
        });
        place.send(AbortOnDropHandle::new(tokio::spawn(chunk)));
    }
}
