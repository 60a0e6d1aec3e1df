//! Values that a change leaves out, or has a placeholder for.

use super::{correct, version};
use crate::support::{Lake, Ledger};

const PATCHED: &str = r#"
name: t
columns:
  - {name: id, type: int64}
  - {name: day, type: date}
  - {name: seq, type: int32}
  - {name: city, type: string, required: true}
  - {name: tags, type: array<string>}
  - {name: loud, type: string, expr: upper(city)}
  - {name: gone, type: bool}
key: [id]
partition_by: [city]
write: {mode: upsert, order_by: [day, seq], delete_when: gone, keep_missing: true, keep_when: ["=="]}
"#;

const CHANGES: [&str; 3] = [
    r#"{"id":1,"day":"2026-03-01","seq":9,"city":"Oslo","tags":["a"]}
{"id":2,"day":"2026-03-01","seq":9,"city":"Bern","tags":["b"]}
{"id":3,"day":"2026-03-01","seq":9,"city":"Riga","tags":["c"]}"#,
    r#"{"id":1,"day":"2026-03-02","seq":1,"city":"Rome"}
{"id":2,"day":"2026-03-02","seq":1,"tags":null}
{"id":3,"day":"2026-03-02","seq":1,"gone":true}"#,
    r#"{"id":1,"day":"2026-03-02","seq":2,"city":"==","tags":"=="}
{"id":2,"day":"2026-03-02","seq":2}
{"id":3,"day":"2026-03-02","seq":2,"city":"Nice"}"#,
];

fn rows(lake: &Lake) -> Vec<String> {
    lake.sql("SELECT id, city, loud, tags[1] FROM t ORDER BY id")
}

#[test]
fn the_end_is_the_same_in_every_order_of_files() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let lake = Lake::with(PATCHED);
        for place in order {
            lake.load("t", &format!("{place}.jsonl"), CHANGES[place]);
        }
        assert_eq!(rows(&lake), ["1,Rome,ROME,a", "2,Bern,BERN,", "3,Nice,NICE,"], "{order:?}");
        assert_eq!(lake.ledger("t"), Ledger::of(9, 0, 0));
    }
}

#[test]
fn a_retraction_takes_back_the_values_that_later_changes_kept() {
    let lake = Lake::with(PATCHED);
    for (place, changes) in CHANGES.iter().enumerate() {
        lake.load("t", &format!("{place}.jsonl"), changes);
    }
    let (before, whole) = (version(&lake), rows(&lake));
    correct(&lake, &["retract", "t", "--file", "1.jsonl"]);
    assert_eq!(rows(&lake), ["1,Oslo,OSLO,a", "2,Bern,BERN,b", "3,Nice,NICE,c"]);
    correct(&lake, &["rollback", "t", "--to", &before]);
    assert_eq!(rows(&lake), whole);
    correct(&lake, &["backfill", "t"]);
    assert_eq!(rows(&lake), whole);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_header_that_lacks_a_column_keeps_it_and_an_empty_cell_clears_it_unless_it_is_a_placeholder() {
    let columns =
        "columns: [{name: id, type: int64}, {name: a, type: string}, {name: b, type: int32}]";
    for (option, expected) in [("keep_missing: true", "1,,5"), ("keep_when: ['']", "1,x,5")] {
        let lake = Lake::with(&format!(
            "name: t\n{columns}\nkey: [id]\nwrite: {{mode: upsert, {option}}}"
        ));
        lake.load("t", "1.csv", "id,a,b\n1,x,5\n");
        lake.load("t", "2.csv", "id,a\n1,\n");
        assert_eq!(lake.sql("SELECT id, a, b FROM t"), [expected], "{option}");
        assert_eq!(lake.ledger("t"), Ledger::of(2, 0, 0), "{option}");
    }
}
