//! Retract, rollback, backfill and delete.

use serde_json::json;

use super::{correct, definition, file, lake, rows, touched, version};
use crate::support::{Ledger, Process};

#[test]
fn a_replacement_is_one_commit_and_keeps_the_place_of_the_old_file() {
    let lake = lake("write: {mode: upsert}");
    lake.load("t", "monday.csv", file(&["1 1 10", "2 1 20", "3 1 30"]));
    lake.load("t", "tuesday.csv", file(&["1 1 11"]));
    lake.write("monday.csv", file(&["1 1 12", "2 1 22"]));
    let replace = ["retract", "t", "--file", "monday.csv", "--replace-with", "monday.csv"];
    correct(&lake, &replace);

    assert_eq!(rows(&lake), ["1 1 11", "2 1 22"]);
    let versions = lake.json(&["history", "t"])["versions"].as_array().unwrap().clone();
    assert_eq!(versions.iter().filter(|version| version["data_changed"] == true).count(), 3);
    assert_eq!(lake.json(&replace)["changes"], false);
    assert_eq!(lake.ledger("t"), Ledger { withdrawn: 3, ..Ledger::of(3, 0, 0) });
}

#[test]
fn a_replacement_that_would_be_refused_retracts_nothing() {
    let lake = lake("");
    lake.load("t", "a.csv", file(&["1 1 10"]));
    lake.write("b.csv", "other\n1\n");
    assert!(
        lake.refuse(&["retract", "t", "--file", "a.csv", "--replace-with", "b.csv"])
            .contains("nothing was retracted")
    );
    assert_eq!(lake.status("t")["decisions_pending"], 0);
}

#[test]
fn new_bytes_under_an_old_name_replace_it_where_the_dataset_asks() {
    let lake = lake("write: {same_name: replace}");
    lake.load("t", "a.csv", file(&["1 1 10", "2 1 20"]));
    lake.load("t", "a.csv", "not,the,columns\n");
    assert_eq!(rows(&lake), ["1 1 10", "2 1 20"]);

    lake.put("t", "a.csv", file(&["1 1 11"]));
    lake.put("t", "b.csv", file(&["3 1 30"]));
    lake.load("t", "a.csv", file(&["1 1 12"]));
    assert_eq!(rows(&lake), ["1 1 12", "3 1 30"]);
    assert_eq!(lake.ledger("t").published, 2);

    lake.load("t", "a.csv", file(&["1 1 10", "2 1 20"]));
    assert_eq!(rows(&lake), ["1 1 10", "2 1 20", "3 1 30"]);
}

#[test]
fn a_file_name_that_several_deliveries_have_is_refused_with_their_ids() {
    let lake = lake("");
    lake.put("t", "a.csv", file(&["1 1 10"]));
    lake.load("t", "a.csv", file(&["2 1 20"]));
    let id = lake.sql("SELECT _delivery_id FROM t WHERE id = 2").remove(0);
    assert!(lake.refuse(&["retract", "t", "--file", "a.csv"]).contains(&id));
    correct(&lake, &["retract", "t", "--delivery", &id]);
    assert_eq!(rows(&lake), ["1 1 10"]);
}

#[test]
fn a_rollback_undoes_what_is_still_pending_and_lets_files_load_again() {
    let lake = lake("");
    lake.load("t", "a.csv", file(&["1 1 10"]));
    lake.load("t", "b.csv", file(&["2 1 20"]));
    lake.run(&["retract", "t", "--file", "a.csv"]);
    correct(&lake, &["rollback", "t", "--to", "1"]);
    assert_eq!(rows(&lake), ["1 1 10"]);
    assert_eq!(lake.json(&["rollback", "t", "--to", "1"])["changes"], false);
    assert!(lake.refuse(&["rollback", "t", "--to", "99"]).contains("does not exist"));

    lake.load("t", "b.csv", file(&["2 1 20"]));
    assert_eq!(lake.ledger("t"), Ledger { withdrawn: 1, ..Ledger::of(2, 0, 0) });
}

