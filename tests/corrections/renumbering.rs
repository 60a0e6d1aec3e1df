//! No fix, delete or condemnation falls on another row when a file is divided in another way.

use std::fs;

use serde_json::Value;

use super::correct;
use crate::{portability::unpack, support::Lake};

fn definition(name: &str, source: &str) -> String {
    let columns = "[{name: name, type: string}, {name: n, type: int64, max: 50}]";
    format!("name: {name}\nsource: {{{source}}}\ncolumns: {columns}\n")
}

/// The same with `name` renamed, and with no rule that keeps a row out.
fn second(name: &str, source: &str) -> String {
    let renamed = definition(name, source).replace("name: name,", "name: who, aliases: [name],");
    renamed.replace(", max: 50", "") + "schema_v: 2"
}

/// The rows of a table, but for their line breaks.
fn people(lake: &Lake, table: &str) -> Vec<String> {
    let rows = lake.json(&["sql", &format!("SELECT * FROM {table} ORDER BY _row")]);
    let line = |row: &Value| {
        let name = row.get("name").or(row.get("who")).and_then(Value::as_str).unwrap_or_default();
        format!("{} {}", name.replace('\n', " "), row["n"])
    };
    rows.as_array().unwrap().iter().map(line).collect()
}

fn rebuild(lake: &Lake, names: &[&str]) -> String {
    fs::remove_dir_all(lake.root().join("silver")).unwrap();
    names.iter().for_each(|name| drop(lake.run(&["rebuild", name])));
    lake.up()
}

const PEOPLE: &str = "Ann,1\nDan,2\nBob,3\nFay,98\nEve,4\nCal,99\n";
const CORRECTED: [&str; 4] = ["Ann 1", "Bob 3", "Fay 7", "Eve 4"];

/// A lake whose `file` was read by `source`, and then had Dan deleted, Fay fixed and Cal condemned.
fn corrected(source: &str, file: &str) -> Lake {
    let lake = Lake::with(&definition("t", source));
    lake.load("t", "a.csv", file);
    lake.write("fixes.csv", lake.run(&["quarantine", "export", "t"]).replace("Fay,98,", "Fay,7,"));
    lake.run(&["quarantine", "fix", "t", "fixes.csv"]);
    lake.run(&["quarantine", "condemn", "t", "--cause", "99"]);
    correct(&lake, &["delete", "t", "--where", "name = 'Dan'"]);
    lake
}

fn edit_records(lake: &Lake, folder: &str, edit: impl Fn(&mut serde_json::Map<String, Value>)) {
    let is_record = |key: &&String| key.ends_with(".json") && !key.contains("_delta_log");
    for path in lake.keys(folder).iter().filter(is_record).map(|key| lake.root().join(key)) {
        let mut record = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        edit(&mut record);
        fs::write(path, Value::Object(record).to_string()).unwrap();
    }
}

/// Empties every field that is called `name`, at any depth.
fn forget(record: &mut serde_json::Map<String, Value>, name: &str) {
    for (field, value) in record {
        match value {
            Value::Object(inner) if field == name => inner.clear(),
            Value::Object(inner) => forget(inner, name),
            Value::Array(items) => {
                items.iter_mut().filter_map(Value::as_object_mut).for_each(|it| forget(it, name))
            }
            _ => {}
        }
    }
}

/// As [`corrected`], by an earlier reader that did unasked what `source` asks for.
///
/// One lake has all that is recorded today, and the other has no divisions.
fn by_an_earlier_reader(source: &str, file: &str) -> [Lake; 2] {
    ["", "divisions"].map(|unrecorded| {
        let lake = corrected(source, file);
        edit_records(&lake, "control/catalog/default", |revision| {
            revision["text"] = definition("t", "").into();
        });
        for folder in ["control/decisions", "silver"] {
            edit_records(&lake, folder, |record| forget(record, unrecorded));
        }
        lake
    })
}

#[test]
fn a_file_is_read_as_it_was_if_what_is_detected_now_would_move_a_named_row() {
    for lake in by_an_earlier_reader("title_rows: 2", &format!("name,n\nOld,0\nname,n\n{PEOPLE}")) {
        let mut log = correct(&lake, &["backfill", "t"]);
        assert_eq!(people(&lake, "t"), CORRECTED);
        log += &rebuild(&lake, &["t"]);
        assert_eq!(people(&lake, "t"), CORRECTED);
        lake.apply(&second("t", ""));
        log += &correct(&lake, &["promote", "t"]);
        assert_eq!(people(&lake, "t__v2"), CORRECTED);
        assert!(!log.contains("renumbered"), "{log}");
    }
}

#[test]
fn a_file_that_cannot_be_divided_as_it_was_is_held_in_a_replay() {
    for lake in by_an_earlier_reader("quote: none", &format!("name,n\n\"Ida,1\nJon\",1\n{PEOPLE}"))
    {
        let before = people(&lake, "t");
        assert!(correct(&lake, &["backfill", "t"]).contains("a.csv keeps the rows it had"));
        assert_eq!(people(&lake, "t"), before);

        let log = rebuild(&lake, &["t"]);
        assert!(log.contains("a.csv is held, as it would now be divided"), "{log}");
        assert_eq!(people(&lake, "t"), [""; 0]);
        assert_eq!(lake.status("t")["held"][0]["held_by"], "renumbered");
        lake.run(&["audit"]);
    }
}

