//! `weir cost`.

use serde_json::Value;
use weir_testkit::wait_until_blocking;

use crate::support::{Lake, Process};

const VISITS: &str = "
name: web.visits
owner: web@example.com
columns: [{name: id, type: int64}]
";

fn objects(holding: &Value) -> [u64; 3] {
    ["live", "history", "garbage"].map(|kind| holding[kind]["objects"].as_u64().unwrap())
}

#[test]
fn every_byte_is_live_history_or_garbage_and_has_its_price() {
    let lake = Lake::with(VISITS);
    lake.load("web.visits", "a.csv", "id\n1\n");
    lake.load("web.visits", "b.csv", "id\n2\n");
    lake.write("lake/landing/web/unknown/c.csv", "id\n3\n");
    assert!(
        lake.run(&["cost"])
            .contains("a scan opens 2 files; `weir compact` would save it at least 1 request")
    );
    lake.run(&["compact"]);
    assert_eq!(objects(&lake.json(&["cost"])["zones"]["silver"])[1..], [2, 0]);

    lake.apply(&format!("{VISITS}retention: {{versions: 0s, grace: 0s}}"));
    lake.write("prices.json", lake.run(&["cost", "--print-prices"]).replace("0.023", "1073741824"));
    let cost = lake.json(&["cost", "--prices", "prices.json"]);
    assert_eq!(objects(&cost["zones"]["silver"])[1..], [0, 2]);
    assert_eq!(cost["owners"]["web@example.com"], cost["datasets"]["web.visits"]);
    assert_eq!(objects(&cost["datasets"]["web.unknown"]), [1, 0, 0]);
    assert_eq!(lake.json(&["cost", "web.visits"])["total"], cost["datasets"]["web.visits"]);
    let bytes: u64 =
        lake.keys("").iter().map(|key| lake.root().join(key).metadata().unwrap().len()).sum();
    assert_eq!(cost["monthly_estimate"]["storage"], bytes as f64);

    lake.write("prices.json", "{\"gib_month\": \"cheap\"}");
    assert!(
        lake.refuse(&["cost", "--prices", "prices.json"])
            .contains("prices.json is not a price file")
    );
}

#[test]
fn a_worker_leaves_the_count_of_its_requests() {
    let lake = Lake::with(VISITS);
    lake.put("web.visits", "a.csv", "id\n1\n");
    assert_eq!(lake.json(&["cost"])["requests"], Value::Null);
    let before = lake.keys("").len() as u64;
    let worker = Process::start(&lake, &["up"]);
    wait_until_blocking("the row is published", || lake.ledger("web.visits").published == 1);
    assert!(worker.stop().success());

    let requests = &lake.json(&["cost"])["requests"];
    assert!(requests["writes"].as_u64().unwrap() >= lake.keys("").len() as u64 - before);
    assert!(requests["reads"].as_u64() > Some(0) && requests["lists"].as_u64() > Some(0));
}
