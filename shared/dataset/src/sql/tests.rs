use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::*;
use crate::Definition;

const COLUMNS: &str = "
name: t
source: {timezone: Europe/Amsterdam}
columns:
  - {name: VendorID, type: int64}
  - {name: amount, type: 'decimal(18,2)'}
  - {name: Größe, type: string}
  - {name: seen, type: timestamp}
  - {name: booked, type: date}
";

const ROWS: [[&str; 5]; 4] = [
    ["2", "1.10", "12", "2026-03-31T22:30:00Z", "2026-04-01"],
    ["0", "0.05", "XL", "2026-03-31T21:30:00Z", "2026-04-01"],
    ["", "", "", "", ""],
    ["9223372036854775807", "-3", "7.5", "9999-12-31T12:00:00Z", "9999-12-31"],
];

fn batch() -> RecordBatch {
    let definition = Definition::parse(COLUMNS).unwrap();
    let columns = definition.columns.iter().enumerate().map(|(at, column)| {
        let values = ROWS.map(|row| match row[at] {
            "" => ScalarValue::try_from(arrow_type(column.column_type)).unwrap(),
            text => literal::scalar(&Parser::default(), column.column_type, text).unwrap(),
        });
        (&column.name, ScalarValue::iter_to_array(values).unwrap())
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

fn compile(column_type: &str, sql: &str) -> Result<Expression, String> {
    let text = format!("{COLUMNS}  - {{name: out, type: {column_type:?}, expr: {sql:?}}}");
    let mut definition = Definition::parse(&text).map_err(|problems| problems.to_string())?;
    Ok(definition.columns.pop().unwrap().expr.unwrap())
}

/// Each row's result, with `-` for null and `!` for an error.
fn results(column_type: &str, sql: &str) -> String {
    let Evaluated { values, errors } =
        compile(column_type, sql).unwrap().evaluate(&batch()).unwrap();
    assert_eq!(*values.data_type(), arrow_type(column_type.parse().unwrap()));
    let formatter = ArrayFormatter::try_new(&values, &FormatOptions::new().with_null("-")).unwrap();
    let result = |row| match errors.iter().any(|(failed, _)| *failed == row) {
        true => "!".to_owned(),
        false => formatter.value(row).to_string(),
    };
    (0..values.len()).map(result).collect::<Vec<_>>().join(" ")
}

#[test]
fn conditions_give_true_false_or_null() {
    for (sql, expected) in [
        ("amount = 1.10", "true false - false"),
        ("amount * 3 = 3.3 OR amount < 0", "true false - true"),
        ("vendorid > 0 AND VENDORID = \"vendorId\"", "true false - true"),
        ("GRÖßE IN ('XL', 'L')", "false true - false"),
        ("größe ~ '^[0-9]+$'", "true false - false"),
        ("größe LIKE '%.%'", "false false - true"),
        ("coalesce(amount, 0) BETWEEN 0 AND 1", "false true true false"),
        ("booked >= '2026-04-02'", "false false - true"),
        ("1 = 1", "true true true true"),
    ] {
        assert_eq!(results("bool", sql), expected, "{sql}");
    }
}

#[test]
fn timestamps_are_seen_in_the_zone_of_the_dataset() {
    for sql in [
        "seen >= '2026-04-01'",
        "seen BETWEEN booked AND TIMESTAMP '9999-12-31 23:00:00'",
        "seen >= to_timestamp_seconds(1774994400)",
        "seen >= '2026-03-31T22:00:00Z'",
        "seen >= TIMESTAMP '2026-04-01 00:00:00'",
        "seen >= DATE '2026-04-01'",
        "seen >= booked",
        "CAST(seen AS DATE) = booked",
        "extract(month FROM seen) > 3",
    ] {
        assert_eq!(results("bool", sql), "true false - true", "{sql}");
    }
    assert_eq!(results("string", "to_char(seen, '%F')"), "2026-04-01 2026-03-31 - 9999-12-31");
    assert_eq!(results("date", "date_trunc('day', seen)"), "2026-04-01 2026-03-31 - 9999-12-31");
}

#[test]
fn a_row_that_fails_costs_only_itself() {
    assert_eq!(results("bool", "10 / vendorid > 1"), "true ! - false");
    assert_eq!(results("int64", "vendorid + 1"), "3 1 - !");
    assert_eq!(results("int32", "CAST(größe AS INT)"), "12 ! - !");
    assert_eq!(results("date", "booked + INTERVAL '1 day'"), "2026-04-02 2026-04-02 - !");

    let evaluated = compile("int64", "10 / vendorid").unwrap().evaluate(&batch()).unwrap();
    let cause = "division by zero; write x / nullif(y, 0) to get NULL instead";
    assert_eq!(evaluated.errors, [(1, cause.to_owned())]);
}

#[test]
fn a_result_reaches_its_column_exactly_or_not_at_all() {
    for (column_type, sql, expected) in [
        ("decimal(18,2)", "amount * 0.5", "0.55 ! - -1.50"),
        ("decimal(18,2)", "round(amount * 0.5, 2)", "0.55 0.03 - -1.50"),
        ("decimal(18,2)", "vendorid / 100.0", "0.02 0.00 - !"),
        ("int32", "amount", "! ! - -3"),
        ("int32", "vendorid", "2 0 - !"),
        ("float64", "größe", "12.0 ! - 7.5"),
        ("string", "lower(größe) || '!'", "12! xl! - 7.5!"),
        ("string", "amount", "1.10 0.05 - -3.00"),
        ("string", "NULL", "- - - -"),
        ("timestamp", "from_unixtime(vendorid)", "1970-01-01T00:00:02Z 1970-01-01T00:00:00Z - !"),
        ("json", "größe", "12 ! - 7.5"),
        ("timestamp", "booked", "2026-03-31T22:00:00Z 2026-03-31T22:00:00Z - 9999-12-30T23:00:00Z"),
    ] {
        assert_eq!(results(column_type, sql), expected, "{sql}");
    }
}

#[test]
fn an_expression_names_the_columns_it_reads_and_needs_no_others() {
    let expression = compile("bool", "AMOUNT > vendorid OR amount = 0").unwrap();
    assert_eq!(expression.columns(), ["VendorID", "amount"]);
    assert_eq!(expression.evaluate(&batch().project(&[1, 0]).unwrap()).unwrap().values.len(), 4);
    assert_eq!(expression.evaluate(&batch().slice(0, 0)).unwrap().values.len(), 0);
    assert!(expression.evaluate(&batch().project(&[0]).unwrap()).is_err());
}

#[test]
fn sql_that_cannot_work_is_refused_with_its_cause() {
    for (sql, cause) in [
        ("amont > 0", "no column \"amont\" (did you mean `amount`?)"),
        ("t.amount > 0", "no column t.amount"),
        ("amount >", "expected"),
        ("amount > 0 oops", "found: oops"),
        ("amount > 0 AS ok", "unexpected ok"),
        ("amount > 0; DROP TABLE t", "expected"),
        ("amount + 1", "gives a number, not true or false"),
        ("lowr(größe) = 'a'", "invalid function 'lowr'"),
        ("sum(amount) > 0", "sum() needs other rows"),
        ("amount IN (SELECT 1)", "subquery"),
        ("random() < 0.5", "random() changes from run to run"),
        ("seen < now()", "now() changes from run to run"),
        ("booked <= current_date", "current_date() changes from run to run"),
        ("booked > 'soon'", "soon"),
        ("booked AND amount", "boolean"),
        ("amount > $1", "placeholder"),
        ("seen > 'soon'", "soon"),
        (&format!("{}amount > 0", "1 + ".repeat(70_000)), "over 256 KiB"),
    ] {
        let message = compile("bool", sql).unwrap_err();
        assert!(message.to_lowercase().contains(&cause.to_lowercase()), "{sql}: {message}");
    }
}
