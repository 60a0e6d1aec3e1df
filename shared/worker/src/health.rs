//! Whether a supervisor is alive and ready, for whoever decides to restart it or to send it
//! requests.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::Notify, time::timeout};
use weir_store::Result;

/// How long the loop may take to answer before it counts as hung.
const PATIENCE: Duration = Duration::from_secs(10);

/// A view of a [`Supervisor`](crate::Supervisor) from outside.
/// Looking costs no request to the store.
#[derive(Clone, Default)]
pub struct Health(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    asked: Notify,
    answered: Notify,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// Whether each service's latest sweep reached the store, once one has ended.
    reached: BTreeMap<&'static str, Option<bool>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Starting,
    Running,
    Stopping,
}

/// Why a supervisor is not ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotReady {
    /// A service has yet to finish its first sweep.
    #[error("starting")]
    Starting,
    /// This service's latest sweep met an outage.
    #[error("the {0} cannot reach the store")]
    Outage(&'static str),
    /// The shutdown has begun.
    #[error("shutting down")]
    Stopping,
}

impl Health {
    /// Whether the supervisor's loop still turns. An outage does not count, as no restart would end
    /// it.
    pub async fn is_alive(&self) -> bool {
        // Made before asking, so that an answer in between is not missed.
        let answered = self.0.answered.notified();
        if self.state().phase != Phase::Running {
            return true;
        }
        self.0.asked.notify_one();
        timeout(PATIENCE, answered).await.is_ok()
    }

    /// Whether the supervisor is running, and the latest sweep of each service reached the store.
    pub fn readiness(&self) -> Result<(), NotReady> {
        let state = self.state();
        match state.phase {
            Phase::Starting => Err(NotReady::Starting),
            Phase::Stopping => Err(NotReady::Stopping),
            Phase::Running => {
                state.reached.iter().try_for_each(|(service, reached)| match reached {
                    None => Err(NotReady::Starting),
                    Some(false) => Err(NotReady::Outage(service)),
                    Some(true) => Ok(()),
                })
            }
        }
    }

    /// Answers [`Self::is_alive`] for as long as it is polled.
    pub(crate) async fn answer(&self) -> Infallible {
        loop {
            self.0.asked.notified().await;
            self.0.answered.notify_waiters();
        }
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.state().phase = phase;
        self.0.answered.notify_waiters();
    }

    pub(crate) fn expect(&self, service: &'static str) {
        self.state().reached.insert(service, None);
    }

    pub(crate) fn swept(&self, service: &'static str, reached_store: bool) {
        self.state().reached.insert(service, Some(reached_store));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }
}
