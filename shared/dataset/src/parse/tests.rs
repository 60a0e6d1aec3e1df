use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;

use crate::*;

const PAYMENTS: &str = r#"
name: finance.payments
freshness: 1d
columns:
  - {name: PaymentID, type: string}
  - {name: amount, type: "decimal(18,2)", required: true, min: 0.10}
  - {name: country, type: string, allowed: [NO, 007, null, 1.10], expr: upper(country)}
  - {name: paid_at, type: timestamp, epoch: seconds}
  - {name: is_large, type: bool, expr: amount > 100}
key: [paymentid]
partition_by: [year(paid_at), country, month(PAID_AT)]
rules:
  - {name: not_zero, check: amount <> 0, else: warn}
"#;

fn problems(text: &str) -> Vec<String> {
    Definition::parse(text).unwrap_err().iter().map(Problem::to_string).collect()
}

fn assert_one_problem(text: &str, line: usize, expected: &str) {
    let found = problems(text);
    let is_expected = |p: &str| p.starts_with(&format!("line {line}: ")) && p.contains(expected);
    assert!(matches!(&found[..], [one] if is_expected(one)), "{text}\n{found:#?}");
}

#[test]
fn only_a_name_and_columns_are_required() {
    let definition =
        Definition::parse("name: t\nowner:\ncolumns: [{name: a, type: json}]").unwrap();
    assert_eq!(definition.name.to_string(), "default.t");
    assert_eq!((definition.owner, definition.schema_v), (None, 1));
    assert_eq!((definition.source, definition.limits), Default::default());
    assert_eq!(definition.quarantine.alert_share, 0.05);
}

#[test]
fn a_whole_file_is_read_and_names_take_their_declared_case() {
    let definition = Definition::parse(PAYMENTS).unwrap();
    assert_eq!(definition.freshness, Some(Duration::from_secs(86_400)));
    assert_eq!(definition.key, ["PaymentID"]);
    assert!(definition.columns[0].required, "a key column is required");
    assert_eq!(definition.partition_by[2].to_string(), "month(paid_at)");
    assert_eq!(definition.partition_columns(), ["year", "country", "month"]);
    assert_eq!(definition.rules[0].otherwise, Otherwise::Warn);
    assert_eq!(
        definition.parser(&definition.columns[3], ColumnType::Timestamp).timestamp(b"1"),
        Ok(1_000_000)
    );
    let in_file: Vec<_> = definition.columns.iter().map(Column::in_file).collect();
    assert_eq!(in_file, [true, true, true, true, false]);
}

#[test]
fn scalars_keep_their_text() {
    let definition = Definition::parse(PAYMENTS).unwrap();
    let allowed = definition.columns[2].allowed.iter().flatten().map(|literal| &literal.value);
    assert!(allowed.eq(&["NO", "007", "null", "1.10"].map(ScalarValue::from)));
    let min = definition.columns[1].min.as_ref().unwrap();
    assert_eq!((&*min.text, &min.value), ("0.10", &ScalarValue::Decimal128(Some(10), 18, 2)));
}

#[test]
fn schemas_put_declared_then_derived_then_system_columns() {
    let definition = Definition::parse(PAYMENTS).unwrap();
    let describe = |schema: SchemaRef| {
        assert!(schema.fields().iter().all(|field| field.is_nullable()));
        let fields = schema.fields().iter().map(|f| format!("{} {}", f.name(), f.data_type()));
        fields.collect::<Vec<_>>().join(", ")
    };
    let timestamp = "Timestamp(µs, \"UTC\")";
    let own = format!(
        "PaymentID Utf8, amount Decimal128(18, 2), country Utf8, paid_at {timestamp}, \
         is_large Boolean, year Int32, month Int32"
    );
    assert_eq!(describe(definition.row_schema()), format!("{own}, _row Int64, _rescued Utf8"));
    assert_eq!(
        describe(definition.table_schema()),
        format!(
            "{own}, _delivery_id Utf8, _source Utf8, _row Int64, _ingested_at {timestamp}, \
             _rescued Utf8"
        )
    );
}

