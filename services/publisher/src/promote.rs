//! Makes the promoted table current, once it has caught up.

use weir_bus::Bus;
use weir_journal::{Catalog, Current, Entry, TableEntry};
use weir_ledger::{Dataset, Job, OpenWork};
use weir_proto::Decided;
use weir_store::Result;
use weir_worker::wake;

/// Says whether it did, and whether that table is still catching up.
pub(crate) async fn promote(
    dataset: &Dataset,
    bus: &dyn Bus,
    catalog: &Catalog,
) -> Result<(bool, bool)> {
    let (promoted, old) = (catalog.promoted()?, catalog.current()?);
    // A table that was rebuilt takes the place of the one that was lost.
    let new = if old.no == catalog.pointer.table { promoted } else { old };
    if new.no == catalog.pointer.table {
        return Ok((false, false));
    } else if !has_caught_up(dataset, new, old).await? {
        return Ok((false, true));
    } else if !catalog.entry.forced && dataset.shortfall(new, old).await?.is_some() {
        // Only a correction or another revision ends this, and both cause a step.
        return Ok((false, false));
    }
    let (journal, next) = (
        &dataset.journal,
        Current { epoch: catalog.pointer.epoch + 1, table: new.no, schema_v: new.schema_v },
    );
    let fold = journal.latest().await?;
    let is_same = |now: Catalog| (now.revision, now.pointer) == (catalog.revision, catalog.pointer);
    if !journal.catalog_of(&fold).await?.is_some_and(is_same)
        || !journal.append(&fold, Entry::Current(next)).await?
    {
        return Ok((false, true));
    }
    // Gold tables must follow, and no commit tells them.
    wake(bus, Decided { dataset: dataset.name.to_string() }).await;
    Ok((true, new != promoted))
}

/// Whether `new` has applied all that `old` has; or for gold, has any run published.
async fn has_caught_up(dataset: &Dataset, new: TableEntry, old: TableEntry) -> Result<bool> {
    if new.is_gold() {
        return has_newest_sources(dataset, new, old).await;
    }
    let theirs = dataset.delta(old).latest().await?;
    let ours = dataset.open_work(new, OpenWork::WINDOW).await?;
    let is_ahead = |job: &Job| theirs.commit.note.applied.entries.contains(job.id.entry);
    Ok(ours.is_built() && !ours.jobs.iter().any(is_ahead))
}

/// Whether the gold table `new` was computed from rows no older than those of `old`.
async fn has_newest_sources(dataset: &Dataset, new: TableEntry, old: TableEntry) -> Result<bool> {
    let (theirs, ours) = (dataset.delta(old).latest().await?, dataset.delta(new).latest().await?);
    let (theirs, ours) = (&theirs.commit.note.lineage, &ours.commit.note.lineage);
    let (Some(their_basis), Some(our_basis)) = (&theirs.basis, &ours.basis) else {
        return Ok(!ours.is_empty() || theirs.is_empty());
    };
    for (name, read) in &our_basis.sources {
        let later = their_basis.sources.get(name);
        let Some(later) =
            later.filter(|later| (later.epoch, later.version) > (read.epoch, read.version))
        else {
            continue;
        };
        if later.epoch > read.epoch {
            return Ok(false);
        }
        // Commits that change no data cause no run, so nothing would ever catch up with those.
        let source = weir_ledger::Datasets::new(dataset.lake.clone()).get(name);
        if let Some(table) = source.journal.catalog().await?.with_schema_v(later.schema_v)
            && source.delta(table).log.commit_of(later.version).await?.note.rows_version
                > read.version
        {
            return Ok(false);
        }
    }
    Ok(true)
}
