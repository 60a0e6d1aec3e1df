//! Which files in landing are taken, when, and how often.

use std::{
    fs::{self, File},
    io::Write,
    process::Command,
    time::{Duration, SystemTime},
};

use serde_json::json;
use weir_testkit::wait_until_blocking;

use crate::support::{Lake, Ledger, Process};

const NOTES: &str = "{name: desk.notes, columns: [{name: id, type: int64, required: true}]}";

/// Starts a file in landing, as a producer would.
fn create(lake: &Lake, name: &str) -> File {
    let path = lake.root().join("landing/desk/notes").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    File::create(path).unwrap()
}

/// Writes to a file and dates it back, so that no test waits for it to come to rest.
fn write_long_ago(mut file: &File, content: impl AsRef<[u8]>) {
    file.write_all(content.as_ref()).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
}

fn land(lake: &Lake, name: &str, content: impl AsRef<[u8]>) {
    write_long_ago(&create(lake, name), content);
}

fn ids(lake: &Lake) -> Vec<String> {
    lake.sql("SELECT id FROM desk.notes ORDER BY id")
}

fn await_published(lake: &Lake, rows: u64) {
    wait_until_blocking("the rows are published", || lake.ledger("desk.notes").published >= rows);
}

/// The files received, refused and repeated.
fn files(lake: &Lake) -> [u64; 3] {
    let status = lake.status("desk.notes");
    ["received", "refused", "repeated"].map(|fate| status["files"][fate].as_u64().unwrap())
}

#[test]
fn the_watcher_finds_files_between_sweeps() {
    let lake = Lake::with(NOTES);
    lake.apply(&NOTES.replace("desk.notes", "other.first"));
    lake.put("other.first", "first.csv", "id\n0\n");
    let up = Process::start(&lake, &["up", "--sweep", "1d"]);
    wait_until_blocking("the only sweep is over", || lake.ledger("other.first").published == 1);

    create(&lake, "in a new domain.csv").write_all(b"id\n1\n").unwrap();
    await_published(&lake, 1);
    lake.put("desk.notes", "put.csv", "id\n2\n");
    await_published(&lake, 2);
    lake.write("folder/deep/moved.csv", "id\n3\n");
    fs::rename(lake.scratch().join("folder"), lake.root().join("landing/desk/notes/f")).unwrap();
    await_published(&lake, 3);

    assert!(up.stop().success());
    assert_eq!(ids(&lake), ["1", "2", "3"]);
}

