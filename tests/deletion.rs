//! The deletion protocol. Each race of `docs/deletion.md` is played here, request by request.

use std::{collections::BTreeSet, fs, time::Duration};

use weir_commit::{Manifest, Purpose};
use weir_compactor::{Effort, Merge};
use weir_janitor::{Garbage, Reason, Sweep};
use weir_journal::{Act, Action, Decision, Point};
use weir_ledger::Pin;

use crate::support::{Lake, Rig, Verb};

const READINGS: &str = "
name: lab.readings
columns:
  - {name: id, type: int64}
  - {name: level, type: int32}
retention: {versions: 1d, grace: 1h}
";

const HOUR: Duration = Duration::from_hours(1);
const WEEK: Duration = Duration::from_hours(7 * 24);

/// Versions 1 and 2 each add a file of one row, and version 3 merges them.
async fn merged() -> Rig {
    let rig = Rig::with(READINGS).await;
    rig.load("id,level\n1,1\n").await;
    rig.load("id,level\n2,2\n").await;
    rig.compact().await;
    rig
}

/// The same, once versions 1 and 2 are past their retention.
async fn overdue() -> Rig {
    let rig = merged().await;
    rig.skip(WEEK);
    rig
}

async fn pin(rig: &Rig, version: u64) -> weir_store::Result<Pin> {
    rig.dataset().pin(rig.table().await, version, "reader".into(), None).await
}

async fn data_files(rig: &Rig) -> usize {
    rig.keys("silver").await.iter().filter(|key| key.contains("/part-")).count()
}

/// Lands a file, and takes it as far as its run's data file and manifest, with no proposal.
async fn abandon_a_run(rig: &Rig) -> weir_store::Path {
    rig.land("id,level\n9,9\n").await;
    rig.step(&["ingestor", "validator", "quarantine", "compactor"]).await;
    let proposal = rig.keys("staging/lab/readings/proposed").await.remove(0).into();
    rig.dataset().store().delete(vec![weir_store::Path::clone(&proposal)]).await.unwrap();
    proposal
}

#[tokio::test]
async fn replaced_files_go_when_their_versions_expire_and_then_the_lake_is_idle() {
    let rig = merged().await;
    rig.skip(23 * HOUR);
    rig.settle().await;
    assert_eq!((rig.latest().await.version, rig.rows_at(1).await.unwrap()), (3, 1));

    rig.skip(2 * HOUR);
    rig.settle().await;
    assert_eq!((data_files(&rig).await, rig.rows().await), (1, 2));
    assert!(pin(&rig, 2).await.unwrap_err().to_string().contains("has expired"));

    let before = rig.keys("").await;
    rig.skip(WEEK);
    rig.settle().await;
    assert_eq!(rig.keys("").await, before);
}

#[tokio::test]
async fn commit_entries_and_committed_manifests_are_never_deleted() {
    let rig = Rig::with(READINGS).await;
    for id in 0..25 {
        rig.load(format!("id,level\n{id},1\n{id},bad\n")).await;
    }
    rig.skip(WEEK);
    let before = rig.keys("").await;
    let collected = rig.gc().await;
    let after = rig.keys("").await;

    let gone: Vec<_> = before.iter().filter(|key| !after.contains(key)).collect();
    assert_eq!(gone.len(), collected.objects.len());
    assert!(gone.iter().all(|key| key.ends_with(".parquet")), "{gone:?}");
    assert!(gone.iter().any(|key| key.ends_with("10.checkpoint.parquet")), "{gone:?}");
    assert!(gone.iter().any(|key| key.starts_with("quarantine/")), "{gone:?}");
    assert_eq!(rig.rows().await, 25);
}

#[tokio::test]
async fn nothing_is_deleted_before_the_oldest_retained_version_is_committed() {
    let rig = overdue().await;
    rig.run(&["janitor"]).await;
    pin(&rig, 2).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.latest().await.oldest_retained(), 3);
    assert_eq!(rig.rows_at(2).await.unwrap(), 2);
}

