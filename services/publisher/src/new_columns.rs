//! `new_columns: add`: asks for a column for each field that has gone to `_rescued`.

use weir_bus::Bus;
use weir_commit::DeltaVersion;
use weir_journal::{Entry, TableEntry, with_new_columns};
use weir_ledger::Dataset;
use weir_proto::Decided;
use weir_store::Result;
use weir_worker::{Progress, wake};

/// Does so for the fields that `version` of `table` knows of.
pub(crate) async fn add(
    dataset: &Dataset,
    bus: &dyn Bus,
    table: TableEntry,
    version: &DeltaVersion,
) -> Result<Progress> {
    let (journal, fields) = (&dataset.journal, Vec::from_iter(version.commit.note.rescued.clone()));
    if with_new_columns(&*journal.definition(table.definition).await?, &fields).is_none() {
        return Ok(Progress::Nothing);
    }
    let fold = journal.latest().await?;
    let entry = Entry::NewColumns { schema_v: table.schema_v, fields, at: dataset.lake.now() };
    if journal.catalog_at(fold.revision()).await?.numbered(table.no) == Some(table)
        && journal.append(&fold, entry).await?
    {
        wake(bus, Decided { dataset: dataset.name.to_string() }).await;
    }
    Ok(Progress::Again)
}
