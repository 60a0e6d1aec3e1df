//! Logs, on standard error.

use tracing_subscriber::EnvFilter;

use crate::progress;

/// Services tell what they do; other commands only warn. `WEIR_LOG` overrides both.
pub(crate) fn start(is_service: bool) {
    let default = if is_service { "error,weir=info" } else { "error,weir=warn" };
    let filter = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(console::colors_enabled_stderr())
        .with_writer(|| progress::AboveTheBar);
    if is_service { logs.init() } else { logs.without_time().init() }
}
