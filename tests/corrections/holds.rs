//! Snapshots that are cut off, and files that have lost a column.

use serde_json::{Value, json};
use weir_commands::Waiting;
use weir_store::keys;
use weir_validator::Validator;
use weir_worker::Service;

use super::correct;
use crate::support::{Lake, Ledger, Rig};

const SNAPSHOT: &str = "key: [id]\nwrite: {mode: snapshot}";
const KEYLESS: &str = "write: {mode: snapshot}";
const UPSERT: &str = "key: [id]\nwrite: {mode: upsert}";

fn definition(settings: &str) -> String {
    let columns = "[{name: id, type: int64}, {name: n, type: int64}, {name: note, type: string}]";
    format!("name: t\ncolumns: {columns}\n{settings}")
}

fn lake(settings: &str) -> Lake {
    Lake::with(&definition(settings))
}

/// A file with every column.
fn full(ids: impl IntoIterator<Item = u32>) -> String {
    ids.into_iter().fold("id,n,note\n".into(), |file, id| format!("{file}{id},1,kept\n"))
}

/// A file in which `note` has another name.
fn renamed(ids: impl IntoIterator<Item = u32>) -> String {
    full(ids).replace("note", "remark")
}

/// How many rows the table has, and how many notes.
fn counts(lake: &Lake) -> String {
    lake.sql("SELECT count(*), count(note) FROM t").remove(0)
}

/// The files that are held, each without its id.
fn held(lake: &Lake) -> Vec<Value> {
    let mut held = lake.status("t")["held"].as_array().unwrap().clone();
    for file in held.iter_mut().map(|file| file.as_object_mut().unwrap()) {
        file.retain(|field, _| !["delivery", "rows", "rejected"].contains(&field.as_str()));
    }
    held
}

fn shrink(file: &str, before: u64, after: u64) -> Value {
    json!({"file": file, "held_by": "shrink", "rows_before": before, "rows_after": after})
}

fn lost_note(file: &str, values: u64) -> Value {
    json!({"file": file, "held_by": "lost_column", "columns": ["note"], "values": values})
}

#[test]
fn a_cut_off_snapshot_waits_for_a_person() {
    for settings in [SNAPSHOT, KEYLESS] {
        let lake = lake(settings);
        lake.load("t", "a.csv", full(0..20));
        let log = lake.load("t", "b.csv", full(0..2));
        assert!(
            log.contains("only 2 of the table's 20 rows") && log.contains("\"shrink\""),
            "{log}"
        );
        lake.load("t", "c.csv", full(0..0));
        assert_eq!(held(&lake), [shrink("b.csv", 20, 2), shrink("c.csv", 20, 0)]);
        assert_eq!(lake.ledger("t"), Ledger { pending: 2, ..Ledger::of(20, 0, 0) });
        assert!(lake.run(&["status", "t"]).contains("b.csv (2 rows) is held, as it would leave"));
        assert!(!lake.up().contains("shrink"));

        let dry_run = lake.json(&["approve", "t", "--file", "b.csv", "--dry-run"]);
        assert_eq!(dry_run["forecast"]["tables"][0]["rows_after"], 2);
        assert_eq!(counts(&lake), "20,20");
        lake.run(&["reject", "t", "--file", "c.csv"]);
        correct(&lake, &["approve", "t"]);
        assert_eq!((counts(&lake), held(&lake)), ("2,2".into(), vec![]));
    }
}

#[test]
fn files_that_land_together_are_each_compared_with_the_one_before() {
    let lake = lake(SNAPSHOT);
    lake.write("a.csv", full(0..20_000));
    lake.write("b.csv", full(0..2));
    lake.write("c.csv", renamed(0..15_000));
    lake.write("d.csv", full(0..0));
    let loaded = lake.json(&["load", "a.csv", "b.csv", "c.csv", "d.csv", "--dataset", "t"]);
    let files = loaded["datasets"][0]["files"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(files.iter().map(|it| &it["fate"])),
        ["loaded", "held", "held", "held"]
    );
    let expected =
        [shrink("b.csv", 20_000, 2), lost_note("c.csv", 15_000), shrink("d.csv", 20_000, 0)];
    assert_eq!((counts(&lake), held(&lake)), ("20000,20000".into(), expected.into()));
}

#[test]
fn a_snapshot_may_leave_half_and_of_a_small_table_any_row() {
    let lake = lake(SNAPSHOT);
    for (name, rows) in [("a.csv", 0), ("b.csv", 20), ("c.csv", 10), ("d.csv", 5), ("e.csv", 1)] {
        lake.load("t", name, full(0..rows));
        assert_eq!(counts(&lake), format!("{rows},{rows}"));
    }
    lake.load("t", "f.csv", full(0..0));
    assert_eq!(held(&lake), [shrink("f.csv", 1, 0)]);
}

