//! Deliveries of several files, which a producer's manifest names.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use md5::Md5;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Lake, Ledger};

const PARTED: &str = "
name: t
source: {manifest: true}
columns: [{name: id, type: int64, required: true}]
";

const A: &str = "id\n1\n2\n";
const B: &str = "id\n3\n";

/// Vouches for `a.csv` with SHA-256, and for `b.csv` with MD5.
fn manifest(a: &str, b: &str) -> Value {
    json!({"files": [
        {"name": "a.csv", "size": a.len(), "sha256": hex::encode(Sha256::digest(a)), "rows": a.lines().count() - 1},
        {"name": "b.csv", "size": b.len(), "md5": hex::encode_upper(Md5::digest(b))},
    ]})
}

type Send = fn(&Lake, &str, &str);

fn put(lake: &Lake, name: &str, text: &str) {
    lake.put("t", name, text);
}

/// Leaves a file in a folder of landing, as a producer's own tool did a minute ago.
fn drop_in(lake: &Lake, name: &str, text: &str) {
    let name = format!("lake/landing/default/t/daily/{name}");
    lake.write(&name, text);
    let file = fs::File::options().write(true).open(lake.scratch().join(name)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
}

fn deliver(lake: &Lake, send: Send, a: &str, b: &str, manifest: &Value) {
    send(lake, "a.csv", a);
    send(lake, "b.csv", b);
    send(lake, "day.manifest.json", &manifest.to_string());
    lake.up();
}

fn ids(lake: &Lake) -> String {
    lake.sql("SELECT id FROM t ORDER BY id").join(" ")
}

#[test]
fn parts_wait_for_each_other_and_are_published_in_one_commit() {
    let promise = manifest(A, B).to_string();
    let files = [("a.csv", A), ("b.csv", B), ("day.manifest.json", &*promise)];
    for (send, order) in
        [(put as Send, [0, 1, 2]), (put, [2, 1, 0]), (drop_in, [0, 1, 2]), (drop_in, [0, 2, 1])]
    {
        let lake = Lake::with(PARTED);
        for (name, text) in order.map(|place| files[place]) {
            assert_eq!(lake.status("t")["version"], 0, "{order:?}");
            send(&lake, name, text);
            lake.up();
        }
        let status = lake.status("t");
        let counts =
            [&status["version"], &status["files"]["received"], &status["files"]["waiting"]];
        assert_eq!(counts, [1, 2, 0], "{order:?}");
        assert_eq!(
            lake.sql("SELECT id, _source FROM t ORDER BY id"),
            ["1,a.csv", "2,a.csv", "3,b.csv"]
        );

        let kept = lake.keys("bronze").into_iter().find(|key| key.ends_with("/day.manifest.json"));
        assert_eq!(fs::read_to_string(lake.root().join(kept.unwrap())).unwrap(), promise);
    }
}

#[test]
fn one_broken_promise_refuses_all_the_parts_until_the_manifest_is_corrected() {
    for (file, field, value, why) in [
        (1, "size", json!(9), "b.csv has 5 bytes, but the manifest says 9"),
        (0, "sha256", json!("00"), "a.csv does not have the checksum"),
        (1, "md5", json!("00"), "b.csv does not have the checksum"),
        (1, "rows", json!(2), "has 1 rows, but the manifest says 2"),
    ] {
        let (lake, mut wrong) = (Lake::with(PARTED), manifest(A, B));
        wrong["files"][file][field] = value;
        deliver(&lake, put, A, B, &wrong);
        let status = lake.status("t");
        assert_eq!([&status["files"]["refused"], &status["rows"]["received"]], [2, 0], "{field}");
        assert!(status["refused"][0]["reason"].to_string().contains(why), "{status:#}");

        lake.load("t", "day.manifest.json", manifest(A, B).to_string());
        assert_eq!(ids(&lake), "1 2 3", "{field}");
    }
}

#[test]
fn a_part_that_cannot_be_read_takes_the_others_with_it() {
    let (lake, headless) = (Lake::with(PARTED), "other\n3\n");
    deliver(&lake, put, A, headless, &manifest(A, headless));
    assert_eq!(lake.ledger("t"), Ledger::default());
    assert!(lake.status("t")["refused"][0]["reason"].to_string().contains("b.csv"));
}

#[test]
fn a_corrected_part_completes_its_delivery() {
    for send in [put as Send, drop_in] {
        let lake = Lake::with(PARTED);
        deliver(&lake, send, A, "id\n9\n", &manifest(A, B));
        assert_eq!(ids(&lake), "");
        send(&lake, "b.csv", B);
        lake.up();
        assert_eq!(ids(&lake), "1 2 3");
    }
}

#[test]
fn a_refused_delivery_that_is_sent_again_whole_loads_once() {
    let (lake, mut promise) = (Lake::with(PARTED), manifest(A, B));
    deliver(&lake, put, A, "id\n9\n", &promise);
    promise["as_of"] = json!("2026-03-31");
    deliver(&lake, put, A, B, &promise);
    assert_eq!(ids(&lake), "1 2 3");
}

#[test]
fn a_second_day_under_the_same_names_takes_no_part_of_the_first() {
    let (a, b) = ("id\n4\n5\n", "id\n6\n");
    for send in [put as Send, drop_in] {
        let lake = Lake::with(PARTED);
        deliver(&lake, send, A, B, &manifest(A, B));
        send(&lake, "day.manifest.json", &manifest(a, b).to_string());
        send(&lake, "a.csv", a);
        lake.up();
        assert_eq!(ids(&lake), "1 2 3");
        send(&lake, "b.csv", b);
        lake.up();
        assert_eq!(ids(&lake), "1 2 3 4 5 6");
        assert_eq!(lake.status("t")["files"]["refused"], 0);
    }
}

#[test]
fn load_tells_a_part_that_waits_from_a_manifest_that_is_refused() {
    let lake = Lake::with(PARTED);
    lake.write("a.csv", A);
    assert!(lake.run(&["load", "a.csv", "--dataset", "t"]).contains("a.csv: waits for the rest"));
    lake.write("day.manifest.json", "{\"files\": [");
    let ran = lake.attempt(&["load", "day.manifest.json", "--dataset", "t"]);
    assert!(ran.code == 3 && ran.stderr.contains("the manifest cannot be used"), "{ran:?}");
    assert!(lake.refuse(&["load", "day.manifest.json"]).contains("source.manifest: true"));
}
