//! Gold in a lake whose clock and services the test drives.

use std::time::Duration;

use arrow::util::display::array_value_to_string;
use futures::TryStreamExt;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use weir_aggregator::Aggregator;
use weir_commands::{DatasetFile, Waiting};
use weir_dataset::DatasetName;
use weir_query::Sql;
use weir_worker::Service;

use super::{MONTHLY, SALES};
use crate::support::Rig;

const HEADER: &str = "id,day,store,amount\n";

pub(super) async fn apply(rig: &Rig, text: String) -> DatasetName {
    let file = DatasetFile { label: "gold.yaml".into(), text };
    rig.commands.apply(&[file], &Rig::asker()).await.unwrap().remove(0).dataset
}

/// The rows of a query, sorted.
async fn rows(rig: &Rig, query: &str) -> Vec<String> {
    let answer = Sql::new(rig.commands.datasets()).query(query).await.unwrap();
    let mut rows = Vec::new();
    for batch in answer.batches.try_collect::<Vec<_>>().await.unwrap() {
        let cells =
            |row| batch.columns().iter().map(move |it| array_value_to_string(it, row).unwrap());
        rows.extend((0..batch.num_rows()).map(|row| Vec::from_iter(cells(row)).join(",")));
    }
    rows.sort();
    rows
}

/// Queries that are partitioned by `p`, and whether a run of each may be partial.
const QUERIES: [(bool, &str); 12] = [
    (
        true,
        "SELECT make_date(year, month, 1) AS p, store, sum(amount) AS v FROM shop.sales GROUP BY 1, 2",
    ),
    (
        true,
        "SELECT year AS p, count(DISTINCT store) AS v FROM shop.sales GROUP BY 1 HAVING count(*) > 2",
    ),
    (
        true,
        "WITH m AS (SELECT month, sum(amount) AS v FROM shop.sales GROUP BY 1) SELECT month % 2 AS p, v FROM m",
    ),
    (
        true,
        "SELECT month AS p, id, sum(amount) OVER (PARTITION BY month ORDER BY id) AS v FROM shop.sales",
    ),
    (
        true,
        "SELECT DISTINCT s.month AS p, r.region FROM shop.sales s LEFT JOIN shop.stores r ON s.store = r.store",
    ),
    (false, "SELECT month AS p, id, sum(amount) OVER (ORDER BY id) AS v FROM shop.sales"),
    (false, "SELECT month AS p, id FROM shop.sales ORDER BY amount, id LIMIT 3"),
    (
        false,
        "SELECT month AS p, id FROM shop.sales WHERE amount > (SELECT avg(amount) FROM shop.sales)",
    ),
    (false, "SELECT month AS p, sum(amount) AS v FROM shop.sales GROUP BY ROLLUP (month)"),
    (
        false,
        "SELECT s.month AS p, r.region FROM shop.stores r LEFT JOIN shop.sales s ON s.store = r.store",
    ),
    (false, "SELECT max(month) AS p, store FROM shop.sales GROUP BY store"),
    (false, "SELECT store AS p, sum(amount) AS v FROM shop.sales GROUP BY 1"),
];

/// Upserts move rows between partitions, empty some and fill the null one.
fn changes(random: &mut StdRng) -> String {
    let ids = rand::seq::index::sample(random, 10, 3);
    let row = |id| {
        let (year, month) = (random.random_range(2025..=2026), random.random_range(0..=3));
        let day = if month == 0 { String::new() } else { format!("{year}-0{month}-15") };
        let store = ["a", "b", "c", "gone"][random.random_range(0..4)];
        format!(
            "{id},{day},{store},{}.{:02}\n",
            random.random_range(0..99),
            random.random_range(0..100)
        )
    };
    HEADER.to_owned() + &ids.into_iter().map(row).collect::<String>()
}

