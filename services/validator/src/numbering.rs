//! Whether the rows that decisions and verdicts name by their place are still in that place.
//!
//! Other `source` settings can divide a file into other rows. A fix or a delete must then never
//! fall on the row that has moved up.

use std::{
    hash::{DefaultHasher, Hasher},
    sync::Arc,
};

use futures::TryStreamExt;
use weir_dataset::Definition;
use weir_lake::Result;
use weir_ledger::{PassKind, RowSet};
use weir_reader::Refusal;

use crate::job::{Before, Job};

/// Why the pass cannot go by the places of `rows`, if its definition has moved any of them.
pub(crate) async fn moved(
    job: &Job<'_>,
    before: &Before,
    rows: &RowSet,
) -> Result<Option<Refusal>> {
    let (dataset, delivery) = (job.dataset, &job.delivery);
    if rows.is_empty() {
        return Ok(None);
    }
    let numbered_by = match &before.decision {
        // The person was looking at an older `schema_v`.
        Some(decision) if decision.catalog < job.table.first_definition => {
            dataset.catalog_at(delivery.catalog).await?.promoted()?.definition
        }
        _ => {
            let receipts = dataset.receipts(delivery.id, job.table.no).await?;
            let mut readings = receipts
                .iter()
                .map(|receipt| &receipt.outcome)
                .filter(|outcome| !outcome.detected.is_empty());
            let whole = readings
                .rfind(|outcome| matches!(outcome.pass.kind, PassKind::Load | PassKind::Replace));
            whole.map_or(job.pass.definition, |outcome| outcome.pass.definition)
        }
    };
    let then = dataset.definition(numbered_by).await?;
    let way_out = "backfill it first; or if it has fixes, deletes or condemned rows, replace it";
    let message = format!("these `source` settings divide the file into other rows; {way_out}");
    Ok((!agree(job, &then, rows).await?).then(|| Refusal::new("renumbered", message)))
}

/// Whether `rows` begin on the same lines under the job's definition as under `other`.
pub(crate) async fn agree(job: &Job<'_>, other: &Arc<Definition>, rows: &RowSet) -> Result<bool> {
    if other.source == job.definition.source {
        return Ok(true);
    }
    let mut lines = Vec::new();
    for definition in [other, &job.definition] {
        let (mut originals, mut hash) =
            (job.dataset.originals(&job.delivery, definition, rows), None);
        while let Some((_, original)) = originals.try_next().await? {
            hash.get_or_insert_with(DefaultHasher::new).write_u64(original.line);
        }
        lines.push(hash.map(|hash| hash.finish()));
    }
    Ok(lines[0].is_none() || lines[0] == lines[1])
}
