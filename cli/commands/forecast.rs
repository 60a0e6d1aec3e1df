//! Dry runs: the services that carry one out, and what it found.

use std::sync::Arc;

use anyhow::Result;
use weir_bus::Bus;
use weir_commands::{Asker, Commands, DryRunServices, FateChange, Forecast, TableForecast};
use weir_ledger::Datasets;

use crate::{
    exit::Exit,
    output::{count, number, printable},
    progress,
};

/// At most this many files and partitions are named; `--json` has them all.
const NAMED: usize = 12;

pub(crate) const UNCHANGED: &str = "It was a dry run; nothing was changed.";

/// Every service but the janitor, which changes no row.
pub(crate) fn services(datasets: &Datasets, bus: &Arc<dyn Bus>) -> DryRunServices {
    DryRunServices::default()
        .with(weir_ingestor::Ingestor::new(datasets.clone(), bus.clone()))
        .with(weir_validator::Validator::new(datasets.clone(), bus.clone()))
        .with(weir_quarantine::Quarantine::new(datasets.clone(), bus.clone()))
        .with(weir_compactor::Compactor::new(datasets.clone(), bus.clone()))
        .with(weir_aggregator::Aggregator::new(datasets.clone(), bus.clone()))
        .with(weir_publisher::Publisher::new(datasets.clone(), bus.clone()))
}

/// Awaits a command. A dry run can be long, so it shows progress, and clears up after Ctrl-C.
pub(crate) async fn awaited<T>(
    commands: &Commands,
    asker: &Asker,
    command: impl Future<Output = weir_store::Result<T>>,
) -> Result<T> {
    let command = Box::pin(command);
    if !asker.dry_run {
        return Ok(command.await?);
    }
    tokio::select! {
        outcome = progress::shown(commands.datasets().lake().meter(), "doing a dry run", command) => Ok(outcome?),
        Ok(()) = tokio::signal::ctrl_c() => Err(Exit::Failed.because("stopped, and nothing was changed")),
    }
}

/// One labelled line of a report.
pub(crate) fn line(label: &str, text: &str) -> String {
    format!("  {label:12}{}\n", printable(text))
}

/// A line with the first few of `names`, if there are any.
pub(crate) fn list(label: &str, names: &[String]) -> String {
    match names.split_at(names.len().min(NAMED)) {
        ([], _) => String::new(),
        (named, []) => line(label, &named.join(", ")),
        (named, rest) => line(label, &format!("{} and {} more", named.join(", "), rest.len())),
    }
}

pub(crate) fn lines(forecast: Option<&Forecast>) -> String {
    let Some(Forecast { tables, alerts, waits }) = forecast else { return String::new() };
    let mut text: String = tables.iter().map(table).collect();
    if tables.is_empty() {
        text += &line("rows", "none would change");
    }
    text.extend(alerts.iter().map(|alert| line("alert", alert)));
    if *waits {
        text += &line("note", "more may change once what `weir status` shows as held is answered");
    }
    text
}

fn table(table: &TableForecast) -> String {
    let instead = table.replaces.map(|old| format!(", in place of schema_v {old}"));
    let rows = format!(
        "{} added and {} removed, leaving {}{}",
        count(table.rows_added, "row"),
        number(table.rows_removed),
        number(table.rows_after),
        instead.unwrap_or_default()
    );
    let fate = |FateChange { from, to, rows }: &FateChange| {
        let from = from.map(|from| format!(" from {}", from.name())).unwrap_or_default();
        let to = to.map_or("uncounted", |to| to.name());
        line("ledger", &format!("{}{from} to {to}", count(*rows, "row")))
    };
    line(&format!("schema_v {}", table.schema_v), &rows)
        + &list("partitions", &table.partitions)
        + &table.fates.iter().map(fate).collect::<String>()
}
