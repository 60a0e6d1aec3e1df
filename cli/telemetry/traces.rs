//! Sends spans by OTLP, as the standard `OTEL_*` variables say.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::Result;
use opentelemetry::{KeyValue, global};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};

use crate::exit::Exit;

/// A process that is stopping does not wait long for a collector that is down.
const LAST_EXPORT: Duration = Duration::from_secs(3);

/// Exports spans, and the last of them when it is dropped.
pub(crate) struct Traces(SdkTracerProvider);

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// An OTLP setting, for traces or else for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Traces {
    /// Starts exporting as `service`, if an endpoint is set. There is no default endpoint.
    pub(crate) fn start(service: String) -> Result<Option<Self>> {
        // Even with no exporter, so that a trace passes through this process unbroken.
        global::set_text_map_propagator(TraceContextPropagator::new());
        let is =
            |name, value: &str| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
        let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = setting("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
        let refuse = |why: &str| Exit::Mistake.because(format!("cannot send traces: {why}"));
        if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") {
            return Err(refuse("write the OTLP endpoint like http://collector:4318"));
        }
        if let Some(other) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
            return Err(refuse(&format!(
                "the OTLP protocol is set to {other}; use http/protobuf, which collectors take on port 4318"
            )));
        }
        let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().build();
        let otlp = otlp.map_err(|error| refuse(&error.to_string()))?;

        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
        if !is_named {
            resource = resource.with_service_name(service);
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(Exporter { otlp, is_failing: AtomicBool::new(false) })
            .build();
        global::set_tracer_provider(provider.clone());
        Ok(Some(Self(provider)))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if self.0.shutdown_with_timeout(LAST_EXPORT).is_err() {
            tracing::debug!("the last spans were not sent");
        }
    }
}

/// Leaves out the steps that found nothing to do, and warns once for each spell of failures.
#[derive(Debug)]
struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Exporter {
    async fn export(&self, mut spans: Vec<SpanData>) -> OTelSdkResult {
        spans.retain(|span| !weir_worker::is_idle(&span.attributes));
        if spans.is_empty() {
            return Ok(());
        }
        let sent = self.otlp.export(spans).await;
        // Without the error, which quotes the endpoint, and that may hold a secret.
        if !self.is_failing.swap(sent.is_err(), Ordering::Relaxed) && sent.is_err() {
            tracing::warn!("the OTLP endpoint does not take spans; dropping them until it does");
        }
        sent
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.otlp.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
