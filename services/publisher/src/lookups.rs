//! Puts in the journal what a run found in its references, before the commit that relies on that.

use weir_commit::{Manifest, Outcome};
use weir_journal::{Entry, Lookup, TableEntry};
use weir_ledger::Dataset;
use weir_store::Result;

/// Gives the last entry of the journal that the commit relies on for that; 0 if there is none.
pub(crate) async fn record(
    dataset: &Dataset,
    table: TableEntry,
    manifest: &Manifest,
) -> Result<u64> {
    let lookup = |Outcome { job, operation, unmatched, .. }: &Outcome| {
        Some(Lookup {
            entry: job.entry,
            delivery: operation.delivery,
            unmatched: unmatched.clone()?,
        })
    };
    let (journal, lookups) =
        (&dataset.journal, Vec::from_iter(manifest.outcomes.iter().filter_map(lookup)));
    if lookups.is_empty() {
        return Ok(0);
    }
    let entry = Entry::Lookups { schema_v: table.schema_v, lookups };
    loop {
        let fold = journal.recent().await?;
        // The table that was begun in its place may have looked up the same rows, and the first counts.
        let has_ended = journal.catalog_at(fold.revision()).await?.has_ended(table.no);
        if has_ended || journal.append(&fold, entry.clone()).await? {
            return Ok(fold.end + u64::from(!has_ended));
        }
    }
}
