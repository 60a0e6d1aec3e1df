//! Corrections that meet each other, a hold, or a second table.

use super::{correct, definition, file, lake, rows};
use crate::support::{Lake, Ledger};

fn keyless(settings: &str) -> String {
    definition(settings).replace("key: [id]", "")
}

#[test]
fn a_rejected_delivery_stays_out_through_a_rollback_and_a_rebuild() {
    let lake = lake("approval: manual");
    lake.put("t", "a.csv", file(&["1 1 10"]));
    lake.load("t", "b.csv", file(&["2 1 20"]));
    lake.run(&["approve", "t", "--file", "b.csv"]);
    correct(&lake, &["reject", "t"]);
    correct(&lake, &["rollback", "t", "--to", "1"]);
    let before = (rows(&lake), lake.ledger("t"));
    std::fs::remove_dir_all(lake.root().join("silver")).unwrap();
    correct(&lake, &["rebuild", "t"]);
    assert_eq!((rows(&lake), lake.ledger("t")), before);
    assert!(!before.0.contains(&"1 1 10".to_owned()));
}

#[test]
fn a_replacement_that_would_double_rows_is_refused() {
    let lake = Lake::with(&keyless(""));
    lake.put("t", "a.csv", file(&["1 1 10"]));
    lake.load("t", "b.csv", file(&["2 1 20"]));
    lake.write("c.csv", file(&["3 1 30"]));
    lake.write("d.csv", file(&["3 1 31"]));
    let replace = |with| ["retract", "t", "--file", "a.csv", "--replace-with", with];
    assert!(lake.refuse(&replace("b.csv")).contains("loaded already, from b.csv"));
    lake.run(&replace("c.csv"));
    assert!(lake.refuse(&replace("d.csv")).contains("withdrawn already"));
    lake.up();
    assert_eq!(rows(&lake), ["2 1 20", "3 1 30"]);
}

#[test]
fn a_delete_catches_rows_that_only_another_table_or_a_pending_retry_lets_in() {
    let lake = lake("rules: [{name: small, check: amount < 100}]");
    lake.load("t", "a.csv", file(&["1 1 10", "1 1 10", "2 1 200", "3 1 30"]));
    lake.apply(&definition(""));
    lake.run(&["quarantine", "retry", "t"]);
    correct(&lake, &["delete", "t", "--where", "id < 3"]);
    assert_eq!(rows(&lake), ["3 1 30"]);
    lake.apply(&keyless("schema_v: 2"));
    lake.up();
    assert_eq!(lake.sql("SELECT id FROM t__v2"), ["3"]);
}

#[test]
fn settings_that_renumber_rows_never_move_a_delete_to_another_row() {
    let lake = lake("source: {title_rows: 1}");
    lake.load("t", "a.csv", format!("id,day,amount\n{}", file(&["1 1 10", "2 1 20", "3 1 30"])));
    correct(&lake, &["delete", "t", "--where", "id = 2"]);
    lake.apply(&definition("source: {title_rows: 0}"));
    assert!(correct(&lake, &["backfill", "t"]).contains("renumbered"));
    assert_eq!(rows(&lake), ["1 1 10", "3 1 30"]);
}

#[test]
fn a_rollback_that_another_table_could_not_follow_is_refused() {
    let lake = lake("retention: {versions: 0s, grace: 0s}");
    lake.load("t", "a.csv", file(&["1 1 10", "2 1 20"]));
    correct(&lake, &["delete", "t", "--where", "id = 1"]);
    lake.run(&["gc", "t"]);
    lake.apply(&definition("schema_v: 2"));
    correct(&lake, &["promote", "t"]);
    assert!(
        lake.refuse(&["rollback", "t", "--to", "1"])
            .contains("schema_v 1 of default.t must go back too")
    );
    lake.run(&["retire", "t", "--schema-v", "1"]);
    correct(&lake, &["rollback", "t", "--to", "1"]);
    assert_eq!(rows(&lake), ["1 1 10", "2 1 20"]);
}

