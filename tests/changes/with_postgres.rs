//! PostgreSQL's own stream of changes, written as each tool would write it, and shuffled.

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use weir_testkit::Postgres;

use crate::support::Lake;

/// Its notes are long enough to be stored apart, so that an update which leaves them has none.
const TABLE: &str = "
CREATE TABLE t (id int PRIMARY KEY, name text, credit numeric(9,2), notes text);
ALTER TABLE t ALTER notes SET STORAGE EXTERNAL;
INSERT INTO t SELECT n, 'first', n, repeat(n || ' ', 1500) FROM generate_series(1, 20) n";

const WORK: &str = r#"
DO $$ DECLARE one int; other int; BEGIN
  PERFORM setseed(0.5);
  FOR step IN 1..600 LOOP
    one := random(1, 40); other := random(1, 40);
    CASE random(1, 7)
      WHEN 1, 2 THEN INSERT INTO t VALUES (one, E'it''s, "new"\n', 0, repeat(step || ' ', 1500))
                     ON CONFLICT DO NOTHING;
      WHEN 3 THEN UPDATE t SET credit = credit + step / 100.0 WHERE id BETWEEN one AND one + 2;
      WHEN 4 THEN UPDATE t SET name = CASE WHEN step % 2 = 0 THEN 'né ' || step END WHERE id = one;
      WHEN 5 THEN UPDATE t SET notes = CASE WHEN step % 2 = 0 THEN 'short' END WHERE id = one;
      WHEN 6 THEN DELETE FROM t WHERE id = one;
      ELSE UPDATE t SET id = other, notes = 'moved'
           WHERE id = one AND other NOT IN (SELECT id FROM t);
    END CASE;
    IF step % 23 = 0 THEN ROLLBACK; ELSIF step % 3 = 0 THEN COMMIT; END IF;
  END LOOP;
END $$"#;

const ROWS: &str =
    "SELECT json_agg(t ORDER BY id) FROM (SELECT id, name, credit::text, notes FROM t) t";

const CHANGES: &str = r"
SELECT json_agg(json_build_object(
  'lsn', lsn - '0/0',
  'op', substring(data FROM ': (.)'),
  'fields', (SELECT json_agg(field)
             FROM regexp_matches(data, $$(\w+)\[\w+\]:('(?:[^']|'')*'|[^ ']+)$$, 'g') field)))
FROM pg_logical_slot_get_changes('weir', NULL, NULL) WHERE data LIKE 'table %'";

const UNAVAILABLE: &str = "__debezium_unavailable_value";

#[derive(Deserialize)]
struct Decoded {
    lsn: u64,
    op: char,
    fields: Vec<(String, String)>,
}

/// A change's place in the log, its kind and its row.
type Change = (u64, char, Value);

/// A change of key is a delete and an insert.
fn changes(Decoded { lsn, op, fields }: Decoded) -> Vec<Change> {
    let row = |fields: &[(String, String)]| {
        let value = |text: &str| match text {
            "null" => Value::Null,
            "unchanged-toast-datum" => UNAVAILABLE.into(),
            _ if text.starts_with('\'') => text[1..text.len() - 1].replace("''", "'").into(),
            _ => text.into(),
        };
        Value::Object(Map::from_iter(fields.iter().map(|(name, text)| (name.clone(), value(text)))))
    };
    match fields.len() {
        5 => vec![(lsn, 'D', row(&fields[..1])), (lsn, 'I', row(&fields[1..]))],
        _ => vec![(lsn, op, row(&fields))],
    }
}

fn debezium(first: &[Value], changes: &[Change], random: &mut StdRng) -> Vec<String> {
    let event = |op: &str, lsn: u64, row: &Value| {
        let image = if op == "d" { "before" } else { "after" };
        json!({"op": op, image: row, "source": {"lsn": lsn, "ts_ms": 1}}).to_string() + "\n"
    };
    let op = |op| ["c", "u", "d"]["IUD".find(op).unwrap()];
    let mut events = Vec::from_iter(first.iter().map(|row| event("r", changes[9].0, row)));
    events.extend(changes.iter().map(|(lsn, kind, row)| event(op(*kind), *lsn, row)));
    // After a restart, a connector sends some again.
    events.extend_from_within(100..150);
    events.shuffle(random);
    events.chunks(60).map(<[String]>::concat).collect()
}

fn dms<'a>(rows: impl Iterator<Item = (Option<char>, &'a Value)>) -> String {
    let mut file = csv::Writer::from_writer(Vec::new());
    for (op, row) in rows {
        let cells = ["id", "name", "credit"].map(|name| match &row[name] {
            Value::Number(number) => number.to_string(),
            other => other.as_str().unwrap_or_default().to_owned(),
        });
        file.write_record(op.map(String::from).into_iter().chain(cells)).unwrap();
    }
    String::from_utf8(file.into_inner().unwrap()).unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn its_changes_in_shuffled_files_end_equal_to_its_table() {
    let postgres = Postgres::start();
    let rows = || serde_json::from_str::<Vec<Value>>(&postgres.sql(ROWS)).unwrap();
    postgres.sql(TABLE);
    postgres.sql("SELECT pg_create_logical_replication_slot('weir', 'test_decoding')");
    let first = rows();
    postgres.sql(WORK);
    let decoded: Vec<Decoded> = serde_json::from_str(&postgres.sql(CHANGES)).unwrap();
    let changes = Vec::from_iter(decoded.into_iter().flat_map(changes));
    assert!(changes.iter().filter(|(.., row)| row["notes"] == UNAVAILABLE).count() > 50);

    let (lake, mut random) = (Lake::new(), StdRng::seed_from_u64(1));
    for (feed, more) in [("debezium", "{name: notes, type: string}"), ("dms", "")] {
        lake.apply(&format!(
            "name: {feed}\nsource: {{changes: {feed}}}\nkey: [id]\nwrite: {{history: true}}
columns: [{{name: id, type: int32}}, {{name: name, type: string}},
  {{name: credit, type: 'decimal(9,2)'}}, {more}]"
        ));
    }
    let full_load = dms(first.iter().map(|row| (None, row)));
    let mut files = vec![("dms", "LOAD00000001.csv".to_owned(), full_load)];
    for (n, some) in changes.chunks(60).enumerate() {
        let rows = some.iter().map(|(_, op, row)| (Some(*op), row));
        files.push(("dms", format!("20260302-0900{n:02}000.csv"), dms(rows)));
    }
    let events = debezium(&first, &changes, &mut random).into_iter().enumerate();
    files.extend(events.map(|(n, text)| ("debezium", format!("{n}.json"), text)));
    files.shuffle(&mut random);
    for together in files.chunks(3) {
        together.iter().for_each(|(dataset, name, text)| lake.put(dataset, name, text));
        lake.up();
    }

    let mut expected = rows();
    for (feed, notes) in [("debezium", ", notes"), ("dms", "")] {
        for table in [feed.to_owned(), format!("{feed}__history WHERE _valid_to IS NULL")] {
            let query =
                format!("SELECT id, name, credit::text AS credit{notes} FROM {table} ORDER BY id");
            assert_eq!(lake.json(&["sql", &query]), json!(expected), "{table}");
        }
        assert_eq!(lake.ledger(feed).quarantined, 0);
        expected.iter_mut().for_each(|row| _ = row.as_object_mut().unwrap().remove("notes"));
    }
}