#[tokio::test]
async fn a_janitor_that_missed_a_pin_also_missed_the_oldest_retained_version() {
    let rig = overdue().await;
    let other_janitor = async {
        let (dataset, table) = (rig.dataset(), rig.table().await);
        let sweep = Sweep::of(&dataset).await.unwrap();
        dataset.pin(table, 2, "reader".into(), None).await.unwrap();
        sweep.expire(&dataset).await.unwrap();
        rig.step(&["publisher"]).await;
    };
    // The leases are listed right after the pins.
    rig.store.interleave(rig.step(&["janitor"]), (Verb::List, "leases"), other_janitor).await;
    assert_eq!(rig.latest().await.oldest_retained(), 3);
    assert_eq!(rig.rows_at(2).await.unwrap(), 2);
}

#[tokio::test]
async fn a_reader_that_the_janitor_missed_is_told_that_its_version_expired() {
    let rig = overdue().await;
    let (pinned, _) = rig.store.interleave(pin(&rig, 2), (Verb::Put, "pins"), rig.gc()).await;
    assert!(rig.rows_at(2).await.is_err());
    assert!(pinned.unwrap_err().to_string().contains("has expired"));
}

#[tokio::test]
async fn one_reader_does_not_release_the_pin_of_another() {
    let rig = overdue().await;
    let (first, second) = (pin(&rig, 1).await.unwrap(), pin(&rig, 1).await.unwrap());
    rig.dataset().unpin(&first).await.unwrap();
    rig.gc().await;
    assert_eq!((rig.rows_at(1).await.unwrap(), data_files(&rig).await), (1, 2));

    rig.dataset().unpin(&second).await.unwrap();
    rig.gc().await;
    assert_eq!(data_files(&rig).await, 1);
}

#[tokio::test]
async fn a_late_janitor_does_not_lower_the_fence_or_the_oldest_retained_version() {
    let rig = overdue().await;
    rig.gc().await;
    let (dataset, table, before) = (rig.dataset(), rig.table().await, rig.latest().await);
    let definition = dataset.journal.definition(table.definition).await.unwrap();
    let (run, lower) =
        (dataset.lake.fresh_run(before.version), Purpose::Expire { fence: 0, oldest_retained: 1 });
    let manifest = Manifest::new(run, table, &definition, lower, ()).unwrap();
    dataset.staging.propose(&*rig.delta().await, &manifest).await.unwrap();
    rig.step(&["publisher"]).await;

    let after = rig.latest().await;
    assert_eq!((after.version, after.fence(), after.oldest_retained()), (before.version + 1, 2, 3));
}

#[tokio::test]
async fn a_run_that_wakes_behind_the_fence_is_computed_again() {
    let rig = merged().await;
    let proposal = abandon_a_run(&rig).await;
    rig.skip(2 * HOUR);
    let wake_up = async {
        rig.dataset().store().put(&proposal, "{}".into()).await.unwrap();
        rig.step(&["publisher"]).await;
    };
    let (collected, ()) =
        rig.store.interleave(rig.gc(), (Verb::Delete, "run_id=3-"), wake_up).await;
    assert_eq!(collected.objects.iter().filter(|o| o.reason == Reason::Abandoned).count(), 2);
    rig.settle().await;
    assert_eq!(rig.rows().await, 3);
}

#[tokio::test]
async fn grace_a_proposal_and_a_live_lease_each_keep_the_fence_back() {
    let rig = merged().await;
    let (dataset, proposal) = (rig.dataset(), abandon_a_run(&rig).await);
    let fence = async || {
        rig.run(&["janitor"]).await;
        let proposed =
            dataset.staging.proposed(rig.table().await.no, &*rig.delta().await).await.unwrap();
        proposed.iter().any(|run| matches!(run.purpose, Purpose::Expire { .. }))
    };
    assert!(!fence().await);

    rig.skip(2 * HOUR);
    dataset.store().put(&proposal, "{}".into()).await.unwrap();
    assert!(!fence().await);

    dataset.store().delete(vec![proposal]).await.unwrap();
    let lease = dataset.keys.lease("run.1");
    let busy = dataset.lake.leased(&lease, u64::MAX, async { Ok(fence().await) }).await;
    assert_eq!(busy.unwrap(), Some(false));
    assert!(fence().await);
}

#[tokio::test]
async fn a_run_whose_success_mark_is_lost_keeps_its_files() {
    let rig = merged().await;
    let marks = rig.keys("silver").await.into_iter().filter(|key| key.ends_with("_SUCCESS"));
    rig.dataset().store().delete(marks.map(Into::into).collect()).await.unwrap();
    rig.skip(2 * HOUR);
    assert_eq!(rig.gc().await.objects, []);
}

