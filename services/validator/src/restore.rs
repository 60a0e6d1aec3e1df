//! Reads a delivery's rows back out of silver, as they are or as they were.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use weir_lake::{PassId, Result};
use weir_ledger::{
    Fate, Receipt, RowSet, Scope, Staged, State, Verdict, identities, of_delivery,
    reserve::marks_schema,
};
use weir_table::Partition;

use crate::{
    job::{Before, Job},
    kept_keys,
    stage::Stage,
};

/// Stages every row and verdict of the delivery as they were after its pass number `as_after`.
pub(crate) async fn restore(job: &Job<'_>, before: Before, as_after: u32) -> Result<Staged> {
    let (dataset, delivery) = (job.dataset, job.delivery.id);
    let then: Receipt = dataset
        .store()
        .require(&dataset.keys.receipt(PassId { n: as_after, ..job.pass.id }))
        .await?;
    if as_after + 1 == job.pass.id.n {
        return Ok(before.unchanged());
    }
    let mut stage = Stage::new(job);

    // Any version before its next pass has the same rows. The latest is the likeliest to be kept.
    let next = dataset.keys.receipt(PassId { n: as_after + 1, ..job.pass.id });
    let version = dataset.store().require::<Receipt>(&next).await?.version - 1;
    let delta = dataset.delta(job.table);
    let version = delta.log.version(version).await?;
    for part in delta.parts_of(&version, delivery).await? {
        let mut batches = part.read(dataset.store(), &job.definition.table_schema()).await?;
        while let Some(batch) = batches.try_next().await? {
            stage.rows.write(&of_delivery(&batch, delivery)?).await?;
        }
    }
    let forgotten = kept_keys::forgotten(job, &before.set_aside).await?;
    for file in delta.reserve(&version).await?.marks {
        let mut batches = file.part().read(dataset.store(), &marks_schema(&job.definition)).await?;
        while let Some(batch) = batches.try_next().await? {
            let marks = of_delivery(&batch, delivery)?;
            stage.marks.write(&kept_keys::filtered(&marks, &forgotten, false)?).await?;
        }
    }

    let (now, mut account) = (before.set_aside, then.outcome.account);
    let earlier = dataset.set_aside(job.table.no, delivery, then.version).await?;
    let mut verdicts = earlier.verdicts()?;
    while let Some(mut verdict) = verdicts.next().await? {
        // A purge is not undone: the text that it took is gone from the earlier verdicts too.
        if verdict.reasons().is_empty() {
            account.rows.shift(verdict.state, State::Purged);
            verdict = verdict.then(State::Purged);
        }
        stage.verdicts.write(Verdict { previous_state: now.state(&verdict.id), ..verdict }).await?;
    }

    let others = if account.fate == Fate::Loaded { State::Published } else { State::Withdrawn };
    stage.move_on(now.verdicts_on(&(&now.rows() - &earlier.rows()))?, others).await?;
    stage.finish(account, Scope::Delivery).await
}

/// The delivery's rows in silver that `pick` says yes to. Files outside `partition` are not read.
pub(crate) async fn stored_rows(
    job: &Job<'_>,
    partition: &Partition,
    pick: impl Fn(&RecordBatch) -> Result<Vec<bool>>,
) -> Result<RowSet> {
    let delta = job.dataset.delta(job.table);
    let mut rows = RowSet::default();
    for part in delta.parts_of(&*delta.latest().await?, job.delivery.id).await? {
        if partition
            .iter()
            .any(|(column, value)| part.partition.get(column).is_some_and(|found| found != value))
        {
            continue;
        }
        let mut batches = part.read(job.dataset.store(), &job.definition.table_schema()).await?;
        while let Some(batch) = batches.try_next().await? {
            let batch = of_delivery(&batch, job.delivery.id)?;
            let picked = identities(&batch).zip(pick(&batch)?).filter(|(_, picked)| *picked);
            picked.for_each(|((_, source, row), _)| rows.insert(source, row));
        }
    }
    Ok(rows)
}
