//! Which commits make a table fresh.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use weir_commit::{
    Basis, DeltaNote, DeltaVersion, Fate, Manifest, NewData, OperationKind, Outcome, Purpose,
};
use weir_dataset::Expectation;
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_store::{Result, each};

/// When `table` will last have had new data, once `manifest` is committed on top of `read`.
pub(crate) async fn after(
    dataset: &Dataset,
    table: TableEntry,
    manifest: &Manifest,
    read: &DeltaVersion,
    now: DateTime<Utc>,
) -> Result<NewData> {
    let before = read.commit.note.new_data;
    let has_had_any = before.version > 0;
    let came_at = match &manifest.purpose {
        Purpose::Refresh(refresh) => {
            of_refresh(&refresh.basis, read.commit.note.lineage.basis.as_ref(), now)
        }
        _ if manifest.adds.is_empty() && manifest.superseded_files.is_none() => None,
        _ => {
            let came_at = |outcome| of_outcome(dataset, table, outcome, has_had_any, now);
            each(&manifest.outcomes, came_at).await?.into_iter().flatten().max()
        }
    };
    Ok(match came_at.filter(|at| !has_had_any || *at > before.at || *at == now) {
        Some(at) => NewData { version: read.version + 1, at },
        None => before,
    })
}

/// When each thing that `table` expects will last have come, once `manifest` follows `before`.
pub(crate) async fn last_came(
    dataset: &Dataset,
    table: TableEntry,
    manifest: &Manifest,
    before: &DeltaNote,
) -> Result<BTreeMap<String, BTreeMap<String, DateTime<Utc>>>> {
    let mut all = before.last_came.clone();
    for outcome in manifest.outcomes.iter().filter(|outcome| !outcome.came.is_empty()) {
        let at = dataset.journal.delivery(outcome.operation.delivery).await?.landed_at;
        for (subject, values) in &outcome.came {
            let known = all.entry(subject.clone()).or_default();
            for value in values {
                if known.len() < Expectation::MOST_VALUES || known.contains_key(value) {
                    known
                        .entry(value.clone())
                        .and_modify(|last| *last = at.max(*last))
                        .or_insert(at);
                }
            }
        }
    }
    let expected = &dataset.journal.definition(table.definition).await?.expect;
    for (subject, known) in &mut all {
        let watching = Vec::from_iter(expected.iter().filter(|it| it.subject() == *subject));
        known.retain(|value, _| watching.iter().any(|it| it.watches(value)));
    }
    all.retain(|_, known| !known.is_empty());
    Ok(all)
}

/// A gold run brings new data only if a source has had some since the run before.
fn of_refresh(basis: &Basis, last: Option<&Basis>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let Some(last) = last else { return basis.data_at.or(Some(now)) };
    (basis.data_at? > last.data_at.unwrap_or(last.at)).then_some(now)
}

/// Rows are new when they are first loaded. Those that are corrected or replayed are as old as
/// their file.
async fn of_outcome(
    dataset: &Dataset,
    table: TableEntry,
    Outcome { operation, account, before, .. }: &Outcome,
    has_had_any: bool,
    now: DateTime<Utc>,
) -> Result<Option<DateTime<Utc>>> {
    let is_all_rejected = account.rows.published == 0 && account.rows.received > 0;
    if account.fate != Fate::Loaded || is_all_rejected || before.rows.published > 0 {
        return Ok(None);
    }
    if operation.kind == OperationKind::Load && table.is_original() {
        return Ok(Some(now));
    }
    let delivery = dataset.journal.delivery(operation.delivery).await?;
    Ok(match operation.kind {
        OperationKind::Load if !table.began_after(&delivery) => Some(now),
        _ if delivery.by_hand && has_had_any => None,
        _ => Some(delivery.ingested_at),
    })
}
