//! Files that gain and rename fields, and definitions that follow them.

use std::fs;

use serde_json::json;

use crate::support::{Lake, Ledger};

const FIRST: &str = "
name: t
columns:
  - {name: id, type: int64}
  - {name: qty, type: int32}
";

const SECOND: &str = "
name: t
columns:
  - {name: id, type: int64}
  - {name: colour, type: string}
  - {name: qty, type: int32, aliases: [units]}
";

fn data_files(lake: &Lake) -> Vec<(String, Vec<u8>)> {
    let keys = lake.keys("silver").into_iter().filter(|key| key.contains("/part-"));
    keys.map(|key| (key.clone(), fs::read(lake.root().join(key)).unwrap())).collect()
}

/// One file under the first definition, and one under the second.
fn drifted() -> Lake {
    let lake = Lake::with(FIRST);
    lake.load("t", "monday.csv", "id,qty,colour\n1,2,red\n");
    let before = data_files(&lake);
    let shown = lake.apply(SECOND);
    assert!(shown.contains("colour") && shown.contains("qty"), "{shown}");
    lake.up();
    assert!(!before.is_empty() && data_files(&lake) == before);
    assert_eq!(lake.sql("SELECT id, colour FROM t"), ["1,"]);
    lake.load("t", "tuesday.csv", "id,units,colour\n2,3,blue\n");
    assert!(data_files(&lake).contains(&before[0]));
    lake
}

#[test]
fn undeclared_fields_are_rescued_and_named_until_they_are_declared() {
    let lake = Lake::with(FIRST);
    lake.load("t", "monday.csv", "id,qty,colour\n1,2,red\n");
    lake.load("t", "tuesday.jsonl", r#"{"id": 2, "size": {"eu": 42}}"#);
    assert_eq!(
        lake.json(&["sql", "SELECT _rescued FROM t ORDER BY id"]),
        json!([{"_rescued": r#"{"colour":"red"}"#}, {"_rescued": r#"{"size":{"eu": 42}}"#}])
    );
    assert!(lake.run(&["status", "t"]).contains("_rescued: colour, size"));
    lake.apply(SECOND);
    assert_eq!(lake.status("t")["rescued"], json!(["size"]));
}

#[test]
fn a_new_column_and_an_alias_rewrite_nothing_and_old_rows_read_null() {
    let lake = drifted();
    assert_eq!(lake.sql("SELECT id, colour, qty FROM t ORDER BY id"), ["1,,2", "2,blue,3"]);
    assert_eq!(lake.ledger("t"), Ledger::of(2, 0, 0));
}

#[test]
fn a_change_of_key_or_meaning_needs_a_higher_schema_v() {
    let lake = Lake::with(FIRST);
    let before = lake.keys("control/catalog/default");
    for broken in [
        FIRST.replace("int32", "string"),
        format!("{FIRST}  - {{name: day, type: date, required: true}}"),
        format!("{FIRST}key: [id]"),
    ] {
        lake.write("broken.yaml", &broken);
        let ran = lake.attempt(&["apply", "broken.yaml"]);
        assert!(ran.code == 2 && ran.stderr.contains("schema_v: 2"), "{ran:?}");
    }
    assert_eq!(lake.keys("control/catalog/default"), before);
    lake.apply(&format!("{}schema_v: 2", FIRST.replace("int32", "string")));
}

#[test]
fn every_version_of_a_definition_is_kept_as_written() {
    let lake = Lake::with(FIRST);
    lake.apply(SECOND);
    let text = |key: String| {
        let revision = fs::read(lake.root().join(key)).unwrap();
        serde_json::from_slice::<serde_json::Value>(&revision).unwrap()["text"].take()
    };
    let kept: Vec<_> = lake.keys("control/catalog/default").into_iter().map(text).collect();
    assert_eq!(kept, [FIRST, SECOND]);
}

mod with_python {
    use std::process::Command;

    #[test]
    #[ignore = "needs delta-rs"]
    fn delta_rs_reads_null_in_a_column_that_came_later() {
        let lake = super::drifted();
        let script = "import sys, deltalake
rows = deltalake.DeltaTable(sys.argv[1]).to_pyarrow_table().to_pylist()
print(sorted((row['id'], row['colour'], row['qty']) for row in rows), flush=True)";
        let ran = Command::new(weir_testkit::python())
            .args(["-c", script, lake.status("t")["table_uri"].as_str().unwrap()])
            .output()
            .unwrap();
        let [rows, errors] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert_eq!(rows.trim(), "[(1, None, 2), (2, 'blue', 3)]", "{errors}");
    }
}