#[test]
fn a_setting_changes_the_share_or_lets_every_snapshot_through() {
    let with_share = |share| format!("write: {{mode: snapshot, min_share: {share}}}");
    let lake = lake(&with_share(0.9));
    lake.load("t", "a.csv", full(0..20));
    lake.load("t", "b.csv", full(0..17));
    assert_eq!(held(&lake), [shrink("b.csv", 20, 17)]);
    lake.apply(&definition(&with_share(0.0)));
    lake.load("t", "c.csv", full(0..0));
    assert_eq!(counts(&lake), "0,0");

    lake.write("other.yaml", definition("write: {min_share: 0.1}"));
    assert!(lake.refuse(&["check", "other.yaml"]).contains("only for `mode: snapshot`"));
}

#[test]
fn what_counts_is_the_rows_that_would_be_left() {
    let lake = lake(SNAPSHOT);
    lake.load("t", "a.csv", full(0..20));
    // Rejected rows keep their keys, and one that has none keeps them all.
    lake.load("t", "b.csv", full(0..20).replace(",1,", ",x,"));
    lake.load("t", "c.csv", full(0..2) + "x");
    assert_eq!((counts(&lake), held(&lake)), ("20,20".into(), vec![]));
    lake.load("t", "d.csv", full([7; 20]));
    lake.load("t", "e.csv", full(100..120).replace(",1,", ",x,"));
    assert_eq!(held(&lake), [shrink("d.csv", 20, 1), shrink("e.csv", 20, 0)]);
}

#[test]
fn a_held_snapshot_stops_no_later_one_and_stays_held() {
    let lake = lake(SNAPSHOT);
    lake.load("t", "a.csv", full(0..20));
    lake.load("t", "b.csv", full(0..2));
    lake.load("t", "c.csv", full(0..21));
    assert_eq!((counts(&lake), held(&lake).len()), ("21,21".into(), 1));
    correct(&lake, &["retract", "t", "--file", "c.csv"]);
    assert_eq!(counts(&lake), "20,20");
}

#[test]
fn a_cut_off_file_does_not_replace_its_namesake() {
    let lake = lake("write: {mode: snapshot, same_name: replace}");
    lake.load("t", "a.csv", full(0..4));
    lake.put("t", "a.csv", full(0..30));
    lake.load("t", "a.csv", full(0..3));
    assert_eq!((counts(&lake), held(&lake)), ("30,30".into(), vec![shrink("a.csv", 30, 3)]));
}

#[test]
fn a_lost_column_waits_and_one_approval_covers_later_files() {
    for settings in [UPSERT, SNAPSHOT, KEYLESS] {
        let lake = lake(settings);
        lake.load("t", "a.csv", full(0..3));
        let log = lake.load("t", "b.csv", renamed(0..3));
        assert!(log.contains("its header lacks note") && log.contains("lost_column"), "{log}");
        lake.load("t", "c.csv", renamed(0..4));
        assert_eq!(held(&lake), [lost_note("b.csv", 3), lost_note("c.csv", 3)]);
        assert_eq!(counts(&lake), "3,3");

        correct(&lake, &["approve", "t", "--file", "b.csv"]);
        assert_eq!((counts(&lake), held(&lake)), ("4,0".into(), vec![]));
        assert_eq!(lake.status("t")["stopped"], json!([]));

        // Once it has come again, losing it is news again.
        lake.load("t", "d.csv", full(0..4));
        lake.load("t", "e.csv", renamed(0..4));
        assert_eq!(held(&lake), [lost_note("e.csv", 4)]);
    }
}

#[test]
fn an_approval_also_covers_the_values_that_its_own_file_left() {
    let lake = lake(UPSERT);
    lake.load("t", "a.csv", full(0..3));
    lake.load("t", "b.csv", renamed([0]));
    correct(&lake, &["approve", "t"]);
    lake.load("t", "c.csv", renamed([1]));
    assert_eq!((counts(&lake), held(&lake)), ("3,1".into(), vec![]));
}

#[test]
fn a_lost_column_that_costs_no_value_only_raises_an_alert_and_approves_nothing() {
    let lake = lake("key: [id]\nwrite: {mode: upsert, order_by: n, delete_when: n = 9}");
    lake.load("t", "a.csv", "id,n,note\n1,5,kept\n2,5,\n3,5,kept\n");
    // An older row, one whose note is null, one that deletes its key and a new key.
    let log = lake.load("t", "b.csv", "id,n\n1,4\n2,6\n3,6\n3,9\n4,1\n");
    assert!(log.contains("b.csv lacks note") && log.contains("column_stopped"), "{log}");
    assert_eq!((counts(&lake), held(&lake)), ("3,1".into(), vec![]));
    lake.load("t", "c.csv", "id,n\n1,5\n");
    assert_eq!(held(&lake), [lost_note("c.csv", 1)]);
}

