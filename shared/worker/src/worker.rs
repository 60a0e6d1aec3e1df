//! One service at work: it gathers tasks, runs them, and acts on how they end.

use std::any::Any;
use std::error::Error;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{BoxStream, Fuse};
use futures::{FutureExt, StreamExt};
use opentelemetry::context::FutureExt as _;
use opentelemetry::trace::SpanContext;
use prometheus_client::metrics::gauge::Gauge;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{Instrument, Span};
use weir_bus::{Bus, Delivery};

use crate::inbox::{Inbox, Reply};
use crate::metrics::Outcome;
use crate::scheduler::{Consequence, Failure, Scheduler, after};
use crate::trace::{self, Causes};
use crate::{Health, Malformed, Metrics, Progress, Service, Settings, SupervisorError};

/// Hints are left in their stream while this many tasks wait for a slot.
const MAX_QUEUED_FOR_HINTS: usize = 10_000;
/// An outage fails every task at once, so it is logged no more often than this.
const OUTAGE_LOG_INTERVAL: Duration = Duration::from_secs(10);
/// A slot that has been free for this long shows that the broker has no backlog of messages.
const LULL: Duration = Duration::from_millis(250);
/// What logs and errors call a sweep, where they would name a task.
const SWEEP: &str = "its sweep";

/// What a supervisor needs to know of something that happened in a worker.
#[derive(Default)]
pub(crate) struct News {
    /// The bucket may have changed.
    pub(crate) changed: bool,
    /// An outage has lasted longer than the supervisor's patience.
    pub(crate) long_outage: Option<SupervisorError>,
}

/// What a worker attends to, besides the end of a run.
#[derive(Clone, Copy)]
pub(crate) struct Attention {
    /// Messages and hints.
    pub(crate) intake: bool,
    /// The times at which tasks are due again.
    pub(crate) timers: bool,
}

/// A [`ServiceWorker`], whatever its service.
#[async_trait]
pub(crate) trait Worker: Send {
    /// Asks for a sweep that begins after now.
    fn sweep(&mut self);

    /// Starts what there is room for, waits for one thing to happen and deals with it. Nothing is
    /// lost if the future is dropped.
    async fn advance(&mut self, attention: Attention) -> News;

    /// Whether anything is running or queued.
    fn is_busy(&self) -> bool;

    /// Whether a task that a sweep found has yet to end.
    fn has_swept(&self) -> bool;

    /// Whether a task has put off work, or is to be retried.
    fn is_waiting(&self) -> bool;

    fn stuck(&self) -> Option<SupervisorError>;

    /// Gives the running steps `grace` to end, stops the rest, and hands back their messages.
    async fn stop(&mut self, grace: Duration);
}

enum Ended<T> {
    Step(T, Vec<SpanContext>, Result<Progress, Failure>),
    Sweep(Result<Vec<T>, Failure>),
}

pub(crate) struct ServiceWorker<S: Service> {
    service: Arc<S>,
    concurrency: usize,
    patience: Duration,
    health: Health,
    metrics: Metrics,
    gauges: [Gauge; 3],
    span: Span,
    inbox: Inbox,
    hints: Fuse<BoxStream<'static, S::Task>>,
    tasks: Scheduler<S::Task>,
    causes: Causes<S::Task>,
    /// The sweep is coalesced and retried like a task, but waits for no slot.
    sweeps: Scheduler<&'static str>,
    running: JoinSet<Ended<S::Task>>,
    next_outage_log: Instant,
    /// Whether messages go before what a sweep found. The broker gives each message to one replica,
    /// while all their sweeps find the same tasks in the same order.
    prefers_messages: bool,
    /// When it is the sweep's turn, unless messages take every slot first.
    lull: Option<Instant>,
}

impl<S: Service> ServiceWorker<S> {
    pub(crate) fn new(
        service: S,
        bus: &dyn Bus,
        settings: &Settings,
        health: Health,
        metrics: Metrics,
    ) -> Self {
        health.expect(S::NAME);
        metrics.expect(S::NAME, S::TOPICS);
        Self {
            concurrency: settings.concurrency.map_or(service.concurrency().max(1), usize::from),
            patience: settings.patience,
            health,
            gauges: metrics.tasks_of(S::NAME),
            metrics,
            // At the highest level, so that warnings name their service under any log filter.
            span: tracing::error_span!("worker", service = S::NAME),
            inbox: Inbox::new(bus, S::NAME, S::TOPICS),
            hints: service.hints().fuse(),
            tasks: Scheduler::new(),
            causes: Causes::new(),
            sweeps: Scheduler::new(),
            running: JoinSet::new(),
            next_outage_log: Instant::now(),
            prefers_messages: !S::COALESCES && bus.is_durable(),
            lull: None,
            service: Arc::new(service),
        }
    }

