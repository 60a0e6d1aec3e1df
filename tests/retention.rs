//! `retention.landing` removes a file that bronze has, and never one that has changed.

use std::{fs, time::Duration};

use weir_store::{IfAbsent, Store};
use weir_testkit::{Azurite, Gcs, Minio};

use crate::support::{Lake, Ledger, Rig, Verb};

fn definition(retention: &str) -> String {
    format!(
        "name: t\ncolumns: [{{name: id, type: int64}}]\nwrite: {{mode: snapshot}}\nretention: {{{retention}}}"
    )
}

#[test]
fn a_file_goes_from_a_folder_only_if_asked_and_once_its_copy_in_bronze_is_whole() {
    let lake = Lake::with(&definition(""));
    lake.write("lake/landing/default/t/own/a.csv", "id\n1\n");
    lake.load("t", "b.csv", "id\n2\n");
    lake.run(&["gc"]);
    assert_eq!(lake.keys("landing").len(), 2);

    lake.apply(&definition("landing: 0s"));
    lake.put("t", "waiting.csv", "id\n3\n");
    assert_eq!(lake.run(&["gc", "--dry-run"]).matches("landed file").count(), 2);
    let copy = lake
        .root()
        .join(lake.keys("bronze").into_iter().find(|key| key.ends_with("a.csv")).unwrap());
    fs::write(&copy, "id\n7\n").unwrap();
    assert!(lake.attempt(&["gc"]).stderr.contains("its copy in bronze is not whole"));
    assert_eq!(lake.keys("landing").len(), 2);

    fs::write(&copy, "id\n1\n").unwrap();
    lake.up();
    lake.run(&["gc"]);
    let left = fs::read_dir(lake.root().join("landing/default/t"))
        .unwrap()
        .map(|it| it.unwrap().file_name());
    assert_eq!((lake.keys("landing"), Vec::from_iter(left)), (vec![], vec!["own".into()]));
    assert_eq!(lake.ledger("t"), Ledger::of(3, 0, 0));
    lake.run(&["audit", "--deep"]);
}

#[tokio::test]
async fn a_file_stays_for_its_time_and_where_a_newer_one_could_be_taken_for_it() {
    let rig = Rig::with(&definition("landing: 1d")).await;
    rig.load("id\n1\n").await;
    assert_eq!(rig.gc().await.kept, None);
    rig.skip(Duration::from_hours(25));
    assert!(rig.gc().await.kept.unwrap().contains("`retention.unique_names`"));
    assert_eq!(rig.keys("landing").await.len(), 1);
}

#[tokio::test]
async fn a_file_that_is_written_while_its_copy_is_verified_stays() {
    let rig = Rig::with(&definition("landing: 0s, unique_names: true")).await;
    rig.land("id\n1\n").await;
    rig.step(&["ingestor"]).await;
    let (key, dataset) = (rig.keys("landing").await.remove(0).into(), rig.dataset());
    rig.store
        .interleave(rig.gc(), (Verb::Get, "bronze"), dataset.store().put(&key, "id\n2\n".into()))
        .await
        .1
        .unwrap();
    assert_eq!(rig.keys("landing").await.len(), 1);
    rig.settle().await;
    assert_eq!(
        (rig.latest().await.commit.note.totals.rows.received, rig.keys("landing").await),
        (2, vec![])
    );
}

/// The store removes the version that was seen, and leaves one that came after it.
#[tokio::main(flavor = "current_thread")]
async fn assert_removes_only_what_was_seen(address: &str, settings: Vec<(&'static str, String)>) {
    let settings = settings.into_iter().map(|(name, value)| (name.to_owned(), value));
    let lake = weir_store::Lake::new(Store::connect(address, settings, IfAbsent::Fail).unwrap());
    let write = async |name: &str, text: &'static str| {
        let key = weir_store::keys::join(&"landing".into(), name).unwrap();
        lake.store().put(&key, text.into()).await.unwrap();
        lake.store().head(&key).await.unwrap().unwrap()
    };
    let (alone, _) = (write("März +1%.csv", "1").await, write("März +1%.csv.gz", "1").await);
    assert!(lake.can_remove_unchanged(&alone) && lake.remove_unchanged(&alone).await.unwrap());
    assert_eq!(lake.store().head(&alone.location).await.unwrap(), None);

    let (first, second) = (write("a.csv", "same").await, write("a.csv", "same").await);
    assert!(!lake.remove_unchanged(&first).await.unwrap());
    assert_eq!(lake.store().head(&second.location).await.unwrap(), Some(second.clone()));
    // Either it goes, or it stays. The version before it must not come back.
    lake.remove_unchanged(&second).await.unwrap();
    assert!(lake.store().head(&second.location).await.unwrap().is_none_or(|now| now == second));
}

#[test]
fn gcs_removes_by_generation() {
    let gcs = Gcs::start();
    assert_removes_only_what_was_seen("gs://lake/below", gcs.env());
}

#[test]
#[ignore = "needs MinIO"]
fn with_minio_a_bucket_with_versions_removes_by_version() {
    let minio = Minio::start();
    minio.make_versioned_bucket("versioned");
    assert_removes_only_what_was_seen("s3://versioned/below", minio.env());
}

#[test]
#[ignore = "needs Azurite"]
fn with_azurite_a_container_removes_by_etag() {
    let azurite = Azurite::start();
    assert_removes_only_what_was_seen("az://lake/below", azurite.env());
}

#[test]
fn the_bytes_of_a_file_that_was_removed_are_new_when_they_land_again() {
    let lake = Lake::with(&definition("landing: 0s"));
    for (name, id) in [("a", 5), ("b", 0), ("a", 5)] {
        lake.write(&format!("lake/landing/default/t/{name}.csv"), format!("id\n{id}\n"));
        lake.up();
        lake.run(&["gc"]);
        assert_eq!(
            (lake.sql("SELECT id FROM t"), lake.keys("landing")),
            (vec![id.to_string()], vec![])
        );
    }
}