#[test]
fn every_source_setting_and_limit_is_read() {
    let definition = Definition::parse(
        r#"
name: t
columns: [{name: a, type: string, path: '$.items[0]["unit.price"].net'}]
source: {format: csv, compression: zstd, delimiter: tab, encoding: latin1, line_ends: cr,
  title_rows: 2, header: false, quote: none, escape: '\', footer_lines: 1, sheet: 2026,
  decimal: ",", date_order: day_first, nulls: ["", NULL, ~], timezone: Asia/Tokyo, manifest: true,
  members: "a*.csv", rows: result.items, wait_for_marker: true}
limits: {record_size: 64KiB, columns: 2, json_depth: 3, decompression_ratio: 4, partitions: 5}
"#,
    )
    .unwrap();
    let source = Source {
        format: Some(Format::Csv),
        changes: None,
        compression: Some(Compression::Zstd),
        members: Some("a*.csv".parse().unwrap()),
        delimiter: Some(crate::Delimiter::TAB),
        encoding: Some(encoding_rs::WINDOWS_1252),
        line_ends: Some(LineEnds::Cr),
        title_rows: Some(2),
        header: false,
        quote: None,
        escape: Some(b'\\'),
        multiline: None,
        footer_lines: Some(1),
        sheet: Some("2026".into()),
        rows: Some(vec!["result".into(), "items".into()]),
        decimal: Some(DecimalMark::Comma),
        date_order: Some(DateOrder::DayFirst),
        nulls: vec!["NULL".into(), "~".into()],
        timezone: "Asia/Tokyo".parse().unwrap(),
        manifest: true,
        wait_for_marker: Some(true),
    };
    let limits = Limits {
        cells: Limits::default().cells,
        record_size_bytes: 65_536,
        columns: 2,
        json_depth: 3,
        decompression_ratio: 4,
        partitions: 5,
    };
    assert_eq!((definition.source, definition.limits), (source, limits));
    assert_eq!(definition.columns[0].path.as_ref().unwrap(), &["items", "0", "unit.price", "net"]);
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let windows = format!("\u{feff}{}", PAYMENTS.trim_start().replace('\n', "\r\n"));
    assert_eq!(Definition::parse(&windows).unwrap(), Definition::parse(PAYMENTS).unwrap());
    assert_one_problem(&windows.replace("warn", "wran"), 12, "did you mean `warn`?");
}

#[test]
fn all_mistakes_are_reported_at_once_and_each_only_once() {
    let text = "\
name: Sales
source:
  format: cvs
columns:
  - name: id
    type: integer
  - {name: total, type: float64, min: ten}
key: [id, totl]
rules:
  - {name: reads_a_broken_column, check: id > 0}
  - {name: not_a_condition, check: total}
quarantine: {alert_shar: 0.1}
";
    assert_eq!(
        problems(text),
        [
            "line 1: name: \"Sales\" is not a dataset name: only lowercase letters, digits and \
             underscores are allowed; write it like finance.card_payments",
            "line 3: format: \"cvs\" is not allowed (did you mean `csv`?); use one of `csv`, \
             `tsv`, `fixed_width`, `jsonl`, `json`, `xml`, `parquet`, `avro`, `xlsx`, `xlsb`, \
             `xls`, `ods`",
            "line 6: type: \"integer\" is not a type (did you mean `int64`?); the types are \
             string, bool, int32, int64, float64, decimal(p,s), date, timestamp, json, binary, array<T>, struct<name: T>, map<string, T>",
            "line 7: min: \"ten\" is not a number; write a value of type float64",
            "line 8: key: there is no column \"totl\" (did you mean `total`?)",
            "line 11: check: it gives a number, not true or false; add a comparison",
            "line 12: quarantine: unknown field \"alert_shar\" (did you mean `alert_share`?); \
             the fields here are alert_share, max_attempts",
        ]
    );
}

#[test]
fn a_mistake_in_a_column_is_named() {
    for (fields, expected) in [
        ("type: date", "`name` is missing"),
        ("name: b", "`type` is missing"),
        ("name: a b, type: date", "no spaces"),
        ("name: 'a=b', type: date", "no spaces"),
        ("name: _Row, type: date", "a column that Weir adds"),
        ("name: FIRST-ONE, type: date", "same headers as the column \"first_one\""),
        ("name: b, type: date, aliases: [First One]", "same headers as the column \"first_one\""),
        ("name: b, type: date, aliases: c", "expected a list"),
        ("name: b, type: decimal", "such as \"decimal(18,2)\""),
        ("name: b, type: date, requird: true", "did you mean `required`?"),
        ("name: b, type: date, required: maybe", "use one of `true`, `false`"),
        ("name: b, type: date, type: bool", "already set on line 4"),
        ("name: b, type: int32, allowed: [1, 1.5]", "\"1.5\" has a fraction"),
        ("name: b, type: int32, allowed: []", "no value would be allowed"),
        ("name: b, type: int32, min: '1,000'", "holds a comma"),
        ("name: b, type: int32, min: 10, max: 9", "10 is above the `max` of 9"),
        ("name: b, type: float64, max: NaN", "NaN cannot be compared"),
        ("name: b, type: date, max: 03/04/2026", "like 2026-03-31"),
        ("name: b, type: string, min: 3", "not to string"),
        ("name: b, type: int32, pattern: a", "not to int32"),
        ("name: b, type: string, pattern: '(a'", "unclosed group"),
        ("name: b, type: date, format: dd/MM/yyyy", "write it like \"%d/%m/%Y\""),
        ("name: b, type: date, format: '%F', epoch: seconds", "keep only one"),
        ("name: b, type: date, epoch: millis", "did you mean `milliseconds`?"),
        ("name: b, type: date, path: a..b", "is not a path"),
        ("name: b, type: date, expr: 1 + 1", "gives a number, not date"),
        ("name: b, type: int32, expr: 1, aliases: [c]", "does not use the file's value"),
    ] {
        let text = format!("name: t\ncolumns:\n- {{name: first_one, type: bool}}\n- {{{fields}}}");
        assert_one_problem(&text, 4, expected);
    }
}

