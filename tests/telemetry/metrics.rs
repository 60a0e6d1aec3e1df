//! `/metrics`, and the rules and the dashboard that read it.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde_json::Value;
use weir_testkit::{Prometheus, wait_until_blocking};

use crate::support::{Lake, Process, get};

const ORDERS: &str = "
name: shop.orders
freshness: 1s
columns: [{name: id, type: int64}, {name: amount, type: int64}]
key: [id]
breaker: {same_error: 2, min_share: 0}
";

fn in_checkout(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn samples(process: &Process) -> BTreeMap<String, f64> {
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        (series.replace("dataset=\"shop.orders\"", "…"), value.parse().unwrap())
    };
    process.get("/metrics").1.lines().filter(|line| !line.starts_with('#')).map(sample).collect()
}

fn await_samples(process: &Process, wanted: &[(&str, f64)]) {
    wait_until_blocking(&format!("the metrics have {wanted:?}"), || {
        let found = samples(process);
        wanted.iter().all(|(series, value)| found.get(*series) == Some(value))
    });
}

/// A lake that has published a file, and whose breaker holds the next.
fn tripped() -> (Lake, Process) {
    let lake = Lake::with(ORDERS);
    let up = Process::start(&lake, &["up", "--sweep", "1s", "--listen", "127.0.0.1:0"]);
    lake.put("shop.orders", "a.csv", "id,amount\n1,10\n2,x\n1,10\n3,30\n");
    await_samples(&up, &[(r#"weir_rows{…,fate="published"}"#, 2.0)]);
    lake.put("shop.orders", "b.csv", "id,amount\n4,x\n5,x\n6,x\n");
    await_samples(&up, &[("weir_breaker_open{…}", 1.0), (r#"weir_rows{…,fate="pending"}"#, 3.0)]);
    (lake, up)
}

#[test]
fn metrics_give_the_ledger_and_what_each_service_did() {
    let (_lake, up) = tripped();
    let found = samples(&up);
    for (series, value) in [
        (r#"weir_rows{…,fate="published"}"#, 2.0),
        (r#"weir_rows{…,fate="quarantined"}"#, 1.0),
        (r#"weir_rows{…,fate="condemned"}"#, 1.0),
        (r#"weir_attention{…,kind="approval"}"#, 0.0),
        ("weir_freshness_target_seconds{…}", 1.0),
        (r#"weir_steps_total{service="validator",outcome="worked"}"#, 2.0),
        (r#"weir_steps_total{service="validator",outcome="failed"}"#, 0.0),
        (r#"weir_step_duration_seconds_count{service="validator"}"#, 2.0),
        ("weir_broker_up", 1.0),
    ] {
        assert_eq!(found.get(series), Some(&value), "{series}");
    }
    assert!(found[r#"weir_store_requests_total{kind="write"}"#] > 0.0);

    let manual = fs::read_to_string(in_checkout("docs/monitoring.md")).unwrap();
    for series in found.keys().filter(|series| !series.starts_with("weir_step_duration_seconds")) {
        let name = series.split('{').next().unwrap();
        assert!(manual.contains(&format!("| `{name}` |")), "{name} is not in the manual");
    }
}

#[test]
fn every_alert_has_an_entry_in_the_runbook() {
    let named = |path, mark: &str| -> Vec<String> {
        let text = fs::read_to_string(in_checkout(path)).unwrap();
        text.lines().filter_map(|line| line.trim().strip_prefix(mark)).map(Into::into).collect()
    };
    let alerts = named("monitoring/alerts.yml", "- alert: ");
    assert!(alerts.contains(&"WeirBreakerOpen".to_owned()));
    assert_eq!(alerts, named("docs/alerts.md", "## "));
}

#[test]
#[ignore = "needs Prometheus"]
fn with_prometheus_the_breaker_fires_its_alert_and_every_panel_has_data() {
    let (_lake, up) = tripped();
    let target = up.url().replace("http://", "");
    let prometheus = Prometheus::start(&target, &in_checkout("monitoring/alerts.yml"));
    let await_answer = |query: &str| {
        let url = format!("{}/api/v1/query", prometheus.endpoint());
        let url = url::Url::parse_with_params(&url, [("query", query)]).unwrap();
        wait_until_blocking(query, || {
            let answer = serde_json::from_str::<Value>(&get(url.as_str()).1);
            answer.is_ok_and(|answer| answer["data"]["result"][0].is_object())
        });
    };
    await_answer(
        r#"ALERTS{alertname="WeirBreakerOpen", alertstate="firing", dataset="shop.orders"}"#,
    );
    await_answer(r#"ALERTS{alertname="WeirDatasetStale", dataset="shop.orders"}"#);

    let dashboard = fs::read(in_checkout("monitoring/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        await_answer(&query.replace("$dataset", ".*").replace("$__rate_interval", "1m"));
    }
}

#[test]
#[ignore = "needs NATS"]
fn with_nats_the_backlog_ages_at_the_service_that_is_missing() {
    let mut nats = weir_testkit::Nats::start();
    let lake = Lake::with(ORDERS);
    let root = lake.root().display().to_string();
    let lake = lake.with_env([("WEIR_NATS", nats.url()), ("WEIR_LAKE", root)]);
    let serve = |service| {
        Process::start(&lake, &["serve", service, "--sweep", "1s", "--listen", "127.0.0.1:0"])
    };
    let janitor = serve("janitor");
    lake.put("shop.orders", "a.csv", "id,amount\n1,10\n");

    let mut running = Vec::new();
    for service in ["ingestor", "validator", "quarantine", "compactor", "publisher"] {
        let labels = format!("{{…,service=\"{service}\"}}");
        wait_until_blocking(&format!("the file has waited for the {service}"), || {
            samples(&janitor).get(&format!("weir_backlog_age_seconds{labels}")) >= Some(&1.0)
        });
        await_samples(&janitor, &[(&format!("weir_backlog{labels}"), 1.0)]);
        running.push(serve(service));
        await_samples(&janitor, &[(&format!("weir_backlog{labels}"), 0.0)]);
    }
    assert!(!samples(&running[0]).contains_key("weir_breaker_open{…}"));
    nats.stop();
    await_samples(&janitor, &[("weir_broker_up", 0.0)]);
}
