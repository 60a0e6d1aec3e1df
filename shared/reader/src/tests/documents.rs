//! JSON documents, whose rows lie somewhere inside.

use super::infer::{draft, load};
use super::{STOCK, read, refusal};

const ORDERS: &str = "columns: [{name: id, type: int64}, {name: status, type: string}, \
                      {name: amount, type: int64}]";
const ROWS: &str = r#"[{"id":1,"status":"paid","amount":5},{"id":2,"status":"open","amount":7}]"#;
const LOADED: [&str; 2] = ["1|paid|5", "2|open|7"];

fn at(path: &str) -> String {
    format!("source: {{rows: '{path}'}}\n{ORDERS}")
}

#[test]
fn the_rows_are_found_wherever_their_array_lies() {
    for (document, path) in [
        (r#"{"status":"ok","page":1,"data":@,"next":null}"#, "data"),
        (r#"{"Records":@}"#, "Records"),
        (r#"{"orders":@,"status":"ok","amount":12,"export_id":1,"by":"a","to":"b"}"#, "orders"),
        (r#"{"id":9,"status":"ok","results":@}"#, "results"),
        (r#"{"errors":[{"status":"400"}],"a.b":{"orders":@},"tags":["x"]}"#, r#"["a.b"].orders"#),
        (r#"[{"page":1,"items":@},{"page":2,"items":[]}]"#, "items"),
        ("{\"status\":\"ok\",\"data\":[]}\n{\"status\":\"ok\",\"data\":@}\n", "data"),
    ] {
        let compact = document.replace('@', ROWS);
        let values = serde_json::Deserializer::from_str(&compact).into_iter::<serde_json::Value>();
        let laid_out: String = values.map(|value| format!("{:#}\n", value.unwrap())).collect();
        for text in [compact, laid_out] {
            assert_eq!(read(ORDERS, &text).is(&LOADED, &[]).detected.rows.unwrap(), path);
            read(&at(path), &text).is(&LOADED, &[]);
            assert_eq!(load(&text).1.rows, LOADED, "{text}");
        }
    }
}

#[test]
fn a_document_is_streamed_at_any_size() {
    let rows =
        vec![format!("{{\n\"id\": 1,\n\"item\": \"{}\"\n}}", "a".repeat(300)); 5000].join(",\n");
    let text = format!("{{\"aside\": \"{}\",\n\"data\": [\n{rows}\n]}}", "b".repeat(1 << 20));
    let loaded = read(&format!("limits: {{record_size: 1KiB}}\n{STOCK}"), text);
    assert_eq!((loaded.rows.len(), loaded.rejects.len()), (5000, 0));
}

#[test]
fn a_broken_row_costs_itself_and_a_cut_document_everything() {
    read(ORDERS, "{\"data\":[\n{\"id\":1},\n{\"id\":2 3},\n{\"id\":4}]}")
        .is(&["1|~|~", "4|~|~"], &["3 broken_json"]);
    let whole = format!(r#"{{"status":"ok","data":{ROWS},"next":1}}"#);
    for length in whole.find('[').unwrap() + 2..whole.len() {
        assert_eq!(refusal(ORDERS, &whole[..length]).code, "damaged", "{}", &whole[..length]);
    }
}

#[test]
fn a_page_with_no_rows_is_no_row() {
    for text in [r#"{"status":"ok","data":[]}"#, r#"{"status":"ok","page":3,"orders":[]}"#] {
        read(ORDERS, text).is(&[], &[]);
    }
    for dataset in [at("data"), ORDERS.to_owned()] {
        read(&dataset, r#"{"status":"ok","data":null}"#).is(&[], &[]);
    }
    let empty = "<page><status>ok</status><orders/></page>";
    assert_eq!(refusal(ORDERS, empty).code, "no_header");
    read(&at("orders/order"), empty).is(&[], &[]);
    assert_eq!(refusal(&at("data"), r#"{"status":"failed"}"#).code, "no_rows");
    assert_eq!(refusal(ORDERS, r#"{"message":"slow down","errors":[]}"#).code, "no_header");
    assert_eq!(refusal(ORDERS, r#"{"status":"ok","data":[{"no":1}]}"#).code, "no_header");
}

#[test]
fn two_arrays_that_both_fit_wait_for_a_choice() {
    let text = format!(r#"{{"added":{ROWS},"changed":[{{"id":3,"status":"paid"}}]}}"#);
    let refused = refusal(ORDERS, &text);
    assert_eq!(refused.code, "ambiguous_rows");
    assert!(
        ["`added`", "`changed`", "`source.rows`"].iter().all(|it| refused.message.contains(it))
    );
    assert!(draft(&[text.as_bytes()]).unwrap_err().to_string().contains("`changed`"));
    read(&at("changed"), &text).is(&["3|paid|~"], &[]);
    read(&at("*"), &text).is(&["1|paid|5", "2|open|7", "3|paid|~"], &[]);
    read(ORDERS, format!(r#"{{"users":[{{"id":3}}],"orders":{ROWS}}}"#)).is(&LOADED, &[]);
}

#[test]
fn a_row_is_not_given_up_for_the_objects_that_it_holds() {
    let order = format!(r#"{{"id":7,"status":"new","payments":{ROWS}}}"#);
    for text in [format!("{order}\n{order}"), format!("[{order},{order}]")] {
        read(ORDERS, &text).is(&["7|new|~", "7|new|~"], &[]);
        read(&at("payments[1]"), &text).is(&["2|open|7", "2|open|7"], &[]);
    }
    let alone = order.replace("\"id\":7", "\"id\":7,\"amount\":12");
    assert_eq!(refusal(ORDERS, &alone).code, "ambiguous_rows");
    read(&at("$"), &alone).is(&["7|new|12"], &[]);
    assert_eq!(
        load(&order).0,
        "id int64, status string, payments array<struct<id: int64, status: string, amount: int64>>"
    );
    read(ORDERS, r#"{"id":7,"tags":[]}"#).is(&["7|~|~"], &[]);
}

#[test]
fn a_draft_says_where_the_rows_are_and_what_it_leaves() {
    let draft = draft(&[format!(r#"{{"shop":"a","orders":{ROWS}}}"#).as_bytes()]).unwrap();
    assert!(draft.contains("is not loaded: \"shop\".\n  rows: \"orders\"\n"), "{draft}");
}

#[test]
fn a_table_by_columns_is_not_one_row() {
    for text in [
        r#"{"id":{"0":1,"1":2},"status":{"0":"a","1":"b"}}"#,
        r#"{"id":[1,2],"status":["a","b"]}"#,
        r#"{"0":{"id":1},"1":{"id":2}}"#,
        r#"{"columns":["id"],"index":[0],"data":[[1]]}"#,
    ] {
        assert!(refusal(ORDERS, text).message.contains("orient"), "{text}");
        assert!(draft(&[text.as_bytes()]).is_err());
    }
}

#[test]
fn a_comment_above_json_does_not_make_it_csv() {
    for comment in ["// exported today", "```json"] {
        let page = format!("{comment}\n{{\"status\":\"ok\",\n\"data\":{ROWS}}}\n");
        let refused = refusal(ORDERS, &page);
        assert!(refused.message.contains("line 1 has text outside the document"), "{refused}");
        assert!(draft(&[page.as_bytes()]).is_err());
        load(format!("{comment}\n{{\"id\":1}}\n")).1.is(&["1"], &["1 broken_json"]);
    }
}

#[test]
fn no_record_vanishes_for_lack_of_the_path() {
    let changes = [r#"{"after":null}"#, r#"{"after":{"id":2}}"#];
    for text in [changes.join("\n"), changes.concat(), format!("[{}]", changes.join(","))] {
        read(&at("after"), &text).is(&["2|~|~"], &["1 broken_json"]);
        assert_eq!(refusal(&at("after"), text.replacen("after", "error", 1)).code, "no_rows");
    }
    read(ORDERS, r#"{"hits":{"hits":[{"_id":"a","_source":{"id":1}}]}}"#).is(&["1|~|~"], &[]);
}
