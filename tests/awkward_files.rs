//! Files that loaders are known to misread, and the limits on a file.

use std::{fs, io::Write, path::Path};

use chrono::{DateTime, SecondsFormat};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::support::{Lake, Ledger};

const STOCK: &str = "
name: t
columns:
  - {name: id, type: int64, required: true}
  - {name: item, type: string}
  - {name: day, type: date}
";

pub(crate) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn entries(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.map(|path| path.display().to_string()).collect();
    paths.sort();
    paths
}

/// Loads a folder of `tests/cases`, whose `expected.json` has each value as text.
fn check_case(name: &str) {
    let case = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(name);
    let read = |file| fs::read_to_string(case.join(file)).unwrap();
    let expected: Value = serde_json::from_str(&read("expected.json")).unwrap();
    let (lake, inputs) = (Lake::with(&read("dataset.yaml")), entries(&case.join("input")));
    let load = ["load", "--dataset", "t"].into_iter().chain(inputs.iter().map(String::as_str));
    let ran = lake.attempt(&load.collect::<Vec<_>>());
    assert_eq!(ran.code, if expected["refused_files"] == 0 { 0 } else { 3 }, "{ran:?}");

    let as_text = |column| format!("CAST({column} AS VARCHAR) AS {column}");
    let columns: Vec<_> = expected["rows"][0].as_object().unwrap().keys().map(as_text).collect();
    let query = format!("SELECT {} FROM (SELECT *, id AS n FROM t) ORDER BY n", columns.join(", "));
    let status = lake.status("t");
    let mut rows = lake.json(&["sql", &query]);
    for value in rows
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .flat_map(|row| row.as_object_mut().unwrap().values_mut())
    {
        if let Some(Ok(instant)) = value.as_str().map(DateTime::parse_from_rfc3339) {
            *value = instant.to_rfc3339_opts(SecondsFormat::Micros, true).into();
        }
    }
    assert_eq!(rows, expected["rows"]);
    assert_eq!(status["rows"]["quarantined"], expected["quarantined"]);
    assert_eq!(status["files"]["refused"], expected["refused_files"]);
}

macro_rules! cases {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            super::check_case(&stringify!($name).replace('_', "-"));
        }
    )*};
}

mod reads_rightly {
    cases![
        api_envelope,
        avro_container,
        bom_first_column,
        date_order_ambiguous,
        decimal_comma_1252,
        decimal_no_rounding,
        dms_delete_has_only_key,
        double_bar_delimiter,
        dst_gap_and_overlap,
        firehose_concatenated,
        gzip_multi_member,
        gzip_truncated,
        header_missing_required,
        headers_reordered,
        inch_marks,
        json_bare_nan,
        json_big_integers,
        json_column_in_csv,
        json_keys_differ_by_case,
        json_mixed_types,
        jsonl_broken_lines,
        leading_zeros,
        mongo_extended_json,
        na_is_a_value,
        number_comma_ambiguous,
        parquet_int96_far_dates,
        postgres_copy_text,
        ragged_rows,
        spark_csv_backslash_quote,
        timestamp_seven_digits,
        title_rows,
        trailing_delimiter,
        unclosed_quote_to_end,
        utf16_spreadsheet_export,
        windows_1250_undeclared,
        xls_old_workbook,
        xlsx_merged_cells,
        xlsx_sheet_per_month,
        zip_one_csv,
    ];
}

#[test]
fn lines_inside_quotes_stay_in_their_row_across_a_large_file() {
    let log = "900000,looks like a row,2026-01-01\n".repeat(1000);
    let rows: String = (1..=150).map(|id| format!("{id},\"{log}\",\n")).collect();
    let lake = Lake::with(STOCK);
    lake.load("t", "tickets.csv", format!("id,item,day\n{rows}"));
    assert_eq!(lake.ledger("t"), Ledger::of(150, 0, 0));
    assert_eq!(lake.sql("SELECT DISTINCT length(item) FROM t"), [log.len().to_string()]);
}

#[test]
fn the_last_date_of_a_file_settles_the_first() {
    let rows: String = (1..=9000).map(|id| format!("{id},02/01/2026\n")).collect();
    let lake = Lake::with(STOCK);
    lake.load("t", "days.csv", format!("id,day\n{rows}0,13/01/2026\n"));
    assert_eq!(
        lake.sql("SELECT day, count(*) FROM t GROUP BY 1 ORDER BY 1"),
        ["2026-01-02,9000", "2026-01-13,1"]
    );
}

