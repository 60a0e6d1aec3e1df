//! The parts that a `_SUCCESS` closes are one delivery.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use weir_ingestor::Ingestor;
use weir_worker::Service;

use crate::support::{Lake, Ledger, Rig, Verb};

const APPEND: &str = "name: t\ncolumns: [{name: id, type: int64, required: true}]\n";
const SNAPSHOT: &str = "name: t\ncolumns: [{name: id, type: int64}]\nwrite: {mode: snapshot}\n";

/// Writes a file in landing, as if at some `minute` of a day long past.
fn land(lake: &Lake, minute: u64, name: &str, content: &str) {
    let path = format!("lake/landing/default/t/{name}");
    lake.write(&path, content);
    let time = SystemTime::UNIX_EPOCH + Duration::from_mins(29_000_000 + minute);
    File::open(lake.scratch().join(path)).unwrap().set_modified(time).unwrap();
}

/// Runs the services, and gives the ids in the table and how many deliveries they are of.
fn loaded(lake: &Lake) -> String {
    lake.up();
    let deliveries = lake.sql("SELECT count(DISTINCT _delivery_id) FROM t").remove(0);
    format!("[{}] of {deliveries}", lake.sql("SELECT id FROM t ORDER BY id").join(" "))
}

#[test]
fn the_parts_of_a_snapshot_wait_for_their_marker_and_status_says_so() {
    let lake = Lake::with(SNAPSHOT);
    land(&lake, 1, "day1/part-00000.csv", "id\n1\n");
    land(&lake, 2, "day1/k=v/part-00001.csv", "id\n2\n");
    land(&lake, 2, "day1/part-00002.csv", "");
    assert_eq!(loaded(&lake), "[] of 0");
    let status = lake.run(&["status", "t"]);
    assert!(status.contains("3 files") && status.contains("_SUCCESS"), "{status}");

    land(&lake, 3, "day1/_SUCCESS", "");
    land(&lake, 4, "day2/part-00000.csv", "id\n3\n");
    assert_eq!(loaded(&lake), "[1 2] of 1");
    land(&lake, 5, "day2/_SUCCESS", "");
    assert_eq!(loaded(&lake), "[3] of 1");
    assert!(!lake.run(&["status", "t"]).contains("_SUCCESS"));
    land(&lake, 6, "whole.csv", "id\n4\n");
    assert_eq!(loaded(&lake), "[4] of 1");
    lake.run(&["audit", "--deep"]);
}

#[test]
fn other_modes_wait_only_if_asked() {
    for (setting, before, after) in [
        ("", "[1] of 1", "[1 2 3] of 2"),
        ("source: {wait_for_marker: true}", "[] of 0", "[1 2 3] of 1"),
    ] {
        let lake = Lake::with(&format!("{APPEND}{setting}"));
        land(&lake, 1, "part-0.csv", "id\n1\n");
        assert_eq!(loaded(&lake), before);
        land(&lake, 2, "part-1.csv", "id\n2\n");
        land(&lake, 2, "other.csv", "id\n3\n");
        land(&lake, 3, "_SUCCESS", "");
        assert_eq!(loaded(&lake), after);
    }
}

#[test]
fn a_marker_closes_no_newer_part_and_written_again_loads_none_twice() {
    let lake = Lake::with(SNAPSHOT);
    land(&lake, 1, "part-0.csv", "id\n1\n");
    land(&lake, 2, "_SUCCESS", "");
    land(&lake, 3, "part-1.csv", "id\n2\n");
    assert_eq!(loaded(&lake), "[1] of 1");
    land(&lake, 4, "_SUCCESS", "");
    assert_eq!(loaded(&lake), "[2] of 1");
    land(&lake, 5, "_SUCCESS", "");
    assert_eq!(loaded(&lake), "[2] of 1");
    assert_eq!(lake.ledger("t"), Ledger::of(2, 0, 0));
}

#[test]
fn a_folder_that_is_put_again_with_more_parts_loads_only_those() {
    let lake = Lake::with(APPEND);
    let put = |parts: &[(&str, &str)]| {
        parts.iter().for_each(|(name, content)| lake.write(&format!("out/{name}"), content));
        lake.run(&["put", "t", "out"]);
        loaded(&lake)
    };
    assert_eq!(
        put(&[("part-0", "id\n1\n"), ("part-1", "id\n1\n"), ("_SUCCESS", "")]),
        "[1 1] of 1"
    );
    assert_eq!(put(&[]), "[1 1] of 1");
    assert_eq!(put(&[("part-2", "id\n2\n")]), "[1 1 2] of 2");
    lake.run(&["retract", "t", "--file", "part-2", "--reason", "wrong"]);
    assert_eq!(loaded(&lake), "[1 1] of 1");
    lake.run(&["audit", "--deep"]);
}

#[test]
fn one_bad_part_refuses_all_and_all_load_once_it_is_fixed() {
    let lake = Lake::with(APPEND);
    lake.write("out/part-0.csv", "id\n1\n");
    lake.write("out/_SUCCESS", "");
    // Both land before either is validated.
    for content in ["other\n2\n", "id\n2\n"] {
        lake.write("out/part-1.csv", content);
        lake.run(&["put", "t", "out"]);
    }
    assert_eq!(loaded(&lake), "[1 2] of 1");
    assert!(lake.status("t")["refused"][0]["reason"].as_str().unwrap().starts_with("part-1.csv: "));
}

