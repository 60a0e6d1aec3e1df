//! Corrections through the command line. The model test covers how they combine.

mod approval;
mod deliveries;
mod dry_runs;
mod freshness;
mod holds;
mod overlaps;
mod purge;
mod rejects;
mod renumbering;
mod tables;

use crate::support::Lake;

/// A dataset `t` of (id, day, amount), partitioned by month, with some more settings.
fn lake(settings: &str) -> Lake {
    Lake::with(&definition(settings))
}

fn definition(settings: &str) -> String {
    format!(
        "name: t
columns:
  - {{name: id, type: int64}}
  - {{name: day, type: date, required: true}}
  - {{name: amount, type: int64}}
key: [id]
partition_by: [month(day)]
{settings}
"
    )
}

/// A file of rows that are each written as `id month amount`.
fn file(rows: &[&str]) -> String {
    let line = |row: &&str| match row.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [id, month, amount] => format!("{id},2026-{month:0>2}-01,{amount}\n"),
        _ => panic!("{row}"),
    };
    "id,day,amount\n".to_owned() + &rows.iter().map(line).collect::<String>()
}

/// The table's rows, in that same form.
fn rows(lake: &Lake) -> Vec<String> {
    lake.sql("SELECT concat_ws(' ', id, month, amount) FROM t ORDER BY id")
}

/// Gives a command, and lets the services carry it out.
#[track_caller]
fn correct(lake: &Lake, args: &[&str]) -> String {
    lake.run(args);
    lake.up()
}

/// The partitions whose files the newest version adds or removes.
fn touched(lake: &Lake) -> Vec<String> {
    let entry = lake
        .root()
        .join(format!("silver/default/t/schema_v=1/_delta_log/{:020}.json", version(lake)));
    let actions = std::fs::read_to_string(entry).unwrap();
    let month = |line: &str| {
        let action: serde_json::Value = serde_json::from_str(line).unwrap();
        Some(
            action.get("add").or(action.get("remove"))?["partitionValues"]["month"]
                .as_str()?
                .to_owned(),
        )
    };
    actions
        .lines()
        .filter_map(month)
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn version(lake: &Lake) -> u64 {
    lake.status("t")["version"].as_u64().unwrap()
}
