//! The process that runs one query.
//!
//! One thread listens to the parent and one watches the memory. Neither shares anything with the
//! query's threads that those could hold for long, so either can always end the process.

use std::{
    collections::HashMap,
    io::{self, Write},
    ops::Range,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use arrow::{array::RecordBatch, error::ArrowError, ipc::writer::StreamWriter};
use async_trait::async_trait;
use bytes::Bytes;
use datafusion::execution::DiskManager;
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use weir_sql::STACK_BYTES;
use weir_store::{Error, Path, Result};

use super::{
    OUT_OF_MEMORY,
    message::{self, FromChild},
};
use crate::{
    failure::{failure, mistake},
    job::{self, Job},
    locked,
    reader::Source,
};

/// A core fills some ten megabytes in this time.
const WATCH_EVERY: Duration = Duration::from_millis(5);

/// Room for the program's code, and for what its allocator has yet to give back.
const SLACK_BYTES: usize = 192 << 20;

/// The most of a result that the parent must hold at once.
const BATCH_BYTES: usize = 32 << 20;

/// What knows where the query has spilled to.
static SPILLS: OnceLock<Arc<DiskManager>> = OnceLock::new();

pub(super) fn main() -> ! {
    exit(run().is_err().into())
}

fn run() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (job, _): (Job, _) = message::read(&mut socket)?;
    let parent = Arc::new(Parent {
        socket: Mutex::new(socket.try_clone()?),
        reads: Mutex::default(),
        next_id: AtomicU64::new(0),
    });
    // The limit that DataFusion keeps to leaves out the batches that are on their way.
    let most_bytes = job.memory_bytes / 2 * 3 + SLACK_BYTES;
    thread::Builder::new().spawn(move || watch_memory(most_bytes))?;
    let listener = parent.clone();
    thread::Builder::new().spawn(move || listener.listen(socket))?;

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(job::threads(job.memory_bytes))
        .thread_stack_size(STACK_BYTES)
        .enable_time()
        .build()?;
    let (asker, handle) = (parent.clone(), runtime.handle().clone());
    // Not on a worker, which would stand still with its tasks while the parent is slow to read.
    let query = runtime.spawn_blocking(move || handle.block_on(answer(&job, asker)));
    let ended = runtime.block_on(query).unwrap_or_else(|panic| Err(mistake(&panic.to_string())));
    // Stopping it would detach threads as they exit, on which glibc can crash.
    std::mem::forget(runtime);
    remove_spills();
    let last = match ended {
        Ok(()) => FromChild::Done,
        Err(Error::Unavailable { what, cause }) => {
            FromChild::Unavailable { what, cause: cause.to_string() }
        }
        Err(other) => FromChild::Invalid(other.to_string()),
    };
    parent.tell(&last, &[])
}

async fn answer(job: &Job, parent: Arc<Parent>) -> Result<()> {
    let plan = job.plan(parent.clone()).await.map_err(failure)?;
    SPILLS.get_or_init(|| plan.task_ctx().runtime_env().disk_manager.clone());
    let mut answer = job.answer(plan).await?;
    parent.send(&RecordBatch::new_empty(answer.schema))?;
    while let Some(batch) = answer.batches.try_next().await? {
        parent.send(&batch)?;
    }
    Ok(())
}

fn watch_memory(most_bytes: usize) {
    while let Some(used) = memory_stats::memory_stats() {
        if used.physical_mem > most_bytes {
            exit(OUT_OF_MEMORY);
        }
        thread::sleep(WATCH_EVERY);
    }
}

fn exit(code: i32) -> ! {
    // Once one thread has a reason to end the process, no other may give a different one.
    static ENDING: Mutex<()> = Mutex::new(());
    let _ending = locked(&ENDING);
    remove_spills();
    std::process::exit(code)
}

fn remove_spills() {
    for folder in SPILLS.get().into_iter().flat_map(|spills| spills.temp_dir_paths()) {
        std::fs::remove_dir_all(folder).ok();
    }
}

#[derive(Debug)]
struct Parent {
    socket: Mutex<UnixStream>,
    /// Who waits for each read, by its id.
    reads: Mutex<HashMap<u64, oneshot::Sender<Bytes>>>,
    next_id: AtomicU64,
}

impl Parent {
    /// Hands out what was read, until the parent has had enough of the query or has died.
    fn listen(&self, mut socket: UnixStream) {
        while let Ok((id, bytes)) = message::read::<u64>(&mut socket) {
            if let Some(waiting) = locked(&self.reads).remove(&id) {
                waiting.send(bytes.into()).ok();
            }
        }
        exit(0)
    }

    fn tell(&self, header: &FromChild, body: &[u8]) -> io::Result<()> {
        let (header, mut socket) = (message::encode(header)?, locked(&self.socket));
        let parts = [&message::lengths(&header, body), &*header, body];
        parts.into_iter().try_for_each(|part| socket.write_all(part))
    }

    fn send(&self, batch: &RecordBatch) -> Result<()> {
        let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        match (sizes.sum::<Result<usize, _>>().map_err(Error::internal)?, batch.num_rows()) {
            (..=BATCH_BYTES, _) => {
                let body = encode(batch).map_err(Error::internal)?;
                self.tell(&FromChild::Batch, &body).map_err(Error::internal)
            }
            (_, ..2) => Err(mistake(&format!("a row of it is over {} MiB", BATCH_BYTES >> 20))),
            (_, rows) => {
                self.send(&batch.slice(0, rows / 2))?;
                self.send(&batch.slice(rows / 2, rows - rows / 2))
            }
        }
    }
}

fn encode(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    writer.into_inner()
}

#[async_trait]
impl Source for Parent {
    async fn read(&self, key: &Path, range: Range<u64>) -> Result<Bytes> {
        let (id, (send, bytes)) =
            (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        locked(&self.reads).insert(id, send);
        let read = FromChild::Read { id, key: key.to_string(), range };
        self.tell(&read, &[]).map_err(Error::internal)?;
        bytes.await.map_err(Error::internal)
    }
}