#[test]
fn a_file_that_lands_after_a_retraction_comes_after_the_rows_that_were_waiting() {
    let lake = lake("");
    lake.put("t", "a.csv", file(&["1 1 10"]));
    lake.load("t", "b.csv", file(&["1 1 20"]));
    lake.run(&["retract", "t", "--file", "a.csv"]);
    lake.load("t", "c.csv", file(&["1 1 30"]));
    assert_eq!(rows(&lake), ["1 1 20"]);
}

#[test]
fn a_rollback_that_brings_a_file_back_withdraws_its_held_copy() {
    let lake = Lake::with(&keyless("approval: manual"));
    lake.load("t", "a.csv", file(&["1 1 10"]));
    correct(&lake, &["approve", "t"]);
    correct(&lake, &["retract", "t", "--file", "a.csv"]);
    lake.load("t", "a.csv", file(&["1 1 10"]));
    correct(&lake, &["rollback", "t", "--to", "1"]);
    correct(&lake, &["approve", "t"]);
    assert_eq!(lake.ledger("t"), Ledger { withdrawn: 1, ..Ledger::of(1, 0, 0) });
}

#[test]
fn a_refused_file_comes_in_by_no_backfill_and_by_no_new_table_without_approval() {
    let lake = lake("approval: manual");
    lake.load("t", "a.csv", "id,datum,amount\n1,2026-01-01,10\n");
    for schema_v in [1, 2] {
        let settings = format!("approval: manual\nschema_v: {schema_v}");
        lake.apply(&definition(&settings).replace("name: day,", "name: day, aliases: [datum],"));
        lake.run(&["approve", "t", "--definition"]);
        correct(&lake, &["backfill", "t"]);
        assert_eq!(lake.sql(&format!("SELECT count(*) FROM t__v{schema_v}")), ["0"]);
    }
    assert_eq!(lake.sql("SELECT id FROM t__v2__held"), ["1"]);
}

#[test]
fn a_second_table_takes_what_the_current_one_took_and_no_more() {
    let lake = lake("");
    lake.put("t", "a.csv", file(&["1 1 10"]));
    lake.load("t", "a.csv", file(&["1 1 10"]));
    lake.apply(&definition("schema_v: 2\nwrite: {mode: upsert}\nrules: [{name: large, check: amount < 100, else: hold}]"));
    lake.load("t", "b.csv", file(&["2 1 200"]));
    correct(&lake, &["retract", "t", "--file", "a.csv"]);
    assert_eq!(lake.sql("SELECT id FROM t__v2"), ["2"]);
}

#[test]
fn a_rollback_does_not_undo_a_purge() {
    let lake = lake("");
    lake.load("t", "a.csv", file(&["1 1 secret"]));
    correct(&lake, &["quarantine", "condemn", "t"]);
    correct(&lake, &["quarantine", "purge", "t", "--reason", "personal data"]);
    correct(&lake, &["rollback", "t", "--to", "1"]);
    assert_eq!(
        (lake.ledger("t"), lake.sql("SELECT state FROM t__rejects")),
        (Ledger::of(0, 0, 1), vec!["purged".to_owned()])
    );
}

#[test]
fn one_part_of_a_manifest_is_filtered_alone_and_never_replaces_the_whole() {
    let lake = lake("source: {manifest: true}");
    let parts = [("p1.csv", file(&["1 1 x"])), ("p2.csv", file(&["2 1 y"]))].map(|(name, text)| {
        lake.put("t", name, &text);
        serde_json::json!({"name": name, "size": text.len(), "sha256": hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&text))})
    });
    lake.load("t", "day.manifest.json", serde_json::json!({"files": parts}).to_string());
    assert_eq!(
        lake.json(&["quarantine", "condemn", "t", "--file", "p2.csv", "--dry-run"])["rows"],
        1
    );
    assert!(
        lake.refuse(&["retract", "t", "--file", "p2.csv", "--replace-with", "p1.csv"])
            .contains("several parts")
    );
}
