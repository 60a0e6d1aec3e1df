//! What each role is denied, by the store itself.

use weir_store::{Result, Store, keys};

use super::estate::Estate;

const BRONZE: &str = "bronze/a/b/ingest_date=2026-03-15/run_id=1/x.csv";
const REJECTS: &str = "quarantine/a/b/rows/run_id=1/part-0000.parquet";
const SILVER_LOG: &str = "silver/a/b/schema_v=1/_delta_log/00000000000000000001.json";
const GOLD_LOG: &str = "gold/a/current/schema_v=1/_delta_log/00000000000000000001.json";
const SILVER_DATA: &str = "silver/a/b/schema_v=1/run_id=1/year=2026/part-0000.parquet";
const GOLD_DATA: &str = "gold/a/current/schema_v=1/run_id=1/part-0000.parquet";

/// What is tried, on which key, and the only roles for which it works.
const EXPECTED: &[(&str, &str, &str)] = &[
    ("write", "landing/a/b/x.csv", "producer"),
    ("delete", "landing/a/b/x.csv", "administrator retention"),
    ("write", BRONZE, "console ingestor reviewer"),
    ("delete", BRONZE, ""),
    ("read", BRONZE, "administrator compactor console retention reviewer validator"),
    ("list", "bronze", "administrator compactor console retention reviewer validator"),
    ("write", SILVER_LOG, "administrator publisher"),
    ("write", GOLD_LOG, "administrator publisher"),
    ("delete", SILVER_LOG, ""),
    ("delete", GOLD_LOG, ""),
    ("write", SILVER_DATA, "compactor"),
    ("delete", SILVER_DATA, "janitor"),
    ("delete", GOLD_DATA, "janitor"),
    ("delete", REJECTS, "janitor"),
    ("read", REJECTS, "administrator compactor console publisher quarantine reviewer validator"),
    (
        "list",
        "quarantine",
        "administrator compactor console janitor publisher quarantine reviewer validator",
    ),
    ("write", "control/catalog/a/b/0000000001.json", "administrator"),
    ("delete", "control/decisions/a/b/0000000001.json", ""),
    ("write", "control/decisions/a/b/0000000002.json", "administrator console quarantine reviewer"),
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
