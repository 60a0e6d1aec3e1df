//! Change feeds, dated snapshots and histories.

mod feeds;
mod history;
mod snapshots;
mod unchanged;
mod with_postgres;

use std::{fs, path::Path};

use crate::support::Lake;

/// The text of a file in `examples/`.
fn example(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name)).unwrap()
}

/// Gives a command that the services must then carry out.
#[track_caller]
fn correct(lake: &Lake, args: &[&str]) {
    lake.run(args);
    lake.up();
}

/// The newest version of the table `t`, as an argument.
fn version(lake: &Lake) -> String {
    lake.status("t")["version"].to_string()
}
