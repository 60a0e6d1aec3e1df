//! `_LATEST.json`: which table is in force.

use std::{collections::BTreeMap, time::Duration};

use weir_bus::Bus;
use weir_lake::{PassId, Result, TableNo};
use weir_ledger::{Catalog, Dataset, Latest, TableEntry};
use weir_proto::Decided;
use weir_worker::{Progress, wake};

const PAUSE: Duration = Duration::from_secs(2);

/// Keeps the pointer's version recent, and moves it to the promoted table once that has caught up.
///
/// `versions` has the newest version of each live table.
pub(crate) async fn point(
    dataset: &Dataset,
    bus: &dyn Bus,
    catalog: &Catalog,
    versions: &BTreeMap<TableNo, u64>,
) -> Result<Progress> {
    let promoted = catalog.promoted()?;
    let key = dataset.latest_key(promoted);
    let ticket = dataset.store().get(&key).await?;
    let seen: Option<Latest> = ticket.as_ref().map(|seen| seen.record(&key)).transpose()?;
    let in_force =
        seen.and_then(|latest| catalog.with_schema_v(latest.schema_v)).unwrap_or(promoted);
    let is_behind = in_force != promoted && !has_caught_up(dataset, promoted, in_force).await?;
    // Only a correction or another revision ends this, and both cause a step.
    let waits = is_behind
        || (!catalog.entry.forced && dataset.shortfall(promoted, in_force).await?.is_some());
    let table = if waits { in_force } else { promoted };
    let (schema_v, version) = (table.schema_v, versions[&table.no]);

    let next = |now: Option<Latest>| match now {
        // Each epoch begins under a revision of its own, so this is past any that a lost pointer had.
        None => Latest {
            epoch: catalog.revision.into(),
            schema_v,
            table: table.no,
            version,
            revision: catalog.revision,
        },
        Some(now) if now.table == table.no => Latest { version: now.version.max(version), ..now },
        // A publisher that was paused must not undo what a later revision brought about.
        Some(now) if now.revision >= catalog.revision || (waits && now.schema_v != schema_v) => now,
        Some(now) => Latest {
            epoch: now.epoch + 1,
            schema_v,
            table: table.no,
            version,
            revision: catalog.revision,
        },
    };
    let changes = Some(next(seen)) != seen;
    if changes {
        let stands =
            dataset.store().update_from(&key, ticket, |now| async move { Ok(next(now)) }).await?;
        // Gold tables must follow, and no commit tells them.
        if seen.is_some_and(|seen| seen.epoch < stands.epoch) {
            wake(bus, Decided { dataset: dataset.name.to_string() }).await;
        }
    }
    Ok(Progress::of(changes).and(if is_behind {
        Progress::Blocked(PAUSE)
    } else {
        Progress::Nothing
    }))
}

/// Whether `new` has every delivery and decision that `old` has; or for gold, any run published.
async fn has_caught_up(dataset: &Dataset, new: TableEntry, old: TableEntry) -> Result<bool> {
    if new.is_gold() {
        return has_newest_sources(dataset, new, old).await;
    }
    let (theirs, ours) = (dataset.cursor(old).await?, dataset.cursor(new).await?);
    if !ours.built || ours.decisions < theirs.decisions {
        return Ok(false);
    }
    for &load in
        dataset.open_work().await?.passes.keys().filter(|pass| pass.table == new.no && pass.n == 0)
    {
        if dataset.receipt(PassId { table: old.no, ..load }).await?.is_some()
            && dataset.receipt(load).await?.is_none()
        {
            return Ok(false);
        }
    }
    Ok(true)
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
        if let Some(table) = source.catalog().await?.with_schema_v(later.schema_v)
            && source.delta(table).log.commit_of(later.version).await?.note.rows_version
                > read.version
        {
            return Ok(false);
        }
    }
    Ok(true)
}
