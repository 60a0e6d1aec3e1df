//! Runs the reader a few chunks ahead of whoever writes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::{sync::mpsc, task::JoinHandle};
use weir_dataset::Definition;
use weir_lake::{Error, Result, blocking};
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
    task: JoinHandle<Result<Result<Detected, ReadError>>>,
}

impl Reading {
    pub(crate) fn begin(
        input: Arc<dyn Input>,
        definition: Arc<Definition>,
        wanted: Wanted,
    ) -> Self {
        let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
        let open = move || {
            let reader = Reader::open(input, definition)?.amended(wanted.fixes);
            Ok(match wanted.only {
                Some(rows) => reader.only(rows),
                None => reader,
            })
        };
        Self { chunks, task: tokio::spawn(read(open, sender)) }
    }

    pub(crate) async fn next(&mut self) -> Option<Chunk> {
        self.chunks.recv().await
    }

    /// How the file was read, or why all its chunks must be dropped.
    pub(crate) async fn end(self) -> Result<Result<Detected, Refusal>> {
        drop(self.chunks);
        match self.task.await.map_err(Error::internal)?? {
            Ok(detected) => Ok(Ok(detected)),
            Err(error) => refusal(error).map(Err),
        }
    }
}

/// Sends chunks until the file ends, or nobody listens.
async fn read(
    open: impl FnOnce() -> Result<Reader, ReadError> + Send + 'static,
    chunks: mpsc::Sender<Chunk>,
) -> Result<Result<Detected, ReadError>> {
    let mut reader = match blocking(|| Ok(open())).await? {
        Ok(reader) => reader,
        Err(error) => return Ok(Err(error)),
    };
    loop {
        let next;
        (next, reader) = blocking(move || Ok((reader.next(), reader))).await?;
        let goes_on = match next {
            Some(Ok(chunk)) => chunks.send(chunk).await.is_ok(),
            Some(Err(error)) => return Ok(Err(error)),
            None => false,
        };
        if !goes_on {
            return Ok(Ok(reader.detected()));
        }
    }
}
