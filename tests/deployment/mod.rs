//! Weir as it is deployed: the compose file, the manifests, scaling, and backups.

mod backup;
mod compose;
mod container;
mod kubernetes;
mod scaling;

use std::process::Command;

/// Runs a command that must succeed, and gives what it printed.
#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