#[test]
fn a_column_that_stops_coming_in_an_append_raises_one_alert() {
    let lake = lake("");
    assert!(!lake.load("t", "a.csv", "id,note\n1,kept\n").contains("column_stopped"));
    let log = lake.load("t", "b.csv", "id\n2\n");
    assert!(log.contains("b.csv lacks note, which"), "{log}");
    lake.apply(&definition("").replace("}]", "}, {name: new, type: bool}]"));
    assert!(!lake.load("t", "c.csv", "id\n3\n").contains("column_stopped"));
    assert_eq!(lake.run(&["status", "t"]).matches("b.csv lacks note, which").count(), 1);
    assert_eq!(lake.status("t")["stopped"], json!(["note"]));
    lake.load("t", "d.csv", full([4]));
    assert_eq!((counts(&lake), &lake.status("t")["stopped"]), ("4,2".into(), &json!([])));
}

#[test]
fn a_replay_holds_only_what_is_held_in_the_current_table() {
    let lake = lake("key: [id]\nwrite: {mode: snapshot, min_share: 0}");
    lake.load("t", "a.csv", full(0..20));
    lake.load("t", "b.csv", full(0..2));
    lake.apply(&definition(SNAPSHOT));
    lake.load("t", "c.csv", renamed(0..3));
    correct(&lake, &["approve", "t"]);
    lake.load("t", "d.csv", full(0..0));

    lake.apply(&definition(&format!("{SNAPSHOT}\nschema_v: 2")));
    let log = correct(&lake, &["promote", "t"]);
    assert!(!log.contains("column_stopped"), "{log}");
    assert_eq!(lake.status("t")["schema_v"], 2);
    assert_eq!((counts(&lake), held(&lake)), ("3,0".into(), vec![shrink("d.csv", 3, 0)]));

    std::fs::remove_dir_all(lake.root().join("silver")).unwrap();
    correct(&lake, &["rebuild", "t"]);
    assert_eq!((counts(&lake), held(&lake)), ("3,0".into(), vec![shrink("d.csv", 3, 0)]));
    correct(&lake, &["approve", "t"]);
    assert_eq!((counts(&lake), lake.sql("SELECT id FROM t__v1")), ("0,0".into(), vec![]));
}

#[test]
fn a_key_that_stops_coming_in_json_raises_an_alert_and_holds_nothing() {
    let lake = lake(UPSERT);
    lake.load("t", "a.jsonl", "{\"id\": 1, \"note\": \"kept\"}\n{\"id\": 2}\n");
    assert!(!lake.load("t", "b.jsonl", r#"{"id": 2, "note": null}"#).contains("column_stopped"));
    let log = lake.load("t", "c.jsonl", r#"{"id": 1, "remark": "moved"}"#);
    assert!(log.contains("c.jsonl lacks note"), "{log}");
    assert_eq!((counts(&lake), held(&lake)), ("2,0".into(), vec![]));
}

#[test]
fn closing_the_breaker_lets_no_cut_off_snapshot_through() {
    let lake = lake(&format!("{SNAPSHOT}\nbreaker: {{same_error: 1}}"));
    lake.put("t", "a.csv", full(0..20) + "20,x,\n21,x,\n");
    lake.load("t", "b.csv", full(0..2));
    assert!(held(&lake).iter().all(|file| file["held_by"] == "breaker"));
    correct(&lake, &["resume", "t"]);
    assert_eq!((counts(&lake), held(&lake)), ("20,20".into(), vec![shrink("b.csv", 20, 2)]));
}

#[tokio::test]
async fn a_file_whose_step_keeps_failing_is_held_and_does_not_hold_its_batch() {
    let rig = Rig::with(&definition("")).await;
    rig.land(full(0..3)).await;
    rig.land(full(3..8)).await;
    rig.step(&["ingestor"]).await;
    let (store, key) = (rig.dataset().store().clone(), rig.keys("bronze").await);
    let key = keys::parse(key.iter().find(|key| key.ends_with("000001.csv")).unwrap()).unwrap();
    let lost = store.get(&key).await.unwrap().unwrap().bytes;
    store.delete(vec![key.clone()]).await.unwrap();

    let validator = Validator::new(rig.commands.datasets().clone(), weir_bus::in_process());
    let job = validator.sweep().await.unwrap().remove(0);
    for succeeds in [false, false, true] {
        assert_eq!(validator.step(&job).await.is_ok(), succeeds);
    }
    rig.settle().await;
    let status = json!(rig.commands.reports().status(&rig.name).await.unwrap());
    assert_eq!((rig.rows().await, status["held"].as_array().unwrap().len()), (5, 1), "{status}");

    store.put(&key, lost).await.unwrap();
    rig.commands.approve(&rig.name, &Waiting::All, &Rig::asker()).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.rows().await, 8);
}
