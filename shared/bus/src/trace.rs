//! Carries a trace from the sender of a message to whoever takes it, as W3C Trace Context.

use async_nats::HeaderMap;
use opentelemetry::propagation::{Extractor, Injector};
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry::{Context, global};

/// The span that `context` is in, if it is in one.
pub(crate) fn span_of(context: &Context) -> Option<SpanContext> {
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

/// Headers that name the current span.
pub(crate) fn headers() -> HeaderMap {
    let mut headers = Headers(HeaderMap::new());
    global::get_text_map_propagator(|propagator| propagator.inject(&mut headers));
    headers.0
}

/// The span that `headers` name.
pub(crate) fn span_in(headers: &HeaderMap) -> Option<SpanContext> {
    global::get_text_map_propagator(|propagator| {
        span_of(&propagator.extract_with_context(&Context::new(), &Headers(headers)))
    })
}

struct Headers<T>(T);

impl Injector for Headers<HeaderMap> {
    fn set(&mut self, key: &str, value: String) {
        if !value.is_empty() {
            self.0.insert(key, value);
        }
    }
}

impl Extractor for Headers<&HeaderMap> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.as_str())
    }

    fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|(name, _)| name.as_ref()).collect()
    }
}
