//! GeoJSON, and the exports of MongoDB and DynamoDB.

use super::infer::load;
use super::{STOCK, read, with_column};

const POINT: &str = r#"{"type":"Point","coordinates":[4.9,52.4]}"#;

fn feature(id: u8, properties: &str) -> String {
    format!(r#"{{"type":"Feature","id":{id},"properties":{properties},"geometry":{POINT}}}"#)
}

#[test]
fn a_features_properties_are_its_fields() {
    let features = [feature(1, r#"{"name":"a","type":"city"}"#), feature(2, "null")];
    let collection =
        format!(r#"{{"type":"FeatureCollection","name":"x","features":[{}]}}"#, features.join(","));
    for text in [collection, features.join("\n")] {
        let (columns, loaded) = load(&text);
        assert_eq!(columns, "name string, type string, id int64, geometry json");
        assert_eq!(loaded.rows, [format!("a|city|1|{POINT}"), format!("~|~|2|{POINT}")]);
        read("columns: [{name: name, type: string}, {name: type, type: string}]", &text)
            .is(&["a|city", "~|~"], &[]);
        read(&with_column("type: string, path: properties.name"), &text).is(&["1|a", "2|~"], &[]);
    }
    assert_eq!(load(feature(1, r#"{"id":"p"}"#)).0, "id string, feature_id int64, geometry json");
}

#[test]
fn mongodbs_wrappers_are_seen_through() {
    let text = r#"{"_id":{"$oid":"65f0c0ffee00000000000001"},"n":{"$numberLong":"9007199254740993"},"at":{"$date":"1984-05-06T00:00:00Z"},"sum":{"$numberDecimal":"1.250"},"x":{"$numberDouble":"NaN"}}
{"_id":{"$oid":"65f0c0ffee00000000000002"},"n":{"$numberInt":"7"},"at":{"$date":{"$numberLong":"-1"}},"sum":2,"x":0.5}"#;
    let (columns, loaded) = load(text);
    assert_eq!(columns, "id string, n int64, at timestamp, sum decimal(18,3), x float64");
    assert_eq!(
        loaded.rows,
        [
            "65f0c0ffee00000000000001|9007199254740993|1984-05-06T00:00:00Z|1.250|NaN",
            "65f0c0ffee00000000000002|7|1969-12-31T23:59:59.999Z|2.000|0.5"
        ]
    );
}

#[test]
fn a_path_may_end_at_a_wrapper_or_go_into_it() {
    let text = r#"{"id":1,"a":{"b":{"$date":{"$numberLong":"-86400000"}}}}"#;
    for settings in [
        r#"path: a.b"#,
        r#"path: 'a.b["$date"]'"#,
        "path: a.b.$date.$numberLong, epoch: milliseconds",
    ] {
        read(&with_column(&format!("type: timestamp, {settings}")), text)
            .is(&["1|1969-12-31T00:00:00Z"], &[]);
    }
    let text = r#"{"id":{"$numberInt":"1"},"v":{"$oid":"a"},"x":{"$oid":"b"}}"#;
    let loaded = read(&with_column("type: json"), text).is(&[r#"1|{"$oid":"a"}"#], &[]);
    assert_eq!(loaded.rescued, [r#"{"x":{"$oid":"b"}}"#]);
}

#[test]
fn dynamodbs_items_are_plain_rows() {
    let item = r#"{"id":{"N":"1"},"item":{"S":"a"},"qty":{"NULL":true},"ok":{"BOOL":true},"m":{"M":{"l":{"L":[{"N":"1.50"},{"SS":["x"]}]}}}}"#;
    for text in [
        format!(r#"{{"Item":{item}}}"#),
        format!(r#"{{"Items":[{item}],"Count":1,"ScannedCount":1}}"#),
    ] {
        read(STOCK, &text).is(&["1|a|~"], &[]);
        let (columns, loaded) = load(&text);
        assert_eq!(columns, "id int64, item string, qty string, ok bool, m json");
        assert_eq!(loaded.rows, [r#"1|a|~|true|{"l":[1.50,["x"]]}"#]);
    }
    for (wrapper, path) in [("Item", "Item.id"), ("Item", "Item.id.N"), ("NewImage", "NewImage.id")]
    {
        let dataset = format!("columns: [{{name: n, type: int64, path: {path}}}]");
        read(&dataset, format!(r#"{{"{wrapper}":{item}}}"#)).is(&["1"], &[]);
    }
    read(&with_column("type: string"), r#"{"id":1,"v":{"S":"10"}}"#).is(&[r#"1|{"S":"10"}"#], &[]);
}
