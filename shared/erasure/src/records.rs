//! Takes what is left of erased rows out of logs, manifests and decisions. No number is freed.

use std::collections::BTreeSet;

use serde_json::Value;
use weir_commit::files_of;
use weir_journal::{Action, Decision, RowSet, Rows, TableEntry, delete_condition};
use weir_ledger::{Dataset, Datasets};
use weir_reader::Sought;
use weir_store::{
    CONCURRENT_REQUESTS, Error, Path, Result, each,
    keys::{InTable, TableKeys},
};
use weir_table::Stats;

use crate::{bronze, condition, replay, target::Target};

/// The fields of a record that may quote a row.
pub(crate) const QUOTING: [&str; 5] = ["message", "cause", "reason", "rescued", "condition"];

/// Takes the bounds of each file that `table` had lost by version `oldest` out of its records.
pub(crate) async fn redact_table(
    dataset: &Dataset,
    table: TableEntry,
    oldest: u64,
    sought: &Sought,
) -> Result<()> {
    let (delta, store) = (dataset.delta(table), dataset.store());
    let (log, keys) = (&delta.log, delta.log.keys());
    let version = log.version(oldest).await?;
    let parts = files_of(store, log, &version).await?.into_iter().map(|part| part.key.to_string());
    let live = BTreeSet::from_iter(parts.chain(version.files.values().map(|it| it.path.clone())));
    let (mut records, mut checkpoints) = (Vec::new(), Vec::new());
    for object in store.list(keys.root()).await? {
        match keys.parse(&object.location) {
            Some(InTable::Commit(version)) if version <= oldest => records.push(object.location),
            Some(InTable::Manifest(run)) if run.read_version < oldest => {
                records.push(object.location)
            }
            Some(InTable::Checkpoint(version)) if version <= oldest => {
                checkpoints.push(object.location)
            }
            _ => {}
        }
    }
    // The hint before the checkpoints, and those before the log: at no moment is one of them wrong.
    if !checkpoints.is_empty() {
        store.delete(vec![keys.last_checkpoint()]).await?;
        store.delete(checkpoints).await?;
    }
    redact(dataset, &records, &live, sought).await?;
    log.rewrite_checkpoint(oldest).await?;
    log.rewrite_checkpoint(delta.latest().await?.version).await
}

/// Takes out the bounds that were recorded before a column was `personal`, in every dataset.
pub(crate) async fn redact_personal(datasets: &Datasets) -> Result<()> {
    for name in datasets.all_names().await? {
        let (dataset, nobody) = (datasets.get(&name), Sought::default());
        let journal = &dataset.journal;
        for table in Vec::from_iter(journal.catalog().await?.live()) {
            let newest = dataset.delta(table).latest().await?;
            let first = journal.definition(table.first_definition).await?;
            let now = journal.definition(newest.commit.note.definition).await?;
            if !now.personal_columns().is_empty() && !now.has_layout_of(&first) {
                Box::pin(redact_table(&dataset, table, newest.version, &nobody)).await?;
            }
        }
    }
    Ok(())
}

/// Takes every bound out of the records of a table that has ended.
pub(crate) async fn redact_ended(dataset: &Dataset, root: &Path, sought: &Sought) -> Result<()> {
    let (keys, listed) = (TableKeys::at(root.clone()), dataset.store().list(root).await?);
    let is_record =
        |key: &Path| matches!(keys.parse(key), Some(InTable::Commit(_) | InTable::Manifest(_)));
    let records = Vec::from_iter(listed.into_iter().map(|it| it.location).filter(is_record));
    redact(dataset, &records, &BTreeSet::new(), sought).await
}

/// As JSON, so that what another engine or an earlier release wrote stays as it is otherwise.
async fn redact(
    dataset: &Dataset,
    records: &[Path],
    live: &BTreeSet<String>,
    sought: &Sought,
) -> Result<()> {
    let redact = async |key: &Path| {
        let Some(seen) = dataset.store().get(key).await? else { return Ok(()) };
        let documents = serde_json::Deserializer::from_slice(&seen.bytes).into_iter::<Value>();
        let documents = documents.collect::<Result<Vec<_>, _>>();
        let mut documents = documents.map_err(|cause| Error::damaged(key, cause))?;
        if documents.iter_mut().fold(false, |any, it| redact_value(it, false, live, sought) | any) {
            let lines = String::from_iter(documents.iter().map(|it| format!("{it}\n")));
            dataset.store().put(key, lines.into()).await?;
        }
        Ok(())
    };
    for some in records.chunks(CONCURRENT_REQUESTS * 16) {
        each(some, &redact).await?;
    }
    Ok(())
}

/// Says whether it changed anything.
fn redact_value(value: &mut Value, quotes: bool, live: &BTreeSet<String>, sought: &Sought) -> bool {
    match value {
        Value::String(text) if quotes => sought.redacted(text).map(|new| *text = new).is_some(),
        Value::Array(items) => {
            items.iter_mut().fold(false, |any, it| redact_value(it, quotes, live, sought) | any)
        }
        Value::Object(fields) => {
            let file = fields.get("path").or(fields.get("key")).and_then(Value::as_str);
            let is_gone = file.is_some_and(|file| !live.contains(file));
            fields.iter_mut().fold(false, |any, (name, value)| {
                any | match (&**name, value) {
                    ("stats", Value::String(stats)) if is_gone => Stats::drop_all_bounds(stats),
                    (name, value) => redact_value(value, QUOTING.contains(&name), live, sought),
                }
            })
        }
        _ => false,
    }
}

/// Takes the people out of what others have written: reasons, conditions and the cells of fixes.
pub(crate) async fn redact_decisions(target: &Target) -> Result<()> {
    let (Target { dataset, sought, .. }, erasures) = (target, target.erasures().await?);
    // By a listing, as an attempt that lost its number has a record too.
    for object in dataset.store().list(&dataset.keys.decisions()).await? {
        let Ok(Some(before)) = dataset.store().read::<Decision>(&object.location).await else {
            continue;
        };
        let mut decision = before.clone();
        if let Some(reason) = &mut decision.act.reason {
            sought.redacted(reason).into_iter().for_each(|new| *reason = new);
        }
        match &mut decision.action {
            Action::Fix { amendments, .. } => {
                _ = bronze::clear(amendments, [&erasures.rows; 2], sought)
            }
            Action::Delete { condition, rows } => {
                let seen = dataset.journal.table_seen(&before).await?;
                let definition = dataset.journal.definition(seen.definition).await?;
                let read = delete_condition(&definition, condition).map(|it| it.columns().to_vec());
                let reads_column =
                    read.iter().flatten().any(|name| sought.in_field(name).is_some());
                let new = match condition::without(condition, sought, reads_column) {
                    // Its other values are theirs too.
                    _ if are_all_among(rows, &erasures.rows) => None,
                    new if new == *condition => Some(new),
                    new => delete_condition(&definition, &new).is_ok().then_some(new),
                };
                if new.is_none() && condition != condition::NO_ROW {
                    for (id, more) in Box::pin(replay::deleted_after(dataset, &before)).await? {
                        *rows.entry(id).or_default() |= &more;
                    }
                }
                *condition = new.unwrap_or_else(|| condition::NO_ROW.to_owned());
            }
            _ => {}
        }
        if decision != before {
            dataset.store().write(&object.location, &decision).await?;
        }
    }
    Ok(())
}

fn are_all_among(rows: &Rows, erased: &Rows) -> bool {
    let is_erased =
        |(id, rows): (_, &RowSet)| erased.get(id).is_some_and(|it| (rows - it).is_empty());
    !rows.is_empty() && rows.iter().all(is_erased)
}
