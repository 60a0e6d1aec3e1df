//! Spark 3.5, which is too large and slow for every run.
//! It reads Parquet, as it has no Delta of its own.

use std::process::Command;

use crate::support::Lake;

/// Runs Python that has `spark`, in the lake's scratch folder, and gives the lines that it prints.
pub(crate) fn run_spark(lake: &Lake, script: &str) -> Vec<String> {
    let session = "from pyspark.sql import SparkSession
spark = (SparkSession.builder.master('local[1]').config('spark.ui.enabled', 'false')
    .config('spark.sql.session.timeZone', 'UTC').getOrCreate())\n";
    let output = Command::new(weir_testkit::tool("spark/bin/python"))
        .args(["-c", &format!("{session}{script}")])
        .envs([("SPARK_LOCAL_IP", "127.0.0.1"), ("SPARK_LOCAL_HOSTNAME", "localhost")])
        .env("LC_ALL", "C.UTF-8")
        .current_dir(lake.scratch())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs Spark"]
fn with_spark_early_dates_and_the_folders_of_a_plain_copy_read_as_they_are() {
    let lake = Lake::with(
        "name: t\ncolumns: [{name: city, type: string}, {name: day, type: date}, \
         {name: seen, type: timestamp}, {name: ratio, type: float64}, {name: due, type: 'decimal(9,2)'}]",
    );
    lake.apply("name: cities\nsql: SELECT city, day, seen, ratio, due FROM t\npartition_by: [city]\ncurrent: true");
    let rows = [
        "Acme Inc.,9999-12-31,2026-03-01 10:00:00,NaN,-0.01",
        "Köln,0001-01-01,0001-01-01 00:00:00,1.5,1.10",
        "日本/50%,1582-10-10,1899-12-31 23:59:59.999999,-2.5,0.00",
    ];
    lake.load("t", "a.csv", format!("city,day,seen,ratio,due\n{}\n", rows.join("\n")));
    let script = "for folder in ['silver/default/t/schema_v=1/run_id=*', 'gold/default/cities/current']:
    rows = spark.read.parquet('lake/' + folder).selectExpr(\"concat_ws(',', city, day, seen, ratio, due)\")
    print(*sorted(row[0] for row in rows.collect()), sep='\\n')";
    assert_eq!(run_spark(&lake, script), [rows, rows].concat());
}
