//! `write.history`.

use super::{correct, example, version};
use crate::support::Lake;

const TIERS: &str = "
name: t
columns:
  - {name: id, type: int64}
  - {name: tier, type: string}
  - {name: at, type: int32}
key: [id]
write: {mode: upsert, order_by: at, delete_when: tier = 'gone', history: true}
";

fn load(lake: &Lake, name: &str, rows: &str) {
    lake.load("t", name, format!("id,tier,at\n{}\n", rows.replace(' ', "\n")));
}

fn history(lake: &Lake) -> String {
    lake.sql("SELECT id, tier, _valid_from, _valid_to FROM t__history ORDER BY 1, 3").join(" ")
}

#[test]
fn it_follows_late_files_retractions_rollbacks_and_backfills() {
    let lake = Lake::with(TIERS);
    load(&lake, "1.csv", "1,a,10 2,a,10");
    load(&lake, "2.csv", "1,a,20 1,c,40 2,gone,30");
    let (early, first) = (version(&lake), "1,a,10,40 1,c,40, 2,a,10,30");
    assert_eq!(history(&lake), first);
    load(&lake, "late.csv", "1,b,15");
    assert_eq!(history(&lake), "1,a,10,15 1,b,15,20 1,a,20,40 1,c,40, 2,a,10,30");
    correct(&lake, &["retract", "t", "--file", "2.csv"]);
    assert_eq!(history(&lake), "1,a,10,15 1,b,15, 2,a,10,");
    correct(&lake, &["rollback", "t", "--to", &early]);
    assert_eq!(history(&lake), first);
    lake.apply(&format!("{TIERS}rules: [{{name: no_c, check: tier <> 'c'}}]"));
    correct(&lake, &["backfill", "t"]);
    assert_eq!(history(&lake), "1,a,10, 2,a,10,30");
    lake.run(&["audit", "--deep"]);
}

#[test]
fn turning_it_on_fills_it_from_the_past_and_it_stays_on_while_gold_reads_it() {
    let without = TIERS.replace(", history: true", "");
    let lake = Lake::with(&without);
    load(&lake, "1.csv", "1,a,10");
    load(&lake, "2.csv", "1,b,20");
    lake.apply(TIERS);
    lake.up();
    assert_eq!(history(&lake), "1,a,10,20 1,b,20,");
    lake.apply(&without);
    lake.up();
    assert_eq!(history(&lake), "");

    lake.apply(TIERS);
    lake.apply("name: versions\nsql: SELECT count(*) AS n FROM t__history");
    lake.up();
    assert_eq!(lake.sql("SELECT n FROM versions"), ["2"]);
    lake.write("off.yaml", without);
    assert!(
        lake.refuse(&["apply", "off.yaml"]).contains("default.versions reads default.t__history")
    );
    lake.write("own.yaml", "name: t__history\nsql: SELECT id FROM t");
    assert!(lake.refuse(&["apply", "own.yaml"]).contains("that name is for a history"));
}

#[test]
fn it_follows_a_new_column_an_approval_and_a_new_schema_v() {
    let manual = format!("{TIERS}approval: manual\n");
    let lake = Lake::with(&manual);
    load(&lake, "1.csv", "1,a,10 1,b,20");
    correct(&lake, &["approve", "t"]);
    let wider = manual.replace("key:", "  - {name: note, type: string}\nkey:");
    lake.apply(&wider);
    lake.up();
    assert_eq!(lake.sql("DESCRIBE t__history").len(), 5);
    correct(&lake, &["approve", "t"]);
    assert_eq!(lake.sql("SELECT tier, note FROM t__history ORDER BY 1"), ["a,", "b,"]);

    lake.apply(&(wider.replace("int32", "int64") + "schema_v: 2"));
    correct(&lake, &["approve", "t"]);
    correct(&lake, &["promote", "t"]);
    assert!(lake.sql("DESCRIBE t__history").contains(&"_valid_to,int64".to_owned()));
    assert_eq!(history(&lake), "1,a,10,20 1,b,20,");
    correct(&lake, &["retire", "t", "--schema-v", "1"]);
    assert_eq!(history(&lake), "1,a,10,20 1,b,20,");
}

#[test]
fn without_order_by_a_version_lasts_from_one_delivery_to_the_next() {
    let lake = Lake::with(&TIERS.replace("order_by: at, ", ""));
    load(&lake, "1.csv", "1,a,0");
    load(&lake, "2.csv", "1,b,0");
    let query = "SELECT old._valid_from < old._valid_to, old._valid_to = new._valid_from, \
                 new._valid_from <= t._ingested_at, new._valid_to IS NULL \
                 FROM t__history old, t__history new, t WHERE old.tier = 'a' AND new.tier = 'b'";
    assert_eq!(lake.sql(query), ["true,true,true,true"]);
}

#[test]
fn the_retailer_sees_each_sale_in_the_segment_of_its_time() {
    let lake = Lake::new();
    let files =
        ["sales_by_segment", "order_lines", "orders", "customers", "takings", "receipts", "stores"];
    let files = files.map(|name| format!("{name}.yaml"));
    let files = Vec::from_iter(files.iter().map(String::as_str));
    files.iter().for_each(|name| lake.write(name, example(&format!("retailer/{name}"))));
    lake.run(&[&["apply"], &files[..]].concat());
    lake.put("shop.orders", "orders.jsonl", example("retailer/orders.jsonl"));
    lake.put("shop.receipts", "receipts.csv", example("retailer/receipts.csv"));
    lake.put("shop.stores", "stores.csv", example("retailer/stores.csv"));
    lake.load("shop.customers", "customers.csv", example("retailer/customers.csv"));
    assert_eq!(lake.sql("SELECT sum(amount) FROM shop.receipts"), ["203.40"]);
    let sales = || lake.sql("SELECT segment, amount FROM shop.sales_by_segment ORDER BY 1");
    assert_eq!(sales(), ["new,50.90", "regular,22.00", "trade,150.00"]);
    assert!(lake.sql("SELECT reason FROM shop.orders__rejects")[0].contains("lines[1].price"));

    lake.load("shop.customers", "late.csv", "customer_id,segment,changed_at\n1,trade,2026-02-01\n");
    assert_eq!(sales(), ["regular,22.00", "trade,200.90"]);
}
