//! Assertions on whole deliveries, waivers of gold's checks, and `weir profile`.

mod alerts;
mod bad_week;
mod expected;
mod references;
mod tracing;

use serde_json::json;

use crate::support::{Lake, Ledger};

const ORDERS: &str = "
name: shop.orders
columns:
  - {name: id, type: int64}
  - {name: email, type: string}
  - {name: region, type: string}
  - {name: amount, type: int64}
key: [id]
";

/// The assertions that the manual shows.
fn checked() -> String {
    let manual = include_str!("../../docs/checks.md");
    let mut blocks = manual.split("```yaml\n").skip(1).map(|it| it.split("```").next().unwrap());
    format!("{ORDERS}{}", blocks.next().unwrap())
}

/// A day's file with this many rows. Its ids begin at a hundred times the day.
fn day(day: u32, rows: u32) -> String {
    let row =
        |n: u32| format!("{},a{n}@example.com,{},5\n", day * 100 + n, ["EU", "US"][n as usize % 2]);
    format!("id,email,region,amount\n{}", String::from_iter((0..rows).map(row)))
}

fn held(lake: &Lake) -> Vec<String> {
    let held = lake.status("shop.orders")["held"].take();
    let line =
        |it: &serde_json::Value| format!("{} {}", it["file"], it["assertion"]).replace('"', "");
    held.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn each_bad_file_of_a_week_is_caught_once_though_they_all_come_together() {
    let lake = Lake::with(&checked());
    let without_emails = day(4, 20)
        .lines()
        .map(|line| match line.split_once(",a") {
            Some((id, rest)) if id != "id,email,region" => {
                format!("{id},{}\n", &rest[rest.find(',').unwrap()..])
            }
            _ => format!("{line}\n"),
        })
        .collect();
    let files = [
        day(1, 20),
        day(2, 20),
        day(3, 10),
        without_emails,
        day(5, 20).replace("US", "EU"),
        day(6, 20),
    ];
    for (n, file) in (1..).zip(files) {
        lake.put("shop.orders", &format!("{n}.csv"), file);
    }
    let log = lake.up();
    assert_eq!(held(&lake), ["3.csv volume", "4.csv filled"]);
    assert_eq!([log.matches("check_failed").count(), log.matches("check_warned").count()], [2, 1]);
    assert!(log.contains(
        "(10 rows) is held, as it fails the assertion volume; `weir approve shop.orders --delivery "
    ));
    assert!(
        lake.run(&["trace", "shop.orders", "--file", "5.csv"]).contains("1 row broke every_region")
    );

    lake.run(&["approve", "shop.orders", "--file", "3.csv"]);
    lake.run(&["reject", "shop.orders", "--file", "4.csv"]);
    assert!(!lake.up().contains("check_") && held(&lake).is_empty());
    let rows = || lake.sql("SELECT _source, count(*) FROM shop.orders GROUP BY 1 ORDER BY 1");
    let expected = ["1.csv,20", "2.csv,20", "3.csv,10", "5.csv,20", "6.csv,20"];
    assert_eq!(rows(), expected);

    // What was let through stays so, whatever the assertions say now.
    let never = format!("{ORDERS}assertions: [{{name: never, check: SELECT false}}]\n");
    lake.apply(&never);
    lake.run(&["backfill", "shop.orders"]);
    lake.up();
    lake.run(&["rebuild", "shop.orders"]);
    assert_eq!(rows(), expected);
    lake.apply(&format!("{never}schema_v: 2"));
    lake.run(&["promote", "shop.orders"]);
    lake.up();
    assert_eq!((rows(), held(&lake).len()), (expected.map(String::from).into(), 0));
    lake.run(&["audit", "--deep"]);
}

#[test]
fn an_assertion_sees_the_table_with_the_files_before_its_own_and_an_error_holds_the_file() {
    let lake = Lake::with(&format!(
        "{ORDERS}assertions:
  - {{name: later, check: 'SELECT min(id) > (SELECT coalesce(max(id), 0) FROM shop.orders) FROM delivery'}}
  - {{name: ratio, check: SELECT 10 / sum(amount) < 9 FROM delivery}}"
    ));
    for (name, file) in [("a", day(2, 1)), ("b", day(1, 1)), ("c", day(3, 1).replace(",5", ",0"))] {
        lake.put("shop.orders", name, file);
    }
    assert!(lake.load("shop.orders", "d", day(4, 1)).contains("ratio gives an error on it"));
    assert_eq!(held(&lake), ["b later", "c ratio"]);
    lake.run(&["approve", "shop.orders"]);
    lake.up();
    assert_eq!(lake.ledger("shop.orders"), Ledger::of(4, 0, 0));
}

#[test]
fn a_mistake_in_an_assertion_is_named_by_apply() {
    let lake = Lake::new();
    for (rest, named) in [
        ("check: SELECT count(mail) > 0 FROM delivery", "mail"),
        ("check: SELECT count(*) FROM delivery", "a boolean first"),
        ("check: SELECT true FROM shop.stores", "it reads shop.stores"),
        ("check: SELECT true, else: quarantine", "write hold or warn"),
    ] {
        lake.write("orders.yaml", format!("{ORDERS}assertions: [{{name: a, {rest}}}]"));
        let refusal = lake.refuse(&["apply", "orders.yaml"]);
        assert!(refusal.contains(named), "{refusal}");
    }
}

const REGIONS: &str = "
name: shop.regions
sql: SELECT region, count(*) AS n FROM shop.orders GROUP BY 1
rules: [{name: busy, check: n > 1}]
assertions:
  - {name: even, check: 'SELECT count(*) % 2 = 0 AS ok, region FROM shop.orders GROUP BY 2'}
  - {name: many, check: SELECT count(*) > 9 FROM shop.regions, else: warn}
";

#[test]
fn a_failed_gold_run_shows_its_rows_and_is_published_once_each_check_is_waived() {
    let lake = Lake::with(ORDERS);
    lake.apply(REGIONS);
    assert!(lake.load("shop.orders", "1.csv", day(1, 3)).contains("check_warned"));
    let failures = json!([
        {"check": "busy", "count": 1, "columns": ["region", "n"], "rows": [["US", "1"]]},
        {"check": "even", "count": 1, "columns": ["ok", "region"], "rows": [["false", "US"]]},
    ]);
    assert_eq!(lake.json(&["diff", "shop.regions"])["failures"], failures);
    let way_out = "`weir approve shop.regions --waive busy --waive even --reason TEXT`";
    assert!(lake.run(&["status", "shop.regions"]).contains(way_out));

    let approve = |options: &str| {
        lake.attempt(&Vec::from_iter(format!("approve shop.regions {options}").split(' ')))
    };
    for (options, named) in [
        ("--waive busy --waive even", "needs a reason"),
        ("--waive busy --reason quiet", "failed even"),
        ("--waive busy --waive even --waive odd --reason quiet", "has not failed odd"),
    ] {
        assert!(approve(options).stderr.contains(named), "{options}");
    }
    assert_eq!(approve("--waive busy --waive even --reason quiet").code, 0);
    lake.up();
    assert_eq!(lake.sql("SELECT * FROM shop.regions ORDER BY 1"), ["EU,2", "US,1"]);
    let history = lake.run(&["history", "shop.regions", "--json"]);
    assert!(
        history.contains("waives busy, even: quiet") && history.contains(r#""many": 1"#),
        "{history}"
    );
    assert!(lake.load("shop.orders", "2.csv", day(2, 1)).contains("check_failed"));
}

#[test]
fn a_pin_on_gold_keeps_what_its_version_read() {
    let forgetful = "retention: {versions: 0s, grace: 0s}";
    let lake = Lake::with(&format!("{ORDERS}write: {{mode: upsert}}\n{forgetful}"));
    lake.apply(&format!("name: a\nsql: SELECT sum(amount) AS total FROM shop.orders\n{forgetful}"));
    lake.apply("name: b\nsql: SELECT total FROM a");
    lake.load("shop.orders", "1.csv", day(1, 1));
    let version = lake.status("shop.orders")["version"].to_string();
    assert!(lake.run(&["pin", "b", "--holder", "audit"]).contains("of shop.orders"));
    lake.load("shop.orders", "2.csv", day(1, 1).replace(",5", ",6"));
    let then = || {
        lake.run(&["gc"]);
        lake.attempt(&[
            "sql",
            "SELECT sum(amount) FROM shop.orders",
            "--version",
            &version,
            "--format",
            "csv",
        ])
    };
    assert_eq!(then().stdout.lines().last(), Some("5"));
    lake.run(&["unpin", "b", "--holder", "audit"]);
    assert!(then().stderr.contains("expired"));
}

#[test]
fn a_profile_counts_each_column_and_tells_how_the_newest_delivery_differs() {
    let lake = Lake::with(ORDERS);
    assert_eq!(lake.json(&["profile", "shop.orders"])["rows"], 0);
    (1..=2).for_each(|n| _ = lake.load("shop.orders", &format!("{n}.csv"), day(n, 20)));
    lake.load("shop.orders", "3.csv", "id,email,region,amount\n300,,EU,5\n301,x,O'Hare,5\n");
    let profile = lake.json(&["profile", "shop.orders"]);
    assert_eq!([&profile["newest"]["rows"], &profile["newest"]["usual_rows"]], [2, 20]);
    assert_eq!(profile["columns"][1]["differences"], json!(["50% null, against 0%"]));
    let region = json!({
        "name": "region", "type": "string", "nulls": 0, "distinct": 3, "min": "EU", "max": "US",
        "commonest": [{"value": "EU", "rows": 21}, {"value": "US", "rows": 20}],
        "differences": ["new: O'Hare", "missing: US"],
    });
    assert_eq!(profile["columns"][2], region);

    let printed = lake.run(&["profile", "shop.orders"]);
    lake.apply(&format!("{ORDERS}{}", &printed[printed.find("# Checks").unwrap()..]));
    lake.load(
        "shop.orders",
        "4.csv",
        day(4, 20).replace("US,5", "UK,5").replacen("EU,5", "EU,-5", 1),
    );
    let rules = lake.sql("SELECT rule, count(*) FROM shop.orders__rejects GROUP BY 1 ORDER BY 1");
    assert!(rules.is_empty() && held(&lake) == ["4.csv volume"]);
    lake.run(&["approve", "shop.orders"]);
    lake.up();
    let rules = lake.sql("SELECT rule, count(*) FROM shop.orders__rejects GROUP BY 1 ORDER BY 1");
    assert_eq!(rules, ["amount_not_negative,1", "region_known,10"]);
}

#[test]
fn a_profile_takes_nested_columns_and_gold() {
    let lake = Lake::with(crate::nested::ORDERS);
    lake.apply("name: g\nsql: SELECT day FROM orders");
    lake.load("orders", "a.jsonl", [crate::nested::FULL, crate::nested::BARE].join("\n"));
    let ship_to = &lake.json(&["profile", "orders"])["columns"][3];
    assert_eq!([&ship_to["nulls"], &ship_to["distinct"]], [&json!(1), &json!(null)]);
    assert_eq!(lake.json(&["profile", "g"])["columns"][0]["max"], "2026-03-02");
}

#[test]
fn a_profile_tells_of_amounts_out_of_their_range_and_not_of_ids() {
    let lake = Lake::with(
        "name: t\ncolumns: [{name: id, type: int64}, {name: due, type: 'decimal(9,2)'}]",
    );
    lake.load("t", "1.csv", "id,due\n1,9.50\n2,10.25\n");
    lake.load("t", "2.csv", "id,due\n3,950.00\n4,1025.00\n");
    let columns = &lake.json(&["profile", "t"])["columns"];
    assert_eq!(columns[0]["differences"], json!([]));
    assert_eq!(columns[1]["differences"], json!(["950.00 to 1025.00, against 9.50 to 10.25"]));
}

#[test]
fn a_hold_names_all_that_its_approval_lets_through_and_no_other_file() {
    let lake = Lake::with(
        "name: t\ncolumns: [{name: k, type: int32}, {name: e, type: string}]\nkey: [k]\n\
         write: {mode: snapshot}\nassertions:\n\
         - {name: filled, check: SELECT count(e) > 0 FROM delivery}\n\
         - {name: two, check: SELECT count(*) > 1 FROM delivery}",
    );
    lake.load(
        "t",
        "a.csv",
        format!("k,e\n{}", String::from_iter((0..20).map(|k| format!("{k},a\n")))),
    );
    let log = lake.load("t", "b.csv", "k,e\n1,\n");
    assert!(log.contains("20 rows, and it fails the assertion filled and two;"), "{log}");
    lake.load("t", "c.csv", "k,e\n2,\n");
    let command = log.split('`').find(|it| it.starts_with("weir reject")).unwrap();
    lake.run(&Vec::from_iter(command.split(' ').skip(1)));
    lake.up();
    assert_eq!(lake.status("t")["held"][0]["file"], "c.csv");
}

#[test]
fn a_warning_lasts_until_the_partition_that_has_it_passes() {
    let lake = Lake::with(
        "name: t\ncolumns: [{name: p, type: int32}, {name: n, type: int32}]\npartition_by: [p]",
    );
    lake.apply(
        "name: g\nsql: SELECT p, sum(n) AS n FROM t GROUP BY p\npartition_by: [p]\n\
         rules: [{name: small, check: n < 100, else: warn}]",
    );
    for (rows, is_warned) in [("1,500\n2,5", true), ("2,1", true), ("1,-450", false)] {
        lake.load("t", "a.csv", format!("p,n\n{rows}\n"));
        assert_eq!(lake.run(&["alerts"]).contains("small"), is_warned, "{rows}");
    }
}