#[test]
fn put_closes_a_folder_by_its_marker_or_where_its_tool_writes_none() {
    let lake = Lake::with(SNAPSHOT);
    for (n, name) in (1..).zip(["a/part-0.csv", "a/part-1.csv", "b/data_0.csv", "b/k=v/data_0.csv"])
    {
        lake.write(name, format!("id\n{n}\n"));
    }
    lake.run(&["put", "t", "a"]);
    assert_eq!(loaded(&lake), "[] of 0");
    lake.write("a/_SUCCESS", "");
    lake.run(&["put", "t", "a/_SUCCESS"]);
    assert_eq!(loaded(&lake), "[1 2] of 1");
    lake.run(&["put", "t", "b"]);
    assert_eq!(loaded(&lake), "[3 4] of 1");

    // What waited from a first try does not wait for ever.
    lake.run(&["put", "t", "a/part-0.csv"]);
    lake.run(&["put", "t", "a/_SUCCESS", "a/part-0.csv", "a/part-1.csv"]);
    assert_eq!(loaded(&lake), "[1 2] of 1");
    assert_eq!(lake.status("t")["files"]["waiting"], 0);
}

#[test]
fn of_two_waiting_files_with_one_name_an_append_loses_neither() {
    let lake = Lake::with(&format!("{APPEND}source: {{wait_for_marker: true}}"));
    lake.put("t", "a.csv", "id\n1\n");
    lake.put("t", "a.csv", "id\n2\n");
    for expected in ["[1] of 1", "[1 2] of 2"] {
        lake.put("t", "_SUCCESS", "");
        assert_eq!(loaded(&lake), expected);
    }
}

#[test]
fn a_lake_that_is_copied_in_any_order_loads_no_part_again() {
    for definition in [SNAPSHOT, APPEND] {
        let lake = Lake::with(definition);
        let all = |minutes: [u64; 3]| {
            fs::remove_dir_all(lake.root().join("landing")).ok();
            land(&lake, minutes[0], "part-0.csv", "id\n1\n");
            land(&lake, minutes[1], "part-1.csv", "id\n2\n");
            land(&lake, minutes[2], "_SUCCESS", "");
            assert_eq!(loaded(&lake), "[1 2] of 1");
            assert_eq!(lake.status("t")["files"]["waiting"], 0);
        };
        all([1, 2, 3]);
        all([11, 13, 12]);
        land(&lake, 20, "part-2.csv", "id\n3\n");
        land(&lake, 21, "_SUCCESS", "");
        lake.up();
        assert_eq!(lake.ledger("t"), Ledger::of(3, 0, 0));
    }
}

async fn write(rig: &Rig, name: &str, content: &'static str) {
    let key = format!("landing/default/t/{name}").into();
    rig.dataset().store().put(&key, content.into()).await.unwrap();
    rig.skip(Duration::from_mins(1));
}

#[tokio::test]
async fn a_part_that_one_worker_takes_alone_is_not_in_the_delivery_of_another() {
    let upsert = format!("{APPEND}key: [id]\nwrite: {{mode: upsert}}");
    for pause in ["bronze", "control/journal"] {
        let rig = Rig::with(&upsert).await;
        write(&rig, "part-0.csv", "id\n1\n").await;
        let early = Ingestor::new(rig.commands.datasets().clone(), weir_bus::in_process());
        let look = early.sweep().await.unwrap().remove(0);
        let meanwhile = async {
            write(&rig, "part-1.csv", "id\n2\n").await;
            write(&rig, "_SUCCESS", "").await;
            rig.settle().await;
        };
        rig.store.interleave(early.step(&look), (Verb::Put, pause), meanwhile).await.0.unwrap();
        rig.settle().await;
        assert_eq!(rig.latest().await.commit.note.totals.rows.received, 2, "{pause}");
    }
}

mod with_minio {
    use weir_testkit::{Minio, wait_until_blocking};

    use super::*;
    use crate::support::Process;

    #[test]
    #[ignore = "needs MinIO"]
    fn a_snapshot_has_the_part_that_was_written_again_with_the_same_bytes() {
        let minio = Minio::start();
        let lake = Lake::in_bucket(&minio);
        lake.apply(SNAPSHOT);
        for second in ["2", "3", "2"] {
            minio.upload("landing/default/t/part-0.csv", b"id\n1\n");
            minio.upload("landing/default/t/part-1.csv", format!("id\n{second}\n").as_bytes());
            minio.upload("landing/default/t/_SUCCESS", b"");
            assert_eq!(loaded(&lake), format!("[1 {second}] of 1"));
        }
    }

    #[test]
    #[ignore = "needs MinIO and nats-server"]
    fn with_nats_a_notified_marker_closes_its_parts_and_a_notified_file_of_a_table_stays() {
        let cloud = crate::support::Cloud::start();
        let lake = cloud.lake();
        lake.apply(SNAPSHOT);
        let _up = Process::start(&lake, &["up", "--sweep", "1d"]);
        for (first, ids) in [("1", ["1", "2"]), ("0", ["0", "2"])] {
            let upload = |name: &str, content: &str| {
                cloud
                    .minio
                    .upload(&format!("landing/default/t/{first}/{name}"), content.as_bytes());
            };
            upload("table/_delta_log/00000000000000000000.json", "{}");
            upload("table/dead.parquet", "id\n9\n");
            upload("part-0.csv", &format!("id\n{first}\n"));
            upload("part-1.csv", "id\n2\n");
            upload("_SUCCESS", "");
            let second = chrono::Utc::now().timestamp();
            wait_until_blocking("it is loaded", || lake.sql("SELECT id FROM t ORDER BY id") == ids);
            // Within one second, a bucket's deliveries are in the order of their names.
            wait_until_blocking("that second is over", || chrono::Utc::now().timestamp() > second);
        }
        assert_eq!(lake.status("t")["files"]["received"], 4);
    }
}
