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
    lake.write("mended.csv", lake.run(&["quarantine", "export", "t"]).replace(",x,", ",20,"));
    lake.run(&["quarantine", "fix", "t", "mended.csv"]);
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
    assert!(lake.refuse(&["retire", "t", "--schema-v", "1"]).contains("in force"));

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
    assert!(lake.run(&["rebuild", "t"]).contains("Nothing to do"));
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
