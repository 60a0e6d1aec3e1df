//! Waiting on a condition, so that no test sleeps for a guessed time.

use std::time::{Duration, Instant};

/// Only a hang should reach this, even on a busy machine.
const DEADLINE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Calls `probe` until it finds something. Panics, naming `what`, after three minutes.
pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let began = tokio::time::Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(began.elapsed() < DEADLINE, "gave up waiting: {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Waits until `condition` holds. Panics, naming `what`, after three minutes.
pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    wait_for(what, async || condition().await.then_some(())).await;
}

/// [`wait_until`] for tests that have no runtime.
pub fn wait_until_blocking(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < DEADLINE, "gave up waiting: {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}
