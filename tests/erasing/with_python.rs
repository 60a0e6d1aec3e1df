//! Erasures that are proved by a search which shares no code with Weir.

use std::{fs, process::Command};

use super::{ANN, ERASE, FILE, PEOPLE, SECRET, ids, with_ann};
use crate::{
    support::{Lake, Ledger},
    upgrade::old_lake,
};

/// Only her rows have these.
pub(super) const HERS: [&str; 2] = ["ann.vogel", "Annegret"];

pub(super) fn python(lake: &Lake, script: &str, args: &[&str]) -> String {
    let script = format!("{}/tests/erasing/{script}", env!("CARGO_MANIFEST_DIR"));
    let mut python = Command::new(weir_testkit::python());
    let output = python.arg(script).args(args).current_dir(lake.scratch()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The keys of the objects that have any of `texts`, one on each line.
pub(super) fn holders(lake: &Lake, texts: &[&str]) -> String {
    python(lake, "scan.py", &[&["lake"], texts].concat())
}

fn decide(lake: &Lake, args: &[&str]) {
    lake.run(args);
    lake.up();
}

/// Gives the cell `from` of the quarantined rows of `people` the text `to`.
fn fix(lake: &Lake, from: &str, to: &str) {
    lake.write("fixes.csv", lake.run(&["quarantine", "export", "people"]).replace(from, to));
    decide(lake, &["quarantine", "fix", "people", "fixes.csv"]);
}

/// A lake that has Ann wherever a person can be.
fn planted() -> Lake {
    let lake = Lake::new().with_env(SECRET);
    let named = |name: &str, settings: &str| PEOPLE.replace("people", name) + settings;
    let history = |mode| format!("key: [id]\nwrite: {{mode: {mode}, history: true}}");
    lake.apply(&named("people", "key: [id]\niceberg: true\nretention: {versions: forever}"));
    lake.apply(&named("members", &history("upsert")));
    lake.apply(&named("staff", &history("snapshot")));
    lake.apply(&named("held", "approval: manual"));
    lake.apply(
        "name: fixed\ncolumns: [{name: id, type: int64, position: 1-2}, \
         {name: email, type: string, position: 3-23}]",
    );
    lake.apply(
        "name: names\nsql: SELECT name, count(*) AS n FROM people GROUP BY name\ncurrent: true",
    );
    lake.apply("name: first\nsql: SELECT min(name) AS name FROM names\niceberg: true");

    python(&lake, "plant.py", &["files"]);
    lake.run(&["put", "people", "files"]);
    lake.put("fixed", "a.txt", format!(" 1{ANN}\n 2{:21}\n", "bo@example.com"));
    for name in ["people", "members", "staff", "held"] {
        lake.put(name, "a.csv", FILE);
    }
    lake.up();
    let moved = FILE.replace("Annegret Vogel", "Annegret Roth").replace("Cy", "Cyd");
    lake.put("members", "b.csv", &moved);
    lake.put("staff", "b.csv", &moved);
    lake.put("people", "again.csv", FILE);
    lake.put("people", "refused.csv", format!("mail,who\n{ANN},Annegret\n"));
    lake.put(
        "people",
        "broken.jsonl",
        format!("{{\"id\": 4}}\n{{\"email\": \"{ANN}\", Annegret\n"),
    );
    let bad = format!(
        "id,email,name\nx,{ANN},Annegret\ny,di@example.com,Di\nz,typo,Annegret\nw,{ANN},Annegret\n\
         8,{ANN},Annegret,Vogel\nv,ed@example.com,Ed\n"
    );
    lake.load("people", "bad.csv", bad);
    lake.load("staff", "c.csv", moved.replace("\n3,", "\n4,"));
    fix(&lake, ",x,", ",5,");
    fix(&lake, ",y,", ",6,");
    fix(&lake, ",z,typo,", &format!(",7,{ANN},"));
    lake.run(&["pin", "people"]);
    lake.run(&["pin", "first"]);
    decide(&lake, &["delete", "people", "--where", &format!("id = 5 AND email = '{ANN}'")]);
    lake.run(&["compact"]);
    lake
}

/// All of each row that is not hers.
fn others(lake: &Lake) -> Vec<String> {
    let tables = ["people", "members", "members__history", "staff", "staff__history", "fixed"];
    let rows = tables.map(|name| format!("SELECT * FROM {name} ORDER BY id, email"));
    let rejects = "SELECT _source, _row, state, original, reason FROM people__rejects \
                   WHERE original <> '' ORDER BY 1, 2";
    let mut all = Vec::from_iter(rows.iter().flat_map(|query| lake.sql(query)));
    all.extend(lake.sql(rejects));
    all.sort();
    all.retain(|row| !HERS.iter().any(|text| row.to_lowercase().contains(&text.to_lowercase())));
    all
}

#[test]
#[ignore = "needs the Python readers"]
fn nothing_of_her_is_left_anywhere_and_nothing_brings_her_back() {
    let lake = planted();
    let (found, rest) = (holders(&lake, &HERS), others(&lake));
    let places = [
        "landing/",
        "bronze/",
        "silver/default/people",
        "silver/default/staff",
        "quarantine/",
        "members__history",
        "names/current/",
        "_delta_log/",
        "/metadata/",
        "control/decisions/",
    ];
    for place in places {
        assert!(found.contains(place), "she is not planted in {place}:\n{found}");
    }
    for file in fs::read_dir(lake.scratch().join("files")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        assert!(found.contains(&name), "the search cannot read {name}");
        let loaded = format!("SELECT id FROM people WHERE _source LIKE '%{name}'");
        assert!(lake.sql(&loaded).len() >= 3, "{name} is not loaded");
    }
    let (received, version) = (&lake.status("people")["rows"]["received"], "2");

    assert_eq!(lake.json(&ERASE)["complete"], true);
    let is_erased = || {
        assert_eq!(holders(&lake, &HERS), "");
        assert_eq!(others(&lake), rest);
        lake.run(&["audit", "--deep"]);
    };
    is_erased();
    assert_eq!(&lake.status("people")["rows"]["received"], received);
    assert_eq!(lake.sql("SELECT name FROM first"), ["Bo"]);
    assert_eq!(lake.json(&["erase", "email", ANN, "--verify"])["complete"], true);

    assert!(lake.refuse(&["rollback", "people", "--to", version]).contains("expired"));
    decide(&lake, &["approve", "held"]);
    assert_eq!(lake.ledger("held"), Ledger::of(2, 0, 1));
    for name in ["people", "members", "staff"] {
        decide(&lake, &["backfill", name]);
        fs::remove_dir_all(lake.root().join("silver/default").join(name)).unwrap();
        decide(&lake, &["rebuild", name]);
    }
    is_erased();
    lake.apply(&format!("{PEOPLE}key: [id]\nschema_v: 2"));
    lake.load("people", "later.csv", format!("id,email,name\n9,{ANN},Annegret\n"));
    assert_eq!(holders(&lake, &HERS), "");
    let ids = |table| lake.sql(&format!("SELECT id FROM {table} ORDER BY id"));
    assert_eq!(ids("people__v2"), ids("people"));
}

#[test]
#[ignore = "needs the Python readers"]
fn each_kind_of_workbook_is_cleaned() {
    let lake = Lake::new().with_env(SECRET);
    let sample =
        |format| format!("{}/tests/cases/workbooks/stock.{format}", env!("CARGO_MANIFEST_DIR"));
    let formats = ["xlsx", "xlsb", "xls", "ods"];
    let rows = || formats.map(|it| lake.sql(&format!("SELECT * FROM {it} ORDER BY id")));
    for format in formats {
        lake.run(&["load", &sample(format), "--dataset", format]);
    }
    let mut expected = rows();
    expected.iter_mut().for_each(|rows| assert!(rows.remove(1).contains("80331")));
    lake.run(&["erase", "zip", "80331", "--reason", "asked", "--yes"]);
    assert!(lake.keys("bronze").iter().all(|key| key.ends_with(".cleaned.jsonl.zst")));
    for format in formats {
        decide(&lake, &["backfill", format]);
    }
    assert_eq!(rows(), expected);
    assert_eq!(holders(&lake, &["\"80331", "'80331", ",80331"]), "");
}

#[test]
#[ignore = "needs the Python readers"]
fn what_an_earlier_release_wrote_is_erased_too() {
    let lake = old_lake().with_env(SECRET);
    lake.run(&["upgrade"]);
    lake.up();
    let rest = || lake.sql("SELECT * FROM orders WHERE id NOT IN (2, 4) ORDER BY id");
    let before = rest();
    assert_ne!(holders(&lake, &["Secret"]), "");
    let args = ["erase", "id", "2", "4", "--dataset", "orders", "--reason", "asked", "--yes"];
    assert_eq!(lake.json(&args)["complete"], true);
    // The record of the lake's own secret has that word for a name.
    assert_eq!(holders(&lake, &["Secret"]), "control/secret.json\n");
    assert_eq!((lake.sql("SELECT * FROM orders ORDER BY id"), rest()), (before.clone(), before));
    lake.run(&["audit", "--deep"]);
}

#[test]
#[ignore = "needs the Python readers"]
fn an_erasure_that_is_killed_is_finished_by_the_next() {
    let lake = with_ann(Lake::new(), "key: [id]\nwrite: {mode: upsert, history: true}");
    for folder in ["control/decisions", "bronze", "silver", "gold"] {
        let before = lake.keys(folder);
        let mut erasure = lake.command(&ERASE).stdout(std::process::Stdio::null()).spawn().unwrap();
        weir_testkit::wait_until_blocking("the erasure has come to the next folder", || {
            lake.keys(folder) != before || lake.attempt(&["erase", "--verify"]).code == 0
        });
        erasure.kill().unwrap();
        let ended = erasure.wait().unwrap();
        // Near its end it may be done before the signal comes.
        let is_late = ["silver", "gold"].contains(&folder);
        assert!(ended.code().is_none() || is_late && ended.success(), "at {folder}: {ended}");
    }
    assert_eq!(lake.json(&ERASE)["complete"], true);
    assert_eq!((holders(&lake, &HERS), ids(&lake)), (String::new(), "1 3".into()));
    lake.run(&["audit", "--deep"]);
}
