//! `weir audit` names what is damaged, and repairs what is derived.

use std::time::Duration;

use weir_audit::{Depth, Report, audit};
use weir_store::Path;

use crate::support::{Lake, Payments, Rig, Verb};

/// Over ten versions, with rejects, repeats and a merge.
async fn payments() -> Rig {
    let (rig, mut payments) = (Rig::with(Payments::DEFINITION).await, Payments::new(2));
    for _ in 0..10 {
        rig.load(payments.file(30)).await;
    }
    rig
}

async fn look(rig: &Rig, depth: Depth) -> Report {
    audit(&rig.dataset(), depth).await.unwrap()
}

async fn named(rig: &Rig, depth: Depth) -> Vec<String> {
    look(rig, depth).await.damage().iter().map(|finding| finding.key.to_string()).collect()
}

async fn first(rig: &Rig, prefix: &str, text: &str) -> String {
    rig.keys(prefix).await.into_iter().find(|key| key.contains(text)).unwrap()
}

/// Changes an object, or deletes it, and gives what it held.
async fn tamper(rig: &Rig, key: &str, change: impl FnOnce(&[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    let (dataset, key) = (rig.dataset(), Path::from(key));
    let before = dataset.store().get(&key).await.unwrap().unwrap().bytes;
    match change(&before) {
        Some(bytes) => dataset.store().put(&key, bytes.into()).await.unwrap(),
        None => dataset.store().delete(vec![key]).await.unwrap(),
    }
    before.to_vec()
}

async fn put_back(rig: &Rig, key: &str, bytes: Vec<u8>) {
    rig.dataset().store().put(&key.into(), bytes.into()).await.unwrap();
}

#[tokio::test]
async fn each_kind_of_lost_or_cut_object_is_named() {
    let rig = payments().await;
    assert_eq!(look(&rig, Depth::Checksums).await.findings.len(), 0);
    let newest = format!("{:020}.json", rig.latest().await.version);
    for (prefix, text) in [
        ("bronze", ".csv"),
        ("silver", "/part-"),
        ("silver", "_manifest.json"),
        ("silver", "00003.json"),
        ("silver", &newest),
        ("quarantine", "/part-"),
        ("quarantine", "00001.json"),
        ("control/journal", "0003.json"),
        ("control/catalog", ".json"),
    ] {
        let key = first(&rig, prefix, text).await;
        for cut in [None, Some(9)] {
            let bytes = tamper(&rig, &key, |bytes| Some(bytes[..cut?].to_vec())).await;
            assert_eq!(named(&rig, Depth::Sizes).await, [key.as_str()]);
            put_back(&rig, &key, bytes).await;
        }
    }

    for prefix in ["bronze", "silver"] {
        let key = first(&rig, prefix, if prefix == "bronze" { ".csv" } else { "/part-" }).await;
        let bytes = tamper(&rig, &key, |bytes| Some([b"?", &bytes[1..]].concat())).await;
        assert_eq!(named(&rig, Depth::Sizes).await, [""; 0]);
        assert_eq!(named(&rig, Depth::Checksums).await, [key.as_str()]);
        put_back(&rig, &key, bytes).await;
    }
}

#[tokio::test]
async fn what_is_derived_is_repaired_as_it_was() {
    let rig = payments().await;
    for (prefix, text) in [
        ("silver", "_LATEST.json"),
        ("silver", "_SUCCESS"),
        ("silver", ".checkpoint.parquet"),
        ("silver", "_last_checkpoint"),
    ] {
        let key = first(&rig, prefix, text).await;
        let before = tamper(&rig, &key, |bytes| bytes.get(..9).map(Vec::from)).await;
        assert_eq!(named(&rig, Depth::Sizes).await, [key.as_str()]);
        look(&rig, Depth::Sizes).await.repair(&rig.dataset()).await.unwrap();
        assert_eq!(tamper(&rig, &key, |bytes| Some(bytes.to_vec())).await, before, "{key}");
    }
}

#[tokio::test]
async fn wrong_totals_repeated_keys_and_lost_reject_records_are_found() {
    let rig = Rig::with("name: t\ncolumns: [{name: id, type: int64}]\nkey: [id]").await;
    rig.load("id\n1\nbad\n").await;
    rig.load("id\n2\n").await;
    let problems = async || format!("{:?}", look(&rig, Depth::Sizes).await.damage());
    let edit = |from: &'static str, to: &'static str| {
        move |bytes: &[u8]| Some(str::from_utf8(bytes).unwrap().replace(from, to).into_bytes())
    };

    let entry = first(&rig, "silver", "00002.json").await;
    let bytes = tamper(&rig, &entry, edit("\"published\":2", "\"published\":3")).await;
    assert!(problems().await.contains("its ledger does not balance"));
    put_back(&rig, &entry, bytes).await;

    let entry = first(&rig, "quarantine/default/t/rows", "00001.json").await;
    let bytes = tamper(&rig, &entry, edit("{\"add\":", "{\"lost\":")).await;
    assert!(problems().await.contains("has 0 quarantined rows"));
    put_back(&rig, &entry, bytes).await;

    // Version 3 commits a second copy of the first file.
    let (delta, read) = (rig.delta().await, rig.latest().await);
    let mut manifest =
        weir_commit::Manifest::clone(&delta.manifest(read.commit.note.run.unwrap()).await.unwrap());
    manifest.applies = weir_commit::Applies::default();
    let (file, run) = (manifest.adds[0].stored.key.clone(), rig.dataset().lake.fresh_run(2));
    let copy = delta.log.keys().run(run).join("part-0000.parquet");
    put_back(&rig, copy.as_ref(), tamper(&rig, file.as_ref(), |it| Some(it.to_vec())).await).await;
    (manifest.run, manifest.outcomes, manifest.adds[0].stored.key) = (run, Vec::new(), copy);
    rig.dataset().staging.propose(&delta, &manifest).await.unwrap();
    rig.settle().await;
    let problems = problems().await;
    assert!(problems.contains("have the key of another row"), "{problems}");
    assert!(problems.contains("which published 1"), "{problems}");
}

#[tokio::test]
async fn a_wrong_checkpoint_or_index_of_the_journal_is_found_and_made_again() {
    let (rig, mut payments) = (Rig::with(Payments::DEFINITION).await, Payments::new(2));
    for _ in 0..16 {
        rig.load(payments.file(3)).await;
    }
    for text in ["checkpoint.json", "journal/", "table=1/"] {
        let key = first(&rig, "control/index", text).await;
        tamper(&rig, &key, |bytes| Some(bytes[..9].to_vec())).await;
        assert_eq!(named(&rig, Depth::Sizes).await, [key.as_str()]);
        look(&rig, Depth::Sizes).await.repair(&rig.dataset()).await.unwrap();
        assert_eq!(named(&rig, Depth::Sizes).await, [""; 0]);
    }
    let mut rig = rig;
    rig.restart();
    rig.load(payments.file(3)).await;
    assert_eq!(
        (rig.keys("control/index").await.len(), named(&rig, Depth::Sizes).await),
        (3, vec![])
    );
}

#[tokio::test]
async fn work_that_goes_on_under_an_audit_is_not_taken_for_damage() {
    let (rig, mut payments) = (Rig::with(Payments::DEFINITION).await, Payments::new(3));
    for pause in [
        (Verb::List, "bronze"),
        (Verb::Get, "rows/run_id="),
        (Verb::List, "journal"),
        (Verb::Get, "_manifest.json"),
        (Verb::Get, "month=01/part-"),
    ] {
        rig.load(payments.file(100)).await;
        let busy = async {
            rig.load(payments.file(100)).await;
            rig.compact().await;
            rig.skip(Duration::from_hours(8 * 24));
            rig.gc().await;
        };
        let (damage, ()) =
            Box::pin(rig.store.interleave(named(&rig, Depth::Checksums), pause, busy)).await;
        assert_eq!(damage, [""; 0], "{pause:?}");
    }
}

#[test]
fn the_command_fails_on_damage_and_says_the_way_back() {
    let lake = Lake::with(Payments::DEFINITION);
    lake.load(Payments::DATASET, "a.csv", Payments::new(1).file(100));
    assert!(lake.run(&["audit", "--deep"]).starts_with("bank.payments: sound"));

    let (pointer, bronze) =
        ("silver/bank/payments/_LATEST.json".to_owned(), lake.keys("bronze").remove(0));
    std::fs::remove_file(lake.root().join(&pointer)).unwrap();
    let ran = lake.attempt(&["audit"]);
    assert_eq!(ran.code, 1);
    assert!(ran.stdout.contains(&pointer) && ran.stdout.contains("--repair"), "{ran:?}");
    assert_eq!(lake.json(&["audit", "--repair"])["datasets"][0]["repaired"][0], pointer);

    std::fs::remove_file(lake.root().join(&bronze)).unwrap();
    let ran = lake.attempt(&["audit", Payments::DATASET, "--repair"]);
    assert!(ran.code == 1 && ran.stdout.contains(&bronze), "{ran:?}");
}

#[test]
fn the_way_back_from_a_lost_data_file_works_for_silver_and_gold() {
    let (lake, mut payments) = (Lake::with(Payments::DEFINITION), Payments::new(1));
    lake.apply("{name: bank.totals, sql: 'SELECT month, count(*) AS n FROM bank.payments GROUP BY 1', key: [month]}");
    lake.load(Payments::DATASET, "a.csv", payments.file(100));
    for (zone, dataset, command) in
        [("silver", Payments::DATASET, "rebuild"), ("gold", "bank.totals", "refresh")]
    {
        let lost = lake.keys(zone).into_iter().rfind(|key| key.contains("/part-")).unwrap();
        std::fs::remove_file(lake.root().join(&lost)).unwrap();
        let (said, before) = (lake.attempt(&["audit"]).stdout, lake.status(dataset));
        assert!(
            said.contains(&lost) && said.contains(&format!("weir {command} {dataset}")),
            "{said}"
        );

        // One commit, at the same address.
        lake.run(&[command, dataset]);
        lake.up();
        let after = lake.status(dataset);
        assert_eq!(
            (after["version"].as_u64(), &after["table_uri"]),
            (before["version"].as_u64().map(|it| it + 1), &before["table_uri"])
        );
        let said = lake.run(&["audit", "--deep"]);
        assert!(said.contains(&lost) && said.contains("only versions before"), "{said}");
    }
    payments.assert_loaded(&lake);
    assert_eq!(
        lake.sql("SELECT sum(n) FROM bank.totals"),
        [payments.ledger().published.to_string()]
    );
}
