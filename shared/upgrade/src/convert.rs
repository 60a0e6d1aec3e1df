//! Writes all that follows from a plan.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_commit::{Applied, DeltaNote, Manifest, PendingRun, Purpose, Refresh};
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_rejects::RejectRecord;
use weir_store::{
    Error, JobId, Path, Result, RunId, each,
    keys::{self, InTable, Step},
};
use weir_table::{Commit, DataFile, Table};

use crate::{
    format_1,
    outcomes::{Converter, Places},
    plan::{Plan, RECORD},
    seal,
};

/// Manifests are converted for this many versions at a time.
const PAGE: u64 = 256;

/// How far a table's versions are exported, as the publisher keeps it.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    next: u64,
    #[serde(default)]
    unmarked: u64,
}

weir_store::records!(Cursor);

pub(crate) async fn convert(dataset: &Dataset, plan: &Plan) -> Result<()> {
    let (store, places) = (dataset.store(), Places::of(&plan.entries));
    let (catalog, decisions) = (&dataset.keys.catalog(), &dataset.keys.decisions());
    each(Vec::from_iter((1..).zip(&plan.revisions)), |(n, revision)| async move {
        store.put_if_absent(&keys::attempt(catalog, n, RECORD), revision).await
    })
    .await?;
    each(&plan.decisions, |it| async move {
        store.put_if_absent(&keys::attempt(decisions, it.number, RECORD), it).await
    })
    .await?;
    for (table, applied, pending_run) in &plan.tables {
        convert_manifests(dataset, *table, Converter::new(table.no, &places, &plan.decisions))
            .await?;
        if let Some(pending_run) = pending_run {
            hold(dataset, plan, *table, pending_run).await?;
        }
        if !table.retired {
            commit(dataset, *table, applied, plan.entries.len() as u64).await?;
        }
    }
    for table in plan.revisions.last().into_iter().flat_map(|newest| &newest.tables) {
        store.write(&dataset.keys.begun(table.no), table).await?;
    }
    for mut result in plan.staged.iter().cloned() {
        for file in result.staged.iter_mut().flat_map(|staged| &mut staged.rows) {
            restage(dataset, file, result.job).await?;
        }
        dataset.staging.record(Step::Validated, result).await?;
    }
    for (log, _) in dataset.quarantine.tables() {
        drop_quotes(dataset, log).await?;
    }
    let entry = |n: usize| async move {
        store.put_if_absent(&dataset.journal.key(n as u64 + 1), &plan.entries[n]).await
    };
    each(1..plan.entries.len(), entry).await?;
    entry(0).await?;
    store.put(&keys::catalogs_changed(), dataset.lake.random().to_string().into()).await
}

async fn convert_manifests(
    dataset: &Dataset,
    table: TableEntry,
    mut converter: Converter<'_>,
) -> Result<()> {
    let (delta, store) = (dataset.delta(table), dataset.store());
    let newest = delta.latest().await?;
    let lags_at =
        if table.retired { None } else { dataset.quarantine.lags_at(table.no, &newest).await? };
    let followed = lags_at.unwrap_or(u64::MAX);
    for first in (1..=newest.version).step_by(PAGE as usize) {
        let mut converted = Vec::new();
        for (version, key, json) in
            format_1::manifests(dataset, &delta, first..=newest.version.min(first + PAGE - 1))
                .await?
        {
            let (is_old, mut manifest) =
                (json["format"] == 1, converter.convert(version, &key, json)?);
            for outcome in manifest.outcomes.iter_mut().filter(|_| is_old) {
                for file in &mut outcome.reject_records {
                    file.drop_bounds(&RejectRecord::QUOTING);
                    if version > followed {
                        restage(dataset, file, outcome.job).await?;
                    }
                }
            }
            converted.extend(is_old.then_some((key, manifest)));
        }
        each(&converted, |(key, manifest)| store.write(key, manifest)).await?;
    }
    Ok(())
}

/// Copies a file of the old staging into that of `job`.
async fn restage(dataset: &Dataset, file: &mut DataFile, job: JobId) -> Result<()> {
    let old = file.stored.key.as_ref();
    let (folder, rest) = old.rsplit_once(".run_id=").unwrap_or_default();
    let (run, name) = rest.split_at(rest.find(['.', '/']).unwrap_or_default());
    // One run wrote files of the same name for several passes, which are now one job.
    let run = format!("0-{:016x}", weir_store::digest(&format!("{folder}{run}")))
        .parse()
        .map_err(Error::internal)?;
    let to = keys::parse(&format!("{}{name}", dataset.keys.staged(job, run)))?;
    dataset.store().copy_within(&file.stored.key, &to).await?;
    (file.stored.key, file.index) = (to, None);
    Ok(())
}

/// Has the manifest of a gold run say what holds it. A run whose query failed had none.
async fn hold(dataset: &Dataset, plan: &Plan, table: TableEntry, run: &PendingRun) -> Result<()> {
    let key = dataset.delta(table).log.keys().manifest(run.run);
    let manifest = match dataset.store().read(&key).await? {
        Some(manifest) => manifest,
        None => {
            let definition = plan.revisions[table.definition as usize - 1]
                .definition(&dataset.keys.catalog())?;
            let refresh = Refresh {
                basis: run.basis.clone(),
                partitions: None,
                why: String::new(),
                warnings: BTreeMap::new(),
            };
            Manifest::new(run.run, table, &definition, Purpose::Refresh(refresh), ())?
        }
    };
    dataset.store().write(&key, &Manifest { held: Some(run.state.clone()), ..manifest }).await
}

/// Commits what a table has `applied` of the `journal`, unless that is done.
async fn commit(
    dataset: &Dataset,
    table: TableEntry,
    applied: &Applied,
    journal: u64,
) -> Result<()> {
    let (delta, key) = (dataset.delta(table), dataset.keys.announced(table.no));
    let read = delta.latest().await?;
    // Format 1 marked each run before it committed the next.
    let unmarked = read.version.saturating_sub(2);
    let cursor: Cursor = dataset.store().read(&key).await?.unwrap_or_default();
    if cursor.unmarked == 0 {
        dataset.store().write(&key, &Cursor { unmarked, ..cursor }).await?;
    }
    if !table.is_gold() && read.commit.note.journal == 0 {
        let note = DeltaNote { applied: applied.clone(), journal, ..read.commit.note.clone() };
        // Only another upgrade can be quicker, and it commits the same.
        delta.log.commit(&read, Commit::new(dataset.lake.now(), seal::OPERATION, note)).await?;
    }
    Ok(())
}

/// Takes the text of rejected rows out of the statistics in a quarantine table's log.
async fn drop_quotes(dataset: &Dataset, log: &Table<Option<RunId>>) -> Result<()> {
    let listed = dataset.store().list(&log.keys().log()).await?;
    let named = |key: &Path| log.keys().parse(key);
    let [mut commits, mut checkpoints] = [Vec::new(), Vec::new()];
    for object in &listed {
        match named(&object.location) {
            Some(InTable::Commit(version)) => commits.push(version),
            Some(InTable::Checkpoint(version)) => checkpoints.push(version),
            _ => {}
        }
    }
    each(commits, |version| log.drop_bounds(version, &RejectRecord::QUOTING)).await?;
    // In order, as each is made from the one before.
    for version in checkpoints {
        log.rewrite_checkpoint(version).await?;
    }
    Ok(())
}
