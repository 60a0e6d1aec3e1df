//! The commit protocol.

use std::sync::Arc;

use bytes::Bytes;
use weir_bus::Bus;
use weir_lake::{Result, RunId, each};
use weir_ledger::{
    Dataset, DeltaNote, DeltaTable, DeltaVersion, Fate, Lineage, Manifest, Outcome, PassKind,
    Purpose, Receipt, TableEntry,
};
use weir_table::{Add, Commit};
use weir_worker::alert;

use crate::{
    absences, new_data,
    rules::{self, Decline, Found},
};

/// A commit remembers at most this many undeclared fields, and this many refused deliveries.
const REMEMBERED: usize = 100;

/// Makes `run` the next version, or says why it must be computed again. It is never forced.
///
/// It gives a version that has the run. `settled` is the last version known to be settled.
pub(crate) async fn commit(
    dataset: &Dataset,
    bus: &dyn Bus,
    table: TableEntry,
    run: RunId,
    settled: &mut u64,
) -> Result<Result<Arc<DeltaVersion>, Decline>> {
    let (store, delta) = (dataset.store(), dataset.delta(table));
    let (key, success) = (delta.log.keys().manifest(run), delta.log.keys().success(run));
    let (manifest, mut read) =
        futures::try_join!(store.read::<Manifest>(&key), dataset.latest_of_whole_log(table))?;
    let Some(manifest) = manifest else { return Ok(Err(Decline::Missing(key))) };
    loop {
        // Nobody commits past an unsettled version. So from here on, receipts and `_SUCCESS` marks
        // tell the whole truth up to `read`; and if there is a later version, the create fails.
        settle(dataset, &delta, &read, settled).await?;
        let (mark, found) = futures::try_join!(store.head(&success), look(dataset, &manifest))?;
        if mark.is_some() {
            return delta.latest().await.map(Ok);
        }
        if let Err(decline) = rules::check(&manifest, &read, &found) {
            return Ok(Err(decline));
        }
        let mut entry = entry(dataset, table, &manifest, &read).await?;
        let (known, alerts) =
            absences::after(dataset, table, entry.note.absences, &manifest.passes).await?;
        entry.note.absences = known;
        // The alert first: a crash between the two then repeats it, where otherwise it would be lost.
        for message in alerts {
            alert(bus, &dataset.name, "column_stopped", message).await;
        }
        if let Some(committed) = delta.log.commit(&read, entry).await? {
            tracing::info!(%run, version = committed.version, "committed");
            write_receipts(dataset, &delta, &committed, manifest).await?;
            *settled = committed.version;
            return Ok(Ok(committed));
        }
        read = delta.latest().await?;
    }
}

/// Writes a receipt for each pass of a version, unless that is done, and says whether it did.
pub(crate) async fn settle(
    dataset: &Dataset,
    delta: &DeltaTable,
    version: &DeltaVersion,
    settled: &mut u64,
) -> Result<bool> {
    let Some(run) = version.commit.note.run.filter(|_| version.version != *settled) else {
        return Ok(false);
    };
    let is_unsettled = dataset.store().head(&delta.log.keys().success(run)).await?.is_none();
    if is_unsettled {
        write_receipts(dataset, delta, version, delta.manifest(run).await?).await?;
    }
    *settled = version.version;
    Ok(is_unsettled)
}

async fn write_receipts(
    dataset: &Dataset,
    delta: &DeltaTable,
    version: &DeltaVersion,
    manifest: Manifest,
) -> Result<()> {
    let (store, commit, run) = (dataset.store(), &version.commit, manifest.run);
    let receipt = |outcome| {
        dataset.give_receipt(Receipt {
            version: version.version,
            committed_at: commit.at,
            run,
            verdicts_version: commit.note.verdicts_version,
            outcome,
        })
    };
    each(manifest.passes, receipt).await?;
    // Last: whoever sees this mark takes the receipts for complete.
    store.put(&delta.log.keys().success(run), Bytes::new()).await
}

