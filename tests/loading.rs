//! The main job, on a local folder.

use crate::support::{Lake, Ledger};

const ORDERS: &str = "
name: shop.orders
columns:
  - {name: id, type: int64}
  - {name: amount, type: 'decimal(9,2)', required: true}
key: [id]
";

#[test]
fn every_row_is_published_quarantined_or_condemned() {
    let lake = Lake::with(ORDERS);
    lake.load("shop.orders", "monday.csv", "id,amount\n1,1.50\n2,lots\n1,1.50\n");
    lake.load("shop.orders", "tuesday.csv", "id,amount\n1,1.5\n1,9.99\n3,3.00\n");

    assert_eq!(lake.ledger("shop.orders"), Ledger::of(2, 2, 2));
    assert_eq!(
        lake.sql("SELECT id, amount, _source, _row FROM shop.orders ORDER BY id"),
        ["1,1.50,monday.csv,1", "3,3.00,tuesday.csv,3"]
    );
    assert_eq!(
        lake.sql("SELECT _source, line, state, original, duplicate_of_source FROM shop.orders__rejects ORDER BY 1, 2"),
        [
            "monday.csv,3,quarantined,\"2,lots\",",
            "monday.csv,4,condemned,\"1,1.50\",monday.csv",
            "tuesday.csv,2,condemned,\"1,1.5\",monday.csv",
            "tuesday.csv,3,quarantined,\"1,9.99\",monday.csv",
        ]
    );
}

#[test]
fn a_dataset_file_with_mistakes_registers_nothing() {
    let lake = Lake::new();
    lake.write("datasets/good.yaml", ORDERS);
    lake.write("datasets/bad.yaml", "name: t\ncolumns:\n  - {name: a, type: text}\nkey: [b]\n");
    let error = lake.refuse(&["apply", "datasets"]);
    assert!(error.contains("bad.yaml:3: type") && error.contains("bad.yaml:4: key"), "{error}");
    assert_eq!(lake.json(&["status"])["datasets"], serde_json::json!([]));
}
