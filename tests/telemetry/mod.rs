//! What operators see: probes, logs, metrics, traces and alerts.

mod probes;