#[tokio::test]
async fn a_rollback_keeps_every_version_until_it_is_carried_out() {
    let rig = overdue().await;
    let (dataset, table) = (rig.dataset(), rig.table().await);
    // A janitor has decided on an oldest retained version that is committed only after the
    // rollback's pin.
    rig.run(&["janitor"]).await;
    let pin = dataset.pin_onward(table, 1, "rollback".into(), None).await.unwrap();
    rig.step(&["publisher"]).await;
    rig.gc().await;
    assert_eq!((rig.latest().await.oldest_retained(), rig.rows_at(2).await.unwrap()), (3, 2));

    let (fold, act) = (
        dataset.journal.latest().await.unwrap(),
        Act { by: "tester".into(), at: rig.store.now(), reason: None },
    );
    let second = dataset.journal.all_deliveries().await.unwrap()[1].id;
    let rollback = Action::Rollback {
        table: table.no,
        version: 1,
        to: Point { entry: 0, parts: 0 },
        kept: BTreeSet::new(),
    };
    assert!(
        dataset
            .journal
            .decide(&Decision::new(&fold, act, table.no, rollback).about(vec![second]), None)
            .await
            .unwrap()
    );
    dataset.unpin(&pin).await.unwrap();
    rig.gc().await;
    assert_eq!(rig.rows_at(2).await.unwrap(), 2);
    rig.settle().await;
    rig.skip(WEEK);
    rig.settle().await;
    assert_eq!((rig.rows().await, data_files(&rig).await), (1, 1));
}

#[tokio::test]
async fn staging_stays_until_the_quarantine_tables_have_its_reject_records() {
    let rig = Rig::with(READINGS).await;
    rig.land("id,level\n1,1\n2,bad\n").await;
    rig.step(&["ingestor", "validator", "quarantine", "compactor"]).await;
    let meanwhile = async {
        rig.skip(WEEK);
        rig.run(&["janitor"]).await;
        assert!(rig.keys("staging").await.iter().any(|key| key.contains(".rejects.")));
    };
    rig.store.interleave(rig.step(&["publisher"]), (Verb::Put, "quarantine/"), meanwhile).await;
    rig.settle().await;
    assert_eq!(rig.keys("staging").await, [""; 0]);
    assert!(rig.keys("quarantine").await.iter().any(|key| key.contains("/part-")));
}

#[tokio::test]
async fn of_two_merges_of_the_same_files_one_is_committed() {
    let rig = Rig::with(READINGS).await;
    rig.load("id,level\n1,1\n").await;
    rig.load("id,level\n2,2\n").await;
    let (dataset, table, read) = (rig.dataset(), rig.table().await, rig.latest().await);
    let merge = Merge::plan(&dataset, table, &read, Effort::All).await.unwrap().unwrap();
    for _ in 0..2 {
        merge.propose(&dataset, table, &read).await.unwrap();
    }
    rig.skip(WEEK);
    rig.settle().await;
    assert_eq!(rig.rows().await, 2);
    rig.skip(WEEK);
    rig.settle().await;
    assert_eq!(data_files(&rig).await, 1);
}

#[tokio::test]
async fn superseded_rows_of_an_upsert_table_outlive_the_versions_that_wrote_them() {
    let rig = Rig::with(&format!("{READINGS}key: [id]\nwrite: {{mode: upsert}}\n")).await;
    for level in 0..12 {
        rig.load(format!("id,level\n1,{level}\n")).await;
    }
    rig.skip(WEEK);
    rig.gc().await;
    let superseded_files = rig.delta().await.superseded_files(&*rig.latest().await).await.unwrap();
    let mut listed: Vec<_> =
        superseded_files.superseded.iter().map(|f| f.stored.key.to_string()).collect();
    listed.sort();
    let mut stored = rig.keys("silver").await;
    stored.retain(|key| key.contains("/_superseded-"));
    assert_eq!(stored, listed);
    assert_eq!(superseded_files.superseded.iter().map(|file| file.rows).sum::<u64>(), 11);
}