#[test]
fn the_same_rows_saved_in_other_ways_give_the_same_table() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let latin = |text: &str| text.chars().map(|letter| letter as u8).collect::<Vec<_>>();
    let lines = r#"{"ID": 1, "Full Name": "Zoë, Ltd", "paid": 1234.5, "day": "3 Apr 2026"}
                   {"id": "2", "full_name": null, "paid": "-7.00", "day": "2026-04-25"}"#;
    let workbook = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/payments.xlsx");
    let files: [Vec<u8>; 7] = [
        "id,full_name,paid,day\n1,\"Zoë, Ltd\",1234.50,2026-04-03\n2,,-7,2026-04-25".into(),
        latin(
            "März\r\n\r\nID;Full Name;PAID;Day\r\n1;Zoë, Ltd;1.234,50;03.04.2026\r\n;;;\r\n2;;-7;25.04.2026\r\n",
        ),
        utf16(
            "\u{feff}day\tpaid\tfull-name\tid\r4/3/2026\t$1,234.50\tZoë, Ltd\t1\r4/25/2026\t(7)\t\t2",
        ),
        gzip("id|full name|paid|day\n\n1|Zoë, Ltd|1 234,5|April 3, 2026\n2||7-|25-Apr-2026\n"),
        lines.into(),
        format!("[{}]", lines.replace('\n', ",\n")).into(),
        fs::read(workbook).unwrap(),
    ];
    let lake = Lake::with(
        "{name: declared, columns: [{name: id, type: int64}, {name: full_name, type: string}, \
         {name: paid, type: 'decimal(18,2)'}, {name: day, type: date}]}",
    );
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    names.iter().zip(files).for_each(|(name, bytes)| lake.write(name, bytes));
    lake.run(&[&["load", "--dataset", "declared"], &names[..]].concat());
    lake.run(&[&["load"], &names[..]].concat());
    for name in names {
        for rows in [format!("declared WHERE _source = '{name}'"), name.to_owned()] {
            assert_eq!(
                lake.sql(&format!("SELECT id, full_name, paid, day FROM {rows} ORDER BY id")),
                ["1,\"Zoë, Ltd\",1234.50,2026-04-03", "2,,-7.00,2026-04-25"],
                "{rows}"
            );
        }
    }
}

