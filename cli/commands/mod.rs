//! One module for each command, or family of commands.

mod apply;
mod check;
mod demo;
mod history;
mod infer;
mod load;
mod put;
mod services;
mod sql;
mod status;
mod upkeep;

use anyhow::Result;
use clap::Subcommand;

use crate::context::Globals;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a small lake and show it at work; needs no server and no file
    Demo(demo::Demo),
    /// Load files, drafting a dataset for them if there is none
    Load(load::Load),
    /// Draft a dataset file from data files
    Infer(infer::Infer),
    /// Check a dataset file, and try files under it without a lake
    Check(check::Check),
    /// Register datasets, or change their definitions
    Apply(apply::Apply),
    /// Land files for a dataset
    Put(put::Put),
    /// Run all the services in this process
    Up(services::Up),
    /// Run some of the services, against NATS
    Serve(services::Serve),
    /// Query datasets and their rejected rows
    Sql(sql::Sql),
    /// Show the ledger of a dataset, or of all, and what needs attention
    Status(status::Status),
    /// Show a dataset's versions and its audit trail
    History(history::History),
    /// Merge all the small files that can be merged
    Compact(upkeep::Compact),
    /// Delete what nothing needs any more
    Gc(upkeep::Gc),
}

impl Command {
    /// Whether it runs until it is stopped.
    pub(crate) fn is_service(&self) -> bool {
        matches!(self, Self::Serve(_) | Self::Up(services::Up { until_idle: false, .. }))
    }

    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        match self {
            Self::Demo(command) => command.run(globals).await,
            Self::Load(command) => command.run(globals).await,
            Self::Infer(command) => command.run(globals).await,
            Self::Check(command) => command.run(globals).await,
            Self::Apply(command) => command.run(globals).await,
            Self::Put(command) => command.run(globals).await,
            Self::Up(command) => command.run(globals).await,
            Self::Serve(command) => command.run(globals).await,
            Self::Sql(command) => command.run(globals).await,
            Self::Status(command) => command.run(globals).await,
            Self::History(command) => command.run(globals).await,
            Self::Compact(command) => command.run(globals).await,
            Self::Gc(command) => command.run(globals).await,
        }
    }
}
