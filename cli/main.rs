//! The `weir` command: argument parsing and output. What the commands do is in the library crates.

mod commands;
mod context;
mod exit;
mod listen;
mod nats;
mod notifications;
mod output;
mod progress;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;
use weir_allocator as _;

use crate::{commands::Command, context::Globals};

/// Turns files dropped in a bucket into Delta tables that account for every row.
#[derive(Parser)]
#[command(name = "weir", version, after_help = "New here? Try `weir demo`.", max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

fn main() -> ExitCode {
    let Cli { command, globals } = Cli::parse();
    telemetry::logs::start(globals.log_format, command.is_service());
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command.run(&globals));
        // A step that was cut short may still be reading on a thread. Nothing depends on its end.
        runtime.shutdown_background();
        outcome
    });
    exit::code(outcome, globals.log_format)
}