#[test]
fn a_row_past_a_limit_is_rejected_and_loads_under_a_higher_one() {
    let long = format!("id,item\n1,a\n2,{}\n3,c\n", "x".repeat(3000));
    let nested = "{\"id\":1}\n{\"id\":2,\"item\":[[[[[1]]]]]}\n{\"id\":3}\n";
    let wide = "{\"id\":1}\n{\"id\":2,\"a\":1,\"b\":1,\"c\":1,\"d\":1}\n{\"id\":3}\n";
    for (limit, value, file) in
        [("record_size", "2KB", &*long), ("json_depth", "4", nested), ("columns", "4", wide)]
    {
        let lake = Lake::with(&format!("{STOCK}limits: {{{limit}: {value}}}"));
        lake.load("t", "first", file);
        assert_eq!(lake.ledger("t"), Ledger::of(2, 1, 0), "{limit}");
        let reasons = lake.sql("SELECT reason FROM t__rejects WHERE _row = 2");
        assert!(reasons[0].contains(&format!("`limits.{limit}`")), "{reasons:?}");

        lake.apply(STOCK);
        lake.load("t", "second", format!("{file}\n"));
        assert_eq!(lake.ledger("t"), Ledger::of(5, 1, 0), "{limit}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused_and_loads_under_a_higher_one() {
    let partitioned = format!("{STOCK}partition_by: [item]\n");
    for (limit, value, file) in [
        ("columns", 4, "id,item,a,b,c\n1,a,,,\n2,a,,,\n3,a,,,\n".into()),
        ("decompression_ratio", 5, gzip(format!("id,item\n1,a\n2,a\n3,a{}", "\n".repeat(2000)))),
        ("partitions", 2, "id,item\n1,a\n2,b\n3,c\n".into()),
    ] {
        let lake = Lake::with(&format!("{partitioned}limits: {{{limit}: {value}}}"));
        lake.load("t", "first", &file);
        let status = lake.status("t");
        assert_eq!(
            (&status["refused"][0]["code"], &status["rows"]["received"]),
            (&json!(limit), &json!(0))
        );
        assert!(status["refused"][0]["reason"].to_string().contains(&format!("`limits.{limit}`")));
        assert_eq!(lake.attempt(&["check", "dataset.yaml", "first"]).code, 3, "{limit}");

        let lake = Lake::with(&partitioned);
        lake.load("t", "first", &file);
        assert_eq!(lake.ledger("t"), Ledger::of(3, 0, 0), "{limit}");
    }
}

fn case_file(path: &str) -> String {
    format!("{}/tests/cases/{path}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn a_table_over_several_sheets_loads_once_they_are_chosen() {
    let (lake, book) = (Lake::with(STOCK), case_file("xlsx-sheet-per-month/input/orders.xlsx"));
    let unasked = lake.attempt(&["load", &book]);
    assert!(unasked.code == 3 && unasked.stderr.contains("--sheet"), "{unasked:?}");
    assert!(lake.run(&["infer", &book, "--sheet", "*"]).contains("sheet: \"*\""));
    lake.run(&["load", &book, "--sheet", "*"]);
    assert_eq!(lake.sql("SELECT id FROM orders ORDER BY id"), ["1", "2", "3"]);

    let registered = lake.attempt(&["load", &book, "--sheet", "*", "--dataset", "t"]);
    assert!(registered.code != 0 && registered.stderr.contains("`source.sheet`"), "{registered:?}");
}

#[test]
fn unloads_and_other_text_load_without_a_dataset_file() {
    let lake = Lake::with(STOCK);
    for (name, file, column, value) in [
        ("a", "postgres-copy-text/input/orders.copy", "column_2", "first line\nsecond line"),
        ("b", "spark-csv-backslash-quote/input/part-00000-aaaa-c000.csv", "item", "pipe 3\" steel"),
        ("c", "double-bar-delimiter/input/orders.txt", "item", "nut|washer"),
        ("d", "windows-1250-undeclared/input/pohyby.csv", "item", "Příliš žluťoučký kůň"),
        ("e", "workbooks/stock.xls", "zip", "00420"),
    ] {
        lake.run(&["load", &case_file(file), "--dataset", name]);
        let found = lake.sql(&format!("SELECT count(*) FROM {name} WHERE {column} = '{value}'"));
        assert_eq!(found, ["1"], "{file}");
        assert_eq!(lake.status(name)["rows"]["quarantined"], 0, "{file}");
    }
}

#[test]
fn a_delete_needs_no_partition_value() {
    let lake = Lake::with(
        "{name: t, columns: [{name: op, type: string}, {name: id, type: int64}, \
         {name: day, type: date, required: true}], key: [id], partition_by: [year(day)], \
         write: {mode: upsert, delete_when: \"op = 'D'\"}}",
    );
    lake.load("t", "first.csv", "op,id,day\nI,1,2026-03-01\nI,2,2026-03-02\n");
    lake.load("t", "second.csv", "op,id\nD,1\n");
    assert_eq!(lake.sql("SELECT id FROM t"), ["2"]);
    assert_eq!(lake.ledger("t"), Ledger::of(3, 0, 0));
}

#[test]
fn a_draft_takes_the_rows_and_the_members_that_are_chosen() {
    let (lake, folder) = (Lake::with(STOCK), tempfile::tempdir().unwrap());
    let file = folder.path().join("changes.json").display().to_string();
    fs::write(&file, r#"{"added": [{"id": 1}], "changed": [{"id": 2}]}"#).unwrap();
    let unasked = lake.attempt(&["load", &file]);
    assert!(unasked.code == 3 && unasked.stderr.contains("--rows"), "{unasked:?}");
    assert!(lake.run(&["load", &file, "--rows", "changed"]).contains(" --rows=changed "));
    assert_eq!(lake.sql("SELECT id FROM changes"), ["2"]);
    let other = lake.attempt(&["load", &file, "--rows", "added"]);
    assert!(other.code != 0 && other.stderr.contains("`source.rows`"), "{other:?}");

    let archive = case_file("zip-one-csv/input/orders.zip");
    assert!(lake.run(&["infer", &archive, "--members", "o*"]).contains("members: \"o*\""));
    assert_eq!(lake.attempt(&["infer", &archive, "--members", "x*"]).code, 3);
}
