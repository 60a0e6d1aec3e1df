//! Runs the reader on a thread of its own, a few chunks ahead of whoever writes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::{sync::mpsc, task::JoinHandle};
use weir_dataset::Definition;
use weir_lake::{Error, Result};
use weir_ledger::refusal;
use weir_reader::{Chunk, Detected, Input, ReadError, Reader, Refusal};

const CHUNKS_AHEAD: usize = 2;

/// Which rows of a file to read, and the cells that people have fixed in them.
#[derive(Default)]
pub(crate) struct Wanted {
    pub(crate) only: Option<BTreeSet<u64>>,
    pub(crate) fixes: BTreeMap<u64, BTreeMap<String, String>>,
}

pub(crate) struct Reading {
    chunks: mpsc::Receiver<Chunk>,
    thread: JoinHandle<Result<Detected, ReadError>>,
}

impl Reading {
    pub(crate) fn begin(
        input: Arc<dyn Input>,
        definition: Arc<Definition>,
        wanted: Wanted,
    ) -> Self {
        let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
        let thread = tokio::task::spawn_blocking(move || {
            let mut reader = Reader::open(input, definition)?.amended(wanted.fixes);
            if let Some(rows) = wanted.only {
                reader = reader.only(rows);
            }
            for chunk in reader.by_ref() {
                if sender.blocking_send(chunk?).is_err() {
                    break;
                }
            }
            Ok(reader.detected())
        });
        Self { chunks, thread }
    }

    pub(crate) async fn next(&mut self) -> Option<Chunk> {
        self.chunks.recv().await
    }

    /// How the file was read, or why all its chunks must be dropped.
    pub(crate) async fn end(self) -> Result<Result<Detected, Refusal>> {
        drop(self.chunks);
        match self.thread.await.map_err(Error::internal)? {
            Ok(detected) => Ok(Ok(detected)),
            Err(error) => refusal(error).map(Err),
        }
    }
}
