use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Float32Array, Float64Array, Int64Array, RecordBatch, StructArray,
    TimestampMicrosecondArray,
};
use parquet::arrow::ArrowWriter;

use super::{Loaded, infer::draft, read, with_column};

const LINES: &str = r#"type: "array<struct<sku: string, price: decimal(9,2)>>""#;

fn messages(loaded: &Loaded) -> Vec<&str> {
    let reasons = loaded.rejects.iter().flat_map(|reject| &reject.reasons);
    reasons.map(|reason| reason.message.split(';').next().unwrap()).collect()
}

#[test]
fn the_same_lines_load_from_json_a_cell_and_xml() {
    let rows = [
        "1|[{sku: a, price: 1.50}, {sku: b, price: ~}]",
        "2|[{sku: c, price: 2.00}]",
        "3|[]",
        "4|~",
    ];
    for file in [
        r#"{"id":1,"v":[{"sku":"a","price":1.5},{"SKU":"b"}]}
           {"id":2,"v":"[{\"price\": \"2\", \"sku\": \"c\"}]"}
           {"id":3,"v":[ ]}
           {"id":4,"v":null}"#,
        "id;v\n1;\"[{\"\"sku\"\": \"\"a\"\", \"\"price\"\": 1.5}, {\"\"sku\"\": \"\"b\"\"}]\"\n\
         2;\"[{\"\"sku\"\":\"\"c\"\",\"\"price\"\":2}]\"\n3;[]\n4;\n",
        "<all><o><id>1</id><v><l><sku>a</sku><price>1.5</price></l><l sku='b'/></v></o>\
         <o><id>2</id><v><l><sku>c</sku><price>2</price></l></v></o>\
         <o><id>3</id><v/></o><o><id>4</id></o></all>",
        "<all><o><id>1</id><v sku='a' price='1.5'/><v><sku>b</sku></v></o>\
         <o><id>2</id><v><sku>c</sku><price>2</price></v></o>\
         <o><id>3</id><v/></o><o><id>4</id></o></all>",
    ] {
        assert_eq!(read(&with_column(LINES), file).is(&rows, &[]).rescued, ["~"; 4], "{file}");
    }
}

#[test]
fn a_bad_value_costs_its_row_and_is_named_by_its_path() {
    let file = r#"{"id":1,"v":[{"price":1},null,{"price":1.005}]}
{"id":2,"v":[{"sku":"a"},[]]}
{"id":3,"v":{"sku":"a"}}
{"id":4,"v":"[{'sku': 'a'}]"}
{"id":5,"v":[{"sku":"a","sku":"b"}]}
{"id":6,"v":[{"sku":"a","sku":"a"}]}"#;
    let faults = ["1 too_precise", "2 not_object", "3 not_array", "4 not_json", "5 duplicate_key"];
    let loaded = read(&with_column(LINES), file).is(&["6|[{sku: a, price: ~}]"], &faults);
    let paths = Vec::from_iter(messages(&loaded).iter().map(|it| it.split(':').next().unwrap()));
    assert_eq!(paths, ["v[2].price", "v[1]", "v", "v", "v[0].sku"]);
    assert_eq!(loaded.rejects[0].reasons[0].column.as_deref(), Some("v"));
}