#[tokio::test]
async fn partial_refresh_equals_full_refresh_under_random_changes() {
    let seed = std::env::var("WEIR_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = StdRng::seed_from_u64(seed);
    let rig =
        Rig::with(&format!("{SALES}write: {{mode: upsert, delete_when: store = 'gone'}}")).await;
    let stores =
        "name: shop.stores\ncolumns: [{name: store, type: string}, {name: region, type: string}]";
    let stores = rig.commands.datasets().get(&apply(&rig, stores.into()).await);
    let key = weir_store::keys::join(&stores.keys.landing(), "stores.csv").unwrap();
    stores.store().put(&key, "store,region\na,north\nb,south\n".into()).await.unwrap();
    let mut names = Vec::new();
    for (n, (_, sql)) in QUERIES.iter().enumerate() {
        names.push(apply(&rig, format!("name: shop.g{n}\nsql: {sql}\npartition_by: [p]")).await);
    }

    for step in 0..6 {
        // A run may have several commits to catch up with, and a compaction among them.
        for _ in 0..random.random_range(1..=2) {
            rig.land(changes(&mut random)).await;
            rig.run(&["ingestor", "validator", "quarantine", "compactor", "publisher"]).await;
        }
        if random.random_bool(0.3) {
            rig.compact().await;
        }
        rig.run(&["aggregator", "publisher"]).await;
        for (name, (_, sql)) in names.iter().zip(QUERIES) {
            let stored = rows(&rig, &format!("SELECT * FROM {name}")).await;
            assert_eq!(stored, rows(&rig, sql).await, "seed {seed}, step {step}: {sql}");
        }
    }
    for (name, (may_be_partial, sql)) in names.iter().zip(QUERIES) {
        let versions = rig.commands.reports().history(name, None, 99).await.unwrap().versions;
        let was_partial = versions.iter().flat_map(|it| &it.gold).any(|run| run.scope == "partial");
        assert_eq!(was_partial, may_be_partial, "seed {seed}: {sql}");
    }
}

#[tokio::test]
async fn a_run_that_is_proposed_late_never_takes_gold_back() {
    let rig = Rig::with(SALES).await;
    let name = apply(&rig, MONTHLY.into()).await;
    let gold = rig.commands.datasets().get(&name);
    let load = async |row: &str| {
        rig.land(format!("{HEADER}{row}\n")).await;
        rig.run(&["ingestor", "validator", "quarantine", "compactor", "publisher"]).await;
    };
    // As if its aggregator paused just before it asked the publisher.
    let stalled = async || {
        rig.step(&["aggregator"]).await;
        let key = weir_store::Path::from(rig.keys("staging/shop/monthly/proposed").await.remove(0));
        let proposal = gold.store().get(&key).await.unwrap().unwrap().bytes;
        gold.store().delete(vec![key.clone()]).await.unwrap();
        (key, proposal)
    };
    let total_after = async |(key, proposal)| {
        gold.store().put(&key, proposal).await.unwrap();
        rig.step(&["publisher"]).await;
        rows(&rig, "SELECT total FROM shop.monthly").await
    };

    load("1,2026-01-05,a,1.00").await;
    let older = stalled().await;
    load("2,2026-01-05,a,2.00").await;
    rig.settle().await;
    assert_eq!(total_after(older).await, ["3.00"]);

    load("3,2026-01-05,a,4.00").await;
    let before_rollback = stalled().await;
    rig.commands.rollback(&name, 0, &Rig::asker()).await.unwrap();
    rig.settle().await;
    assert_eq!(total_after(before_rollback).await, [""; 0]);
}

#[tokio::test]
async fn a_held_run_and_a_rollback_outlast_the_janitor() {
    let rig = Rig::with(SALES).await;
    let settings = "approval: manual\nretention: {versions: 1d, grace: 0s}";
    let name = apply(&rig, format!("{MONTHLY}{settings}")).await;
    let (asker, total) =
        (Rig::asker(), async || rows(&rig, "SELECT total FROM shop.monthly").await);
    let gc = async || {
        let publish = async || {
            rig.step(&["publisher"]).await;
            Ok(())
        };
        weir_janitor::collect(&rig.commands.datasets().get(&name), publish).await.unwrap();
    };
    for id in 1..=2 {
        rig.load(format!("{HEADER}{id},2026-01-05,a,1.00\n")).await;
        let run = rig.commands.reports().diff(&name, 9).await.unwrap().pending_run.unwrap().run;
        rig.skip(Duration::from_hours(1));
        gc().await;
        rig.commands.approve(&name, &Waiting::Run(run), &asker).await.unwrap();
        gc().await;
        rig.settle().await;
        assert_eq!(total().await, [format!("{id}.00")]);
    }

    rig.commands.rollback(&name, 1, &asker).await.unwrap();
    rig.skip(Duration::from_hours(48));
    gc().await;
    rig.settle().await;
    rig.skip(Duration::from_hours(48));
    gc().await;
    assert_eq!(total().await, ["1.00"]);
    let files = rig.keys("gold/shop/monthly").await;
    assert_eq!(files.iter().filter(|key| key.contains("/part-")).count(), 1, "{files:?}");
}

#[tokio::test]
async fn a_file_that_cannot_be_fetched_is_tried_again_and_not_taken_for_a_bad_query() {
    let rig = Rig::with(SALES).await;
    rig.load(format!("{HEADER}1,2026-01-05,a,1.00\n")).await;
    let (name, dataset) = (apply(&rig, MONTHLY.into()).await, rig.dataset());
    let key = rig.delta().await.parts(&*rig.latest().await).unwrap().remove(0).key;
    let bytes = dataset.store().get(&key).await.unwrap().unwrap().bytes;
    dataset.store().delete(vec![key.clone()]).await.unwrap();
    let aggregator = Aggregator::new(rig.commands.datasets().clone(), weir_bus::in_process());
    assert!(aggregator.step(&name).await.unwrap_err().is_transient());

    dataset.store().put(&key, bytes).await.unwrap();
    rig.settle().await;
    assert_eq!(rows(&rig, "SELECT total FROM shop.monthly").await, ["1.00"]);
}