#[test]
fn an_upsert_rewrites_only_the_files_that_hold_its_keys() {
    let lake = lake("write: {mode: upsert}");
    lake.load("t", "a.csv", file(&["1 1 10", "2 2 20", "3 3 30"]));
    lake.load("t", "b.csv", file(&["1 4 11"]));
    assert_eq!(rows(&lake), ["1 4 11", "2 2 20", "3 3 30"]);
    assert_eq!(touched(&lake), ["1", "4"]);
}

#[test]
fn a_snapshot_without_a_key_is_the_whole_table() {
    let lake =
        crate::support::Lake::with(&definition("write: {mode: snapshot}").replace("key: [id]", ""));
    lake.load("t", "a.csv", file(&["1 1 10", "1 1 10"]));
    lake.load("t", "b.csv", file(&["2 2 20"]));
    assert_eq!(rows(&lake), ["2 2 20"]);
    correct(&lake, &["retract", "t", "--file", "b.csv"]);
    assert_eq!(rows(&lake), ["1 1 10", "1 1 10"]);
}

#[test]
fn overlapping_backfills_end_as_if_run_in_order_and_touch_only_what_changes() {
    let lake = lake("");
    lake.load("t", "a.csv", file(&["1 1 10", "2 2 200", "3 3 300"]));
    let capped = |most| {
        definition("").replace(
            "amount, type: int64",
            &format!("amount, type: int64, expr: 'least(amount, {most})'"),
        )
    };
    lake.apply(&capped(100));
    lake.run(&["backfill", "t"]);
    lake.apply(&capped(250));
    correct(&lake, &["backfill", "t", "--partition", "month=3"]);
    assert_eq!(rows(&lake), ["1 1 10", "2 2 100", "3 3 250"]);
    assert_eq!(touched(&lake), ["3"]);

    correct(&lake, &["backfill", "t"]);
    assert_eq!(touched(&lake), ["2"]);
}

#[test]
fn a_backfill_keeps_the_rows_of_a_file_that_its_definition_cannot_read() {
    let lake = lake("");
    lake.load("t", "a.csv", file(&["1 1 10"]));
    lake.apply(&definition("source: {delimiter: ';'}"));
    assert!(correct(&lake, &["backfill", "t"]).contains("a.csv keeps the rows it had"));
    assert_eq!(rows(&lake), ["1 1 10"]);
}

#[test]
fn a_backfill_finishes_while_files_keep_arriving_and_its_worker_is_killed() {
    let lake = lake("");
    let names: Vec<String> = (0..70).map(|n| format!("{n}.csv")).collect();
    (0..70).for_each(|n| lake.write(&names[n], file(&[&format!("{n} 1 {}", n % 2)])));
    lake.run(&[vec!["put", "t"], names.iter().map(String::as_str).collect()].concat());
    lake.up();
    lake.apply(&definition("rules: [{name: positive, check: amount > 0}]"));
    lake.run(&["backfill", "t"]);

    let (mut services, mut arrived) = (Process::start(&lake, &["up", "--sweep", "1s"]), 0);
    let before = version(&lake);
    let mut crashes = 0;
    weir_testkit::wait_until_blocking("the backfill is done", || {
        lake.put("t", "new.csv", file(&[&format!("{} 2 1", 100 + arrived)]));
        arrived += 1;
        if crashes < 2 && version(&lake) > before + crashes {
            services.crash();
            crashes += 1;
        }
        lake.status("t")["decisions_pending"] == 0
    });
    drop(services);
    lake.up();
    assert_eq!(lake.ledger("t"), Ledger::of(35 + arrived, 35, 0));
    assert_eq!(lake.sql("SELECT count(*), max(attempt) FROM t__rejects"), ["35,1"]);
}