    fn start_runs(&mut self) {
        if self.sweeps.start(1).is_some() {
            let service = Arc::clone(&self.service);
            let sweep = async move { Ended::Sweep(attempt(async { service.sweep().await }).await) };
            self.running.spawn(sweep.instrument(self.span.clone()));
        }
        while let Some(task) = self.tasks.start(self.concurrency) {
            self.start_step(task);
        }
        let [queued, running, stuck] = &self.gauges;
        queued.set(self.tasks.queued() as i64);
        running.set(self.tasks.running() as i64);
        stuck.set((self.tasks.stuck() + self.sweeps.stuck()) as i64);
    }

    fn start_step(&mut self, task: S::Task) {
        let (service, metrics) = (Arc::clone(&self.service), self.metrics.clone());
        let causes = self.causes.take(&task);
        let traced = trace::begin(S::NAME, task.to_string(), &causes);
        let trace_id = trace::id(&traced);
        let span = tracing::error_span!(parent: &self.span, "step", %task, trace_id);
        let step = async move {
            let began = Instant::now();
            let ended =
                attempt(async { service.step(&task).await }).with_context(traced.clone()).await;
            let outcome = Outcome::of(&ended);
            trace::end(&traced, outcome, ended.as_ref().err());
            if outcome == Outcome::Worked {
                metrics.worked_for(S::NAME, began.elapsed());
            }
            Ended::Step(task, causes, ended)
        };
        self.running.spawn(step.instrument(span));
    }

    fn take(&mut self, Delivery { event, cause, receipt }: Delivery) {
        self.metrics.took_message(S::NAME, event.topic());
        let _entered = self.span.enter();
        let tasks = catch_unwind(AssertUnwindSafe(|| self.service.tasks(&event)))
            .unwrap_or_else(|panic| Err(Malformed::new(describe_panic(&*panic))));
        match tasks {
            Ok(tasks) if tasks.is_empty() => self.inbox.send(receipt, Reply::Ack),
            Ok(tasks) => {
                let ticket = self.inbox.hold(receipt, tasks.len());
                for task in tasks {
                    if let Some(cause) = &cause {
                        self.causes.add(&task, cause.clone());
                    }
                    self.tasks.request(task, Some(ticket));
                }
                self.lull = self.lull.filter(|_| self.tasks.running() + 1 < self.concurrency);
            }
            Err(error) => {
                tracing::error!(topic = %event.topic(), %error, "dead-lettering a malformed message");
                self.inbox.send(receipt, Reply::DeadLetter(error.to_string()));
            }
        }
    }

    fn finish(&mut self, ended: Ended<S::Task>) -> News {
        let _entered = self.span.clone().entered();
        match ended {
            Ended::Step(task, causes, outcome) => {
                let consequence = self.tasks.finish(task.clone(), &outcome);
                let is_stuck = self.tasks.is_stuck(&task);
                if is_stuck {
                    self.causes.take(&task);
                } else if !matches!(outcome, Ok(Progress::Worked | Progress::Nothing)) {
                    self.causes.put_back(&task, causes);
                }
                self.act_on(consequence, &task, outcome, is_stuck)
            }
            Ended::Sweep(found) => {
                self.health.swept(S::NAME, !matches!(found, Err(Failure::Outage(_))));
                let outcome = found.map(|tasks| {
                    self.tasks.request_swept(tasks, self.prefers_messages);
                    Progress::Nothing
                });
                let consequence = self.sweeps.finish(SWEEP, &outcome);
                self.act_on(consequence, &SWEEP, outcome, self.sweeps.is_stuck(&SWEEP))
            }
        }
    }

