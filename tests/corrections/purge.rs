//! A purge leaves nothing of a row's text outside landing and bronze.

use std::fs;

use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use super::{correct, file, lake, rows};
use crate::{
    portability::fixture,
    support::{Lake, Ledger},
};

const AT_ONCE: &str = "retention: {versions: 0s, grace: 0s}";

/// The keys of the objects that have `text` in their bytes, or in the rows that those encode.
fn holders(lake: &Lake, text: &str) -> Vec<String> {
    let holds = |key: &String| {
        let bytes = Bytes::from(fs::read(lake.root().join(key)).unwrap());
        let mut all = String::from_utf8_lossy(&bytes).into_owned();
        if key.ends_with(".parquet") {
            for rows in ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap().build().unwrap() {
                let rows: Vec<Value> = weir_table::rows::from_batch(&rows.unwrap()).unwrap();
                all += &Value::from(rows).to_string();
            }
        }
        all.contains(text)
    };
    let is_raw = |key: &String| key.starts_with("landing/") || key.starts_with("bronze/");
    lake.keys("").into_iter().filter(|key| !is_raw(key)).filter(holds).collect()
}

/// Condemns and purges the rows that `filter` picks, and collects the files that this frees.
fn purge(lake: &Lake, dataset: &str, filter: &[&str]) {
    correct(lake, &[&["quarantine", "condemn", dataset], filter].concat());
    correct(lake, &[&["quarantine", "purge", dataset, "--reason", "asked to"], filter].concat());
    collect(lake);
}

fn collect(lake: &Lake) {
    for _ in 0..2 {
        correct(lake, &["gc"]);
    }
}

#[track_caller]
fn assert_gone(lake: &Lake, text: &str) {
    assert_eq!(holders(lake, text), [""; 0]);
}

#[test]
fn a_purge_leaves_no_text_in_any_log_checkpoint_or_merged_file() {
    let lake = lake(AT_ONCE);
    lake.load("t", "a.csv", file(&["1 1 Secret", "2 1 other"]));
    for id in 10..22 {
        lake.load("t", &format!("{id}.csv"), file(&[&format!("{id} 1 x")]));
    }
    lake.run(&["compact", "t"]);
    assert!(lake.keys("quarantine").iter().any(|key| key.ends_with("checkpoint.parquet")));
    assert!(!holders(&lake, "Secret").is_empty());
    assert!(lake.refuse(&["quarantine", "purge", "t"]).contains("--reason"));

    purge(&lake, "t", &["--cause", "Secret"]);
    assert_gone(&lake, "Secret");
    correct(&lake, &["backfill", "t"]);
    assert_gone(&lake, "Secret");
    assert!(!holders(&lake, "other").is_empty());
    assert_eq!(lake.ledger("t"), Ledger::of(0, 13, 1));
}

#[test]
fn a_purge_of_many_rows_leaves_no_text_in_manifests() {
    let lake = lake(&format!("{AT_ONCE}\nbreaker: {{same_error: 9999}}"));
    let many: Vec<String> = (0..3_000).map(|id| format!("{id} 1 Secret")).collect();
    lake.load("t", "a.csv", file(&Vec::from_iter(many.iter().map(String::as_str))));
    purge(&lake, "t", &[]);
    assert_gone(&lake, "Secret");
}

#[test]
fn a_purge_takes_the_text_of_a_fix_too() {
    let lake = lake(AT_ONCE);
    lake.load("t", "a.csv", file(&["1 1 x", "2 1 y"]));
    let export = lake.run(&["quarantine", "export", "t"]);
    lake.write("edited.csv", export.replace(",x,", ",Secret,").replace(",y,", ",20,"));
    correct(&lake, &["quarantine", "fix", "t", "edited.csv"]);
    purge(&lake, "t", &[]);
    assert_gone(&lake, "Secret");
    correct(&lake, &["backfill", "t"]);
    assert_eq!(rows(&lake), ["2 1 20"]);
}

#[test]
fn a_snapshot_forgets_the_key_of_a_purged_row_unless_a_row_has_it() {
    let columns = "columns: [{name: mail, type: string}, {name: n, type: int64}]\nkey: [mail]";
    let lake = Lake::with(&format!("name: t\n{columns}\nwrite: {{mode: snapshot}}\n{AT_ONCE}"));
    lake.load("t", "a.csv", "mail,n\nann,1\nbob,1\n");
    lake.load("t", "b.csv", "mail,n\nann,2\nbob,x\nSecret,x\n");
    purge(&lake, "t", &[]);
    for _ in 0..2 {
        assert_gone(&lake, "Secret");
        assert_eq!(lake.sql("SELECT mail, n FROM t ORDER BY 1"), ["ann,2", "bob,1"]);
        correct(&lake, &["backfill", "t"]);
    }
    lake.run(&["audit", "--deep"]);
}

#[test]
fn an_upgrade_takes_quoted_rows_out_of_the_statistics() {
    let lake = fixture("format-1");
    let in_logs = || holders(&lake, "lots").iter().filter(|key| key.contains("_delta_log")).count();
    assert!(in_logs() > 0);
    lake.run(&["upgrade"]);
    assert_eq!(in_logs(), 0);
    assert!(!lake.run(&["audit", "--deep"]).contains("notice"));
    assert_eq!(lake.sql("SELECT count(*) FROM shop.orders__rejects"), ["2"]);
}
