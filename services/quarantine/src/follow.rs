//! Copies the verdicts of each silver commit into the quarantine tables.
//!
//! Each table counts, in the very commit that adds verdicts, the silver version it has come to. So
//! no verdict is added twice, however many replicas try.

use arrow::{
    array::{AsArray, BooleanArray, RecordBatch},
    compute::filter_record_batch,
};
use chrono::SecondsFormat;
use futures::TryStreamExt;
use weir_bus::Bus;
use weir_lake::{Error, Result, RunId};
use weir_ledger::{Dataset, DeltaTable, Outcome, PassKind, Quarantine, State, TableEntry, Verdict};
use weir_table::{Add, Commit, FileWriter, Part, Snapshot, Table, read_parts};
use weir_upkeep::Effort;
use weir_worker::alert;

use crate::purge::Purged;

type History = Table<Option<RunId>>;

/// Catches up with one silver table, and says whether there was anything to catch up with.
pub(crate) async fn follow(dataset: &Dataset, bus: &dyn Bus, table: TableEntry) -> Result<bool> {
    let delta = dataset.delta(table);
    let newest = delta.latest().await?.commit.note.verdicts_version;
    let mut worked = false;
    for (history, states) in dataset.quarantine.tables().into_iter().filter(|_| newest > 0) {
        loop {
            let read = history.latest().await?;
            let followed = read.txn(&Quarantine::counter(table.no));
            if followed >= newest {
                break;
            }
            worked = true;
            let (parts, outcomes) = verdicts_since(&delta, table, followed, newest).await?;
            let commit = match append(dataset, history, &read, states, parts).await {
                // Staging goes once the tables have caught up, which another replica has then done.
                Err(Error::Missing { .. }) if history.latest().await?.version > read.version => {
                    continue;
                }
                commit => {
                    Commit { txns: [(Quarantine::counter(table.no), newest)].into(), ..commit? }
                }
            };
            if history.commit(&read, commit).await?.is_some()
                && states.contains(&State::Quarantined)
            {
                alert_on_conflicts(dataset, bus, &outcomes).await?;
            }
        }
        // Here, between appends, because a merge is lost if any commit comes before its own.
        match weir_upkeep::merge_history(dataset, history, Effort::Tiers).await {
            Ok(merged) => worked |= merged.is_some(),
            Err(error) if error.is_transient() => return Err(error),
            // One damaged old file must not hold up new verdicts and decisions.
            Err(error) => tracing::warn!(%error, "cannot merge a quarantine table's files"),
        }
    }
    Ok(worked)
}

/// The staged verdicts of the versions after `followed`, up to `version`, and their passes.
async fn verdicts_since(
    delta: &DeltaTable,
    table: TableEntry,
    followed: u64,
    mut version: u64,
) -> Result<(Vec<Part>, Vec<Outcome>)> {
    let (mut parts, mut outcomes) = (Vec::new(), Vec::new());
    while version > followed {
        let commit = delta.log.commit_of(version).await?;
        let run = commit
            .note
            .run
            .ok_or_else(|| Error::damaged(&delta.log.keys().commit(version), "it names no run"))?;
        let decided = [
            ("schema_v", table.schema_v.to_string()),
            ("table_no", table.no.to_string()),
            ("version", version.to_string()),
            ("decided_at", commit.at.to_rfc3339_opts(SecondsFormat::Millis, true)),
        ];
        for outcome in delta.manifest(run).await?.passes {
            let constants = || {
                decided
                    .iter()
                    .map(|(column, value)| ((*column).to_owned(), Some(value.clone())))
                    .collect()
            };
            parts.extend(
                outcome.verdicts.iter().map(|file| Part { partition: constants(), ..file.part() }),
            );
            outcomes.push(outcome);
        }
        version = delta.log.commit_of(version - 1).await?.note.verdicts_version;
    }
    Ok((parts, outcomes))
}

/// Writes the verdicts by which a row enters or leaves `states`, and gives the commit that adds them.
async fn append(
    dataset: &Dataset,
    history: &History,
    read: &Snapshot<Option<RunId>>,
    states: &[State],
    staged: Vec<Part>,
) -> Result<Commit<Option<RunId>>> {
    let (store, root, now) = (dataset.store(), history.keys().root(), dataset.lake.now());
    let run = dataset.lake.fresh_run(read.version);
    let mut writer =
        FileWriter::new(store, history.keys().run(run), "part", vec![Quarantine::PARTITION.into()]);
    let mut purged = Purged::default();
    let mut batches = read_parts(store, staged, Verdict::schema());
    while let Some((_, batch)) = batches.try_next().await? {
        purged.note(&batch);
        writer.write(&concerning(&batch, states)?).await?;
    }

    let mut commit = Commit::new(now, "follow", Some(run));
    for file in read.files.values() {
        if purged.blank(store, file, root, &mut writer).await? {
            commit.removes.push(file.removal(now, true));
        }
    }
    commit.adds = writer
        .finish()
        .await?
        .iter()
        .map(|file| Add::of(file, root, now, true))
        .collect::<Result<_>>()?;
    Ok(commit)
}

fn concerning(verdicts: &RecordBatch, states: &[State]) -> Result<RecordBatch> {
    let [now, before] =
        ["state", "previous_state"].map(|column| verdicts[column].as_string::<i32>());
    let is_ours = |name: Option<&str>| states.iter().any(|state| Some(state.name()) == name);
    let wanted = BooleanArray::from_iter(
        now.iter().zip(before).map(|(now, before)| is_ours(now) || is_ours(before)),
    );
    filter_record_batch(verdicts, &wanted).map_err(Error::internal)
}

/// Conflicts are found after the gate, so a share that only they make too high is raised here.
async fn alert_on_conflicts(dataset: &Dataset, bus: &dyn Bus, outcomes: &[Outcome]) -> Result<()> {
    for Outcome { pass, account, conflicts, .. } in
        outcomes.iter().filter(|outcome| outcome.pass.kind == PassKind::Load)
    {
        let (settings, rows, name) =
            (&dataset.definition(pass.definition).await?.quarantine, account.rows, &dataset.name);
        let at_the_gate = rows.quarantined.saturating_sub(*conflicts);
        if settings.is_alarming(at_the_gate + conflicts, rows.received)
            && !settings.is_alarming(at_the_gate, rows.received)
        {
            let file = dataset.delivery(pass.id.delivery).await?.source().to_owned();
            let message = format!(
                "{conflicts} of the {} rows of {file} have the key of another row; see `weir quarantine list {name}`",
                rows.received
            );
            alert(bus, name, "rejected_share", message).await;
        }
    }
    Ok(())
}
