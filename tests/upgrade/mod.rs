//! `weir upgrade`, on a lake that `scripts/make-upgrade-fixture` had the last Weir of
//! format 1 make.

use std::fs;

use serde_json::Value;

use crate::{portability::unpack, support::Lake};

pub(crate) fn old_lake() -> Lake {
    unpack(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/upgrade/format-1.tar.gz").as_ref())
}

/// The fields that the time, or the two commits of the upgrade, may change.
const NOW: &[&str] = &["age_seconds", "committed_at", "version"];
/// Those that also depend on how later work falls into commits.
const LATER: &[&str] = &[
    "age_seconds",
    "committed_at",
    "version",
    "updated_at",
    "run",
    "basis",
    "sources",
    "_delivery_id",
    "_ingested_at",
];

/// The first place at which `new` lacks something of `old`, but for the fields that `vary`.
fn difference(old: &Value, new: &Value, vary: &[&str]) -> Option<String> {
    match (old, new) {
        (Value::Object(old), _) => old
            .iter()
            .filter(|(name, _)| !vary.contains(&name.as_str()))
            .find_map(|(name, old)| Some(format!(".{name}{}", difference(old, &new[name], vary)?))),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).find_map(|(old, new)| difference(old, new, vary))
        }
        _ => (old != new).then(|| format!(" was {old}, and is {new}")),
    }
}

/// Each command that was recorded in `folder` must give what it gave then.
fn assert_answers(lake: &Lake, folder: &str, vary: &[&str]) {
    let read = |name: &str| fs::read_to_string(lake.scratch().join(folder).join(name)).unwrap();
    let (root, mut differences) = (format!("file://{}/", lake.root().display()), Vec::new());
    for (number, command) in (1..).zip(read("commands").lines()) {
        let mut old: Value =
            serde_json::from_str(&read(&format!("{number}")).replace("LAKE/", &root)).unwrap();
        let mut new = lake.json(&Vec::from_iter(command.split('\t')));
        if let Some(versions) = new.get_mut("versions").and_then(Value::as_array_mut) {
            // Both show the same number of the latest.
            versions.retain(|version| version["operation"] != "upgrade");
            old["versions"].as_array_mut().unwrap().truncate(versions.len());
        }
        // The landed file of a lake that was unpacked has a new ETag, and waits until it
        // is looked at.
        old.get_mut("files")
            .and_then(Value::as_object_mut)
            .filter(|_| folder == "now")
            .map(|it| it.remove("waiting"));
        if folder == "now" && command == "status\tprices" {
            // The upgrade has carried out the approval of 4.csv, whose 3 rows count once it has
            // been validated again.
            assert_eq!(old["held"].as_array_mut().unwrap().remove(0)["file"], "4.csv");
            (old["files"]["held"], old["decisions_pending"]) = (1.into(), 0.into());
            (old["rows"]["received"], old["rows"]["pending"]) = (12.into(), 3.into());
        }
        if folder == "later" && command == "status\tinverse" {
            // The query has run again, and failed in today's words.
            old["gold"]["candidate"]["cause"] = "cannot run the query: division by zero; write \
                                                 x / nullif(y, 0) to get NULL instead"
                .into();
        }
        differences.extend(difference(&old, &new, vary).map(|it| format!("{command}: {it}")));
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn an_upgraded_lake_says_what_it_said_and_goes_on_as_it_would_have() {
    let lake = old_lake();
    lake.run(&["upgrade"]);
    assert_answers(&lake, "now", NOW);
    lake.run(&["audit", "--deep"]);
    let pins = lake.run(&["pin", "orders", "--list"]);
    assert!(pins.contains(" 9 ") && pins.contains("`weir unpin`"), "{pins}");

    let bronze = lake.keys("bronze").len();
    for step in fs::read_to_string(lake.scratch().join("steps")).unwrap().lines() {
        lake.run(&Vec::from_iter(step.split(' ')));
        lake.up();
    }
    assert_answers(&lake, "later", LATER);
    assert_eq!(lake.keys("bronze").len(), bronze + 1, "only the file that waited is copied");
    lake.load("orders", "once more.csv", "id,n\n1,1\n2,20\n7,7\n");
    assert_eq!(lake.status("orders")["files"]["repeated"], 2);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_rebuild_of_an_upgraded_lake_gives_each_key_to_the_row_that_had_it() {
    let lake = old_lake();
    lake.run(&["upgrade"]);
    lake.up();
    let names = ["orders", "wide", "stock", "rebuilt", "prices", "noisy", "feed", "stalled"];
    let state = || {
        names.map(|name| {
            let rejects =
                format!("SELECT _source, _row, state, attempt FROM {name}__rejects ORDER BY 1, 2");
            (
                lake.sql(&format!("SELECT * FROM {name} ORDER BY 1")),
                lake.sql(&rejects),
                lake.ledger(name),
            )
        })
    };
    let before = state();
    assert_eq!(lake.sql("SELECT n FROM prices WHERE id = 1"), ["2"]);
    fs::remove_dir_all(lake.root().join("silver")).unwrap();
    names.iter().for_each(|name| drop(lake.run(&["rebuild", name])));
    lake.up();
    assert_eq!(state(), before);
}

#[test]
fn until_a_lake_is_upgraded_commands_ask_for_that_and_a_dry_run_changes_nothing() {
    let lake = old_lake();
    let before = lake.objects("");
    lake.write("a.csv", "id,n\n1,1\n");
    for command in [
        "status orders",
        "up --until-idle",
        "gc",
        "audit",
        "backfill orders",
        "load a.csv --dataset orders",
    ] {
        let ran = lake.attempt(&Vec::from_iter(command.split(' ')));
        assert!(
            ran.code != 0 && (ran.stdout + &ran.stderr).contains("`weir upgrade`"),
            "{command}"
        );
    }
    let said = lake.run(&["upgrade", "--dry-run"]);
    let expected = "default.prices: would be upgraded to format 2, with 2 revisions, 5 deliveries, 4 decisions and 1 held";
    assert!(said.contains(expected), "{said}");
    assert_eq!(lake.objects(""), before);

    assert_eq!(lake.run(&["upgrade"]), said.replace("would be ", ""));
    let upgraded = lake.objects("silver");
    assert_eq!(lake.run(&["upgrade", "orders"]), "default.orders: has format 2 already\n");
    assert_eq!(lake.objects("silver"), upgraded);
    for kind in ["open", "receipts", "hashes", "arrivals", "deliveries", "gate", "candidates"] {
        assert_eq!(lake.keys(&format!("control/{kind}")), [""; 0]);
    }
}

#[test]
fn the_next_number_of_every_old_log_and_sequence_holds_what_format_1_refuses() {
    let lake = old_lake();
    let folders = [
        "control/catalog/default/orders",
        "control/decisions/default/orders",
        "control/steering/default/total",
        "silver/default/orders/schema_v=1/_delta_log",
        "gold/default/total/schema_v=1/_delta_log",
        "quarantine/default/orders/rows/_delta_log",
    ];
    let next = folders.map(|folder| {
        let last = lake.keys(folder).into_iter().rfind(|key| key.ends_with(".json")).unwrap();
        let number = last.rsplit(['/', '.']).nth(1).unwrap();
        format!("{folder}/{:01$}.json", number.parse::<u64>().unwrap() + 1, number.len())
    });
    lake.run(&["upgrade"]);
    for key in next {
        let text = fs::read_to_string(lake.root().join(&key)).unwrap();
        assert!(text.contains(r#""format": 2"#) || text.contains(r#""weirFormat":2"#), "{key}");
    }
}
