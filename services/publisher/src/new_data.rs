//! Which commits make a table fresh.

use chrono::{DateTime, Utc};
use weir_lake::{Result, each};
use weir_ledger::{
    Basis, Dataset, DeltaVersion, Fate, Manifest, NewData, Outcome, PassKind, Purpose, TableEntry,
};

/// When `table` will last have had new data, once `manifest` is committed on top of `read`.
pub(crate) async fn after(
    dataset: &Dataset,
    table: TableEntry,
    manifest: &Manifest,
    read: &DeltaVersion,
    now: DateTime<Utc>,
) -> Result<NewData> {
    let before = dataset.delta(table).new_data(read).await?;
    let has_had_any = before.version > 0;
    let came_at = match &manifest.purpose {
        Purpose::Refresh(refresh) => {
            of_refresh(&refresh.basis, read.commit.note.lineage.basis.as_ref(), now)
        }
        _ if manifest.adds.is_empty() && manifest.reserve.is_none() => None,
        _ => {
            let came_at = |outcome| of_pass(dataset, table, outcome, has_had_any, now);
            each(&manifest.passes, came_at).await?.into_iter().flatten().max()
        }
    };
    Ok(match came_at.filter(|at| !has_had_any || *at > before.at || *at == now) {
        Some(at) => NewData { version: read.version + 1, at },
        None => before,
    })
}

/// A gold run brings new data only if a source has had some since the run before.
fn of_refresh(basis: &Basis, last: Option<&Basis>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let Some(last) = last else { return basis.data_at.or(Some(now)) };
    (basis.data_at? > last.data_at.unwrap_or(last.at)).then_some(now)
}

/// Rows are new when they are first loaded. Those that are corrected or replayed are as old as
/// their file.
async fn of_pass(
    dataset: &Dataset,
    table: TableEntry,
    Outcome { pass, account, before, .. }: &Outcome,
    has_had_any: bool,
    now: DateTime<Utc>,
) -> Result<Option<DateTime<Utc>>> {
    let is_all_rejected = account.rows.published == 0 && account.rows.received > 0;
    if account.fate != Fate::Loaded || is_all_rejected || before.rows.published > 0 {
        return Ok(None);
    }
    if pass.kind == PassKind::Load && table.is_original() {
        return Ok(Some(now));
    }
    let delivery = dataset.delivery(pass.id.delivery).await?;
    Ok(match pass.kind {
        PassKind::Load if !table.began_after(&delivery) => Some(now),
        _ if delivery.by_hand && has_had_any => None,
        _ => Some(delivery.ingested_at),
    })
}