    fn act_on(
        &mut self,
        consequence: Consequence,
        task: &dyn Display,
        outcome: Result<Progress, Failure>,
        stuck: bool,
    ) -> News {
        self.metrics.ended(S::NAME, Outcome::of(&outcome));
        if let Some((tickets, reply)) = &consequence.reply {
            self.inbox.settle(tickets, reply);
        }
        let mut news = News { changed: consequence.changed, long_outage: None };
        match outcome.err() {
            None => {}
            Some(Failure::Fault(error)) if stuck => {
                tracing::error!(%task, error, "a task is stuck; sweeps will try it now and then");
            }
            Some(Failure::Fault(error)) => tracing::warn!(%task, error, "a task failed; retrying"),
            Some(Failure::Outage(cause)) => {
                if Instant::now() >= self.next_outage_log {
                    self.next_outage_log = after(OUTAGE_LOG_INTERVAL);
                    tracing::warn!(%task, error = cause, "waiting out an outage");
                }
                news.long_outage =
                    (consequence.outage >= self.patience).then(|| SupervisorError::Outage {
                        service: S::NAME,
                        task: task.to_string(),
                        lasted: consequence.outage,
                        cause,
                    });
            }
        }
        news
    }
}

#[async_trait]
impl<S: Service> Worker for ServiceWorker<S> {
    fn sweep(&mut self) {
        self.sweeps.request_swept(vec![SWEEP], false);
    }

    async fn advance(&mut self, Attention { intake, timers }: Attention) -> News {
        self.start_runs();
        let timer = self.tasks.next_timer().into_iter().chain(self.sweeps.next_timer()).min();
        // A short queue, rather than none, lets messages join a task while all slots are taken.
        // A longer one would keep work from replicas that are free.
        let taken = if S::COALESCES { self.tasks.queued() } else { self.tasks.running() };
        let wants_messages = intake && taken < self.concurrency;
        let wants_hints = intake && self.tasks.queued() < MAX_QUEUED_FOR_HINTS;
        let has_slot = self.tasks.running() < self.concurrency;
        let lull = (has_slot && self.tasks.has_spare())
            .then(|| *self.lull.get_or_insert_with(|| after(LULL)));
        tokio::select! {
            biased;
            Some(Ok(ended)) = self.running.join_next() => return self.finish(ended),
            Some(()) = sleep_until_some(timer), if timers => {
                self.tasks.fire_timers();
                self.sweeps.fire_timers();
            }
            Some(delivery) = self.inbox.next(), if wants_messages => self.take(delivery),
            Some(task) = self.hints.next(), if wants_hints => self.tasks.request(task, None),
            Some(()) = sleep_until_some(lull) => self.tasks.let_in_spare(),
            () = std::future::pending() => {}
        }
        News::default()
    }

    fn is_busy(&self) -> bool {
        self.tasks.is_busy() || self.sweeps.is_busy()
    }

    fn has_swept(&self) -> bool {
        self.tasks.has_swept()
    }

    fn is_waiting(&self) -> bool {
        self.tasks.is_waiting() || self.sweeps.is_waiting()
    }

    fn stuck(&self) -> Option<SupervisorError> {
        let error = |task: &dyn Display, cause: &str| SupervisorError::Stuck {
            service: S::NAME,
            task: task.to_string(),
            cause: cause.to_owned(),
        };
        let step = self.tasks.first_stuck().map(|(task, cause)| error(task, cause));
        step.or_else(|| self.sweeps.first_stuck().map(|(task, cause)| error(task, cause)))
    }

    async fn stop(&mut self, grace: Duration) {
        self.inbox.unsubscribe();
        let finish_running = async {
            while let Some(Ok(ended)) = self.running.join_next().await {
                self.finish(ended);
            }
        };
        if timeout(grace, finish_running).await.is_err() {
            self.running.abort_all();
        }
        self.inbox.close().await;
    }
}

async fn sleep_until_some(deadline: Option<Instant>) -> Option<()> {
    sleep_until(deadline?).await;
    Some(())
}

/// Runs a step or a sweep, and sorts its failure by what to do next.
async fn attempt<T>(run: impl Future<Output = weir_store::Result<T>>) -> Result<T, Failure> {
    match AssertUnwindSafe(run).catch_unwind().await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) if error.is_transient() => Err(Failure::Outage(describe(&error))),
        Ok(Err(error)) => Err(Failure::Fault(describe(&error))),
        Err(panic) => Err(Failure::Fault(describe_panic(&*panic))),
    }
}

/// An error and its causes on one line. Many errors quote their cause, which is not repeated.
fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("panicked: {}", text.or(panic.downcast_ref().copied()).unwrap_or("no message"))
}
