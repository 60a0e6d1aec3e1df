//! The loop that every Weir service runs in.
//!
//! A [`Service`] is one idempotent step. Messages, hints and sweeps of the bucket all just name
//! tasks for it, so recovery is the normal path. A [`Supervisor`] runs services, and does the
//! coalescing, acks, back-off, dead letters, shutdown, metrics and traces for all of them.
//!
//! It uses only tokio's clock, ordered collections and biased selects, so a run on one thread with
//! a paused clock repeats exactly.

mod debounce;
mod health;
mod inbox;
mod metrics;
mod scheduler;
mod service;
mod supervisor;
#[cfg(test)]
mod tests;
mod trace;
mod worker;

use weir_bus::{Bus, BusError, Event};
use weir_dataset::DatasetName;

pub use crate::debounce::Debounce;
pub use crate::health::{Health, NotReady};
pub use crate::metrics::Metrics;
pub use crate::service::{Malformed, Progress, Service};
pub use crate::supervisor::{Settings, Supervisor, SupervisorError};
pub use crate::trace::is_idle;

/// The dataset that an event names.
pub fn dataset_of(event: &Event) -> Result<DatasetName, Malformed> {
    event.dataset().unwrap_or_default().parse().map_err(Malformed::new)
}

/// Publishes a wake-up call. A failure is only logged, since the next sweep finds the same work.
pub async fn wake(bus: &dyn Bus, event: impl Into<Event>) {
    let event = event.into();
    let topic = event.topic();
    match bus.publish(event).await {
        Ok(()) => {}
        // The bus reports an outage once, which is better than a warning for every call.
        Err(error @ BusError::Unavailable { .. }) => {
            tracing::debug!(%topic, %error, "a wake-up call was not sent");
        }
        Err(error) => tracing::warn!(%topic, %error, "a wake-up call was not sent"),
    }
}
