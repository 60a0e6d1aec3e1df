//! JSON in all its framings, and columns taken from inside it.

use super::{STOCK, read, refusal, with_column};

fn lines(values: &[&str]) -> String {
    values.iter().zip(1..).map(|(value, id)| format!("{{\"id\":{id},\"v\":{value}}}\n")).collect()
}

#[test]
fn large_integers_arrive_exactly() {
    let text = lines(&["9007199254740993", "9223372036854775808", "9007199254740993.0"]);
    read(&with_column("type: int64"), text)
        .is(&["1|9007199254740993", "3|9007199254740993"], &["2 out_of_range"]);
}

#[test]
fn a_value_of_another_type_costs_its_row() {
    let text = lines(&["2.6", "3.0", "\"4\"", "true", "[1]", "null", "\"\""]) + "{\"id\":null}";
    read(&with_column("type: int64"), text).is(
        &["2|3", "3|4", "6|~", "7|~"],
        &["1 not_integer", "4 not_number", "5 not_number", "8 required"],
    );
}

#[test]
fn strings_are_unescaped_and_json_columns_are_not() {
    let text = lines(&[r#""a\n\u00e9""#, "1.10", r#""""#, r#"{"a": [1]}"#, r#""\ud800""#]);
    read(&with_column("type: string"), &text)
        .is(&["1|a\né", "2|1.10", "3|", r#"4|{"a": [1]}"#], &["5 encoding"]);
    read(&with_column("type: json"), &text)
        .is(&[r#"1|"a\n\u00e9""#, "2|1.10", r#"3|"""#, r#"4|{"a": [1]}"#], &["5 encoding"]);
}

#[test]
fn a_json_number_has_a_decimal_dot_whatever_text_has() {
    let dataset = format!("source: {{decimal: ','}}\n{}", with_column("type: 'decimal(9,3)'"));
    read(&dataset, lines(&["1.250", "\"1.250\""])).is(&["1|1.250", "2|1250.000"], &[]);
}

#[test]
fn a_broken_line_costs_one_row() {
    let text =
        "{\"id\":1,\"item\":\"nu\n{\"id\":2}\n\n{\"id\":3} again\n[4]\r\n{\"id\":5}\r{\"id\":";
    read(STOCK, text).is(
        &["2|~|~", "5|~|~"],
        &["1 broken_json", "4 broken_json", "5 broken_json", "7 broken_json"],
    );
    read(STOCK, "d\":1}\n{\"id\":2}\n{\"id\":3}\n").is(&["2|~|~", "3|~|~"], &["1 broken_json"]);
    read(STOCK, "{\"id\":1}{\"id\":1}\n{\"id\":2}\n").is(&["2|~|~"], &["1 broken_json"]);
    read(STOCK, "[d]}\n{\"id\":2}\n{\"id\":3}\n").is(&["2|~|~", "3|~|~"], &["1 broken_json"]);
}

#[test]
fn a_key_given_twice_must_agree_with_itself() {
    read(STOCK, "{\"id\":1,\"qty\":2,\"qty\":3}\n{\"id\":2,\"ID\":2}\n")
        .is(&["2|~|~"], &["1 duplicate_key"]);
}

#[test]
fn arrays_and_laid_out_objects_are_streamed() {
    let text = "[\n {\"id\": 1,\n  \"item\": \"],\\\"}\"},\n {\"id\": 2 3},\n 4, {\"id\": 5}\n]\n";
    let loaded = read(STOCK, text).is(&["1|],\"}|~", "5|~|~"], &["4 broken_json", "5 broken_json"]);
    assert_eq!(loaded.detected.format, "json");
    read(STOCK, "{\n \"id\": 1\n}\n{\n \"id\": 2\n}").is(&["1|~|~", "2|~|~"], &[]);
    read(STOCK, "{\"id\":1}{\"id\":2}\n").is(&["1|~|~", "2|~|~"], &[]);
}

#[test]
fn an_array_cut_anywhere_is_refused() {
    let whole = r#"[{"id":1,"item":"a]"},{"id":2}]"#;
    for length in 2..whole.len() {
        assert_eq!(refusal(STOCK, &whole[..length]).code, "damaged", "{length}");
    }
    assert_eq!(refusal(STOCK, format!("{whole} x")).code, "damaged");
}

#[test]
fn a_path_takes_a_nested_value_and_rescues_what_is_beside_it() {
    let dataset = "columns: [{name: id, type: int64, path: user.id}, \
                   {name: sku, type: string, path: 'items[1].sku'}]";
    let text = r#"{"id":7,"user":{"ID":1,"zip":"01"},"items":[5,{"sku":"a"}],"n":1e999}
                  {"user":"gone","items":[]}"#;
    let loaded = read(dataset, text).is(&["1|a", "~|~"], &[]);
    assert_eq!(
        loaded.rescued,
        [r#"{"id":7,"user.zip":"01","items.0":5,"n":1e999}"#, r#"{"user":"gone"}"#]
    );
    for text in ["user.id\n1\n", "user\n\"{\"\"id\"\":1}\"\n", "id\n1\n", r#"{"user.id":1}"#] {
        read(dataset, text).is(&["1|~"], &[]);
    }
}

#[test]
fn a_bad_first_record_does_not_hide_the_format() {
    for first in ["[{\"id\": 9}]", "[1, 2]", "export of 2026", "{\"id\": 9, \"item\":"] {
        read(STOCK, format!("{first}\n{{ \"id\": 1 }}\n{{ \"id\": 2 }}\n"))
            .is(&["1|~|~", "2|~|~"], &["1 broken_json"]);
    }
    read(STOCK, r#"[null, {"id": 1}]"#).is(&["1|~|~"], &["1 broken_json"]);
    read(STOCK, "\u{1e}{\"id\":1}\n\u{1e}{\"id\":2}\n").is(&["1|~|~", "2|~|~"], &[]);
    read(STOCK, "[2026]\nid,item\n1,a\n").is(&["1|a|~"], &[]);
    let commented = refusal(STOCK, "// stock\n[\n  {\n    \"id\": 1\n  }\n]\n");
    assert!(commented.message.contains("line 1 has text outside the array"), "{commented}");
}

#[test]
fn objects_that_name_no_column_refuse_the_file() {
    let optional = STOCK.replace(", required: true", "");
    let wrapped = refusal(&optional, r#"{"data": [{"id": 1}, {"id": 2}]}"#);
    assert!(wrapped.code == "no_header" && wrapped.message.contains("\"data\""), "{wrapped}");
    read(&optional, "{\"x\":1}\n{\"id\":null}\n").is(&["~|~|~", "~|~|~"], &[]);
}
