//! Only new data makes a table fresh.

use super::{correct, definition, file, lake};
use crate::support::Lake;

fn updated_at(lake: &Lake, name: &str) -> chrono::DateTime<chrono::Utc> {
    serde_json::from_value(lake.status(name)["freshness"]["updated_at"].take()).unwrap()
}

#[test]
fn no_correction_makes_a_table_or_its_gold_fresh() {
    let lake = lake("");
    lake.apply("name: g\nsql: SELECT sum(amount) AS total FROM t");
    lake.put("t", "b.csv", file(&["4 1 40"]));
    lake.load("t", "a.csv", file(&["1 1 10", "2 1 x", "3 1 30"]));
    let both = || ["t", "g"].map(|name| updated_at(&lake, name));
    let (loaded, version) = (both(), lake.status("t")["version"].to_string());

    lake.write("edited.csv", lake.run(&["quarantine", "export", "t"]).replace(",x,", ",20,"));
    lake.write("c.csv", file(&["4 1 41"]));
    lake.apply(&definition("rules: [{name: small, check: amount <> 30}]"));
    for command in [
        &["delete", "t", "--where", "id = 1"][..],
        &["quarantine", "fix", "t", "edited.csv"],
        &["backfill", "t"],
        &["retract", "t", "--file", "b.csv", "--replace-with", "c.csv"],
        &["retract", "t", "--file", "c.csv"],
        &["rollback", "t", "--to", &version],
        &["refresh", "g"],
    ] {
        let before = lake.status("g")["version"].take();
        correct(&lake, command);
        assert_ne!(lake.status("g")["version"], before, "{command:?}");
        assert_eq!(both(), loaded, "{command:?}");
    }

    lake.apply(&definition("schema_v: 2"));
    correct(&lake, &["promote", "t"]);
    let [silver, gold] = both();
    assert!(silver <= loaded[0] && gold == loaded[1] && lake.status("t")["schema_v"] == 2);

    lake.load("t", "d.csv", file(&["5 1 50"]));
    assert!(both().iter().zip(loaded).all(|(now, then)| *now > then));
}

#[test]
fn new_bytes_under_an_old_name_are_new_data() {
    let lake = lake("write: {same_name: replace}");
    lake.load("t", "a.csv", file(&["1 1 10"]));
    let first = updated_at(&lake, "t");
    lake.load("t", "a.csv", file(&["1 1 11"]));
    assert!(updated_at(&lake, "t") > first);
}
