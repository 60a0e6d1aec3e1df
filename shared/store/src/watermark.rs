//! How far a numbered log is said to go, which spares a reader the request that finds its end.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// What a process has heard of a log's length. A wrong hint costs a request or a delay, no more.
#[derive(Debug, Default)]
pub struct Watermark {
    heard: AtomicU64,
    doubts: AtomicU64,
    /// How many of those doubts were raised before a read that came to the log's end.
    answered: AtomicU64,
}

impl Watermark {
    /// Notes that record `n` is said to exist.
    pub fn hear(&self, n: u64) {
        self.heard.fetch_max(n, SeqCst);
    }

    /// Notes that the log may have grown by any length.
    pub fn doubt(&self) {
        self.doubts.fetch_add(1, SeqCst);
    }

    /// The last record worth asking for.
    pub fn limit(&self) -> u64 {
        if self.doubts.load(SeqCst) > self.answered.load(SeqCst) {
            u64::MAX
        } else {
            self.heard.load(SeqCst)
        }
    }

    /// To be called before a read. Its result is told the log's end, if the read comes to that.
    pub fn reading(&self) -> impl FnOnce(u64) + Send {
        let (heard, doubts) = (self.heard.load(SeqCst), self.doubts.load(SeqCst));
        move |end| {
            self.answered.fetch_max(doubts, SeqCst);
            _ = self.heard.compare_exchange(heard, end, SeqCst, SeqCst);
        }
    }
}
