//! Trouble in one place is named, and stops nothing else.

use std::fs;

use serde_json::Value;
use weir_testkit::Minio;

use crate::support::Lake;

fn register(lake: &Lake, name: &str) {
    lake.apply(&format!("name: {name}\ncolumns: [{{name: id, type: int64}}]"));
}

#[test]
fn a_lost_or_damaged_table_stops_no_maintenance_of_the_others() {
    let lake = Lake::new();
    for name in ["damaged", "lost", "sound"] {
        register(&lake, name);
        lake.put(name, "a.csv", "id\n1\n");
    }
    lake.up();
    lake.load("sound", "b.csv", "id\n2\n");
    lake.write("lake/silver/default/damaged/schema_v=1/_delta_log/00000000000000000001.json", "?");
    fs::remove_dir_all(lake.root().join("silver/default/lost")).unwrap();

    for (command, done, expected) in [
        ("compact", "/datasets/0/files_after", Value::from(1)),
        ("gc", "/datasets/0/dataset", "default.sound".into()),
        ("cost", "/tables/0/dataset", "default.sound".into()),
    ] {
        let ran = lake.attempt(&[command, "--json"]);
        assert_eq!(ran.code, 1, "{ran:?}");
        for name in ["damaged", "lost"] {
            assert!(ran.stderr.contains(&format!("default.{name} was passed over")), "{ran:?}");
        }
        let results: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(results.pointer(done), Some(&expected));
    }
}

#[test]
fn a_changed_byte_in_a_large_file_in_bronze_is_never_published() {
    let lake =
        Lake::with("name: t\ncolumns: [{name: id, type: int64}, {name: note, type: string}]");
    let filler = format!("1,{}\n", "x".repeat(1_000)).repeat(9_000);
    lake.load("t", "a.csv", format!("id,note\n100,first\nbad,row\n{filler}"));
    let path = lake.root().join(lake.keys("bronze").remove(0));
    let sound = fs::read(&path).unwrap();
    let damage = |at: usize, byte| {
        let mut bytes = sound.clone();
        bytes[at] = byte;
        fs::write(&path, bytes).unwrap();
    };

    // A backfill reads it all, a retry only its start, and a damaged header would be refused.
    for (command, at, byte) in [
        (&["backfill", "t"][..], "id,note\n".len(), b'9'),
        (&["quarantine", "retry", "t"], sound.len() - 2, b'y'),
        (&["backfill", "t"], 2, b'_'),
    ] {
        damage(at, byte);
        lake.run(command);
        let error = lake.refuse(&["up", "--until-idle"]);
        assert!(error.contains("a.csv is damaged (its checksum"), "{error}");
        assert_eq!(lake.sql("SELECT max(id) FROM t"), ["100"]);
        fs::write(&path, &sound).unwrap();
        lake.up();
    }
}

#[test]
fn a_name_in_landing_that_cannot_be_a_key_is_a_note_in_the_status() {
    let lake = Lake::new();
    register(&lake, "t");
    lake.write("lake/landing/default/with\ttab.csv", "id\n");
    let status = lake.run(&["status"]);
    assert!(status.contains("default.t") && status.contains("tab.csv"), "{status}");
}

#[test]
#[ignore = "needs MinIO"]
fn with_minio_a_dataset_whose_landing_cannot_be_listed_still_has_a_status() {
    let minio = Minio::start();
    let lake = Lake::in_bucket(&minio);
    register(&lake, "t");
    lake.load("t", "a.csv", "id\n1\n");
    minio.upload("landing/default/t/with\ttab.csv", b"id\n");
    assert_eq!(lake.ledger("t").published, 1);
    for command in [&["status"][..], &["status", "t"]] {
        assert!(lake.run(command).contains("tab.csv"));
    }
}

#[test]
fn a_status_names_the_table_whose_gold_run_failed() {
    let lake = Lake::new();
    register(&lake, "t");
    lake.apply("name: g\nsql: SELECT id FROM t");
    lake.load("t", "a.csv", "id\n0\n");
    lake.apply("name: g\nschema_v: 2\nsql: SELECT 1 / id AS inverse FROM t");
    lake.up();
    assert_eq!(lake.status("g")["gold"]["candidate_schema_v"], 2);
    assert!(lake.run(&["status", "g"]).contains("for schema_v 2, run "));
}

/// A lake whose one row was deleted, and the file of version 1, which has that row.
fn with_a_deleted_row() -> (Lake, std::path::PathBuf) {
    let lake = Lake::with("name: t\ncolumns: [{name: id, type: int64}]");
    lake.load("t", "a.csv", "id\n1\n");
    let file = lake.keys("silver").into_iter().find(|key| key.ends_with(".parquet")).unwrap();
    lake.run(&["delete", "t", "--where", "id = 1"]);
    lake.up();
    let path = lake.root().join(file);
    (lake, path)
}

#[test]
fn a_rollback_that_needs_a_lost_file_is_refused() {
    let (lake, file) = with_a_deleted_row();
    fs::remove_file(file).unwrap();
    assert!(lake.refuse(&["rollback", "t", "--to", "1"]).contains(".parquet, which is missing"));
    assert_eq!(lake.status("t")["decisions_pending"], 0);
}

#[test]
fn a_decision_that_is_stuck_ends_a_run_until_idle() {
    let (lake, file) = with_a_deleted_row();
    lake.run(&["rollback", "t", "--to", "1"]);
    fs::remove_file(file).unwrap();
    let ran = lake.attempt(&["up", "--until-idle"]);
    assert!(ran.code == 1 && ran.stderr.contains(".parquet"), "{ran:?}");
}

#[test]
fn lost_quarantine_tables_come_back_as_the_audit_says() {
    let lake = Lake::with("name: t\ncolumns: [{name: id, type: int64}]");
    lake.load("t", "a.csv", "id\n1\nbad\n");
    let file = lake.keys("quarantine").into_iter().find(|key| key.ends_with(".parquet")).unwrap();
    fs::remove_file(lake.root().join(file)).unwrap();
    assert!(lake.attempt(&["audit"]).stdout.contains("folders in silver and quarantine"));
    for zone in ["silver", "quarantine"] {
        fs::remove_dir_all(lake.root().join(zone).join("default/t")).unwrap();
    }
    lake.run(&["rebuild", "t"]);
    lake.up();
    assert_eq!(lake.sql("SELECT original FROM t__rejects"), ["bad"]);
    lake.run(&["audit"]);
}
