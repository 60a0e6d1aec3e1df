//! A span for each step, in the trace of the message that asked for it.

use std::collections::BTreeMap;

use opentelemetry::trace::{Link, SpanContext, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};

use crate::metrics::Outcome;
use crate::scheduler::Failure;

/// A step links to at most this many of the messages that it serves.
const MAX_CAUSES: usize = 64;
const OUTCOME: &str = "weir.outcome";

/// Whether a span with these attributes is of a step that found nothing to do, as most do.
pub fn is_idle(attributes: &[KeyValue]) -> bool {
    attributes.contains(&KeyValue::new(OUTCOME, Outcome::Idle.name()))
}

/// The spans that sent the messages which each task has yet to serve, oldest first.
pub(crate) struct Causes<T>(BTreeMap<T, Vec<SpanContext>>);

impl<T: Clone + Ord> Causes<T> {
    pub(crate) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(crate) fn add(&mut self, task: &T, cause: SpanContext) {
        let causes = self.0.entry(task.clone()).or_default();
        if causes.len() < MAX_CAUSES {
            causes.push(cause);
        }
    }

    pub(crate) fn take(&mut self, task: &T) -> Vec<SpanContext> {
        self.0.remove(task).unwrap_or_default()
    }

    /// Keeps the causes of a step that has left its work to the next.
    pub(crate) fn put_back(&mut self, task: &T, causes: Vec<SpanContext>) {
        for cause in causes.into_iter().chain(self.take(task)) {
            self.add(task, cause);
        }
    }
}

/// Begins a step's span. One run can serve many messages, so the first is its parent, and it links
/// to the rest.
pub(crate) fn begin(service: &str, task: String, causes: &[SpanContext]) -> Context {
    let parent = causes
        .first()
        .map_or_else(Context::new, |cause| Context::new().with_remote_span_context(cause.clone()));
    let tracer = global::tracer("weir");
    let span = tracer
        .span_builder(format!("{service}.step"))
        .with_attributes([KeyValue::new("weir.task", task)])
        .with_links(causes.iter().skip(1).cloned().map(Link::with_context).collect())
        .start_with_context(&tracer, &parent);
    parent.with_span(span)
}

/// The trace that a step is in, for its logs.
pub(crate) fn id(step: &Context) -> Option<String> {
    let span = step.span();
    span.is_recording().then(|| span.span_context().trace_id().to_string())
}

pub(crate) fn end(step: &Context, outcome: Outcome, failure: Option<&Failure>) {
    let span = step.span();
    span.set_attribute(KeyValue::new(OUTCOME, outcome.name()));
    if let Some(Failure::Outage(cause) | Failure::Fault(cause)) = failure {
        span.set_status(Status::error(cause.clone()));
    }
    span.end();
}