#[test]
fn undeclared_fields_inside_are_rescued() {
    let json =
        r#"{"id":1,"note":"n","v":[{"Sku":"twin","sku":"a"},{"colour":{"r":1},"size":null}]}"#;
    let loaded = read(&with_column(LINES), json);
    assert_eq!(loaded.rows, ["1|[{sku: a, price: ~}, {sku: ~, price: ~}]"]);
    assert_eq!(loaded.rescued, [r#"{"note":"n","v[0].Sku":"twin","v[1].colour":{"r":1}}"#]);
    assert_eq!(loaded.detected.rescued, ["note", "v[].Sku", "v[].colour"]);

    let xml = "<all><o><id>1</id><v n='1'><l><price unit='EUR'>2</price><x>y</x></l></v></o></all>";
    let loaded = read(&with_column(LINES), xml).is(&["1|[{sku: ~, price: 2.00}]"], &[]);
    assert_eq!(loaded.rescued, [r#"{"v.n":"1","v[0].price.unit":"EUR","v[0].x":"y"}"#]);
}

#[test]
fn a_map_is_stored_in_the_order_of_its_keys() {
    let file = "{\"id\":1,\"v\":{\"b\":[2],\"a\":[1,null]}}\n{\"id\":2,\"v\":{\"a b\":[1,\"x\"]}}";
    let loaded = read(&with_column("type: 'map<string, array<int32>>'"), file);
    let loaded = loaded.is(&["1|{a: [1, ~], b: [2]}"], &["2 not_number"]);
    assert!(messages(&loaded)[0].starts_with(r#"v["a b"][1]: "x""#));
}

#[test]
fn each_leaf_has_its_own_convention() {
    let file = r#"{"id":1,"v":{"shown":"03/04/2026","unshown":"03/04/2026"}}
{"id":2,"v":{"shown":"03/04/2026"}}
{"id":3,"v":{"shown":"31/01/2026"}}"#;
    read(&with_column("type: 'struct<shown: date, unshown: date>'"), file).is(
        &["2|{shown: 2026-04-03, unshown: ~}", "3|{shown: 2026-01-31, unshown: ~}"],
        &["1 ambiguous_date"],
    );
}

#[test]
fn a_null_beside_empty_bytes_stays_null() {
    let bytes = |values: [Option<&[u8]>; 2]| Arc::new(BinaryArray::from_iter(values)) as ArrayRef;
    let columns = [("a", bytes([Some(b""), Some(b"x")])), ("b", bytes([None, None]))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    read(
        "columns: [{name: a, type: binary}, {name: b, type: binary}]",
        writer.into_inner().unwrap(),
    )
    .is(&["|~", "78|~"], &[]);
}

#[test]
fn a_leaf_of_parquet_is_read_as_a_flat_value_is() {
    let micros = TimestampMicrosecondArray::from(vec![1, i64::MAX]).with_timezone("UTC");
    let cases: [(&str, ArrayRef); 6] = [
        ("float64", Arc::new(Float32Array::from(vec![0.1, f32::NAN]))),
        ("int64", Arc::new(Float64Array::from(vec![3.0, 1e17]))),
        ("binary", Arc::new(BinaryArray::from(vec![&b"3q0=\n"[..], b"\xff"]))),
        ("binary", Arc::new(BinaryArray::from(vec![Some(&b""[..]), None]))),
        ("string", Arc::new(BinaryArray::from(vec![&b"\"a\""[..], b"\xff"]))),
        ("timestamp", Arc::new(micros)),
    ];
    for (leaf, values) in cases {
        let load = |column_type: &str, values: ArrayRef| {
            let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
            let batch = RecordBatch::try_from_iter([("id", ids), ("v", values)]).unwrap();
            let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
            writer.write(&batch).unwrap();
            read(&with_column(&format!("type: '{column_type}'")), writer.into_inner().unwrap())
        };
        let inside = Arc::new(StructArray::try_from(vec![("x", values.clone())]).unwrap());
        let (flat, nested) = (load(leaf, values), load(&format!("struct<x: {leaf}>"), inside));
        let wrapped = Vec::from_iter(flat.rows.iter().map(|row| row.replace('|', "|{x: ") + "}"));
        assert_eq!((nested.faults(), &nested.rows), (flat.faults(), &wrapped), "{leaf}");
        if leaf == "binary" {
            assert!(
                flat.rows == ["1|3371303d0a", "2|ff"] || flat.rows == ["1|", "2|~"],
                "{flat:?}"
            );
        }
    }
}

#[test]
fn rules_and_computed_columns_reach_inside() {
    let yaml = r#"
columns:
  - {name: Lines, type: "array<struct<unitPrice: decimal(9,2), qty: int32>>"}
  - {name: ship, type: "struct<city: string>"}
  - {name: total, type: "decimal(9,2)", expr: "array_sum(array_transform(lines, l -> l.unitprice * l.qty))"}
  - {name: qtys, type: "array<int32>", expr: "array_transform(lines, l -> l.qty)"}
rules: [{name: known, check: "ship.city <> 'Atlantis' AND lines[1].qty > 0"}]"#;
    let file = r#"{"lines":[{"unitPrice":1.5,"qty":2}],"ship":{"city":"Köln"}}
{"lines":[{"unitPrice":1.5,"qty":2}],"ship":{"city":"Atlantis"}}"#;
    read(yaml, file).is(&["[{unitPrice: 1.50, qty: 2}]|{city: Köln}|3.00|[2]"], &["2 known"]);
}

#[test]
fn a_draft_is_nested_only_where_the_shape_is_regular() {
    let file = r#"{"id":1,"lines":[{"SKU":"a","price":1.5,"on":"2026-01-31"}],"odd":[1],"by_id":{"17":1},"none":[]}
{"id":2,"lines":[{"SKU":"b","tags":["x"],"any":[1,[2]]}],"odd":{"a":1},"by_id":{"18":1},"none":[]}"#;
    let draft = draft(&[file.as_bytes()]).unwrap();
    let lines = "array<struct<sku: string, price: decimal(18,2), on: date, tags: array<string>, any: json>>";
    assert!(draft.contains(&format!("{{name: lines, type: \"{lines}\"}}")), "{draft}");
    for name in ["odd", "by_id", "none"] {
        assert!(draft.contains(&format!("{{name: {name}, type: json}}")), "{draft}");
    }
}
