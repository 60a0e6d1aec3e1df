//! Gold, `weir sql`, rules and partitions give the same right values, or fail.

use crate::support::{Lake, Ledger};

const LINES: &str = "
name: shop.lines
columns:
  - {name: id, type: int64}
  - {name: qty, type: int32}
  - {name: cents, type: int32}
  - {name: big, type: int64}
  - {name: weight, type: float64}
  - {name: until, type: timestamp}
";

fn lines() -> Lake {
    let lake = Lake::with(LINES);
    let rows = "id,qty,cents,big,weight,until
1,30000,99900,9000000000000000000,150280.17,9999-12-31
2,1,0,9000000000000000000,NaN,2026-01-05";
    lake.load("shop.lines", "a.csv", rows);
    lake
}

#[test]
fn gold_publishes_no_wrapped_infinite_or_unreadable_value() {
    let lake = lines();
    let cases = [
        ("sum(qty * cents)", "overflows its integer type"),
        ("sum(big)", "sum() overflows int64"),
        ("max(weight / (id - 1))", "division by zero"),
        ("max(until) + INTERVAL '1 day'", "a value of x"),
    ];
    for (n, (value, _)) in cases.iter().enumerate() {
        lake.apply(&format!("name: shop.g{n}\nsql: SELECT {value} AS x FROM shop.lines"));
    }
    lake.apply(
        "name: shop.right
sql: |
  SELECT sum(qty::BIGINT * cents) AS total, 2.00 / 3 AS share, date_trunc('month', max(until)) AS last
  FROM shop.lines",
    );
    lake.up();
    for (n, (value, cause)) in cases.iter().enumerate() {
        let gold = &lake.status(&format!("shop.g{n}"))["gold"];
        assert_eq!(gold["rows"], 0, "{value}");
        assert!(gold["candidate"]["cause"].as_str().unwrap().contains(cause), "{gold}");
    }
    assert_eq!(lake.sql("SELECT * FROM shop.right"), ["2997000000,0.666667,9999-12-01T00:00:00Z"]);
}

#[test]
fn a_filter_on_a_float_finds_the_rows_that_its_condition_is_true_for() {
    let lake = lines();
    for (query, id) in [
        ("WHERE weight = 150280.17", "1"),
        ("WHERE weight > 200000", "2"),
        ("WHERE weight <> 150280.17", "2"),
        ("WHERE weight = 'NaN'::DOUBLE", "2"),
        ("WHERE weight IN (SELECT max(weight) FROM shop.lines)", "2"),
        ("ORDER BY weight DESC LIMIT 1", "2"),
    ] {
        assert_eq!(lake.sql(&format!("SELECT id FROM shop.lines {query}")), [id], "{query}");
    }
}

#[test]
fn values_partitions_rules_and_queries_agree_on_this_years_time_zones() {
    let lake = Lake::with(
        "name: shop.visits
source: {timezone: America/Vancouver}
columns:
  - {name: at, type: timestamp}
  - {name: hour, type: int32, expr: extract(hour FROM at)}
partition_by: [day(at)]",
    );
    let rows = "at\n2026-12-15 12:00:00\n2026-12-16T07:30:00Z\n";
    lake.load("shop.visits", "a.csv", rows);
    assert_eq!(lake.ledger("shop.visits"), Ledger::of(2, 0, 0));
    assert_eq!(
        lake.sql(
            "SELECT at, day, hour, at AT TIME ZONE 'America/Vancouver' FROM shop.visits ORDER BY 1"
        ),
        [
            "2026-12-15T19:00:00Z,15,12,2026-12-15T12:00:00",
            "2026-12-16T07:30:00Z,16,0,2026-12-16T00:30:00"
        ]
    );
    assert!(lake.run(&["doctor"]).contains("IANA release 20"));
}
