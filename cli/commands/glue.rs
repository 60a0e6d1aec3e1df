//! `weir glue`.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use clap::Subcommand;
use weir_cloud::{GlueEntry, GlueOutcome};
use weir_ledger::Datasets;
use weir_store::IfAbsent;

use crate::{
    commands::services::{interval, shutdown},
    context::{Globals, environment},
    exit::Exit,
    output::{count, printable, report},
};

#[derive(Subcommand)]
pub(crate) enum Glue {
    /// Point an entry at each dataset's current table
    Sync {
        /// What goes before a domain, in the name of its database
        #[arg(long, env = "WEIR_GLUE_DATABASE_PREFIX", value_name = "TEXT")]
        database_prefix: Option<String>,
        /// Register a dataset that has `iceberg: true` as Iceberg, and not as Delta
        #[arg(long, env = "WEIR_GLUE_ICEBERG")]
        iceberg: bool,
        /// Show what would change, and change nothing
        #[arg(long, conflicts_with = "watch")]
        dry_run: bool,
        /// Sync again and again, until Ctrl-C or SIGTERM
        #[arg(long)]
        watch: bool,
        /// How often --watch syncs
        #[arg(long, env = "WEIR_SWEEP", default_value = "30s", value_name = "TIME", value_parser = interval)]
        sweep: Duration,
    },
}

impl Glue {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self::Sync { database_prefix, iceberg, dry_run, watch, sweep } = self;
        let datasets = globals.datasets(IfAbsent::Fail)?;
        let glue = weir_cloud::Glue::connect(environment(), &database_prefix.unwrap_or_default())
            .map_err(|error| Exit::Mistake.because(error))?
            .preferring_iceberg(iceberg);
        if watch {
            shutdown()?.run_until_cancelled(keep_in_sync(&glue, &datasets, sweep)).await;
            return Ok(());
        }
        let entries = glue.sync(&datasets, dry_run).await?;
        report(globals, &entries, |entries| match entries.as_slice() {
            [] => "The lake has no datasets.".to_owned(),
            entries => entries.iter().map(|entry| line(entry, dry_run)).collect(),
        })?;
        match entries.iter().filter(|it| matches!(it.outcome, GlueOutcome::Failed { .. })).count() {
            0 => Ok(()),
            failures => Err(Exit::Failed.because(count(failures as u64, "dataset") + " failed")),
        }
    }
}

async fn keep_in_sync(glue: &weir_cloud::Glue, datasets: &Datasets, pause: Duration) -> Infallible {
    tracing::info!(lake = %datasets.lake().store().url(), "running; Ctrl-C stops");
    loop {
        let entries = glue.sync(datasets, false).await;
        let entries =
            entries.inspect_err(|error| tracing::warn!(%error, "cannot list the datasets"));
        for GlueEntry { dataset, outcome, .. } in entries.unwrap_or_default() {
            match outcome {
                GlueOutcome::Created => tracing::info!(%dataset, "created an entry in Glue"),
                GlueOutcome::Updated => tracing::info!(%dataset, "updated an entry in Glue"),
                GlueOutcome::Unchanged => {}
                GlueOutcome::Failed { error } => tracing::warn!(%dataset, error, "cannot sync"),
            }
        }
        tokio::time::sleep(pause).await;
    }
}

fn line(entry: &GlueEntry, dry_run: bool) -> String {
    let outcome = match (&entry.outcome, dry_run) {
        (GlueOutcome::Created, false) => "created",
        (GlueOutcome::Created, true) => "would be created",
        (GlueOutcome::Updated, false) => "updated",
        (GlueOutcome::Updated, true) => "would be updated",
        (GlueOutcome::Unchanged, _) => "unchanged",
        (GlueOutcome::Failed { error }, _) => &printable(error),
    };
    format!("{}.{}: {outcome}\n", entry.database, entry.dataset.dataset())
}
