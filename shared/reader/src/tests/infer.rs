//! Drafts, and that the files they come from load under them.

use std::sync::Arc;

use arrow::array::{Float32Array, Int8Array, StringArray, UInt64Array};
use weir_dataset::Definition;

use super::files::{parquet, windows_1252, xlsx};
use super::{Loaded, input, read_in};
use crate::{InferError, infer};

pub(super) fn draft(files: &[&[u8]]) -> Result<String, InferError> {
    draft_of_sheet(files, None)
}

pub(super) fn draft_of_sheet(files: &[&[u8]], sheet: Option<&str>) -> Result<String, InferError> {
    let files: Vec<_> =
        files.iter().zip(1..).map(|(file, n)| (format!("f{n}"), input(file))).collect();
    infer(
        &"shop.stock".parse().unwrap(),
        &files,
        &weir_dataset::Source { sheet: sheet.map(str::to_owned), ..<_>::default() },
        &[],
    )
}

/// The draft's columns as `name type`, and the file as read under it.
#[track_caller]
pub(super) fn load(file: impl AsRef<[u8]>) -> (String, Loaded) {
    let draft = draft(&[file.as_ref()]).unwrap();
    let definition = Definition::parse(&draft).unwrap_or_else(|error| panic!("{error}\n{draft}"));
    let columns = definition.columns.iter().map(|c| format!("{} {}", c.name, c.column_type));
    let columns = columns.collect::<Vec<_>>().join(", ");
    let loaded = read_in(&Arc::new(definition), file.as_ref(), 1 << 20).unwrap();
    assert!(loaded.rescued.iter().all(|rescued| rescued == "~"), "{draft}");
    (columns, loaded)
}

#[test]
fn a_draft_is_tidy_and_says_where_it_was_unsure() {
    let text = "# Bericht;;;;;;\r\nSpalte;;1;2;3;;\r\nPLZ;Fläche (km²);Zahl;Land;Tag;Zeit;\r\n\
                01067;328,8;1.250;NA;03.04.2026;2026-04-03 10:00;\r\n\
                80331;.;7;.;05.04.2026;2026-04-05 11:00;\r\n";
    let expected = r#"# Drafted from every row of:
#   f1: 2 rows; csv, windows-1252, delimiter ';', crlf, 2 title rows
name: shop.stock
source:
  # A guess: change it if letters look wrong. Files in UTF-8 still load.
  encoding: windows-1252
  # Values like 1,250 in zahl read two ways; this is what the other values show.
  decimal: ","
  # Values like 03/04/2026 in tag read two ways, and are quarantined until you choose:
  # date_order: day_first
  # date_order: month_first
  # Times in zeit have no offset. Change this if they are local.
  timezone: UTC
columns:
  # plz: kept as text, since "01067" looks like a code.
  - {name: plz, type: string}
  # flache_km2: "." is taken to mean no value.
  - {name: flache_km2, type: "decimal(18,2)", nulls: ["."], aliases: ["Fläche (km²)"]}
  - {name: zahl, type: int64}
  - {name: land, type: string}
  - {name: tag, type: date}
  - {name: zeit, type: timestamp}
# To reject repeated rows, list the columns that identify a row under `key`.
"#;
    assert_eq!(draft(&[&windows_1252(text)]).unwrap(), expected);
    let (_, loaded) = load(text.replace("05.04.", "15.04."));
    assert_eq!(loaded.rows[0], "01067|328.80|1250|NA|2026-04-03|2026-04-03T10:00:00Z");
    assert_eq!(loaded.rows[1], "80331|~|7|.|2026-04-15|2026-04-05T11:00:00Z");
}

#[test]
fn each_column_gets_the_type_that_loses_nothing() {
    for (values, expected) in [
        ("1|-20|0", "int64"),
        ("1|2.5", "decimal(18,2)"),
        ("$1,200.50|($3)", "decimal(18,2)"),
        ("$5|€5", "string"),
        ("0.12345|7", "decimal(18,5)"),
        ("0.30000000000000004|1e-7", "float64"),
        ("0.123456789012345678901", "decimal(38,21)"),
        ("1|007", "string"),
        ("+4412345678", "string"),
        ("12E3|7", "string"),
        ("192.168.100.200|172.217.164.110", "string"),
        ("9223372036854775807", "int64"),
        ("9223372036854775808", "string"),
        ("1|NA|2", "int64"),
        ("1|2|two", "string"),
        ("yes|No", "bool"),
        ("TRUE", "bool"),
        ("F|F", "string"),
        ("2026-03-31|1 Apr 2026", "date"),
        ("2026-03-31|2026-03-31T00:00Z", "timestamp"),
        ("01/02/2026 2 PM|13/02/2026", "timestamp"),
        ("2026-03-31 10:00:00.1234567", "timestamp"),
        ("5,-|€ 1.250,–", "decimal(18,2)"),
        ("2026-02-28|2026-02-30", "string"),
        ("[1]|{}", "json"),
        ("|", "string"),
    ] {
        let rows: String = values.split('|').map(|value| format!("a\t{value}\n")).collect();
        let (columns, loaded) = load(format!("k\tv\n{rows}"));
        assert_eq!(columns, format!("k string, v {expected}"), "{values}");
        assert_eq!(loaded.rows.len(), values.split('|').count(), "{values}");
    }
}

