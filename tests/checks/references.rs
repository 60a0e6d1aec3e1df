//! Columns that refer to another dataset.

use std::fs;

use crate::support::{Lake, Ledger};

const STORES: &str = "
name: stores
columns: [{name: id, type: int32}, {name: closed, type: bool}]
key: [id]
write: {mode: upsert, delete_when: closed}
retention: {versions: 0s, grace: 0s}
";

const SALES: &str = "
name: sales
columns:
  - {name: id, type: int64}
  - {name: store, type: 'decimal(9,1)', references: stores.id}
key: [id]
quarantine: {max_attempts: 1}
";

fn shop() -> Lake {
    let lake = Lake::with(STORES);
    lake.apply(SALES);
    lake.load("stores", "a.csv", "id,closed\n10,false\n");
    lake
}

#[test]
fn a_row_waits_for_its_value_at_no_cost_and_a_rebuild_ends_with_the_same_rows() {
    let lake = shop();
    lake.load("sales", "a.csv", "id,store\n1,10\n2,\n3,20\nx,20\n4,30\n");
    let rows = || lake.sql("SELECT id FROM sales ORDER BY 1");
    assert_eq!((rows().join(" "), lake.ledger("sales")), ("1 2".into(), Ledger::of(2, 2, 1)));
    let reason = lake.sql("SELECT reason FROM sales__rejects WHERE line = 4");
    assert!(reason[0].contains(r#"""20"" is not in default.stores.id"#), "{reason:?}");

    lake.load("stores", "b.csv", "id,closed\n40,false\n");
    assert!(!lake.run(&["history", "sales"]).contains("retry"));
    lake.load("stores", "c.csv", "id,closed\n20,false\n10,true\n");
    lake.load("sales", "b.csv", "id,store\n5,10\n");
    assert!(lake.run(&["history", "sales"]).contains("their values are in version"));
    lake.load("stores", "d.csv", "id,closed\n20,true\n");
    lake.run(&["gc"]);
    let waiting = || {
        lake.sql("SELECT cells, attempt FROM sales__rejects WHERE rule = 'references' ORDER BY 1")
    };
    let before = (rows(), waiting(), lake.ledger("sales"));
    assert_eq!((before.0.join(" "), before.2), ("1 2 3".into(), Ledger::of(3, 2, 1)));
    assert!(before.1.iter().all(|row| row.ends_with(",1")), "{before:?}");

    let retry = lake.json(&["quarantine", "retry", "sales", "--dry-run"]);
    assert_eq!(retry["forecast"]["tables"], serde_json::json!([]));
    lake.run(&["rebuild", "sales"]);
    assert_eq!((rows(), waiting(), lake.ledger("sales")), before);
    fs::remove_dir_all(lake.root().join("silver/default/sales")).unwrap();
    lake.run(&["rebuild", "sales"]);
    lake.up();
    assert_eq!((rows(), waiting(), lake.ledger("sales")), before);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_reference_follows_a_rename_and_must_always_name_a_column() {
    let lake = shop();
    for (reference, cause) in
        [("store.id", "no dataset default.store"), ("stores.no", "no column no")]
    {
        lake.write("wrong.yaml", SALES.replace("stores.id", reference));
        assert!(lake.refuse(&["apply", "wrong.yaml"]).contains(cause));
    }
    let other = STORES.replace("name: id,", "name: number,").replace("[id]", "[number]");
    lake.write("other.yaml", format!("{other}schema_v: 2"));
    assert!(lake.refuse(&["apply", "other.yaml"]).contains("the reference of default.sales.store"));

    lake.apply(&other.replace("number,", "number, renamed_from: id,"));
    lake.load("sales", "a.csv", "id,store\n1,10\n2,20\n");
    assert_eq!(lake.ledger("sales"), Ledger::of(1, 1, 0));
}

#[test]
fn rows_can_refer_to_their_own_table_and_a_delete_needs_no_reference() {
    let lake = Lake::with(
        "name: staff\nkey: [id]\nwrite: {mode: upsert, delete_when: gone}\ncolumns: [{name: id, type: string},
  {name: boss, type: string, references: staff.id}, {name: gone, type: bool}]",
    );
    lake.load("staff", "a.csv", "id,boss,gone\nc,b,\nb,a,\na,,\nd,x,\ne,x,true\n");
    assert_eq!(lake.sql("SELECT id FROM staff ORDER BY 1"), ["a", "b", "c"]);
    assert_eq!(lake.ledger("staff"), Ledger::of(4, 1, 0));
}

#[test]
fn an_assertion_sees_the_rows_that_wait_for_a_reference() {
    let lake = shop();
    lake.apply(&format!(
        "{SALES}assertions: [{{name: two, check: SELECT count(*) = 2 FROM delivery}}]"
    ));
    lake.load("sales", "a.csv", "id,store\n1,20\n2,20\nx,20\n");
    assert_eq!(lake.ledger("sales"), Ledger::of(0, 2, 1));
    lake.load("sales", "b.csv", "id,store\n3,10\n4,10\n5,20\n");
    assert_eq!(lake.status("sales")["held"][0]["file"], "b.csv");
}

#[test]
fn a_backfill_tells_of_the_rows_that_it_quarantines_for_a_reference() {
    let lake = shop();
    lake.load("sales", "a.csv", "id,store\n1,10\n");
    lake.load("stores", "b.csv", "id,closed\n10,true\n");
    lake.run(&["backfill", "sales"]);
    assert!(lake.up().contains("unknown_reference"));
}
