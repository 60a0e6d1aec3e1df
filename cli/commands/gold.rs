//! `weir diff`, `weir refresh` and `weir cancel`.

use anyhow::Result;
use clap::Args;
use weir_commit::{PendingRun, PendingRunState};
use weir_dataset::DatasetName;
use weir_reports::{DiffRow, Failure};

use crate::{
    commands::correct::Consent,
    context::Globals,
    output::{count, grid, heading, number, printable, report},
};

#[derive(Args)]
pub(crate) struct Diff {
    /// The gold dataset, as domain.dataset
    dataset: DatasetName,
    /// Show at most this many of the rows that differ
    #[arg(long, value_name = "N", default_value = "50")]
    limit: usize,
}

#[derive(Args)]
pub(crate) struct Run {
    /// The gold dataset, as domain.dataset
    dataset: DatasetName,
    #[command(flatten)]
    consent: Consent,
}

impl Diff {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        report(globals, &globals.reader()?.diff(&self.dataset, self.limit).await?, diff)
    }
}

impl Run {
    pub(crate) async fn refresh(self, globals: &Globals) -> Result<()> {
        self.consent
            .correct(globals, "refresh the rows", async |commands, asker| {
                commands.refresh(&self.dataset, asker).await
            })
            .await
    }

    pub(crate) async fn cancel(self, globals: &Globals) -> Result<()> {
        self.consent
            .correct(globals, "stop the running query", async |commands, asker| {
                commands.cancel(&self.dataset, asker).await
            })
            .await
    }
}

/// What holds a run, and the way out.
pub(crate) fn held(name: &DatasetName, PendingRun { run, state, .. }: &PendingRun) -> String {
    match state {
        PendingRunState::Waiting => {
            format!("run {run} waits for `weir approve {name} --run {run}`")
        }
        PendingRunState::Failed { checks, names } => {
            format!(
                "run {run} failed: {}; {}",
                checks.join("; "),
                weir_commit::way_to_waive(name, names)
            )
        }
        PendingRunState::Broken { cause } => format!("run {run} failed: {cause}"),
    }
}

pub(crate) fn diff(diff: &weir_reports::Diff) -> String {
    let name = &diff.dataset;
    let Some(pending_run) = &diff.pending_run else {
        return format!("{name} holds no run; version {} is published", diff.version);
    };
    let title = format!("Run {} against version {} of {name}", pending_run.run, diff.version);
    let mut text = heading(title) + "\n";
    for (source, at) in &pending_run.basis.sources {
        text += &format!("It read version {} of {source}.\n", at.version);
    }
    if !diff.rows.is_empty() {
        let row = |DiffRow { change, values }: &DiffRow| {
            let values = values.iter().map(|value| value.clone().unwrap_or_else(|| "NULL".into()));
            [format!("{change:+}")].into_iter().chain(values).collect()
        };
        let header = [""].into_iter().chain(diff.columns.iter().map(String::as_str));
        text += &(grid(header.map(|name| (name, false)), diff.rows.iter().map(row)) + "\n");
    }
    for Failure { check, count: rows, columns, rows: first } in &diff.failures {
        let null = || "NULL".to_owned();
        let first =
            first.iter().map(|row| row.iter().map(|it| it.clone().unwrap_or_else(null)).collect());
        let first = grid(columns.iter().map(|name| (name.as_str(), false)), first);
        text += &format!("{} fails for {}:\n{first}\n", printable(check), count(*rows, "row"));
    }
    let shown: u64 = diff.rows.iter().map(|row| row.change.unsigned_abs()).sum();
    let is_cut = shown < diff.rows_added + diff.rows_removed;
    format!(
        "{text}{} added and {} removed, of {} published{}\n{}",
        count(diff.rows_added, "row"),
        number(diff.rows_removed),
        number(diff.rows_published),
        if is_cut { "; --limit shows more" } else { "" },
        printable(&held(name, pending_run))
    )
}
