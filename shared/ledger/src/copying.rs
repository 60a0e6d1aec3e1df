//! A large file on its way to bronze, whose bytes a validator in the same process gets
//! as they pass.

use std::{
    io,
    ops::Range,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{broadcast::error::RecvError, mpsc},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use weir_dataset::DatasetName;
use weir_journal::Delivery;
use weir_reader::Input;
use weir_store::{Gauge, Path, Stored};

use crate::{Dataset, Datasets, input::Ranged};

/// A smaller file is copied too soon for a head start to matter.
const LARGE_BYTES: u64 = 16 << 20;

/// How many pieces the copy may be ahead, and how long it then waits before it goes on alone.
const PIECES_AHEAD: usize = 2;
const PATIENCE: Duration = Duration::from_secs(1);

/// Bytes of the file, and where they lie in it.
type Piece = (Range<u64>, Bytes);

/// A copy to bronze that has begun.
#[derive(Debug)]
pub struct Copying {
    /// The dataset that it is for.
    pub dataset: DatasetName,
    /// The delivery that it is expected to become, whose hashes are not known yet.
    pub delivery: Arc<Delivery>,
    pieces: Mutex<Option<mpsc::Receiver<Piece>>>,
    ended: CancellationToken,
}

impl Copying {
    /// Whether it is going on alone, so that a reader could only wait for its end.
    pub fn is_out_of_reach(&self) -> bool {
        self.pieces.lock().is_none() && !self.ended.is_cancelled()
    }
}

/// The copy's end of a [`Copying`]. It must be kept until the object is there, or is given up.
#[derive(Debug, Default)]
pub struct Tee {
    pieces: Option<mpsc::Sender<Piece>>,
    size_bytes: u64,
    copy: Weak<Copying>,
    _ends: Option<DropGuard>,
}

impl Tee {
    /// Passes on the next bytes that the copy writes, if anybody keeps up with it.
    pub async fn offer(&mut self, bytes: &Bytes) {
        let range = self.size_bytes..self.size_bytes + bytes.len() as u64;
        self.size_bytes = range.end;
        if let Some(pieces) = &self.pieces
            && pieces.send_timeout((range, bytes.clone()), PATIENCE).await.is_err()
        {
            self.pieces = None;
            // What waits there would otherwise be kept for as long as the validators are busy.
            if let Some(copy) = self.copy.upgrade()
                && let Some(mut waiting) = copy.pieces.try_lock()
            {
                *waiting = None;
            }
        }
    }
}

impl Datasets {
    /// The copies that this process begins from now on. Some may be missed.
    pub fn copies(&self) -> BoxStream<'static, Arc<Copying>> {
        let next = |mut copies: tokio::sync::broadcast::Receiver<_>| async move {
            loop {
                match copies.recv().await {
                    Ok(copy) => return Some((copy, copies)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        };
        stream::unfold(self.copies.subscribe(), next).boxed()
    }
}

impl Dataset {
    /// Says that a file is about to be copied to `key`, and what delivery is `expected` of that.
    pub fn begins_copy(
        &self,
        key: &Path,
        size_bytes: u64,
        expected: impl Fn(Stored) -> Delivery,
    ) -> Tee {
        if size_bytes < LARGE_BYTES {
            return Tee::default();
        }
        let (key, blake3) = (key.clone(), String::new());
        let delivery = Arc::new(expected(Stored { key, size_bytes, blake3, object_version: None }));
        let ((sender, pieces), ended) = (mpsc::channel(PIECES_AHEAD), CancellationToken::new());
        let _ends = Some(ended.clone().drop_guard());
        let (dataset, pieces) = (self.name.clone(), Mutex::new(Some(pieces)));
        let copy = Arc::new(Copying { dataset, delivery, pieces, ended });
        let tee = Tee { pieces: Some(sender), size_bytes: 0, copy: Arc::downgrade(&copy), _ends };
        // An error only says that no validator runs here.
        _ = self.copies.send(copy);
        tee
    }

    /// The bytes that bronze will have if `copy` succeeds, to be read inside
    /// [`weir_store::blocking`].
    pub fn passing(&self, copy: Arc<Copying>) -> Arc<dyn Input> {
        let Stored { key, size_bytes, .. } = copy.delivery.files[0].stored.clone();
        let label = format!("validating {}", copy.delivery.source());
        let gauge = self.lake.meter().begin(label, size_bytes);
        let bronze = Ranged::new(self.store().clone(), key, size_bytes, gauge.clone());
        Arc::new(Passing { copy, bronze, gauge, runtime: Handle::current() })
    }
}

struct Passing {
    copy: Arc<Copying>,
    bronze: Ranged,
    gauge: Arc<Gauge>,
    runtime: Handle,
}

impl Input for Passing {
    fn size(&self) -> u64 {
        self.bronze.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut pieces = self.copy.pieces.lock();
        match pieces.as_mut().and_then(mpsc::Receiver::blocking_recv) {
            Some((passing, bytes)) if passing == range => {
                self.gauge.advance(bytes.len() as u64);
                return Ok(bytes);
            }
            // The reader has fallen behind, or skips about. This lets the copy go on alone.
            _ => *pieces = None,
        }
        drop(pieces);
        self.runtime.block_on(self.copy.ended.cancelled());
        self.bronze.read(range)
    }
}
