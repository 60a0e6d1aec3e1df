//! JSON in all its framings, and columns taken from inside it.

use super::infer::load;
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
    for text in [r#"{"data": [{"no": 1}, {"no": 2}]}"#, r#"{"no": 1, "tags": []}"#] {
        let refused = refusal(&optional, text);
        assert!(refused.code == "no_header" && refused.message.contains("\"no\""), "{refused}");
    }
    read(&optional, "{\"x\":1}\n{\"id\":null}\n").is(&["~|~|~", "~|~|~"], &[]);
}

#[test]
fn objects_run_together_with_or_without_line_ends() {
    let text = "{\"id\":1}{\"id\":2,\"item\":\"}{\"}\n{\"id\":3}\r\n{\"id\":\"x\"} {\"id\":5},\n\
                {\n \"id\": 6\n}{\"id\":7}";
    read(STOCK, text)
        .is(&["1|~|~", "2|}{|~", "3|~|~", "5|~|~", "6|~|~", "7|~|~"], &["3 not_number"]);
}

#[test]
fn joined_objects_may_start_with_the_end_of_one() {
    read(STOCK, r#"m":"a"}{"id":2}{"id":3}"#).is(&["2|~|~", "3|~|~"], &["1 broken_json"]);
}

#[test]
fn a_record_cut_anywhere_costs_only_itself() {
    let record = |id: u8| {
        format!(r#"{{"id":{id},"item":"a\"{{b","x":{{"id":9}},"y":[{{"id":8}}],"qty":1}}"#)
    };
    let laid_out = |id| format!("{:#}", record(id).parse::<serde_json::Value>().unwrap());
    for (record, gap) in
        [(&record as &dyn Fn(u8) -> String, ""), (&record, "\n"), (&laid_out, "\n")]
    {
        let cut = record(2);
        for length in 1..cut.len() {
            for ids in [&[1, 2, 3, 4][..], &[1, 2, 3], &[1, 2], &[2, 1, 3, 4]] {
                let text = |id: &u8| if *id == 2 { cut[..length].to_owned() } else { record(*id) };
                let text = ids.iter().map(text).collect::<Vec<_>>().join(gap);
                let loaded =
                    super::try_read(&format!("source: {{rows: $, format: json}}\n{STOCK}"), &text);
                let loaded = loaded.unwrap_or_else(|refused| panic!("{refused}\n{text}"));
                let good = ids.iter().filter(|id| **id != 2).map(|id| format!("{id}|a\"{{b|1"));
                assert_eq!(loaded.rows, good.collect::<Vec<_>>(), "{text}");
                assert_eq!(loaded.rejects.len(), 1, "{text}");
                if ids[0] == 1 {
                    assert_eq!(read(STOCK, &text), loaded, "{text}");
                }
            }
        }
    }
}

#[test]
fn no_part_of_a_broken_record_is_taken_for_a_row() {
    for broken in [
        r#"{"id":2,"item":"{"id":9}"}"#,
        r#"{"id":2},"item":"a"}"#,
        r#"{"id":2,"qty":oops,"x":{"id":9}}"#,
        r#"{"id":2,"x":{"id":9}"#,
        r#"12:00 INFO {"id":9}"#,
    ] {
        read(STOCK, format!("{{\"id\":1}}\n{broken}\n{{\"id\":3}}\n"))
            .is(&["1|~|~", "3|~|~"], &["2 broken_json"]);
    }
}

#[test]
fn joined_objects_are_not_one_record_past_the_limit() {
    let long = format!(r#"{{"id":2,"item":"{}"}}"#, "a".repeat(5000));
    let text = format!("{0}{long}{0}", r#"{"id":1}"#.repeat(500));
    let loaded = read(&format!("limits: {{record_size: 1KiB}}\n{STOCK}"), text);
    assert_eq!((loaded.rows.len(), loaded.faults()), (1000, vec!["1 record_size".to_owned()]));
}

#[test]
fn bare_nan_is_a_float_and_breaks_no_row() {
    let text = lines(&["NaN", "-Infinity", "Infinity,\"x\":NaN,\"y\":[\"NaN\",NaN]", "NaNa"]);
    let loaded = read(&with_column("type: float64"), &text)
        .is(&["1|NaN", "2|-inf", "3|inf"], &["4 broken_json"]);
    assert_eq!(loaded.rescued[2], r#"{"x":"NaN","y":["NaN","NaN"]}"#);
    assert_eq!(load(lines(&["0.5", "NaN", "-Infinity"])).0, "id int64, v float64");
    let (columns, loaded) = load(lines(&["\"2026-01-02\"", "NaN"]));
    assert_eq!((&*columns, &*loaded.rows[1]), ("id int64, v date", "2|~"));
    let loaded = read(&with_column("type: int64"), lines(&["NaN"])).is(&[], &["1 not_number"]);
    assert_eq!(loaded.rejects[0].original.text, r#"{"id":1,"v":NaN}"#);
    read(&with_column("type: int64, nulls: [NaN]"), r#"[{"id":1,"v":NaN}]"#).is(&["1|~"], &[]);
}

#[test]
fn of_keys_that_differ_by_case_the_exact_one_fills_the_column() {
    let text = "{\"id\":1,\"Id\":\"a\"}\n{\"Id\":\"b\",\"id\":2}\n{\"Id\":3}\n{\"Id\":4,\"ID\":5}";
    let loaded = read(STOCK, text).is(&["1|~|~", "2|~|~", "3|~|~"], &["4 duplicate_key"]);
    assert_eq!(loaded.rescued, [r#"{"Id":"a"}"#, r#"{"Id":"b"}"#, "~"]);
    let (columns, loaded) = load(&text[..text.rfind('\n').unwrap()]);
    assert_eq!((&*columns, loaded.rows.join(" ")), ("id int64, id_2 string", "1|a 2|b 3|~".into()));
    let nested = read(&with_column("type: int64, path: u.id"), r#"{"id":1,"u":{"Id":7,"id":2}}"#);
    assert_eq!(nested.is(&["1|2"], &[]).rescued, [r#"{"u.Id":7}"#]);
}

#[test]
fn a_column_that_no_object_names_is_absent() {
    assert_eq!(read(STOCK, "{\"id\":1}\n{\"id\":2,\"item\":null}").detected.absent, ["qty"]);
    let dataset = with_column("type: string, path: u.city");
    assert_eq!(read(&dataset, r#"{"id":1,"u":{"town":"a"}}"#).detected.absent, ["v"]);
    assert!(read(STOCK, "[]").detected.absent.is_empty());
}

#[test]
fn a_count_of_days_is_the_same_day_in_every_zone() {
    let text = lines(&["20543", "-1", "\"2026-01-02\"", "1.5", "99999999"]);
    let of = |kind| {
        format!(
            "source: {{timezone: America/New_York}}\n{}",
            with_column(&format!("type: {kind}, epoch: days"))
        )
    };
    let faults = ["4 not_on_calendar", "5 out_of_range"];
    read(&of("date"), &text).is(&["1|2026-03-31", "2|1969-12-31", "3|2026-01-02"], &faults);
    assert_eq!(read(&of("timestamp"), &text).rows[0], "1|2026-03-31T04:00:00Z");
}
