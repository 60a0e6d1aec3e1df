//! Changes of columns and partitions that a table takes at its own address.

use std::fs;

use serde_json::json;

use crate::{
    model::steward,
    support::{Lake, Ledger, Rig},
};

const SALES: &str = "
name: sales
columns:
  - {name: id, type: int32}
  - {name: day, type: date}
  - {name: city, type: string}
  - {name: qty, type: int32, min: 0}
key: [id]
partition_by: [year(day)]
";

const FIRST: &str =
    "id,day,city,qty\n1,2025-12-31,Oslo,5\n2,2026-01-01,Bern,6\n3,2026-01-02,Bern,-1\n";

fn sales() -> Lake {
    let lake = Lake::with(SALES);
    lake.load("sales", "first.csv", FIRST);
    lake
}

fn renamed(definition: &str) -> String {
    definition.replace("name: qty,", "name: units, renamed_from: qty,")
}

#[test]
fn a_wider_key_still_matches_and_the_table_keeps_its_address_and_its_old_versions() {
    let lake = sales();
    let address = lake.status("sales")["table_uri"].clone();
    let said = lake.apply(&SALES.replace("id, type: int32", "id, type: int64"));
    assert!(said.contains("write 2 rows again (2 files,"), "{said}");
    assert_eq!(lake.status("sales")["altering"], true);
    lake.load(
        "sales",
        "more.csv",
        "id,day,city,qty\n1,2025-12-31,Oslo,5\n5000000000,2026-01-01,Bern,1\n",
    );
    assert_eq!(lake.sql("SELECT id FROM sales ORDER BY 1"), ["1", "2", "5000000000"]);
    assert_eq!(lake.ledger("sales"), Ledger::of(3, 1, 1));
    assert_eq!(lake.status("sales")["table_uri"], address);
    let old = lake.json(&[
        "sql",
        "SELECT arrow_typeof(id) AS t, count(*) AS n FROM sales GROUP BY 1",
        "--version",
        "1",
    ]);
    assert_eq!(old, json!([{"t": "Int32", "n": 2}]));
    lake.run(&["audit", "--deep"]);
}

