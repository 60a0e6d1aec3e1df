//! What a process tells its operators: logs, traces and metrics.

mod gauges;
pub(crate) mod logs;
pub(crate) mod metrics;
pub(crate) mod traces;
