//! Constraints, SQL, what is kept of a reject, and dry runs.

use std::collections::BTreeMap;

use super::{Loaded, STOCK, definition, input, read, with_column};
use crate::{Original, Reader, check, originals};

#[test]
fn a_reject_has_every_reason_its_text_and_its_readable_values() {
    let dataset = "columns:
  - {name: id, type: int64, required: true, min: 1}
  - {name: code, type: string, allowed: [AB, CD], pattern: '[A-Z]+'}
  - {name: qty, type: int32, required: true, max: 9}
rules: [{name: has_qty, check: qty IS NOT NULL}, {name: even, check: id % 2 = 0}]";
    let loaded = read(dataset, "qty,code,id\n9,AB,2\nx,\"a\"\"\",-1\n10,,\n")
        .is(&["2|AB|9"], &["3 not_number min allowed pattern even", "4 required max"]);
    assert_eq!(loaded.rejected, ["-1|a\"|~", "~|~|10"]);
    let cells = [("id", "-1"), ("code", "a\""), ("qty", "x")];
    let cells: BTreeMap<_, _> = cells.map(|(name, text)| (name.into(), text.into())).into();
    let reject = &loaded.rejects[0];
    assert_eq!(reject.original, Original { row: 2, line: 3, text: "x,\"a\"\"\",-1".into(), cells });
    assert_eq!(reject.reasons[1].column.as_deref(), Some("id"));
    assert_eq!(reject.reasons[1].message, "\"-1\" is not at least 1");
}

#[test]
fn bounds_and_lists_compare_by_value() {
    read(&with_column("type: float64, min: 0"), "id,v\n1,-0.0\n2,NaN\n3,\n")
        .is(&["1|-0.0", "3|~"], &["3 min"]);
    read(&with_column("type: 'decimal(9,2)', allowed: [1.5, 2]"), "id,v\n1,1.50\n2,3\n3,\n")
        .is(&["1|1.50", "3|~"], &["3 allowed"]);
    read(&with_column("type: timestamp, max: 2026-01-01"), "id,v\n1,2026-01-01T00:30Z\n")
        .is(&[], &["2 max"]);
}

#[test]
fn sql_that_fails_on_a_row_costs_that_row() {
    let dataset = "columns:
  - {name: id, type: int64}
  - {name: item, type: string, expr: upper(item), allowed: [A]}
  - {name: share, type: int64, required: true, expr: 6 / id}
rules:
  - {name: divides, check: 1 / (id - 2) < 5}
  - {name: small, check: id < 3, else: warn}";
    let loaded = read(dataset, "id,item\n1,a\n0,a\n2,a\n3,a\n4,b\nx,a\n")
        .is(&["1|A|6", "3|A|2"], &["3 expr", "4 divides", "6 allowed", "7 not_number"]);
    assert_eq!(loaded.warnings, [("small".to_owned(), 1)]);
}

#[test]
fn derived_partitions_are_in_the_datasets_zone() {
    let dataset =
        format!("{}\npartition_by: [year(v), month(v), day(v)]", with_column("type: timestamp"));
    let text = "id,v\n1,2025-12-31T23:30:00Z\n2,\n";
    read(&dataset, text).is(&["1|2025-12-31T23:30:00Z|2025|12|31", "2|~|~|~|~"], &[]);
    read(&format!("source: {{timezone: Europe/Paris}}\n{dataset}"), text)
        .is(&["1|2025-12-31T23:30:00Z|2026|1|1", "2|~|~|~|~"], &[]);
}

#[test]
fn chosen_rows_read_as_they_do_in_the_whole_file() {
    let text = format!("id,v\n{}9001,\"a\nb\"\n9002,13/04/2026\n", "1,03/04/2026\n".repeat(9000));
    let dataset = definition(&with_column("type: date"));
    let reader = Reader::open(input(&text), dataset.clone()).unwrap();
    let loaded = Loaded::from(reader.only([0, 2, 9001, 20_000].into())).unwrap();
    assert_eq!(loaded.is(&["1|2026-04-03"], &["9002 not_date"]).numbers, [2]);

    let found = originals(input(&text), dataset, [1, 9002].into()).unwrap().map(Result::unwrap);
    let found: Vec<_> = found.map(|original| (original.line, original.text)).collect();
    assert_eq!(found, [(2, "1,03/04/2026".to_owned()), (9004, "9002,13/04/2026".to_owned())]);
}

#[test]
fn a_dry_run_counts_by_rule_and_column() {
    let text = format!("id,qty\n,1\n{}{}", "1,x\n".repeat(4), "1,1\n".repeat(95));
    let report = check(definition(STOCK), input(&text)).unwrap();
    assert_eq!((report.accepted, report.rejected, report.passes()), (95, 5, true));
    let counts =
        report.reasons.iter().map(|c| (&*c.rule, c.column.as_deref(), c.rows, c.examples.len()));
    assert!(counts.eq([("not_number", Some("qty"), 4, 3), ("required", Some("id"), 1, 1)]));
    assert_eq!(report.reasons[1].examples[0].text, ",1");

    assert!(check(definition(STOCK), input(text + ",2\n")).unwrap().above_alert_share);
    let refused = check(definition(STOCK), input("item,qty\na,1\n")).unwrap();
    assert_eq!(
        (refused.passes(), refused.refusal.unwrap().code.as_str()),
        (false, "missing_column")
    );
}