#[test]
fn fixes_deletes_rejects_and_old_files_follow_a_rename() {
    let lake = sales();
    lake.load("sales", "second.csv", "id,day,city,qty\n4,2026-01-03,Riga,x\n");
    let fix = |file: &str, from: &str, to: &str| {
        let export = lake.run(&["quarantine", "export", "sales", "--file", file]);
        fs::write(lake.scratch().join("fixed.csv"), export.replace(from, to)).unwrap();
        lake.run(&["quarantine", "fix", "sales", "fixed.csv"]);
        lake.up();
    };
    fix("second.csv", ",x,", ",-4,");
    lake.run(&["delete", "sales", "--where", "qty = 6"]);
    lake.apply(&renamed(SALES));
    lake.up();
    fix("first.csv", ",'-1,", ",7,");
    fix("second.csv", ",'-4,", ",4,");
    let (rows, all) =
        (|| lake.sql("SELECT id, units FROM sales ORDER BY 1"), ["1,5", "3,7", "4,4"]);
    assert_eq!(rows(), all);

    lake.apply(&SALES.replace("name: qty,", "name: units,"));
    lake.run(&["backfill", "sales"]);
    lake.up();
    assert_eq!(rows(), all);
    lake.run(&["rebuild", "sales"]);
    assert_eq!(rows(), all);
    lake.run(&["rollback", "sales", "--to", "1"]);
    lake.up();
    assert_eq!(rows(), ["1,5", "2,6"]);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_drop_needs_a_flag_and_a_column_of_that_name_begins_empty() {
    let lake = sales();
    lake.write("typo.yaml", SALES.replace("name: city,", "name: town, renamed_from: cty,"));
    let refusal = lake.refuse(&["apply", "typo.yaml"]);
    assert!(
        refusal.contains("drop column city of default.sales") && refusal.contains("--allow-drop")
    );
    assert_eq!(
        lake.json(&["apply", "typo.yaml", "--dry-run"])[0]["drops"],
        json!(["drop column city"])
    );

    lake.write("less.yaml", SALES.replace("  - {name: city, type: string}\n", ""));
    lake.run(&["apply", "less.yaml", "--allow-drop"]);
    lake.apply(SALES);
    lake.up();
    assert_eq!(lake.sql("SELECT count(*), count(city) FROM sales"), ["2,0"]);
}

#[test]
fn other_partitions_are_taken_unless_they_are_too_many() {
    let lake = sales();
    lake.write("many.yaml", SALES.replace("[year(day)]", "[id]\nlimits: {partitions: 1}"));
    assert!(lake.refuse(&["apply", "many.yaml"]).contains("more than 1 partitions"));
    lake.apply(&SALES.replace("[year(day)]", "[city, month(day)]"));
    lake.up();
    assert_eq!(lake.sql("SELECT id, city, month FROM sales ORDER BY 1"), ["1,Oslo,12", "2,Bern,1"]);
    assert!(lake.keys("silver").iter().any(|key| key.contains("/city=Oslo/month=12/")));
}

#[test]
fn gold_follows_a_wider_type_and_takes_any_change_of_its_own_columns() {
    let lake = sales();
    let gold = "name: totals\nsql: SELECT city, max(qty) AS most FROM sales GROUP BY city";
    lake.apply(gold);
    lake.apply("name: top\nsql: SELECT max(most) AS most FROM totals");
    lake.up();
    let wide = SALES.replace("int32, min", "'decimal(12,2)', min");
    assert!(lake.apply(&wide).contains("default.top: changed"));
    assert!(!lake.up().contains("query_failed"));
    assert_eq!(lake.sql("SELECT most FROM top"), ["6.00"]);

    lake.write("renamed.yaml", renamed(&wide));
    assert!(lake.refuse(&["apply", "renamed.yaml"]).contains("this would break default.totals"));
    let before = lake.status("totals")["version"].to_string();
    lake.write("gold.yaml", "name: totals\nsql: SELECT year, concat(max(units)) AS most FROM sales GROUP BY 1\npartition_by: [year]");
    lake.run(&["apply", "renamed.yaml", "gold.yaml"]);
    assert!(!lake.up().contains("query_failed"));
    assert_eq!(lake.sql("SELECT * FROM totals ORDER BY 1"), ["2025,5.00", "2026,6.00"]);
    assert!(lake.status("totals")["table_uri"].as_str().unwrap().ends_with("schema_v=1"));

    lake.run(&["rollback", "totals", "--to", &before]);
    lake.up();
    assert_eq!(lake.sql("SELECT * FROM totals ORDER BY 1"), ["Bern,6.00", "Oslo,5.00"]);
    lake.run(&["resume", "totals"]);
    lake.up();
    assert_eq!(lake.sql("SELECT min(year) FROM totals"), ["2025"]);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_held_gold_run_with_other_columns_is_compared_and_approved() {
    let lake = sales();
    lake.apply("name: g\napproval: manual\nsql: SELECT id, city FROM sales");
    let approve = || (lake.up(), lake.run(&["approve", "g"]), lake.up());
    approve();
    lake.apply("name: g\napproval: manual\nsql: SELECT id * 1.5 AS id, qty FROM sales");
    approve();
    assert_eq!(lake.sql("SELECT * FROM g ORDER BY 1"), ["1,Oslo", "2,Bern"]);
    assert_eq!(lake.json(&["diff", "g"])["rows_added"], 2);
    approve();
    assert_eq!(lake.sql("SELECT * FROM g ORDER BY 1"), ["1.5,5", "3.0,6"]);
}

#[test]
fn a_file_that_was_held_before_a_change_is_loaded_after_it() {
    let manual = format!("{SALES}approval: manual\n");
    let lake = Lake::with(&manual);
    lake.load("sales", "first.csv", FIRST);
    lake.apply(&renamed(&manual));
    lake.run(&["approve", "sales", "--definition"]);
    lake.up();
    assert_eq!(lake.sql("SELECT sum(qty) FROM sales__held"), ["11"]);
    lake.run(&["approve", "sales"]);
    lake.up();
    assert_eq!(lake.sql("SELECT sum(units) FROM sales"), ["11"]);
}

async fn rewrite_while_publishing(rig: &Rig) {
    let publish = async {
        while rig.latest().await.commit.operation != "alter" {
            rig.step(&["publisher"]).await;
            tokio::task::yield_now().await;
        }
    };
    tokio::join!(Box::pin(rig.step(&["compactor"])), Box::pin(publish));
    rig.settle().await;
}

#[tokio::test]
async fn loads_go_on_during_a_rewrite_until_one_needs_the_new_columns() {
    let mut rig = Rig::with(SALES).await;
    rig.shrink(1_000_000);
    rig.load(FIRST).await;
    let text = renamed(SALES)
        .replace("id, type: int32", "id, type: int64")
        .replace("  - {name: city, type: string}\n", "")
        .replace("year(day)", "month(day)");
    rig.apply(&text).await;
    for rows in ["1,2025-12-31,5\n9,2026-01-01,1", "5000000000,2026-01-01,1", "8,2026-01-01,1"] {
        rig.land(format!("id,day,units\n{rows}\n")).await;
        rig.run(&["ingestor", "validator", "quarantine"]).await;
    }
    rewrite_while_publishing(&rig).await;

    let mut versions = Vec::new();
    for version in 1..=4 {
        let read = rig.delta().await.log.version(version).await.unwrap();
        let has_units = read.metadata.schema().unwrap().index_of("units").is_ok();
        let rows = rig.rows_at(version).await.unwrap();
        versions.push(format!("{} {rows} {has_units}", read.commit.operation));
    }
    assert_eq!(versions, ["load 2 false", "load 3 false", "alter 3 true", "load 5 true"]);
    let rows = rig.latest().await.commit.note.totals.rows;
    assert_eq!((rows.quarantined, rows.condemned), (1, 1));
}

#[tokio::test]
async fn a_partial_change_keeps_its_values_while_a_column_is_being_dropped() {
    let text = format!("{SALES}write: {{mode: upsert, keep_missing: true}}");
    let mut rig = Rig::with(&text).await;
    rig.shrink(1_000_000);
    rig.load(FIRST).await;
    let text = text.replace("  - {name: city, type: string}\n", "");
    rig.apply(&text.replace("year(day)", "month(day)")).await;
    rig.land("id,day\n2,2026-02-02\n").await;
    rig.run(&["ingestor", "validator", "quarantine"]).await;
    rewrite_while_publishing(&rig).await;

    let newest = &rig.latest().await.commit;
    assert_eq!(newest.operation, "alter", "the load did not go ahead of the rewrite");
    #[derive(serde::Deserialize)]
    struct Sale {
        id: i32,
        day: String,
        qty: i32,
    }
    let rows: Vec<Sale> = steward::table(&rig.commands, &rig.name).await;
    let mut rows = Vec::from_iter(rows.iter().map(|it| (it.id, &*it.day, it.qty)));
    rows.sort_unstable();
    assert_eq!(rows, [(1, "2025-12-31", 5), (2, "2026-02-02", 6)]);
}

#[test]
fn rejects_histories_and_gold_go_by_the_new_name_after_a_rename() {
    let sales = format!("{SALES}write: {{mode: upsert, history: true}}\n");
    let lake = Lake::with(&sales);
    lake.apply("name: copy\nsql: SELECT * FROM sales");
    lake.apply("name: second\nsql: SELECT * FROM copy");
    lake.load("sales", "first.csv", FIRST);
    let said = lake.apply(&renamed(&sales));
    assert_eq!(said.matches("rename column qty to units").count(), 4, "{said}");
    assert!(!said.contains("drop") && !said.contains("SELECT"), "{said}");
    assert_eq!(lake.apply(&renamed(&sales)).matches("unchanged").count(), 2);
    lake.load("sales", "second.csv", "id,day,city,units\n4,2026-01-02,Bern,-2\n");
    let groups = &lake.json(&["quarantine", "list", "sales"])["groups"];
    assert_eq!((&groups[0]["column"], &groups[0]["rows"]), (&json!("units"), &json!(2)));
    assert_eq!(lake.sql("SELECT sum(units) FROM second"), ["11"]);
}

#[test]
fn undeclared_fields_get_columns_by_themselves_and_the_older_file_keeps_them() {
    let lake = sales();
    lake.load("sales", "a.csv", "id,qty,Coupon Code,size\n4,1,007,\n");
    let growing = format!("{SALES}new_columns: add\n");
    lake.apply(&growing);
    lake.load("sales", "b.jsonl", r#"{"id":5,"size":{"w":1},"Coupon Code":"a\"b"}"#);
    assert!(lake.apply(&growing).contains("unchanged"));
    lake.load("sales", "c.csv", "id,qty,Coupon Code,size\n4,1,007,\n6,2,x,L\n");
    let rows =
        || lake.sql("SELECT id, coupon_code, size, _rescued FROM sales WHERE id > 1 ORDER BY 1");
    let all = ["2,,,", "4,007,,", r#"5,"a""b","{""w"":1}","#, "6,x,L,"];
    assert_eq!((rows(), lake.ledger("sales").condemned), (all.map(String::from).into(), 1));
    assert!(lake.run(&["history", "sales"]).contains("add column size (string) from _rescued"));
    lake.run(&["rebuild", "sales"]);
    assert_eq!(rows(), all);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn drift_prints_an_edit_that_takes_in_what_is_rescued_and_rejected() {
    let lake = sales();
    assert!(lake.run(&["drift", "sales"]).contains("No field or number"));
    let rows =
        "4,2026-01-01,Riga,2.5,1.10\n5,2026-01-01,Riga,1,12.25\n5000000000,2026-01-01,Nice,1,3.00";
    lake.load("sales", "new.csv", format!("id,day,town,qty,Unit Price\n{rows}\n"));
    let printed = lake.run(&["drift", "sales"]);
    let columns = Vec::from_iter(printed.lines().filter(|line| line.starts_with("  -")));
    let expected = [
        r#"  - {name: unit_price, type: "decimal(18,2)"}"#,
        "  - {name: town, type: string, renamed_from: city}",
        "  - {name: id, type: int64}",
        r#"  - {name: qty, type: "decimal(11,1)"}"#,
    ];
    assert_eq!(columns, expected);
    let rest = "  - {name: day, type: date}\nkey: [id]\npartition_by: [year(day)]";
    lake.apply(&format!("name: sales\ncolumns:\n{printed}{rest}"));
    lake.run(&["backfill", "sales"]);
    lake.up();
    assert_eq!(
        lake.sql("SELECT count(town), sum(unit_price), count(_rescued) FROM sales"),
        ["6,16.35,0"]
    );
}

#[test]
fn a_history_takes_a_rename_once_that_is_approved() {
    let manual = format!("{SALES}approval: manual\nwrite: {{mode: upsert, history: true}}\n");
    let lake = Lake::with(&manual);
    lake.load("sales", "first.csv", FIRST);
    lake.run(&["approve", "sales"]);
    (0..2).for_each(|_| assert!(lake.apply(&renamed(&manual)).contains("waits")));
    lake.up();
    assert_eq!(lake.sql("SELECT sum(qty) FROM sales__history"), ["11"]);
    lake.run(&["approve", "sales", "--definition"]);
    lake.up();
    assert_eq!(lake.sql("SELECT sum(units) FROM sales__history"), ["11"]);
}

#[test]
fn a_column_cannot_take_a_name_that_files_have_had_for_other_values() {
    let lake = sales();
    lake.load("sales", "both.csv", "id,city,town\n7,Oslo,Lyn\n");
    lake.write("town.yaml", SALES.replace("name: city,", "name: town, renamed_from: city,"));
    assert!(lake.refuse(&["apply", "town.yaml"]).contains("files have had both city and town"));

    let less = SALES.replace("  - {name: city, type: string}\n", "");
    lake.write("less.yaml", &less);
    lake.run(&["apply", "less.yaml", "--allow-drop"]);
    lake.write("taken.yaml", less.replace("name: qty,", "name: city, renamed_from: qty,"));
    assert!(lake.refuse(&["apply", "taken.yaml"]).contains("a column that was dropped"));
}

#[test]
fn an_export_from_before_a_rename_still_fixes_its_rows() {
    let lake = sales();
    lake.write("fixed.csv", lake.run(&["quarantine", "export", "sales"]).replace(",'-1,", ",7,"));
    lake.apply(&renamed(SALES));
    lake.up();
    lake.run(&["quarantine", "fix", "sales", "fixed.csv"]);
    lake.up();
    assert_eq!(lake.sql("SELECT units FROM sales WHERE id = 3"), ["7"]);
}

#[test]
fn gold_follows_a_source_that_is_rolled_back_to_a_narrower_type() {
    let lake = sales();
    lake.apply("name: copy\nsql: SELECT * FROM sales");
    lake.apply("name: top\nsql: SELECT max(qty) AS most FROM copy");
    lake.up();
    let before = lake.status("copy")["version"].to_string();
    lake.apply(&SALES.replace("int32, min", "int64, min"));
    lake.load("sales", "wrong.csv", "id,qty\n9,100\n");
    assert_eq!(lake.sql("SELECT most FROM top"), ["100"]);
    lake.run(&["rollback", "copy", "--to", &before]);
    lake.up();
    assert_eq!(lake.sql("SELECT most FROM top"), ["6"]);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn drift_guesses_no_rename_among_several_and_kept_values_rule_out_new_columns() {
    let lake = sales();
    lake.load("sales", "new.csv", "id,day,town,zip,qty\n4,2026-01-01,Lyon,01234,1\n");
    assert!(!lake.run(&["drift", "sales"]).contains("renamed_from"));
    lake.write(
        "kept.yaml",
        format!("{SALES}new_columns: add\nwrite: {{mode: upsert, keep_missing: true}}"),
    );
    assert!(lake.refuse(&["apply", "kept.yaml"]).contains("cannot keep its value"));
}
