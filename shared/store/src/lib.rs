//! The object store, keys and records of a Weir lake.
//!
//! The bucket is a lake's only state. Workers agree through two conditional writes,
//! [`Store::create`] and [`Store::swap`], and through nothing else.

mod buckets;
mod cloud;
#[cfg(test)]
mod conformance;
mod connect;
mod counted;
mod error;
mod folder;
mod ids;
pub mod keys;
mod lease;
mod memory;
mod meter;
mod probe;
pub mod record;
mod removal;
mod sandbox;
mod secret;
mod store;
mod tasks;
mod transport;
mod upload;
mod usage;
mod versions;
mod watermark;

use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
pub use object_store::{ObjectMeta, path::Path};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng, rngs::StdRng};

pub use crate::{
    cloud::AwsPartition,
    connect::IfAbsent,
    counted::Requests,
    error::{BoxError, Error, Result},
    ids::{ArrivalId, BadId, DeliveryId, JobId, PutId, RunId, TableNo, digest},
    lease::{LEASE_PAUSE, Lease},
    memory::{Memory, Room},
    meter::{Gauge, Meter},
    sandbox::{Moment, Sandbox},
    secret::Secret,
    store::{CONCURRENT_REQUESTS, Created, Seen, Store},
    tasks::{ahead, blocking, compute_on_this_thread, computing, each, prefetched},
    upload::{Stored, Upload},
    usage::Usage,
    watermark::Watermark,
};

/// Tells the time. No promise rests on its being right.
pub type Clock = Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>;

/// How many threads are worth giving one piece of work.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Everything outside that a worker touches: the store, the clock, randomness and memory.
#[derive(Clone)]
pub struct Lake {
    store: Store,
    clock: Clock,
    random: Arc<Mutex<StdRng>>,
    meter: Arc<Meter>,
    memory: Arc<Memory>,
    shrinkage: u64,
    secret: Option<Secret>,
}

impl Lake {
    /// A lake on the system's clock and randomness.
    pub fn new(store: Store) -> Self {
        Self::with(store, Arc::new(Utc::now), rand::random())
    }

    /// A lake on a given clock, whose ids follow from `seed`. No two workers may share a seed.
    pub fn with(store: Store, clock: Clock, seed: u64) -> Self {
        Self {
            store,
            clock,
            random: Arc::new(Mutex::new(StdRng::seed_from_u64(seed))),
            meter: Arc::default(),
            shrinkage: 1,
            secret: None,
            memory: Arc::new(Memory::new(Memory::DEFAULT_BYTES)),
        }
    }

    /// The same lake, for a process that may use `total_bytes` of memory.
    #[must_use]
    pub fn with_memory(self, total_bytes: usize) -> Self {
        Self { memory: Arc::new(Memory::new(total_bytes)), ..self }
    }

    /// The same lake, with each [threshold](Self::threshold) divided by `factor`. A simulation's
    /// tiny files then take the paths of large ones.
    #[must_use]
    pub fn with_thresholds_divided(self, factor: u64) -> Self {
        Self { shrinkage: factor, ..self }
    }

    /// A size at which work is done in another way, and comes to the same.
    pub fn threshold(&self, usual: u64) -> u64 {
        usual.div_ceil(self.shrinkage)
    }

    /// The memory that this process may use.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The bucket or folder.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The long work under way in this process.
    pub fn meter(&self) -> &Arc<Meter> {
        &self.meter
    }

    /// The time now.
    pub fn now(&self) -> DateTime<Utc> {
        (self.clock)()
    }

    /// A random number.
    pub fn random(&self) -> u64 {
        self.random.lock().next_u64()
    }

    /// A fresh id for a run that read `read_version` of its table.
    pub fn fresh_run(&self, read_version: u64) -> RunId {
        RunId { read_version, random: self.random() }
    }

    /// A fresh id for a delivery that is to follow the journal's entry `after`.
    pub fn fresh_delivery(&self, after: u64) -> DeliveryId {
        DeliveryId { after: after as u32, random: self.random() }
    }

    /// A fresh folder for landing a file.
    pub fn fresh_put(&self) -> PutId {
        PutId {
            micros: self.now().timestamp_micros().max(0) as u64,
            random: self.random() as u32,
            is_whole: false,
        }
    }
}

impl std::fmt::Debug for Lake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Lake").field(&self.store.url().as_str()).finish()
    }
}