#[test]
fn a_delete_says_that_bronze_remains_and_no_repeat_brings_the_row_back() {
    let lake = lake("");
    lake.put("t", "a.csv", file(&["1 1 10", "2 1 20"]));
    lake.load("t", "b.csv", file(&["1 1 10"]));
    assert!(lake.run(&["delete", "t", "--where", "id = 1"]).contains("bronze still holds"));
    correct(&lake, &["backfill", "t"]);
    assert_eq!(rows(&lake), ["2 1 20"]);
    assert_eq!(lake.ledger("t"), Ledger::of(2, 0, 1));
    assert!(
        lake.refuse(&["delete", "t", "--where", "amout > 1"]).contains("did you mean `amount`")
    );
}

#[test]
fn a_trace_goes_from_a_key_to_its_line_and_from_a_file_to_its_versions() {
    let lake = lake("rules: [{name: small, check: amount < 100}]");
    lake.load("t", "a.csv", file(&["1 1 10", "2 1 200", "1 1 11"]));
    lake.apply(&definition(""));
    correct(&lake, &["quarantine", "retry", "t", "--rule", "small"]);

    let [first, second] = ["1", "id=2"].map(|key| lake.json(&["trace", "t", "--key", key]));
    assert_eq!(
        (&first["row"]["line"], &first["row"]["pass"]["definition"], &first["rejects"][0]["line"]),
        (&json!(2), &json!(1), &json!(4))
    );
    assert_eq!(
        (&second["row"]["original"], &second["row"]["pass"]["definition"]),
        (&json!("2,2026-01-01,200"), &json!(2))
    );
    assert_eq!(second["row"]["pass"]["code_version"], env!("CARGO_PKG_VERSION"));

    let trace = lake.json(&["trace", "t", "--file", "a.csv"]);
    let passes: Vec<_> = trace["passes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pass| (pass["operation"].clone(), pass["version"].clone()))
        .collect();
    assert_eq!(passes, [(json!("load"), json!(1)), (json!("retry"), json!(2))]);
    assert_eq!(
        (
            &trace["rows_in_table"],
            &trace["rejects"][0]["rule"],
            &trace["detected"]["a.csv"]["format"]
        ),
        (&json!(2), &json!("conflict"), &json!("csv"))
    );
}

/// A lake in which each region has sent an `orders.csv`.
fn regions() -> crate::support::Lake {
    let lake = lake("");
    for (region, rows) in [("eu", ["1 1 10", "2 1 x"]), ("us", ["3 1 30", "4 1 y"])] {
        lake.write(&format!("lake/landing/default/t/region={region}/orders.csv"), file(&rows));
    }
    lake.up();
    lake
}

#[test]
fn a_path_names_a_file_by_its_whole_segments() {
    let lake = regions();
    let listed = lake.json(&["quarantine", "list", "t", "--file", "region=us/orders.csv"]);
    assert_eq!(listed["rows"][0]["original"], "4,2026-01-01,y");
    assert!(lake.refuse(&["retract", "t", "--file", "orders.csv"]).contains("2 deliveries"));
    for path in ["region=eu/orders.csv", "landing/default/t/region=eu/orders.csv"] {
        correct(&lake, &["retract", "t", "--file", path]);
        assert_eq!(rows(&lake), ["3 1 30"]);
    }
    for path in ["us/orders.csv", "region=asia/orders.csv"] {
        assert!(lake.refuse(&["retract", "t", "--file", path]).contains("no file named"));
    }
}

#[test]
fn a_replacement_stays_in_the_folder_of_what_it_replaces() {
    let lake = regions();
    lake.write("fixes/orders.csv", file(&["1 1 11"]));
    let swap =
        ["retract", "t", "--file", "region=eu/orders.csv", "--replace-with", "fixes/orders.csv"];
    correct(&lake, &swap);
    assert_eq!(lake.json(&swap)["changes"], false);
    assert_eq!(
        lake.sql("SELECT amount, _source FROM t ORDER BY id"),
        ["11,region=eu/orders.csv", "30,region=us/orders.csv"]
    );
}
