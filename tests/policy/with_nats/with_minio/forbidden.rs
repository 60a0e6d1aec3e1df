//! What each role is denied, by the store itself.

use weir_store::{Result, Store, keys};

use super::estate::Estate;
use crate::erasing::SECRET;

const BRONZE: &str = "bronze/a/b/ingest_date=2026-03-15/run_id=1/x.csv";
const REJECTS: &str = "quarantine/a/b/rows/run_id=1/part-0000.parquet";
const SILVER_LOG: &str = "silver/a/b/schema_v=1/_delta_log/00000000000000000001.json";
const GOLD_LOG: &str = "gold/a/current/schema_v=1/_delta_log/00000000000000000001.json";
const SILVER_DATA: &str = "silver/a/b/schema_v=1/run_id=1/year=2026/part-0000.parquet";
const GOLD_DATA: &str = "gold/a/current/schema_v=1/run_id=1/part-0000.parquet";

/// What is tried, on which key, and the only roles for which it works.
const EXPECTED: &[(&str, &str, &str)] = &[
    ("write", "landing/a/b/x.csv", "producer"),
    ("delete", "landing/a/b/x.csv", "administrator eraser retention"),
    ("write", BRONZE, "console eraser ingestor reviewer"),
    ("delete", BRONZE, "eraser"),
    ("read", BRONZE, "administrator compactor console eraser retention reviewer validator"),
    ("list", "bronze", "administrator compactor console eraser retention reviewer validator"),
    ("write", SILVER_LOG, "administrator eraser publisher"),
    ("write", GOLD_LOG, "administrator eraser publisher"),
    ("delete", SILVER_LOG, ""),
    ("delete", GOLD_LOG, ""),
    ("write", SILVER_DATA, "compactor eraser"),
    ("delete", SILVER_DATA, "eraser janitor"),
    ("delete", GOLD_DATA, "eraser janitor"),
    ("delete", REJECTS, "eraser janitor"),
    (
        "read",
        REJECTS,
        "administrator compactor console eraser publisher quarantine reviewer validator",
    ),
    (
        "list",
        "quarantine",
        "administrator compactor console eraser janitor publisher quarantine reviewer validator",
    ),
    ("write", "control/catalog/a/b/0000000001.json", "administrator"),
    ("delete", "control/decisions/a/b/0000000001.json", ""),
    (
        "write",
        "control/decisions/a/b/0000000002.json",
        "administrator console eraser quarantine reviewer",
    ),
    ("delete", "control/journal/a/b/0000000001.json", ""),
];

async fn attempt(store: &Store, verb: &str, key: &str) -> Result<()> {
    let key = keys::parse(key)?;
    match verb {
        "read" => store.get(&key).await.map(|found| assert!(found.is_some())),
        "list" => store.list(&key).await.map(drop),
        "write" => store.put(&key, "theirs".into()).await,
        _ => store.delete(vec![key]).await,
    }
}

#[tokio::test]
#[ignore = "needs nats-server and MinIO"]
async fn the_store_denies_each_role_what_is_not_its_work() {
    let estate = Estate::start();
    let root = estate.store(estate.minio.env());
    let users: Vec<_> =
        estate.roles().map(|role| (role, estate.store(estate.user(&[role])))).collect();
    for (verb, key, expected) in EXPECTED {
        if matches!(*verb, "read" | "delete") {
            attempt(&root, "write", key).await.unwrap();
        }
        let mut allowed = Vec::new();
        for (role, store) in &users {
            match attempt(store, verb, key).await {
                Ok(()) => allowed.push(*role),
                Err(error) => assert!(error.to_string().contains("AccessDenied"), "{error}"),
            }
        }
        assert_eq!(allowed.join(" "), *expected, "{verb} {key}");
    }
}

#[test]
#[ignore = "needs nats-server and MinIO"]
fn the_eraser_needs_no_other_role() {
    let estate = Estate::start();
    let root = estate.lake(estate.minio.env()).with_env(SECRET);
    root.apply(
        "name: t\ncolumns: [{name: id, type: int64}, {name: n, type: int64}]\niceberg: true",
    );
    root.apply("name: total\nsql: SELECT sum(n) AS n FROM t\ncurrent: true");
    root.load("t", "a.csv", "id,n\n1,1\n2,2\n2,x\n");
    root.run(&["pin", "t"]);
    let desk = |role| estate.lake(estate.user(&[role])).with_env(SECRET);
    let erase = ["erase", "id", "2", "--reason", "asked", "--yes"];
    assert!(desk("analyst").refuse(&erase).contains("AccessDenied"));
    assert_eq!(desk("eraser").json(&erase)["complete"], true);
    assert_eq!(root.sql("SELECT n FROM total"), ["1"]);
}
