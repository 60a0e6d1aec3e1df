//! Logs, on standard error.

use std::fmt;

use clap::ValueEnum;
use console::style;
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    EnvFilter,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use crate::progress;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Services tell what they do; other commands only warn. `WEIR_LOG` overrides both.
pub(crate) fn start(format: LogFormat, is_service: bool) {
    let default = if is_service { "error,weir=info" } else { "error,weir=warn" };
    let filter = EnvFilter::try_from_env("WEIR_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(console::colors_enabled_stderr())
        .with_writer(|| progress::AboveTheBar);
    match format {
        LogFormat::Json => {
            logs.with_ansi(false).json().flatten_event(true).with_current_span(false).init();
        }
        LogFormat::Text if is_service => logs.init(),
        LogFormat::Text => logs.event_format(Remark).init(),
    }
}

/// A line for the person who typed a command: no time, and none of the workers' spans.
struct Remark;

impl<S, N> FormatEvent<S, N> for Remark
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let level = format!("{}:", event.metadata().level()).to_lowercase();
        write!(line, "{} ", style(level).yellow().bold().for_stderr())?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