#[tokio::test]
async fn leases_and_pins_go_when_their_time_is_up() {
    let rig = merged().await;
    let dataset = rig.dataset();
    let until = Some(rig.store.now() + HOUR);
    dataset.pin(rig.table().await, 1, "reader".into(), until).await.unwrap();
    let (lease, killed) =
        (dataset.keys.lease("run.1"), std::future::pending::<weir_store::Result<()>>());
    assert!(
        futures::FutureExt::now_or_never(dataset.lake.leased(&lease, u64::MAX, killed)).is_none()
    );
    assert_eq!(rig.gc().await.objects, []);

    rig.skip(2 * HOUR);
    let reasons: Vec<_> = rig.gc().await.objects.iter().map(|o: &Garbage| o.reason).collect();
    assert_eq!(reasons, [Reason::ExpiredLease, Reason::ExpiredPin]);
}

#[test]
fn gc_deletes_what_its_dry_run_lists_and_leaves_what_is_not_its_own() {
    let lake = Lake::with(&READINGS.replace("grace: 1h", "grace: 0s"));
    lake.load("lab.readings", "a.csv", "id,level\n1,1\n");
    lake.load("lab.readings", "b.csv", "id,level\n2,2\n");
    assert_eq!(lake.run(&["compact"]), "lab.readings: 2 files merged into 1\n");
    lake.apply(&READINGS.replace("1d, grace: 1h", "0s, grace: 0s"));

    let table = "silver/lab/readings/schema_v=1";
    let old = [
        format!("{table}/run_id=0-0000000000000000/part-0000.parquet#1"),
        format!("{table}/_delta_log/00000000000000000099.json#1"),
        format!("{table}/run_id=0-0000000000000000/notes.txt"),
        "landing/lab/readings/c.csv#1".to_owned(),
    ];
    for key in &old {
        lake.write(&format!("lake/{key}"), "left");
        let file = fs::File::options().write(true).open(lake.root().join(key)).unwrap();
        file.set_modified(std::time::SystemTime::now() - WEEK).unwrap();
    }

    let before = lake.keys("");
    let listed = lake.json(&["gc", "--dry-run"]);
    assert!(lake.run(&["gc", "--dry-run"]).contains(&format!("4 B  {}", old[0])));
    assert_eq!(lake.keys(""), before);
    let objects = listed["datasets"][0]["objects"].as_array().unwrap();
    let reasons: Vec<_> = objects.iter().map(|object| &object["reason"]).collect();
    assert_eq!(reasons, ["replaced", "replaced", "temporary"]);
    assert_eq!(listed["datasets"][0]["strays"], serde_json::json!([old[2]]));

    assert_eq!(lake.json(&["gc", "lab.readings"]), listed);
    assert!(objects.iter().all(|o| !lake.root().join(o["key"].as_str().unwrap()).exists()));
    assert!(old[1..].iter().all(|key| lake.root().join(key).exists()));
    assert_eq!(lake.sql("SELECT sum(level) FROM lab.readings"), ["3"]);
    assert!(lake.refuse(&["gc", "lab.other"]).contains("there is no dataset lab.other"));
}

#[test]
fn every_table_of_a_gold_dataset_is_collected() {
    let lake = Lake::with(READINGS);
    let total = "name: lab.total\nretention: {versions: 0s, grace: 0s}\nsql: SELECT sum(level) AS";
    lake.apply(&format!("{total} total FROM lab.readings"));
    lake.apply(&format!("{total} summed FROM lab.readings\nschema_v: 2"));
    lake.load("lab.readings", "a.csv", "id,level\n1,1\n");
    lake.load("lab.readings", "b.csv", "id,level\n2,2\n");
    assert_eq!(lake.keys("gold").iter().filter(|key| key.contains("/part-")).count(), 2);
    assert_eq!(lake.sql("SELECT total, summed FROM lab.total, lab.total__v2"), ["3,3"]);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn the_files_that_held_a_purged_row_go_and_the_other_rejects_stay() {
    let lake = Lake::with(&format!("{}key: [id]", READINGS.replace("grace: 1h", "grace: 0s")));
    lake.load("lab.readings", "a.csv", "id,level\n1,1\n1,1\n2,bad\n");
    let holders = || lake.keys("quarantine/lab/readings/condemned");
    let before = holders().into_iter().find(|key| key.contains("/part-")).unwrap();
    lake.run(&["quarantine", "purge", "lab.readings", "--reason", "personal data"]);
    lake.up();
    assert!(!holders().contains(&before));
    let rejects = lake.sql("SELECT state, original FROM lab.readings__rejects ORDER BY 1");
    assert_eq!(rejects, ["purged,", "quarantined,\"2,bad\""]);
    lake.run(&["audit", "--deep"]);
}
