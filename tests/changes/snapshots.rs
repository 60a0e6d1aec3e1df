//! Snapshots that have dates, and what many of them take to store.

use std::fmt::Write;

use super::correct;
use crate::support::{Lake, is_full_size};

const STOCK: &str = r#"
name: t
columns:
  - {name: id, type: int64}
  - {name: qty, type: string}
  - {name: day, type: date, expr: "regexp_extract(_source, '[0-9]{4}-[0-9]{2}-[0-9]{2}', 0)"}
key: [id]
write: {mode: snapshot, order_by: day, history: true, min_share: 0}
"#;

fn history(lake: &Lake) -> Vec<String> {
    lake.sql("SELECT id, qty, _valid_from, _valid_to FROM t__history ORDER BY 1, 3")
}

#[test]
fn a_late_snapshot_goes_in_the_place_of_the_date_in_its_name() {
    let lake = Lake::with(STOCK);
    lake.load("t", "stock_2026-02-01.csv", "id,qty\n1,5\n2,7\n");
    lake.load("t", "stock_2026-01-01.csv", "id,qty\n1,5\n2,6\n3,1\n");
    assert_eq!(
        lake.sql("SELECT id, qty, day FROM t ORDER BY 1"),
        ["1,5,2026-02-01", "2,7,2026-02-01"]
    );
    let versions = [
        "1,5,2026-01-01,",
        "2,6,2026-01-01,2026-02-01",
        "2,7,2026-02-01,",
        "3,1,2026-01-01,2026-02-01",
    ];
    assert_eq!(history(&lake), versions);

    lake.load("t", "stock_2026-03-01.csv", "id,qty\n");
    assert_eq!(lake.sql("SELECT count(*) FROM t"), ["0"]);
    assert_eq!(history(&lake)[0], "1,5,2026-01-01,2026-03-01");
    correct(&lake, &["retract", "t", "--file", "stock_2026-03-01.csv"]);
    correct(&lake, &["retract", "t", "--file", "stock_2026-02-01.csv"]);
    assert_eq!(
        lake.sql("SELECT id, day, _source, _row FROM t WHERE id = 1"),
        ["1,2026-01-01,stock_2026-01-01.csv,1"]
    );
}

#[test]
fn a_row_that_snapshots_of_one_date_bring_back_has_a_version_each_time() {
    let lake = Lake::with(STOCK);
    for (n, qty) in [5, 6, 5, 6].into_iter().enumerate() {
        lake.load("t", &format!("{n}_2026-01-01.csv"), format!("id,qty\n1,{qty}\n"));
    }
    assert_eq!(history(&lake).len(), 4);
}

#[test]
fn a_date_in_a_column_must_be_one_for_the_whole_snapshot() {
    let (start, end) = (STOCK.find(", expr").unwrap(), STOCK.find("}\nkey").unwrap());
    let lake = Lake::with(&STOCK.replace(&STOCK[start..end], ""));
    lake.load("t", "b.csv", "id,qty,day\n1,2,2026-02-01\n");
    lake.load("t", "a.csv", "id,qty,day\n1,1,2026-01-01\n");
    lake.load("t", "mixed.csv", "id,qty,day\n1,3,2026-03-01\n2,3,2026-03-02\n");
    lake.load("t", "empty.csv", "id,qty,day\n");
    assert_eq!(lake.sql("SELECT qty FROM t"), ["2"]);
    let status = lake.run(&["status", "t"]);
    assert!(status.contains("both 2026-03-01 and 2026-03-02"), "{status}");
    assert!(status.contains("the date of this snapshot is not known"), "{status}");
}

#[test]
fn storage_follows_change_and_every_snapshot_can_return() {
    let (days, rows) = if is_full_size() { (30, 100_000) } else { (8, 3_000) };
    let definition = STOCK.replace(", history: true", "");
    let lake = Lake::with(&format!("{definition}retention: {{versions: 0s, grace: 0s}}"));
    // Each day changes another hundredth of the rows.
    let file = |day: u64| {
        (0..rows).fold(String::from("id,qty\n"), |mut text, id| {
            let is_changed = id * 37 % 100 < day;
            let qty = blake3::hash(format!("{id} {is_changed}").as_bytes()).to_hex();
            writeln!(text, "{id},q{}", &qty[..40]).unwrap();
            text
        })
    };
    let name = |day| format!("2026-01-{day:02}.csv");
    // The records of a commit take the same for any table, and would outweigh a small one.
    let stored_bytes = || {
        lake.run(&["gc"]);
        let objects = lake.objects("silver").into_iter();
        let data = objects.filter(|it| it.location.extension() != Some("json"));
        data.map(|it| it.size).sum::<u64>()
    };
    lake.load("t", &name(1), file(1));
    let table = stored_bytes();
    (2..=days).for_each(|day| _ = lake.load("t", &name(day), file(day)));
    let stored = stored_bytes();
    println!("{table} bytes for one snapshot, {stored} for {days}");
    assert!(stored <= 2 * table, "{stored} bytes for a table of {table}");

    let is_at = |day| {
        let of_day = format!("_source = '{}' AND _row = id + 1", name(day));
        let found = lake.sql(&format!("SELECT id, qty FROM t WHERE {of_day} ORDER BY 1"));
        found.iter().eq(file(day).lines().skip(1))
    };
    correct(&lake, &["retract", "t", "--file", &name(days - 1)]);
    assert!(is_at(days));
    correct(&lake, &["retract", "t", "--file", &name(days)]);
    assert!(is_at(days - 2) && stored_bytes() <= 2 * table);
    lake.run(&["audit", "--deep"]);
}