#[test]
fn temporary_and_hidden_names_are_never_taken() {
    let lake = Lake::with(NOTES);
    for name in [".a.csv", "_SUCCESS", "a.csv.PART", "a.tmp", "~$a.xlsx", "_temporary/0/a.csv"] {
        land(&lake, name, "id\n1\n");
    }
    land(&lake, "parts.csv", "id\n2\n");
    lake.up();
    assert_eq!((ids(&lake), files(&lake)), (vec!["2".into()], [1, 0, 0]));

    lake.write("b.tmp", "id\n3\n");
    assert!(lake.refuse(&["put", "desk.notes", "b.tmp"]).contains("rename it"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_waits_for_as_long_as_its_writer_has_it_open() {
    let lake = Lake::with(NOTES);
    let slow = create(&lake, "slow.csv");
    write_long_ago(&slow, "id\n1\n2");
    land(&lake, "quick.csv", "id\n9\n");
    lake.up();
    assert_eq!(ids(&lake), ["9"]);

    write_long_ago(&slow, "3\n");
    drop(slow);
    lake.up();
    assert_eq!(ids(&lake), ["1", "9", "23"]);
}

#[test]
fn the_same_bytes_are_a_repeat_and_new_bytes_under_an_old_key_a_delivery() {
    let lake = Lake::with(NOTES);
    lake.load("desk.notes", "a.csv", "id\n1\n");
    lake.load("desk.notes", "b.csv", "id\n1\n");
    assert_eq!((ids(&lake), files(&lake)), (vec!["1".into()], [2, 0, 1]));

    for content in ["id\n2\n", "id\n3\n"] {
        land(&lake, "daily.csv", content);
        lake.up();
    }
    assert_eq!(ids(&lake), ["1", "2", "3"]);
}

#[test]
fn the_same_parts_under_a_manifest_that_was_written_anew_are_a_repeat() {
    let lake = Lake::with(&NOTES.replace("columns", "source: {manifest: true}, columns"));
    for (folder, as_of) in [("sent", "2026-03-01"), ("resent", "2026-03-02")] {
        let part = json!({"name": "a.csv", "size": 5, "md5": "bc9280dfc1d4e67233f138f5bbbf0951"});
        land(&lake, &format!("{folder}/a.csv"), "id\n1\n");
        land(
            &lake,
            &format!("{folder}/a.manifest.json"),
            json!({"as_of": as_of, "files": [part]}).to_string(),
        );
        lake.up();
    }
    assert_eq!((ids(&lake), files(&lake)), (vec!["1".into()], [2, 0, 1]));
}

#[test]
fn a_copied_lake_loads_nothing_twice_and_goes_on() {
    let (lake, copy) = (Lake::with(NOTES), Lake::new());
    land(&lake, "a.csv", "id\n1\nx\n");
    lake.load("desk.notes", "b.csv", "id\n2\n");
    let copied = Command::new("cp").arg("-R").args([lake.root(), copy.root()]).status().unwrap();
    assert!(copied.success());
    drop(lake);

    copy.load("desk.notes", "c.csv", "id\n3\n");
    assert_eq!((copy.ledger("desk.notes"), files(&copy)), (Ledger::of(3, 1, 0), [3, 0, 0]));
    assert_eq!(ids(&copy), ["1", "2", "3"]);
}

#[test]
fn a_refused_file_has_a_reason_and_blocks_nothing() {
    let lake = Lake::with(NOTES);
    lake.put("desk.notes", "cut.csv.gz", [0x1f, 0x8b, 8, 0, 0]);
    lake.put("desk.notes", "other.csv", "name\nAda\n");
    lake.load("desk.notes", "good.csv", "id\n1\n");

    assert_eq!((lake.ledger("desk.notes"), files(&lake)), (Ledger::of(1, 0, 0), [3, 2, 0]));
    let shown = lake.run(&["status", "desk.notes"]);
    assert!(
        shown.contains("cut.csv.gz was refused: ") && shown.contains("other.csv was refused: ")
    );
    assert_eq!(lake.keys("bronze").len(), 3);
}

#[test]
fn a_name_that_cannot_be_a_key_is_reported_and_blocks_nothing() {
    let lake = Lake::with(NOTES);
    land(&lake, "two\nlines.csv", "id\n1\n");
    let log = lake.load("desk.notes", "good.csv", "id\n2\n");
    assert!(log.contains(r"two\nlines.csv"), "{log}");
    assert_eq!(ids(&lake), ["2"]);
}

#[test]
fn a_file_for_an_unknown_dataset_shows_and_loads_once_that_exists() {
    let lake = Lake::new();
    lake.load("desk.notes", "early.csv", "id\n1\n");
    assert_eq!(
        lake.json(&["status"])["unclaimed"],
        json!([{"folder": "landing/desk/notes", "dataset": "desk.notes", "files": 1}])
    );
    assert!(lake.run(&["status"]).contains("unknown dataset desk.notes"));

    lake.apply(NOTES);
    lake.up();
    assert_eq!(ids(&lake), ["1"]);
    assert_eq!(lake.json(&["status"])["unclaimed"], json!([]));
}

#[test]
fn put_lands_nothing_if_one_file_cannot_be_read() {
    let lake = Lake::with(NOTES);
    lake.write("a.csv", "id\n1\n");
    assert!(lake.refuse(&["put", "desk.notes", "a.csv", "absent.csv"]).contains("absent.csv"));
    assert!(lake.refuse(&["put", "desk.notes", "a.csv", "lake"]).contains("a Delta table"));
    assert_eq!(lake.keys("landing"), [""; 0]);
}

fn files_count_in_the_order_of_put(lake: &Lake) {
    lake.apply(
        "{name: t, key: [id], write: {mode: upsert}, \
          columns: [{name: id, type: int64}, {name: word, type: string}]}",
    );
    let names = ["z.csv", "b.csv", "y.csv", "a.csv", "m.csv"];
    for name in names {
        lake.write(name, format!("id,word\n1,{name}\n"));
    }
    lake.run(&[&["put", "t"], &names[..]].concat());
    lake.up();
    assert_eq!(lake.sql("SELECT word FROM t"), ["m.csv"]);
}

#[test]
fn files_count_in_the_order_of_put_in_a_folder() {
    files_count_in_the_order_of_put(&Lake::new());
}

mod with_minio {
    use super::*;

    #[test]
    #[ignore = "needs MinIO"]
    fn files_count_in_the_order_of_put_in_a_bucket() {
        let minio = weir_testkit::Minio::start();
        files_count_in_the_order_of_put(&Lake::in_bucket(&minio));
    }
}

#[test]
fn a_misspelt_dataset_is_told_its_likely_name_and_where_its_file_is() {
    let lake = Lake::with(NOTES);
    lake.write("a.csv", "id\n1\n");
    let said = lake.run(&["put", "desk.note", "a.csv"]);
    assert!(said.contains("did you mean `desk.notes`?") && said.contains("landing/desk/note"));
}

#[test]
fn a_file_in_the_place_of_the_dataset_lands_nothing() {
    let lake = Lake::with(NOTES);
    lake.write("a.csv", "id\n1\n");
    lake.write("b.csv", "id\n2\n");
    for second in ["desk.notes", "b.csv"] {
        let ran = lake.attempt(&["put", "a.csv", second]);
        assert!(ran.code == 2 && ran.stderr.contains("name the dataset first"), "{ran:?}");
    }
    lake.run(&["status", "--check"]);
}

#[test]
fn more_files_than_a_small_memory_keeps_track_of_are_all_loaded() {
    let lake = Lake::with(NOTES).with_env([("WEIR_MEMORY", "64MB")]);
    (0..900).for_each(|id| land(&lake, &format!("{id}.csv"), format!("id\n{id}\n")));
    lake.up();
    assert_eq!(lake.sql("SELECT count(DISTINCT id) FROM desk.notes"), ["900"]);
    lake.run(&["audit"]);
}