#[test]
fn any_header_gives_safe_distinct_names() {
    let (columns, loaded) =
        load("a (x),a_x,A X,,2nd try,_row,null,\"50%\n\"\"b\"\"\",名前\na,b,c,d,e,f,g,h,i\n");
    let names = "a_x_3, a_x, a_x_2, column_4, c_2nd_try, row, null, c_50_pct_b, 名前";
    assert_eq!(columns.replace(" string", ""), names);
    loaded.is(&["a|b|c|d|e|f|g|h|i"], &[]);
}

#[test]
fn the_table_is_found_by_its_shape() {
    for (text, columns, rows) in [
        ("Stock, all depots\nPrinted today\n\nid;item\n1;a, b\n2;c\n", "id int64, item string", 2),
        ("Stock, all depots\nid,item,qty\n1,a,2\n", "id int64, item string, qty int64", 1),
        ("a;b\n1,5;2,5\n", "a decimal(18,2), b decimal(18,2)", 1),
        ("amount\n1,5\n2,5\n", "amount decimal(18,2)", 2),
        ("name\nAda\nSmith, J\nBo\n", "name string", 3),
        ("land,2025,2026\nNL,1,2\n", "land string, c_2025 int64, c_2026 int64", 1),
        (",a\n0,x\n1,y\n", "column_1 int64, a string", 2),
        ("1,bolt\n2,nut\n", "column_1 int64, column_2 string", 2),
        ("ada,2026-03-01\nbo,2026-03-02\n", "column_1 string, column_2 date", 2),
        ("id,item\n", "id string, item string", 0),
    ] {
        let (found, loaded) = load(text);
        assert_eq!((found.as_str(), loaded.rows.len(), loaded.rejects.len()), (columns, rows, 0));
    }
}

#[test]
fn typed_formats_keep_their_types() {
    let file = parquet([
        ("a", Arc::new(Int8Array::from(vec![1]))),
        ("b", Arc::new(UInt64Array::from(vec![1]))),
        ("c", Arc::new(Float32Array::from(vec![1.0]))),
        ("d", Arc::new(StringArray::from(vec!["1"]))),
    ]);
    assert_eq!(load(file).0, "a int32, b decimal(20,0), c float64, d string");

    let json = "{\"a\":1,\"b\":{\"c\":1},\"n\":null}\n{\"A\":1.250,\"b\":\"x\",\"d\":true}";
    let (columns, loaded) = load(json);
    assert_eq!(columns, "a decimal(18,3), b json, n string, d bool");
    assert_eq!(loaded.rows.len(), 2);

    let book = xlsx(&[("s", "Report\nday|sum\nd:46096|n:0.30000000000000004\nd:46097|e:#N/A")]);
    let (columns, loaded) = load(book);
    assert_eq!(columns, "day date, sum decimal(18,2)");
    loaded.is(&["2026-03-15|0.30", "2026-03-16|~"], &[]);
}

#[test]
fn several_files_make_one_draft_and_a_bad_one_is_named() {
    let draft_of_two = draft(&[b"id,v\n1,2\n", b"V;w\n2,5;x\n"]).unwrap();
    assert!(
        draft_of_two.contains("{name: v, type: \"decimal(18,2)\"}\n  - {name: w,"),
        "{draft_of_two}"
    );
    assert_eq!(draft(&[b"id\n1\n", b"[{"]).unwrap_err().file, "f2");
    assert!(draft(&[b"[]"]).is_err() && draft(&[]).is_err());
}

#[test]
fn a_last_row_of_totals_is_kept_out_of_the_table() {
    let (columns, loaded) = load("id,qty\n1,2\n2,3\nTotal,5\n");
    assert_eq!(columns, "id int64, qty int64");
    loaded.is(&["1|2", "2|3"], &["4 totals_row"]);
    load(xlsx(&[("s", "item|qty\nnut|n:2\nSumme:|n:2")])).1.is(&["nut|2"], &["3 totals_row"]);
    load("firm,qty\nBP,1\nTotal,2\nShell,3\n").1.is(&["BP|1", "Total|2", "Shell|3"], &[]);
    load("firm,land\nBP,UK\nTotal,France\n").1.is(&["BP|UK", "Total|France"], &[]);
}

#[test]
fn a_draft_names_the_sheets_that_it_did_not_read() {
    let book = xlsx(&[("Cover", "note\nhello"), ("Stock", "id\nn:1"), (".Lists", "x")]);
    let draft = draft(&[&book]).unwrap();
    assert!(draft.contains("not read: \"Stock\". "), "{draft}");
}

#[test]
fn a_draft_says_why_dates_are_kept_as_text() {
    let draft = draft(&[b"id,day\n1,01/02/26\n2,13/02/26\n"]).unwrap();
    assert!(
        draft.contains("# day: these look like dates, but are kept as text: \"01/02/26\""),
        "{draft}"
    );
}
