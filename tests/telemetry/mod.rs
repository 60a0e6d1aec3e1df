//! What operators see: probes, logs, metrics, traces and alerts.

mod metrics;
mod probes;
mod traces;
