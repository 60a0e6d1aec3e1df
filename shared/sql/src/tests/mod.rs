mod functions;
mod generated;
mod limits;
mod numbers;
mod times;

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::concat_batches,
    util::display::array_value_to_string,
};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::{RowExpression, cause, parse_expression, parse_query, session};

fn context() -> SessionContext {
    SessionContext::new_with_state(session(SessionConfig::new().with_target_partitions(2)).build())
}

async fn run(context: &SessionContext, sql: &str) -> Result<RecordBatch, String> {
    let rows = async {
        let plan = context.state().statement_to_plan(parse_query(sql)?).await?;
        let batches = context.execute_logical_plan(plan).await?.execute_stream().await?;
        let schema = batches.schema();
        let batches = datafusion::physical_plan::common::collect(batches).await?;
        Ok(concat_batches(&schema, &batches)?)
    };
    rows.await.map_err(|error| cause(&error))
}

/// The values of an expression over `rows`, in a dataset of the time zone `zone`.
fn evaluate(sql: &str, rows: &RecordBatch, zone: &str) -> Result<ArrayRef, String> {
    let planned = parse_expression(sql)
        .and_then(|sql| RowExpression::plan(sql, &rows.schema(), zone.parse().unwrap()));
    planned.and_then(|planned| planned.evaluate(rows)).map_err(|error| cause(&error))
}

/// The rows with `|` between them, and spaces between their values.
fn shown(columns: &[ArrayRef]) -> String {
    let row = |row| {
        let value = |column: &ArrayRef| match column.is_null(row) {
            true => "NULL".to_owned(),
            false => array_value_to_string(column, row).unwrap(),
        };
        Vec::from_iter(columns.iter().map(value)).join(" ")
    };
    Vec::from_iter((0..columns[0].len()).map(row)).join("|")
}

/// Whether `found` is the `expected` rows or, if that begins with `!`, an error with those words.
fn mismatch(sql: &str, found: Result<String, String>, expected: &str) -> Option<String> {
    let is_right = match (&found, expected.strip_prefix('!')) {
        (Ok(rows), None) => rows == expected,
        (Err(cause), Some(words)) => cause.contains(words),
        _ => false,
    };
    (!is_right).then(|| format!("{sql}\n    gave {found:?}, not {expected:?}"))
}

/// Runs each query, with the rows of `table` as `t`.
async fn expect(table: &str, cases: &[(&str, &str)]) {
    let (context, mut wrong) = (context(), Vec::new());
    context.register_batch("t", run(&context, table).await.unwrap()).unwrap();
    for (sql, expected) in cases {
        let found = run(&context, sql).await.map(|rows| shown(rows.columns()));
        wrong.extend(mismatch(sql, found, expected));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Evaluates each expression over the rows of `table`, as a rule in `zone` would be.
async fn expect_in(zone: &str, table: &str, cases: &[(&str, &str)]) {
    let rows = run(&context(), table).await.unwrap();
    let wrong = cases.iter().filter_map(|(sql, expected)| {
        mismatch(sql, evaluate(sql, &rows, zone).map(|it| shown(&[Arc::clone(&it)])), expected)
    });
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
