//! The services of one process: when they sweep, when they are idle, and how they stop.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, select_all};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use weir_bus::Bus;

use crate::health::{Health, Phase};
use crate::scheduler::after;
use crate::worker::{Attention, News, ServiceWorker, Worker};
use crate::{Metrics, Service};

/// How a [`Supervisor`] paces itself.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The time between sweeps, which find the work whose message was lost: 30 s.
    pub sweep_interval: Duration,
    /// How long [`Supervisor::run_until_idle`] retries through an outage before it gives up: 60 s.
    pub patience: Duration,
    /// How long running steps get to end after a shutdown: 5 s.
    pub grace: Duration,
    /// How many steps each service runs at once, if not
    /// [as many as it likes](Service::concurrency).
    pub concurrency: Option<NonZeroUsize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sweep_interval: Duration::from_secs(30),
            patience: Duration::from_secs(60),
            grace: Duration::from_secs(5),
            concurrency: None,
        }
    }
}

/// Why a supervisor ended with work left undone. Nothing is lost: the next run takes it up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SupervisorError {
    /// A task keeps failing, and not because of an outage.
    #[error("the {service} is stuck on {task}: {cause}")]
    Stuck {
        /// The service's name.
        service: &'static str,
        /// The task.
        task: String,
        /// Its last error.
        cause: String,
    },
    /// An outage lasted longer than [`Settings::patience`].
    #[error("the {service} gave up on {task} after an outage of {} s: {cause}", lasted.as_secs())]
    Outage {
        /// The service's name.
        service: &'static str,
        /// The task that met the outage last.
        task: String,
        /// How long it had lasted.
        lasted: Duration,
        /// The task's last error.
        cause: String,
    },
    /// The shutdown came before the supervisor was idle.
    #[error("stopped before all work was done; run again to finish it")]
    Interrupted,
}

/// The services that one process runs.
#[must_use]
pub struct Supervisor {
    bus: Arc<dyn Bus>,
    settings: Settings,
    health: Health,
    metrics: Metrics,
    workers: Vec<Box<dyn Worker>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Until {
    Shutdown,
    Idle,
}

impl Supervisor {
    /// A supervisor with no services yet.
    pub fn new(bus: Arc<dyn Bus>, settings: Settings) -> Self {
        let (health, metrics) = (Health::default(), Metrics::new());
        Self { bus, settings, health, metrics, workers: Vec::new() }
    }

    /// Adds a service, and subscribes it to its topics.
    pub fn with<S: Service>(mut self, service: S) -> Self {
        let worker =
            ServiceWorker::new(service, &*self.bus, &self.settings, self.health(), self.metrics());
        self.workers.push(Box::new(worker));
        self
    }

    /// Tells how the supervisor is doing, from now until it has stopped.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Counts what the services do.
    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    /// Runs until `shutdown`, through any outage. Dropping the future stops every step at once.
    pub async fn run(self, shutdown: CancellationToken) -> Result<(), SupervisorError> {
        self.run_until(Until::Shutdown, shutdown).await
    }

    /// Runs until a whole round of sweeps finds nothing to do, and nothing is running or waiting.
    ///
    /// The bucket decides, so messages may be left on the bus, and the bus may be down.
    pub async fn run_until_idle(self, shutdown: CancellationToken) -> Result<(), SupervisorError> {
        self.run_until(Until::Idle, shutdown).await
    }

    async fn run_until(
        mut self,
        until: Until,
        shutdown: CancellationToken,
    ) -> Result<(), SupervisorError> {
        let health = self.health();
        health.enter(Phase::Running);
        let ended = tokio::select! {
            biased;
            () = shutdown.cancelled() => match until {
                Until::Shutdown => Ok(()),
                Until::Idle => Err(SupervisorError::Interrupted),
            },
            never = health.answer() => match never {},
            ended = self.work(until) => ended,
        };
        health.enter(Phase::Stopping);
        join_all(self.workers.iter_mut().map(|worker| worker.stop(self.settings.grace))).await;
        ended
    }

    async fn work(&mut self, until: Until) -> Result<(), SupervisorError> {
        let mut next_round = self.start_round();
        // Whether the bucket may have changed since the last round of sweeps began.
        let mut changed = false;
        loop {
            let quiet = until == Until::Idle && !self.workers.iter().any(|worker| worker.is_busy());
            let last_round = until == Until::Idle
                && !changed
                && !self.workers.iter().any(|worker| worker.is_waiting());
            if quiet && last_round {
                return self.workers.iter().find_map(|worker| worker.stuck()).map_or(Ok(()), Err);
            }
            // A round that could prove to be the last takes in nothing new once its own tasks have
            // ended. Otherwise a steady flow of messages that lead to no work would keep the
            // supervisor from ever being idle. Until then it does, so that others can start on what
            // they find.
            let intake = !last_round || self.workers.iter().any(|worker| worker.has_swept());
            tokio::select! {
                biased;
                () = sleep_until(next_round), if !last_round => {}
                news = self.advance(Attention { intake, timers: !last_round }) => {
                    changed |= news.changed;
                    match news.long_outage {
                        Some(outage) if until == Until::Idle => return Err(outage),
                        _ => continue,
                    }
                }
                // Last, because a message that is ready finds work more cheaply than a round does.
                () = std::future::ready(()), if quiet && changed => {}
            }
            next_round = self.start_round();
            changed = false;
        }
    }

    /// Has every service sweep, and returns when the next round is due.
    fn start_round(&mut self) -> Instant {
        for worker in &mut self.workers {
            worker.sweep();
        }
        after(self.settings.sweep_interval)
    }

    /// Waits until one worker has dealt with one thing.
    async fn advance(&mut self, attention: Attention) -> News {
        if self.workers.is_empty() {
            return std::future::pending().await;
        }
        // Without these two lines, a source that is always ready would starve the steps on this
        // thread, and the workers behind its own.
        tokio::task::coop::consume_budget().await;
        self.workers.rotate_left(1);
        select_all(self.workers.iter_mut().map(|worker| worker.advance(attention))).await.0
    }
}
