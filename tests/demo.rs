//! `weir demo`.

use std::fs;

use crate::support::{Lake, Ledger};

#[test]
fn the_demo_shows_a_ledger_a_query_and_the_quarantine_and_its_advice_works() {
    let lake = Lake::new();
    let shown = lake.run(&["demo"]);
    for part in ["published", "│ EUR", "2026-03-02.csv", "quarantined", "condemned"] {
        assert!(shown.contains(part), "no {part:?} in:\n{shown}");
    }
    assert_eq!(lake.ledger("finance.transactions"), Ledger::of(1_200, 5, 1));
    assert_eq!(lake.status("finance.transactions")["files"]["repeated"], 1);

    let reported = "SELECT sum(payments) FROM finance.monthly_report";
    assert_eq!(lake.sql(reported), ["1200"]);

    let (advice, last) =
        shown[shown.find("export WEIR_LAKE").unwrap()..].split_once("\n\n").unwrap();
    let console = format!("up --lake {} --listen 127.0.0.1:8080\n", lake.root().display());
    assert!(last.contains("http://127.0.0.1:8080") && last.ends_with(&console), "{last}");
    let mut shell = std::process::Command::new("/bin/sh");
    let ran = shell.args(["-ec", advice]).env_clear().current_dir(lake.scratch()).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    assert_eq!(lake.ledger("finance.transactions").published, 1_600);
    assert_eq!(lake.sql(&format!("{reported}__held")), ["1600"]);
}

#[test]
fn the_demo_leaves_folders_that_are_in_use_alone() {
    let lake = Lake::new();
    lake.write("lake/mine.txt", "mine");
    lake.write("weir-demo/mine.txt", "mine");
    let uri = lake.json(&["demo"])["table_uri"].to_string();
    assert!(uri.contains("/weir-demo-2/silver/"), "{uri}");
    for folder in ["lake", "weir-demo"] {
        assert_eq!(fs::read_dir(lake.scratch().join(folder)).unwrap().count(), 1);
    }
}
