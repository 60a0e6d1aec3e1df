//! Arrays, structs, maps and bytes, from a file to gold.

use std::fs;

use serde_json::json;

use crate::support::{Lake, Ledger};

pub(crate) const ORDERS: &str = r#"
name: orders
columns:
  - {name: id, type: int64}
  - {name: day, type: date}
  - {name: lines, type: "array<struct<sku: string, price: decimal(9,2), tags: array<string>>>"}
  - {name: shipTo, type: "struct<zipCode: string, floor: int32, weight: float64>"}
  - {name: seen, type: "map<string, timestamp>"}
  - {name: signature, type: binary}
key: [id]
partition_by: [day]
"#;

pub(crate) const FULL: &str = r#"{"id":1,"day":"2026-03-01","lines":[{"sku":"a","price":1.5,"tags":["x",null]},{"sku":"b","price":2}],"shipTo":{"zipCode":"007","floor":3,"weight":0.5},"seen":{"web":"2026-03-01T10:00:00Z","app":null},"signature":"3q0="}"#;
pub(crate) const BARE: &str = r#"{"id":2,"day":"2026-03-02","lines":[],"seen":{}}"#;

#[test]
fn nested_values_are_stored_queried_and_printed() {
    let lake = Lake::with(ORDERS);
    lake.load("orders", "a.jsonl", format!("{FULL}\n{BARE}\n"));
    lake.run(&["compact"]);
    let rows = lake.json(&["sql", "SELECT lines, shipTo, seen, signature FROM orders ORDER BY id"]);
    let lines = json!([{"sku": "a", "price": 1.5, "tags": ["x", null]}, {"sku": "b", "price": 2.0, "tags": null}]);
    assert_eq!((&rows[0]["lines"], &rows[0]["signature"]), (&lines, &json!("dead")));
    assert_eq!(rows[1], json!({"lines": [], "shipTo": null, "seen": {}, "signature": null}));
    for (query, expected) in [
        (
            "SELECT shipto.zipcode, o.shipTo.floor, lines[2].price FROM orders o WHERE id = 1",
            "007,3,2.00",
        ),
        ("SELECT id FROM orders WHERE shipTo.weight > 0 AND seen['web'] < now()", "1"),
        ("SELECT id FROM orders WHERE shipTo IS NULL AND signature IS NULL", "2"),
        ("SELECT id FROM orders WHERE array_any_match(lines, l -> l.tags[1] = 'x')", "1"),
        ("SELECT lines[1].tags FROM orders WHERE id = 1", r#""[""x"",null]""#),
        ("SELECT sum(line.price) FROM (SELECT unnest(lines) AS line FROM orders)", "3.50"),
        ("SELECT count(*) FROM generate_series(1, 3), orders", "6"),
        ("SHOW TABLES", "default.orders"),
        ("DESCRIBE SELECT lines[1].tags AS tags FROM orders", "tags,array<string>"),
    ] {
        assert_eq!(lake.sql(query), [expected], "{query}");
    }
    assert!(lake.sql("DESCRIBE orders").contains(&"_rescued,json".to_owned()));
    let lateral = lake.refuse(&["sql", "SELECT id, l FROM orders, unnest(lines) AS t(l)"]);
    assert!(lateral.contains("SELECT id, unnest(lines) AS line FROM"), "{lateral}");
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_repeat_is_told_from_a_conflict_and_a_bad_leaf_is_fixed() {
    let lake = Lake::with(ORDERS);
    let reordered = FULL.replace(
        r#""web":"2026-03-01T10:00:00Z","app":null"#,
        r#""app":null,"web":"2026-03-01 10:00:00""#,
    );
    let (other, bad) = (
        FULL.replace(r#"["x",null]"#, r#"["x"]"#),
        FULL.replace("\"id\":1", "\"id\":3").replace(":2}", ":\"two\"}"),
    );
    lake.load("orders", "a.jsonl", [FULL, &reordered, &other, &bad].join("\n"));
    let rejects = lake.sql("SELECT rule, left(reason, 15) FROM orders__rejects ORDER BY line");
    assert_eq!(
        rejects,
        ["repeat,it repeats row ", "conflict,row 1 of this f", "not_number,lines[1].price:"]
    );

    let export = lake.run(&["quarantine", "export", "orders", "--rule", "not_number"]);
    fs::write(lake.scratch().join("fixed.csv"), export.replace("\"\"two\"\"", "2.25")).unwrap();
    lake.run(&["quarantine", "fix", "orders", "fixed.csv"]);
    lake.up();
    assert_eq!(lake.sql("SELECT lines[2].price FROM orders WHERE id = 3"), ["2.25"]);
    lake.run(&["delete", "orders", "--where", "lines[2].price = 2"]);
    lake.up();
    assert_eq!(
        (lake.sql("SELECT id FROM orders"), lake.ledger("orders")),
        (vec!["3".into()], Ledger::of(2, 1, 1))
    );
}

#[test]
fn gold_makes_a_table_of_lines_by_partial_runs_and_holds_nested_columns() {
    let lake = Lake::with(ORDERS);
    lake.apply(
        "name: lines\npartition_by: [day]\nsql: >\n  SELECT id, day, line.sku AS sku, line.tags AS tags, shipTo, seen \
         FROM (SELECT id, day, shipTo, seen, unnest(lines) AS line FROM orders)",
    );
    lake.apply("name: skus\nsql: SELECT array_agg(named_struct('sku', sku, 'n', id) ORDER BY id, sku) AS skus FROM lines");
    lake.load("orders", "a.jsonl", FULL);
    lake.load(
        "orders",
        "b.jsonl",
        FULL.replace("\"id\":1", "\"id\":2").replace("03-01\",", "03-02\","),
    );
    assert_eq!(
        lake.sql("SELECT id, sku, tags[1] FROM lines ORDER BY 1, 2"),
        ["1,a,x", "1,b,", "2,a,x", "2,b,"]
    );
    assert_eq!(lake.sql("SELECT cardinality(skus), skus[4].n FROM skus"), ["4,2"]);
    let history = lake.run(&["history", "lines"]);
    assert!(history.contains("changed in 1 of its partitions"), "{history}");
}

#[test]
fn the_deepest_type_is_loaded_and_a_key_can_be_binary() {
    let levels = weir_dataset::ColumnType::MAX_DEPTH;
    for (open, json_open, json_close) in
        [("array<", "[", "]"), ("map<string, ", "{\"k\":", "}"), ("struct<k: ", "{\"k\":", "}")]
    {
        let deep = format!("{}int32{}", open.repeat(levels), ">".repeat(levels));
        let lake = Lake::with(&format!(
            "name: t\nkey: [id]\ncolumns: [{{name: id, type: binary, encoding: hex}}, {{name: v, type: '{deep}'}}]"
        ));
        let value = format!("{}7{}", json_open.repeat(levels), json_close.repeat(levels));
        let row = |id| format!("{{\"id\":\"{id}\",\"v\":{value}}}\n");
        lake.load("t", "a.jsonl", row("00ff") + &row("00"));
        lake.load("t", "b.jsonl", row("0x00FF"));
        assert_eq!(lake.ledger("t"), Ledger::of(2, 0, 1));
        assert_eq!(lake.json(&["sql", "SELECT v FROM t LIMIT 1"])[0]["v"].to_string(), value);
    }
}
