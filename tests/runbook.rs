//! The runbook's commands work, and print what it says.

use std::process::Command;

use crate::support::{Lake, binary};

#[test]
fn the_runbook_runs_as_written() {
    let lake = Lake::new();
    let path = format!("{}:/usr/bin:/bin", binary().parent().unwrap().display());
    let (mut printed, mut compared) = (String::new(), 0);
    for block in include_str!("../docs/runbook.md").split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "text" {
            assert!(printed.ends_with(text), "expected\n{text}\nat the end of\n{printed}");
            compared += 1;
            continue;
        }
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", text])
            .current_dir(lake.scratch())
            .env_clear()
            .env("PATH", &path)
            .env("WEIR_LAKE", "lake");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{text}\n{}", String::from_utf8_lossy(&output.stderr));
        printed = String::from_utf8(output.stdout).unwrap();
    }
    assert_eq!(compared, 7);
}
