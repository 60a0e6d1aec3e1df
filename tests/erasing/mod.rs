//! `weir erase`, and columns that are `personal`.

mod ended;
mod personal;
mod with_minio;
mod with_python;

use serde_json::Value;

use crate::support::{Lake, Ledger};

pub(crate) const SECRET: [(&str, &str); 1] = [("WEIR_SECRET", "a secret for the tests")];
const ANN: &str = "ann.vogel@example.com";
const PEOPLE: &str = "name: people
columns: [{name: id, type: int64}, {name: email, type: string}, {name: name, type: string}]
";
const FILE: &str = "id,email,name\n1,bo@example.com,Bo\n2,ann.vogel@example.com,Annegret Vogel\n3,cy@example.com,Cy\n";
const ERASE: [&str; 6] = ["erase", "email", ANN, "--reason", "she asked", "--yes"];

fn with_ann(lake: Lake, settings: &str) -> Lake {
    let lake = lake.with_env(SECRET);
    lake.apply(&format!("{PEOPLE}{settings}"));
    lake.load("people", "a.csv", FILE);
    lake
}

fn ids(lake: &Lake) -> String {
    lake.sql("SELECT id FROM people ORDER BY id").join(" ")
}

/// The certificate of a command that must say that it is not complete.
fn incomplete(lake: &Lake, args: &[&str]) -> Value {
    let ran = lake.attempt(&[args, &["--json"]].concat());
    assert_eq!(ran.code, 1, "{ran:?}");
    assert!(ran.stderr.contains("not complete"), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn nothing_is_erased_without_a_reason_a_yes_and_the_secret() {
    let lake = with_ann(Lake::new(), "");
    let before = lake.keys("");
    let preview = lake.json(&["erase", "email", ANN, "--dry-run"]);
    assert_eq!(preview["datasets"][0]["files"][0]["file"], "a.csv");
    assert_eq!(preview["datasets"][0]["rows"], 1);
    assert!(lake.refuse(&ERASE[..5]).contains("--yes"));
    assert!(lake.refuse(&["erase", "email", ANN, "--yes"]).contains("--reason"));
    assert!(lake.refuse(&["erase", "mail", ANN, "--dry-run"]).contains("a column mail"));
    for table in [format!("1;{ANN}"), "name,Email\nAnn,7".into()] {
        lake.write("list.csv", table);
        let refusal = lake.refuse(&["erase", "email", "--values-from", "list.csv", "--dry-run"]);
        assert!(refusal.contains("several columns"), "{refusal}");
    }
    let output = lake.command(&ERASE).env_remove("WEIR_SECRET").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("WEIR_SECRET"));
    assert_eq!(lake.keys(""), before);
}

#[test]
fn a_later_file_is_cleaned_until_the_erasure_is_lifted() {
    let lake = with_ann(Lake::new(), "");
    lake.write(
        "list.csv",
        "\u{feff}Email\r\n\"Ann.Vogel@Example.com\"\r\n\r\nnobody@example.com\r\n",
    );
    let certificate =
        lake.json(&["erase", "email", "--values-from", "list.csv", "--reason", "asked", "--yes"]);
    let erasure = &certificate["erasures"][0];
    assert_eq!((&erasure["values"], &erasure["datasets"][0]["rows"]), (&2.into(), &1.into()));
    lake.load("people", "b.csv", format!("id,email\n4,{ANN}\n5,di@example.com\n"));
    assert_eq!((ids(&lake), lake.ledger("people")), ("1 3 5".into(), Ledger::of(3, 0, 2)));
    assert_eq!(lake.keys("landing"), Vec::<String>::new());
    assert_eq!(lake.json(&["erase", "--verify"])["complete"], true);

    lake.run(&["erase", "--lift", erasure["id"].as_str().unwrap(), "--reason", "she is back"]);
    lake.load("people", "c.csv", format!("id,email\n6,{ANN}\n"));
    lake.run(&["backfill", "people"]);
    lake.up();
    assert_eq!(ids(&lake), "1 3 5 6");
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_worker_with_another_secret_lets_nobody_back_in() {
    let lake = with_ann(Lake::new(), "");
    lake.run(&ERASE);
    lake.put("people", "b.csv", format!("id,email\n4,{ANN}\n5,di@example.com\n"));
    let mut up = lake.command(&["up", "--until-idle"]);
    let output = up.env("WEIR_SECRET", "some other long secret").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("WEIR_SECRET"));
    assert_eq!(lake.files_received("people"), 1);
    lake.up();
    assert_eq!(ids(&lake), "1 3 5");
}

#[test]
fn the_same_text_in_another_row_is_reported_and_in_a_name_is_unreached() {
    let lake = with_ann(Lake::new(), "");
    lake.load("people", "b.csv", format!("id,email,name\n4,di@example.com,c/o {ANN}\n"));
    let certificate = lake.json(&ERASE);
    let elsewhere = certificate["search"]["elsewhere"].as_array().unwrap();
    assert!(elsewhere.iter().any(|it| it["column"] == "name"), "{certificate}");
    assert_eq!(ids(&lake), "1 3 4");

    lake.load("people", &format!("{ANN}.csv"), "id,email\n5,ed@example.com\n");
    let certificate = incomplete(&lake, &["erase", "email", ANN, "--verify"]);
    assert!(certificate["unreached"].to_string().contains("its name has"), "{certificate}");
}

#[test]
fn her_earlier_address_and_partial_changes_stay_out_until_her_key_is_somebody_elses() {
    let lake = with_ann(Lake::new(), "key: [id]\nwrite: {mode: upsert, keep_missing: true}");
    lake.load("people", "b.csv", "id,email\n2,new@example.com\n");
    lake.run(&["erase", "email", "new@example.com", "--reason", "asked", "--yes"]);
    lake.load("people", "a.csv", FILE);
    lake.load("people", "c.csv", "id,name\n2,Annegret Roth\n3,Cyd\n");
    assert_eq!((ids(&lake), lake.ledger("people").condemned), ("1 3".into(), 4));

    lake.put(
        "people",
        "d.jsonl",
        "{\"id\":2,\"email\":\"di@example.com\"}\n{\"id\":2,\"name\":\"D\"}",
    );
    lake.load("people", "e.csv", "id,name\n2,Di\n");
    assert_eq!(lake.json(&["erase", "--sweep"])["complete"], true);
    assert_eq!(lake.sql("SELECT email, name FROM people WHERE id = 2"), ["di@example.com,Di"]);
    assert_eq!(lake.ledger("people").condemned, 4);
}

#[test]
fn a_row_that_conflicted_with_hers_gets_the_key_and_other_conflicts_stay() {
    let lake = with_ann(Lake::new(), "key: [id]");
    lake.load("people", "b.csv", "id,email\n2,di@example.com\n3,ed@example.com\n");
    lake.run(&ERASE);
    assert_eq!(lake.sql("SELECT email FROM people WHERE id = 2"), ["di@example.com"]);
    assert_eq!(lake.ledger("people"), Ledger::of(3, 1, 1));
}

/// The rows of the table, which must be the same when it is replayed.
fn replayed(lake: &Lake) -> Vec<String> {
    let rows = || lake.sql("SELECT id, name FROM people ORDER BY id");
    let before = (rows(), lake.ledger("people"));
    lake.run(&["rebuild", "people"]);
    lake.up();
    assert_eq!((rows(), lake.ledger("people")), before);
    lake.run(&["audit", "--deep"]);
    before.0
}

#[test]
fn an_owner_of_her_key_before_it_was_deleted_is_not_erased() {
    let upsert = "key: [id]\nwrite: {mode: upsert, delete_when: name = 'gone'}";
    let snapshot = "key: [id]\nwrite: {mode: snapshot}";
    for (settings, delete) in [(upsert, "2,,gone\n"), (snapshot, "")] {
        let lake = Lake::new().with_env(SECRET);
        lake.apply(&format!("{PEOPLE}{settings}"));
        let versions =
            ["2,di@example.com,Di\n", delete, "2,old@example.com,Ann\n", &format!("2,{ANN},Ann\n")];
        for (day, row) in versions.iter().enumerate() {
            let file = format!("id,email,name\n1,bo@example.com,Bo {day}\n{row}");
            lake.load("people", &format!("{day}.csv"), file);
        }
        let preview = &lake.json(&["erase", "email", ANN, "--dry-run"])["datasets"][0];
        assert_eq!((&preview["rows"], &preview["rows_by_key"]), (&2.into(), &1.into()));
        lake.run(&ERASE);
        assert_eq!((replayed(&lake), lake.ledger("people").condemned), (vec!["1,Bo 3".into()], 2));
        let preview = lake.json(&["erase", "email", "di@example.com", "--dry-run"]);
        assert_eq!(preview["datasets"][0]["files"][0]["file"], "0.csv");
    }
}

#[test]
fn a_snapshot_that_had_only_her_keeps_its_date() {
    let lake = Lake::new().with_env(SECRET);
    let columns = PEOPLE.replace("[{name: id", "[{name: day, type: date}, {name: id");
    lake.apply(&format!("{columns}key: [id]\nwrite: {{mode: snapshot, order_by: day}}"));
    lake.load("people", "a.csv", "day,id,email\n2026-03-01,1,bo@example.com\n");
    lake.load("people", "b.csv", format!("day,id,email\n2026-03-02,2,{ANN}\n"));
    lake.run(&ERASE);
    assert_eq!((replayed(&lake), lake.ledger("people")), (vec![], Ledger::of(1, 0, 1)));
}

#[test]
fn a_row_whose_attempts_ran_out_over_her_key_stays_condemned() {
    let lake = with_ann(Lake::new(), "key: [id]\nquarantine: {max_attempts: 2}");
    lake.load("people", "b.csv", "id,email,name\n2,di@example.com,Di\n");
    lake.run(&["quarantine", "retry", "people"]);
    lake.up();
    lake.run(&ERASE);
    assert_eq!(replayed(&lake), ["1,Bo", "3,Cy"]);
}

#[test]
fn a_row_that_met_the_condition_which_deleted_her_stays_deleted() {
    let rule = "rules: [{name: small, check: id < 4}]";
    let lake = with_ann(Lake::new(), rule);
    lake.load(
        "people",
        "b.csv",
        "id,email,name\n4,di@example.com,Annegret Vogel\n5,ed@example.com,Ed\n",
    );
    lake.run(&["delete", "people", "--where", "name = 'Annegret Vogel'", "--yes"]);
    lake.up();
    lake.apply(PEOPLE);
    lake.run(&["quarantine", "retry", "people"]);
    lake.up();
    lake.run(&ERASE);
    assert_eq!(replayed(&lake), ["1,Bo", "3,Cy", "5,Ed"]);
}

#[test]
fn an_older_row_goes_when_a_later_file_shows_its_key_to_be_hers() {
    for write in ["upsert", "upsert, keep_missing: true", "snapshot"] {
        let lake = with_ann(Lake::new(), &format!("key: [id]\nwrite: {{mode: {write}}}"));
        lake.run(&["erase", "email", "new@example.com", "--reason", "asked", "--yes"]);
        lake.load("people", "b.csv", FILE.replace(ANN, "new@example.com"));
        if write.contains("keep_missing") {
            lake.load("people", "c.csv", "id,name\n2,Annegret Roth\n");
        }
        assert!(lake.run(&["alerts"]).contains("weir erase --sweep"));
        let certificate = incomplete(&lake, &["erase", "--verify"]);
        assert!(certificate["unreached"].to_string().contains("--sweep"), "{certificate}");

        assert_eq!(lake.json(&["erase", "--sweep"])["complete"], true);
        assert!(!lake.run(&["alerts"]).contains("erasure_due"));
        assert_eq!(replayed(&lake), ["1,Bo", "3,Cy"], "{write}");
        for (column, value) in [("email", ANN), ("name", "Annegret Roth")] {
            assert_eq!(lake.json(&["erase", column, value, "--verify"])["complete"], true);
        }
        lake.load("people", "d.csv", FILE);
        assert_eq!(ids(&lake), "1 3");
    }
}

#[test]
fn a_late_row_of_hers_does_not_cost_the_keys_next_owner_a_row() {
    let lake = Lake::new().with_env(SECRET);
    let columns = PEOPLE.replace("[{name: id", "[{name: at, type: timestamp}, {name: id");
    lake.apply(&format!("{columns}key: [id]\nwrite: {{mode: upsert, order_by: at}}"));
    let row = |day, id, email: &str| format!("2026-03-0{day}T10:00:00Z,{id},{email}\n");
    let rows = row(5, 1, "di@example.com") + &row(5, 2, "old@example.com");
    lake.load("people", "a.csv", format!("at,id,email\n{rows}"));
    lake.run(&ERASE);
    lake.load("people", "b.csv", format!("at,id,email\n{}{}", row(4, 1, ANN), row(6, 2, ANN)));
    assert_eq!(lake.json(&["erase", "--sweep"])["complete"], true);
    assert_eq!(lake.sql("SELECT email FROM people"), ["di@example.com"]);
}

#[test]
fn a_later_row_of_hers_finds_a_hashed_key_and_leaves_no_value_of_its_order() {
    let lake = Lake::new().with_env(SECRET);
    lake.apply(
        "name: people
columns: [{name: id, type: string, personal: hash}, {name: at, type: int32}, {name: email, type: string}]
key: [id]
write: {mode: upsert, order_by: [at, email]}",
    );
    lake.load("people", "a.csv", "id,at,email\nK1,5,di@example.com\nK2,5,old@example.com\n");
    lake.run(&ERASE);
    lake.load("people", "b.csv", format!("id,at,email\nK1,4,{ANN}\nK2,6,{ANN}\n"));
    assert_eq!(lake.json(&["erase", "--sweep"])["complete"], true);
    assert_eq!(lake.sql("SELECT email FROM people"), ["di@example.com"]);
    assert_eq!(lake.json(&["erase", "email", ANN, "--verify"])["complete"], true);
}
