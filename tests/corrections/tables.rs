//! A new `schema_v`, promotion, and rebuilding a lost table.

use std::fs;

use super::{correct, file, lake, rows};
use crate::support::{Lake, Ledger};

/// Renames `amount`, retypes it and drops the partitions.
const SECOND: &str = "
name: t
schema_v: 2
columns:
  - {name: id, type: int64}
  - {name: day, type: date}
  - {name: total, type: 'decimal(9,2)', aliases: [amount]}
key: [id]
";

/// A dataset with a fix, a condemned row, a retraction and a delete behind it.
fn corrected() -> Lake {
    let lake = lake("");
    lake.put("t", "a.csv", file(&["1 1 10", "2 1 x", "3 1 3.5", "4 2 40"]));
    lake.load("t", "b.csv", file(&["5 1 50"]));
    lake.write("edited.csv", lake.run(&["quarantine", "export", "t"]).replace(",x,", ",20,"));
    lake.run(&["quarantine", "fix", "t", "edited.csv"]);
    lake.run(&["quarantine", "condemn", "t", "--line", "4"]);
    lake.run(&["retract", "t", "--file", "b.csv"]);
    correct(&lake, &["delete", "t", "--where", "amount = 40"]);
    assert_eq!(rows(&lake), ["1 1 10", "2 1 20"]);
    lake
}

fn latest(lake: &Lake) -> (u64, u64) {
    let pointer: serde_json::Value = serde_json::from_slice(
        &fs::read(lake.root().join("silver/default/t/_LATEST.json")).unwrap(),
    )
    .unwrap();
    (pointer["epoch"].as_u64().unwrap(), pointer["schema_v"].as_u64().unwrap())
}

#[test]
fn a_new_table_has_every_correction_and_is_promoted_back_and_forth() {
    let lake = corrected();
    lake.apply(SECOND);
    lake.run(&["promote", "t"]);
    assert_eq!(latest(&lake), (1, 1));
    lake.load("t", "c.csv", file(&["6 1 6.5", "7 1 70"]));
    assert_eq!(latest(&lake), (2, 2));
    assert_eq!(
        lake.sql("SELECT id, total FROM t ORDER BY id"),
        ["1,10.00", "2,20.00", "6,6.50", "7,70.00"]
    );
    assert_eq!(lake.ledger("t"), Ledger { withdrawn: 1, ..Ledger::of(5, 0, 1) });
    assert_eq!(lake.sql("SELECT id FROM t__v1 ORDER BY id"), ["1", "2", "7"]);

    correct(&lake, &["promote", "t", "--schema-v", "1"]);
    assert_eq!((latest(&lake), lake.ledger("t").quarantined), ((3, 1), 1));
    assert!(lake.refuse(&["retire", "t", "--schema-v", "1"]).contains("is current"));

    correct(&lake, &["rollback", "t", "--to", "1"]);
    assert_eq!(lake.sql("SELECT id FROM t__v2 WHERE id IN (1, 2, 4, 7) ORDER BY id"), ["1", "4"]);
    correct(&lake, &["retire", "t", "--schema-v", "2"]);
    assert!(lake.refuse(&["sql", "SELECT * FROM t__v2"]).contains("no live table with schema_v 2"));
}

#[test]
fn a_lost_table_is_rebuilt_from_bronze_definitions_and_decisions() {
    let lake = corrected();
    let whole = |lake: &Lake| (lake.sql("SELECT * FROM t ORDER BY id"), lake.ledger("t"));
    let before = whole(&lake);
    let files = lake.keys("silver");
    assert!(lake.run(&["rebuild", "t", "--dry-run"]).contains("would get new files"));
    assert_eq!(lake.keys("silver"), files);
    assert!(lake.run(&["rebuild", "t"]).contains("schema_v 1 of default.t has new files"));
    for zone in ["silver", "quarantine", "landing"] {
        fs::remove_dir_all(lake.root().join(zone)).unwrap();
    }
    assert!(lake.refuse(&["status", "t"]).contains("weir rebuild"));
    correct(&lake, &["rebuild", "t"]);
    assert_eq!(whole(&lake), before);
    assert_eq!(
        lake.sql("SELECT original, state FROM t__rejects"),
        ["\"3,2026-01-01,3.5\",condemned"]
    );
}

fn people(columns: &str, settings: &str) -> String {
    format!("name: t\ncolumns: [{{name: id, type: int64}}, {columns}]\n{settings}")
}

const EMAIL_AND_SMALL_N: &str = "{name: email, type: string}, {name: n, type: int64, max: 10}";

#[test]
fn a_deleted_person_stays_out_whatever_becomes_of_the_column() {
    for (columns, in_place) in [
        ("{name: mail, type: string, aliases: [email]}", "a new name"),
        ("{name: mail, type: string, aliases: [email], expr: upper(mail)}", "other values"),
        ("{name: other, type: string}", "dropped"),
    ] {
        let lake = Lake::with(&people(EMAIL_AND_SMALL_N, ""));
        lake.load("t", "a.csv", "id,email,n\n1,alice@x,1\n2,bob@x,2\n3,alice@x,99\n4,bob@x,99\n");
        correct(&lake, &["delete", "t", "--where", "email = 'alice@x'"]);
        lake.apply(&people(&format!("{columns}, {{name: n, type: int64}}"), "schema_v: 2"));
        for command in ["promote", "backfill"] {
            correct(&lake, &[command, "t"]);
            assert_eq!(lake.sql("SELECT id FROM t ORDER BY id"), ["2", "4"], "{in_place}");
        }
    }
}

