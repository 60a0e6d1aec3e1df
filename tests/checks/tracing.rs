//! `weir trace` on gold.

use serde_json::Value;

use crate::support::Lake;

/// Each file below `trace`, with its rows.
fn files(trace: &Value) -> Vec<String> {
    let own = trace["files"].as_array().unwrap().iter();
    let own = own.map(|it| format!("{} {}", it["file"].as_str().unwrap(), it["rows"]));
    own.chain(trace["sources"].as_array().unwrap().iter().flat_map(files)).collect()
}

#[test]
fn a_gold_version_or_partition_leads_back_to_its_files_also_after_a_rollback() {
    let lake =
        Lake::with("name: sales\ncolumns: [{name: day, type: date}, {name: n, type: int32}]");
    lake.apply("name: rates\ncolumns: [{name: rate, type: int32}]");
    lake.apply("name: daily\nsql: SELECT day, sum(n * rate) AS n FROM sales, rates GROUP BY day");
    lake.apply("name: months\nsql: SELECT month(day) AS m, sum(n) AS n FROM daily GROUP BY 1\npartition_by: [m]");
    lake.put("rates", "rates.csv", "rate\n2\n");
    lake.load("sales", "a.csv", "day,n\n2026-01-31,1\n2026-02-01,2\n2026-02-02,3\n");
    let first = lake.status("months")["version"].to_string();
    lake.load("sales", "b.csv", "day,n\n2026-03-01,4\n");

    let trace = |more: &[&str]| lake.json(&[&["trace", "months"], more].concat());
    assert_eq!(files(&trace(&[])), ["rates.csv 1", "a.csv 3", "b.csv 1"]);
    assert_eq!(files(&trace(&["--partition", "m=02"])), ["rates.csv 1", "a.csv 2"]);
    assert_eq!(files(&trace(&["--version", &first])), ["rates.csv 1", "a.csv 3"]);
    let bronze = &trace(&[])["sources"][0]["sources"][1]["files"][1]["bronze"];
    assert!(lake.root().join(bronze.as_str().unwrap()).ends_with("b.csv"));
    let said = lake.run(&["trace", "months", "--partition", "m=3"]);
    assert!(said.contains("default.rates, version 1: any of its rows may count"), "{said}");

    lake.run(&["rollback", "months", "--to", &first]);
    lake.up();
    assert_eq!(files(&trace(&[])), ["rates.csv 1", "a.csv 3"]);
    let pinned = lake.json(&["pin", "months", "--holder", "audit"]);
    assert_eq!(pinned["sources"][0]["version"], trace(&[])["sources"][0]["version"]);
    assert!(lake.refuse(&["trace", "sales"]).contains("--file, --delivery or --key"));
}
