//! The basics that every service reports.

use std::time::Duration;

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};
use prometheus_client::registry::Registry;
use weir_bus::Topic;

use crate::Progress;
use crate::scheduler::Failure;

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// How a step or a sweep ended.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Worked,
    Idle,
    Outage,
    Failed,
}

impl Outcome {
    const ALL: [Self; 4] = [Self::Worked, Self::Idle, Self::Outage, Self::Failed];

    pub(crate) fn of(ended: &Result<Progress, Failure>) -> Self {
        match ended {
            Ok(Progress::Worked | Progress::Again) => Self::Worked,
            Ok(Progress::Nothing | Progress::Later(_) | Progress::Blocked(_)) => Self::Idle,
            Err(Failure::Outage(_)) => Self::Outage,
            Err(Failure::Fault(_)) => Self::Failed,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Worked => "worked",
            Self::Idle => "idle",
            Self::Outage => "outage",
            Self::Failed => "failed",
        }
    }
}

/// What the services of a [`Supervisor`](crate::Supervisor) have done. Clones share their counts.
#[derive(Clone)]
pub struct Metrics {
    messages: Family<[(&'static str, String); 2], Counter>,
    steps: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    tasks: Family<Labels<2>, Gauge>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self {
            messages: Family::default(),
            steps: Family::default(),
            // From 5 ms to 22 minutes.
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.005, 4.0, 10))
            }),
            tasks: Family::default(),
        }
    }

    /// Has `registry` report these.
    pub fn register(&self, registry: &mut Registry) {
        let Self { messages, steps, durations, tasks } = self.clone();
        registry.register("messages", "Messages taken from the bus", messages);
        registry.register("steps", "Steps and sweeps, by how they ended", steps);
        registry.register(
            "step_duration_seconds",
            "How long the steps took that worked",
            durations,
        );
        registry.register("tasks", "Tasks that this process has in hand", tasks);
    }

    /// Begins a service's counters at zero, or a rate would miss their first rise.
    pub(crate) fn expect(&self, service: &'static str, topics: &[Topic]) {
        for outcome in Outcome::ALL {
            self.steps_of(service, outcome);
        }
        for topic in topics {
            self.messages_of(service, *topic);
        }
        self.durations.get_or_create_owned(&[("service", service)]);
    }

    fn steps_of(&self, service: &'static str, outcome: Outcome) -> Counter {
        self.steps.get_or_create_owned(&[("service", service), ("outcome", outcome.name())])
    }

    fn messages_of(&self, service: &str, topic: Topic) -> Counter {
        let labels = [("service", service.to_owned()), ("topic", topic.to_string())];
        self.messages.get_or_create_owned(&labels)
    }

    pub(crate) fn took_message(&self, service: &'static str, topic: Topic) {
        self.messages_of(service, topic).inc();
    }

    pub(crate) fn ended(&self, service: &'static str, outcome: Outcome) {
        self.steps_of(service, outcome).inc();
    }

    pub(crate) fn worked_for(&self, service: &'static str, time: Duration) {
        self.durations.get_or_create(&[("service", service)]).observe(time.as_secs_f64());
    }

    /// The gauges of a service's tasks that are queued, running and stuck.
    pub(crate) fn tasks_of(&self, service: &'static str) -> [Gauge; 3] {
        ["queued", "running", "stuck"]
            .map(|state| self.tasks.get_or_create_owned(&[("service", service), ("state", state)]))
    }
}
