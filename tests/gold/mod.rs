//! Gold datasets.

mod applying;
mod approval;
mod checks;
mod current;
mod mishaps;
mod refreshing;
mod rigged;
mod values;
mod with_minio_with_nats;
mod with_python;

use serde_json::Value;

use crate::support::Lake;

const SALES: &str = "
name: shop.sales
columns:
  - {name: id, type: int64}
  - {name: day, type: date}
  - {name: store, type: string}
  - {name: amount, type: 'decimal(9,2)'}
key: [id]
partition_by: [year(day), month(day)]
";

const MONTHLY: &str = "
name: shop.monthly
sql: SELECT make_date(year, month, 1) AS as_of_month, sum(amount) AS total FROM shop.sales GROUP BY 1
partition_by: [as_of_month]
";

/// Two months of sales, and their report with these further settings.
fn shop(settings: &str) -> Lake {
    let lake = Lake::with(SALES);
    lake.apply(&format!("{MONTHLY}{settings}"));
    sell(&lake, "first.csv", "1,2026-01-05,a,1.10\n2,2026-02-05,b,2.20");
    lake
}

/// Loads rows of sales, and gives what the services logged.
fn sell(lake: &Lake, file: &str, rows: &str) -> String {
    lake.load("shop.sales", file, format!("id,day,store,amount\n{rows}\n"))
}

fn monthly(lake: &Lake) -> Vec<String> {
    lake.sql("SELECT as_of_month, total FROM shop.monthly ORDER BY 1")
}

/// The published runs of a dataset's query, newest first.
fn runs(lake: &Lake, dataset: &str) -> Vec<Value> {
    let versions = lake.json(&["history", dataset])["versions"].as_array().unwrap().clone();
    versions.into_iter().filter(|version| version["operation"] == "refresh").collect()
}