/// Looks up what the rules need to know besides the log.
async fn look(dataset: &Dataset, manifest: &Manifest) -> Result<Found> {
    let store = dataset.store();
    let passes = manifest
        .passes
        .iter()
        .flat_map(|outcome| outcome.pass.id.previous().into_iter().chain([outcome.pass.id]));
    let receipts = each(passes.collect::<Vec<_>>(), |pass| async move {
        Ok(store.head(&dataset.keys.receipt(pass)).await?.map(|_| pass))
    });
    let sizes = each(manifest.files().collect::<Vec<_>>(), |file| async move {
        Ok(store.head(&file.stored.key).await?.map(|object| (object.location, object.size)))
    });
    let (receipts, sizes) = futures::try_join!(receipts, sizes)?;
    Ok(Found {
        receipts: receipts.into_iter().flatten().collect(),
        sizes: sizes.into_iter().flatten().collect(),
    })
}

/// The log entry that puts `manifest` on top of `read`.
async fn entry(
    dataset: &Dataset,
    table: TableEntry,
    manifest: &Manifest,
    read: &DeltaVersion,
) -> Result<Commit<DeltaNote>> {
    let delta = dataset.delta(table);
    let (before, version, now) = (&read.commit.note, read.version + 1, dataset.lake.now());
    let removed: Vec<&Add> = match &manifest.purpose {
        Purpose::Refresh(refresh) => {
            read.files.values().filter(|file| refresh.replaces(&file.partition_values)).collect()
        }
        _ => manifest.removes.iter().filter_map(|path| read.files.get(path)).collect(),
    };
    let changes_data = manifest.purpose != Purpose::Compact;
    let changes_files =
        !manifest.adds.is_empty() || !removed.is_empty() || manifest.reserve.is_some();
    let has_verdicts = manifest.passes.iter().any(|outcome| !outcome.verdicts.is_empty());
    let corrections = manifest
        .passes
        .iter()
        .map(|outcome| &outcome.pass)
        .filter(|pass| pass.kind != PassKind::Load);

    let definition = before.definition.max(manifest.definition);
    let columns = dataset.definition(definition).await?;
    let mut rescued = before.rescued.clone();
    rescued.extend(
        manifest
            .passes
            .iter()
            .flat_map(|outcome| outcome.detected.values())
            .flat_map(|file| file.rescued.clone()),
    );
    let mut refused = before.refused.clone();
    for Outcome { pass, account, .. } in &manifest.passes {
        refused.retain(|id| *id != pass.id.delivery);
        refused.extend(matches!(account.fate, Fate::Refused(_)).then_some(pass.id.delivery));
    }
    let lineage = before.lineage.clone();
    let note = DeltaNote {
        lineage: match &manifest.purpose {
            Purpose::Refresh(refresh) => {
                Lineage { version, basis: Some(refresh.basis.clone()), ..lineage }
            }
            Purpose::Restore(restore) => Lineage { version, rollback: restore.decision, ..lineage },
            _ => lineage,
        },
        refused: refused.split_off(refused.len().saturating_sub(REMEMBERED)),
        absences: before.absences.clone(),
        run: Some(manifest.run),
        deliveries: manifest.passes.iter().map(|outcome| outcome.pass.id.delivery).collect(),
        decisions: corrections.map(|pass| pass.decision).collect(),
        rows_added: manifest.adds.iter().map(|file| file.rows).sum(),
        rows_removed: removed.iter().map(|file| file.stats().num_records).sum(),
        definition,
        totals: manifest.passes.iter().fold(before.totals, |totals, outcome| {
            totals.replace(outcome.before, outcome.account.tally())
        }),
        rows_version: if changes_data && changes_files { version } else { before.rows_version },
        new_data: Some(new_data::after(dataset, table, manifest, read, now).await?),
        verdicts_version: if has_verdicts { version } else { before.verdicts_version },
        reserve: manifest.reserve.as_ref().map_or(before.reserve, |_| Some(manifest.run)),
        rescued: rescued
            .into_iter()
            .filter(|field| columns.column_for(field).is_none())
            .take(REMEMBERED)
            .collect(),
    };

    let mut commit = Commit::new(now, manifest.operation(), note);
    if let Purpose::Expire { fence, horizon } = manifest.purpose {
        commit.txns = read.raise(fence, horizon);
    }
    commit.metadata = Some(read.metadata.with_columns(&columns.table_schema())?)
        .filter(|metadata| *metadata != read.metadata);
    commit.removes = removed.iter().map(|file| file.removal(now, changes_data)).collect();
    commit.adds = manifest
        .adds
        .iter()
        .map(|file| Add::of(file, delta.log.keys().root(), now, changes_data))
        .collect::<Result<_>>()?;
    Ok(commit)
}