#[test]
fn a_new_table_takes_a_file_with_its_corrections_once_it_divides_it_alike() {
    let lake = corrected("quote: none", &format!("name,n\n\"Ida,1\nJon\",1\n{PEOPLE}"));
    lake.apply(&second("t", ""));
    assert!(lake.up().contains("a.csv is held in schema_v 2"));
    assert!(lake.refuse(&["promote", "t"]).contains("it refuses a.csv"));
    lake.apply(&second("t", "quote: none"));
    correct(&lake, &["approve", "t"]);
    assert_eq!(people(&lake, "t__v2"), people(&lake, "t"));
    assert_eq!(people(&lake, "t")[2..], CORRECTED);
}

#[test]
fn a_file_may_be_divided_otherwise_below_its_named_rows_or_if_it_has_none() {
    let tail = "\"Ida,1\nJon\",1\n";
    let lake = corrected("quote: none", &format!("name,n\n{PEOPLE}{tail}"));
    lake.load("t", "b.csv", format!("name,n\n{tail}"));
    lake.apply(&definition("t", "multiline: true"));
    assert!(!correct(&lake, &["backfill", "t"]).contains("renumbered"));
    assert_eq!(people(&lake, "t").iter().filter(|it| *it == "Ida,1 Jon 1").count(), 2);
}

#[test]
fn a_delete_that_is_given_while_a_backfill_waits_takes_the_row_that_was_seen() {
    let lake = Lake::with(&definition("t", "quote: none"));
    lake.load("t", "a.csv", "name,n\n\"Ida,1\nJon\",1\nDan,2\nBob,3\n");
    lake.apply(&definition("t", ""));
    lake.run(&["backfill", "t"]);
    correct(&lake, &["delete", "t", "--where", "name = 'Dan'"]);
    assert_eq!(people(&lake, "t"), ["\"Ida 1", "Jon\" 1", "Bob 3"]);
}

#[test]
fn a_repeat_in_a_file_that_is_divided_otherwise_stays_rejected_and_stops_nothing() {
    let keyed = |source| definition("t", source) + "key: [name]";
    let lake = Lake::with(&keyed("quote: none"));
    lake.load("t", "a.csv", "name,n\nAnn,1\n");
    lake.load("t", "b.csv", "name,n\n\"Ida,1\nJon\",1\nAnn,2\nBob,3\n");
    edit_records(&lake, "control/catalog/default", |revision| revision["text"] = keyed("").into());
    assert!(correct(&lake, &["retract", "t", "--file", "a.csv"]).contains("renumbered"));
    assert_eq!(people(&lake, "t"), ["\"Ida 1", "Jon\" 1", "Bob 3"]);
    assert_eq!(lake.status("t")["decisions_pending"], 0);
    assert_eq!(lake.json(&["trace", "t", "--key", "Bob"])["row"]["original"], Value::Null);
}

/// The datasets that `scripts/make-reader-fixture` packs, each with its `source`.
const PACKED: [(&str, &str); 9] = [
    ("plain", ""),
    ("czech", ""),
    ("listed", ""),
    ("no_footer", "footer_lines: 1"),
    ("open_quote", ""),
    ("run_together", "format: jsonl"),
    ("envelope", ""),
    ("units", ""),
    ("same_count", "footer_lines: 1"),
];

#[test]
fn every_correction_of_the_first_release_stays_on_its_row_or_its_file_raises_an_alert() {
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corrections/first-reader.tar.gz");
    let (lake, names) = (unpack(archive.as_ref()), PACKED.map(|(name, _)| name));
    lake.run(&["upgrade"]);
    let before = names.map(|name| people(&lake, name));
    let check = |log: String, suffix: &str, keeps_rows: bool| {
        for (name, before) in names.iter().zip(&before) {
            let mut found = people(&lake, &format!("{name}{suffix}"));
            let file = format!("{name}.data");
            if log.lines().any(|line| line.contains(&file) && line.contains("into other rows")) {
                assert!(!["plain", "czech", "listed"].contains(name), "{log}");
                assert_eq!(found, if keeps_rows { &before[..] } else { &[] }, "{name}");
                continue;
            }
            // A better reader may find more rows, and spell them better.
            let is_telling = |row: &String| {
                row.ends_with(" 7")
                    || ["Ann", "Dan", "Bob", "Fay", "Eve", "Cal", "Gus"]
                        .iter()
                        .any(|it| row.starts_with(it))
            };
            found.retain(is_telling);
            assert_eq!(
                found,
                Vec::from_iter(before.iter().filter(|it| is_telling(it)).cloned()),
                "{name}"
            );
        }
    };

    names.iter().for_each(|name| drop(lake.run(&["backfill", name])));
    check(lake.up(), "", true);
    check(rebuild(&lake, &names), "", false);
    PACKED.iter().for_each(|(name, source)| drop(lake.apply(&second(name, source))));
    check(lake.up(), "__v2", false);
    lake.run(&["audit", "--deep"]);
}