#[test]
fn a_mistake_in_a_setting_is_named() {
    let columns = "[{name: at, type: timestamp}, {name: on, type: date}, {name: Day, type: json}]";
    for (setting, expected) in [
        ("wrote: {mode: upsert}", "unknown field \"wrote\""),
        ("write: {mode: upsert}", "add `key`"),
        ("write: {order_by: at}", "only for `mode: upsert`"),
        ("cutoff: {column: Day, before: 2026-04-01}", "name a date or timestamp column"),
        ("cutoff: {column: at, before: 01/04/2026}", "write it like 2026-04-01"),
        ("breaker: {min_share: 5}", "write 5% as 0.05"),
        ("retention: {versions: always}", "or `forever`"),
        ("compaction: {target_size: big}", "write it like 256MB"),
        ("freshness: daily", "like 15m, 6h or 1d"),
        ("schema_v: 0", "1 or more"),
        ("owner: [a, b]", "expected a single value"),
        ("source: csv", "expected fields"),
        ("source: {delimiter: ';x'}", "no letter"),
        ("source: {delimiter: '\"'}", "also the quote"),
        ("source: {format: tsv, delimiter: ','}", "use the format csv"),
        ("source: {encoding: windws-1252}", "did you mean `windows-1252`?"),
        ("source: {timezone: Amsterdam}", "did you mean `Europe/Amsterdam`?"),
        ("key: [at, AT]", "listed twice"),
        ("partition_by: [at]", "use year(at), month(at) or day(at)"),
        ("partition_by: [day]", "use a string, bool, integer or date column"),
        ("partition_by: [week(at)]", "year(), month() or day()"),
        ("partition_by: [year(day)]", "needs a date or timestamp"),
        ("partition_by: [day(at)]", "already declared"),
        ("partition_by: [year(at), year(on)]", "already a partition \"year\""),
        ("rules: [{name: r}]", "`check` is missing"),
        ("rules: [{name: r, check: true, else: drop}]", "use one of `quarantine`, `warn`, `hold`"),
        ("rules: [{name: r, check: true}, {name: R, check: true}]", "already a rule"),
        ("quarantine: {alert_share: 5}", "write 5% as 0.05"),
        ("limits: {record_size: 2GiB}", "up to 256MiB"),
        ("limits: {partitions: -1}", "1 or more"),
    ] {
        assert_one_problem(&format!("name: t\ncolumns: {columns}\n{setting}"), 3, expected);
    }
}

#[test]
fn a_file_of_the_wrong_shape_is_named() {
    let one_column = "name: t\ncolumns: [{name: a, type: date}]\n";
    let computed =
        "name: t\ncolumns:\n- {name: a, type: int32, expr: b}\n- {name: b, type: int32, expr: a}";
    for (text, line, expected) in [
        ("# nothing", 1, "the file is empty"),
        ("id,name\n1,a", 1, "expected fields"),
        ("name: t", 1, "`columns` is missing"),
        ("name: t\nkey: [a]\nrules: [{name: r, check: a > 0}]", 1, "`columns` is missing"),
        ("name: t\ncolumns: []", 2, "at least one column"),
        ("name: t\ncolumns: [{name: a, type: date, format: %F}]", 2, "not valid YAML"),
        ("name: &a [*a]", 1, "its own anchor"),
        (&format!("{}a", "- ".repeat(10_000)), 1, "nests too deeply"),
        (&format!("{one_column}---\n{one_column}"), 3, "a second document"),
        (&format!("{one_column}partition_by: [a]"), 3, "leave at least one out"),
        (computed, 3, "b is computed further down"),
    ] {
        assert_one_problem(text, line, expected);
    }
}

#[test]
fn an_unquoted_decimal_in_braces_is_explained() {
    let found = problems("name: t\ncolumns: [{name: a, type: decimal(18,2)}]");
    assert!(found.iter().all(|problem| problem.contains("quotes")), "{found:#?}");
}

#[test]
fn the_example_in_the_manual_is_valid() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/datasets.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let example = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(Definition::parse(example).unwrap().name.to_string(), "finance.payments");
}