#[test]
fn a_delete_under_a_new_name_reaches_the_old_table() {
    let lake = Lake::with(&people("{name: email, type: string}, {name: n, type: int64}", ""));
    lake.load("t", "a.csv", "id,email,n\n1,alice@x,1\n2,bob@x,2\n3,alice@x,99\n");
    let renamed = EMAIL_AND_SMALL_N.replace("email,", "mail, aliases: [email],");
    lake.apply(&people(&renamed, "schema_v: 2"));
    correct(&lake, &["promote", "t"]);
    correct(&lake, &["delete", "t", "--where", "mail = 'alice@x'"]);
    assert_eq!(lake.sql("SELECT id FROM t__v1"), ["2"]);
}

#[test]
fn a_delete_covers_a_file_that_stood_refused() {
    let required = "{name: email, type: string, required: true}";
    let lake = Lake::with(&people(required, ""));
    lake.put("t", "a.csv", "id,email\n1,alice@x\n");
    lake.load("t", "b.csv", "id,mail\n2,alice@x\n3,bob@x\n");
    correct(&lake, &["delete", "t", "--where", "email = 'alice@x'"]);
    lake.apply(&people(&required.replace('}', ", aliases: [mail]}"), ""));
    correct(&lake, &["quarantine", "retry", "t"]);
    assert_eq!(lake.sql("SELECT id FROM t"), ["3"]);
}

/// A dataset whose second table reads only one of its two files.
fn with_a_refused_file() -> Lake {
    let lake = Lake::with(&people(EMAIL_AND_SMALL_N, ""));
    lake.put("t", "old.csv", "id,email,n\n1,a,1\n2,b,99\n3,c,3\n");
    lake.load("t", "new.csv", "id;email;n\n4;d;4\n");
    correct(&lake, &["quarantine", "condemn", "t"]);
    correct(&lake, &["delete", "t", "--where", "email = 'c'"]);
    lake.apply(&people("{name: n, type: int64}", "schema_v: 2\nsource: {delimiter: ';'}"));
    lake
}

#[test]
fn a_table_that_refuses_loaded_files_comes_into_force_only_when_told() {
    let lake = with_a_refused_file();
    assert!(lake.up().contains("old.csv was refused by schema_v 2"));
    let error = lake.refuse(&["promote", "t", "--yes"]);
    assert!(error.contains("it refuses old.csv") && error.contains("--force"), "{error}");
    correct(&lake, &["promote", "t", "--force"]);
    assert_eq!(lake.sql("SELECT id FROM t"), ["4"]);
}

#[test]
fn an_early_promotion_waits_until_refused_files_are_in_with_their_corrections() {
    let lake = with_a_refused_file();
    correct(&lake, &["promote", "t"]);
    assert_eq!(latest(&lake), (1, 1));
    let status = lake.run(&["status", "t"]);
    assert!(status.contains("schema_v 2 cannot become current, as it refuses old.csv"), "{status}");

    lake.apply(&people("{name: n, type: int64}", "schema_v: 2"));
    correct(&lake, &["quarantine", "retry", "t", "--schema-v", "2"]);
    assert_eq!(latest(&lake), (2, 2));
    assert_eq!(lake.sql("SELECT id FROM t ORDER BY id"), ["1", "4"]);
    assert_eq!(lake.ledger("t"), Ledger::of(3, 0, 1));
    lake.run(&["audit"]);
}

#[test]
fn a_table_that_rejects_most_rows_comes_into_force_only_when_told() {
    let lake = Lake::with(&people("{name: n, type: int64}", ""));
    lake.load("t", "a.csv", (0..12).fold("id,n\n".to_owned(), |it, n| format!("{it}{n},{n}\n")));
    lake.apply(&people("{name: n, type: int64, max: 3}", "schema_v: 2"));
    lake.up();
    assert!(
        lake.refuse(&["promote", "t"]).contains("has published 4 rows, and the current table 12")
    );
}

#[test]
fn a_status_says_which_gold_tables_stand_still() {
    let lake = Lake::with(&people("{name: n, type: int64}", ""));
    lake.apply("name: g\nsql: SELECT sum(n) AS total FROM t");
    lake.load("t", "a.csv", "id,n\n1,1\n");
    lake.write("t.yaml", people("{name: m, type: int64, aliases: [n]}", "schema_v: 2"));
    lake.write("g.yaml", "name: g\nschema_v: 2\nsql: SELECT sum(m) AS m FROM t");
    lake.run(&["apply", "t.yaml", "g.yaml"]);
    lake.run(&["promote", "t"]);
    lake.run(&["promote", "g"]);
    lake.load("t", "b.csv", "id,n\n2,2\n");
    assert_eq!(lake.sql("SELECT m FROM g"), ["3"]);
    let status = lake.run(&["status", "g"]);
    assert!(
        status.contains("schema_v 1 stands still") && !status.contains("up to date"),
        "{status}"
    );
}

#[test]
fn a_new_table_does_not_double_a_refused_file_that_was_sent_again() {
    let lake = Lake::with(&people("{name: n, type: int64, required: true}", ""));
    lake.load("t", "a.csv", "id,units\n1,1\n");
    correct(&lake, &["quarantine", "retry", "t"]);
    lake.load("t", "again.csv", "id,n\n1,1\n");
    lake.apply(&people("{name: units, type: int64, aliases: [n]}", "schema_v: 2"));
    correct(&lake, &["promote", "t"]);
    assert_eq!(lake.sql("SELECT units, _source FROM t"), ["1,again.csv"]);
    correct(&lake, &["quarantine", "retry", "t"]);
    assert_eq!(lake.ledger("t").published, 2);
}
