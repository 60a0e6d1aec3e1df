//! The files of Debezium and of DMS.

use serde_json::{Value, json};

use super::example;
use crate::support::{Lake, Ledger};

#[test]
fn the_debezium_example_loads_with_its_files_in_either_order() {
    let files = ["customers+0+0000000000.json", "customers+0+0000000002.json"];
    for order in [[0, 1], [1, 0]] {
        let lake = Lake::with(&example("debezium/customers.yaml"));
        for name in order.map(|place| files[place]) {
            lake.load("crm.customers", name, example(&format!("debezium/{name}")));
        }
        assert_eq!(
            lake.sql("SELECT id, joined_on, credit, notes, _op FROM crm.customers ORDER BY id"),
            ["1,2025-01-01,750.00,Pays at the end of the month.,u", "3,2026-03-02,100.00,,c"]
        );
        assert_eq!(lake.ledger("crm.customers"), Ledger::of(5, 0, 0));
    }
}

#[test]
fn debezium_events_are_ordered_by_the_log_and_the_odd_ones_are_quarantined() {
    let lake = Lake::with(&example("debezium/customers.yaml"));
    let event = |op: &str, row: Value, file: &str, pos: u32| {
        let source = json!({"ts_ms": 1_772_442_000_000_u64, "file": file, "pos": pos, "row": 0});
        let payload = json!({"op": op, "before": null, "after": row, "source": source});
        json!({"schema": {"type": "struct", "fields": []}, "payload": payload}).to_string()
    };
    let events = [
        event("u", json!({"id": 1, "name": "last", "extra": 7}), "bin.000010", 4),
        event("u", json!({"id": 1, "name": "second"}), "bin.000009", 1_000),
        event("c", json!({"id": 1, "name": "first"}), "bin.000009", 999),
        json!({"schema": null, "payload": null}).to_string(),
        event("t", Value::Null, "bin.000010", 90),
        event("c", json!({"id": 2, "credit": "AMNQ"}), "bin.000010", 95),
        json!({"id": 3, "name": "no event"}).to_string(),
    ];
    lake.load("crm.customers", "a.json", events.join("\n"));
    assert_eq!(lake.sql("SELECT name, _rescued FROM crm.customers"), [r#"last,"{""extra"":7}""#]);
    assert_eq!(lake.sql("SELECT line FROM crm.customers__rejects ORDER BY 1"), ["5", "6", "7"]);
}

#[test]
fn debezium_values_are_read_as_they_are_meant_and_a_later_snapshot_wins() {
    let lake = Lake::with(
        "name: t\nsource: {changes: debezium}\nkey: [id]\ncolumns: [{name: id, type: int32}, {name: doc, type: json},
  {name: sizes, type: array<int32>}, {name: tags, type: 'map<string, string>'}, {name: due, type: 'decimal(9,2)'}]",
    );
    let load = |op: &str, (commit, lsn): (u32, u32), row: Value| {
        let source =
            json!({"ts_ms": 1, "lsn": lsn, "sequence": format!(r#"["{commit}","{lsn}"]"#)});
        lake.load(
            "t",
            &format!("{lsn}.json"),
            json!({"op": op, "after": row, "source": source}).to_string(),
        );
    };
    let gone = "__debezium_unavailable_value";
    let values = || lake.sql("SELECT json_type(doc), sizes[1], tags['a'], due FROM t");
    load(
        "c",
        (0, 10),
        json!({"id": 1, "doc": "{}", "sizes": [7], "tags": r#"{"a":"b"}"#, "due": "1"}),
    );
    let tags = json!({gone: gone}).to_string();
    load(
        "u",
        (15, 20),
        json!({"id": 1, "doc": gone, "sizes": gone.as_bytes(), "tags": tags, "due": "2"}),
    );
    assert_eq!(values(), ["object,7,b,2.00"]);
    load("r", (0, 50), json!({"id": 1, "due": "3"}));
    assert_eq!(values(), [",,,3.00"]);
    // It was logged before that snapshot, and committed after.
    load("u", (60, 40), json!({"id": 1, "due": "4"}));
    load("u", (70, 80), json!({"id": 1, "due": "CHF5"}));
    lake.load("t", "tombstone.json", "null\n");
    assert_eq!((values(), &lake.status("t")["refused"]), (vec![",,,4.00".into()], &json!([])));
    assert!(lake.sql("SELECT reason FROM t__rejects")[0].contains("decimal.handling.mode=string"));
}

#[test]
fn debezium_decimals_are_decoded_by_their_schema_and_never_guessed_without_one() {
    let definition = |source: &str| {
        format!(
            "name: t\nsource: {{changes: debezium{source}}}\nkey: [id]\ncolumns: [{{name: id, type: int64}},
  {{name: due, type: 'decimal(9,2)'}}, {{name: parts, type: 'array<decimal(9,2)>'}}]"
        )
    };
    let event = |op: &str, row: Value| json!({"op": op, "before": row, "after": row, "source": {"ts_ms": 1, "lsn": 1}});
    let decimal = |field: &str, scale: &str| {
        let name = "org.apache.kafka.connect.data.Decimal";
        json!({"field": field, "type": "bytes", "name": name, "parameters": {"scale": scale}})
    };
    let parts = json!({"field": "parts", "type": "array", "items": decimal("", "1")});
    let fields = json!([decimal("id", "-1"), decimal("due", "2"), parts, decimal("other", "3")]);
    let schema = json!({"type": "struct", "fields": [{"field": "after", "fields": fields}]});
    let row = json!({"id": "AQ==", "due": "1234", "parts": ["/w==", "AMNQ"], "other": "BQ=="});
    let events = [
        json!({"schema": schema, "payload": event("c", row)}),
        event("c", json!({"id": 2, "due": {"scale": 1, "value": "ew=="}})),
        event("c", json!({"id": 3, "due": "12.50"})),
        event("c", json!({"id": 4, "due": "1234"})),
        event("c", json!({"id": 5, "parts": ["+123"]})),
        event("d", json!({"id": "1234"})),
        event("d", json!({"id": 6, "due": "AA=="})),
    ];
    let lake = Lake::with(&definition(""));
    lake.load("t", "a.json", events.map(|it| it.to_string()).join("\n"));
    assert_eq!(
        lake.sql("SELECT id, due, parts[1], parts[2], _rescued FROM t ORDER BY id"),
        ["2,12.30,,,", "3,12.50,,,", r#"10,-26588.24,-0.10,5000.00,"{""other"":0.005}""#]
    );
    assert_eq!(lake.sql("SELECT line FROM t__rejects ORDER BY 1"), ["4", "5", "6"]);

    let lake = Lake::with(&definition(", decimal: '.'"));
    lake.load("t", "a.json", event("c", json!({"id": 4, "due": "1234"})).to_string());
    assert_eq!(lake.sql("SELECT due FROM t"), ["1234.00"]);
}

#[test]
fn a_second_full_load_of_dms_is_refused_until_the_table_is_rolled_back() {
    let lake = Lake::with(&example("dms/products.yaml"));
    lake.load("erp.products", "LOAD00000001.csv", "SKU,Name\nA1,Kettle\n");
    assert_eq!(lake.sql("SELECT sku FROM erp.products"), ["A1"]);
    lake.load("erp.products", "LOAD00000001.csv", "B2,Mug,7.00\n");
    assert!(lake.run(&["status", "erp.products"]).contains("it is a second full load"));
    lake.run(&["rollback", "erp.products", "--to", "0"]);
    lake.load("erp.products", "LOAD00000001.csv", "B2,Mug,7.00\n");
    assert_eq!(lake.sql("SELECT sku FROM erp.products"), ["B2"]);
}

#[test]
fn the_dms_example_loads_with_its_files_in_any_order() {
    let files = ["LOAD00000001.csv", "20260302-090000123.csv", "20260302-091500456.csv"];
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let lake = Lake::with(&example("dms/products.yaml"));
        for name in order.map(|place| files[place]) {
            lake.load("erp.products", name, example(&format!("dms/{name}")));
        }
        assert_eq!(
            lake.sql("SELECT sku, title, price FROM erp.products ORDER BY sku"),
            ["A1,Kettle,22.90", "B2,\"Mug, blue\",6.50", "D4,Tray,12.00"]
        );
    }
}

#[test]
fn dms_files_may_have_headers_or_an_op_in_the_full_load_but_must_keep_their_names() {
    let lake = Lake::with(&example("dms/products.yaml"));
    lake.load("erp.products", "LOAD00000001.csv", "I,A1,Kettle,24.90\nI,I,Iron,30.00\n");
    lake.load("erp.products", "LOAD0000000A.csv", "I,Ink,1.00\n");
    lake.load("erp.products", "20260302-090000123.csv", "Op,sku,title,price\nD,A1,,\n");
    assert_eq!(lake.sql("SELECT sku, title FROM erp.products"), ["I,Ink"]);
    assert_eq!(lake.ledger("erp.products"), Ledger::of(4, 0, 0));

    lake.load("erp.products", "changes.csv", "D,I,,\n");
    assert!(lake.run(&["status", "erp.products"]).contains("its name is not one that DMS gives"));
}
