//! Progress of long work in this process, for whoever wants to draw it.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

/// One piece of work under way. It leaves the meter when it is dropped.
#[derive(Debug)]
pub struct Gauge {
    /// What is being done, to what.
    pub label: String,
    /// How much there is to do.
    pub total_bytes: u64,
    done_bytes: AtomicU64,
}

impl Gauge {
    /// Counts some more as done.
    pub fn advance(&self, bytes: u64) {
        self.done_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    /// How much is done.
    pub fn done_bytes(&self) -> u64 {
        self.done_bytes.load(Ordering::Relaxed).min(self.total_bytes)
    }
}

/// All the work under way.
#[derive(Debug, Default)]
pub struct Meter {
    gauges: Mutex<Vec<Weak<Gauge>>>,
}

impl Meter {
    /// Adds a piece of work.
    pub fn begin(&self, label: String, total_bytes: u64) -> Arc<Gauge> {
        let gauge = Arc::new(Gauge { label, total_bytes, done_bytes: AtomicU64::new(0) });
        let mut gauges = self.gauges.lock();
        gauges.retain(|gauge| gauge.strong_count() > 0);
        gauges.push(Arc::downgrade(&gauge));
        gauge
    }

    /// The largest piece of work under way.
    pub fn largest(&self) -> Option<Arc<Gauge>> {
        let gauges = self.gauges.lock();
        gauges.iter().filter_map(Weak::upgrade).max_by_key(|gauge| gauge.total_bytes)
    }
}
