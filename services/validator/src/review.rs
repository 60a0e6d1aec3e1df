//! The passes that move rows without judging them: withdrawals, reviews and deletes.

use arrow::array::{AsArray, RecordBatch};
use futures::TryStreamExt;
use weir_lake::{Error, Result};
use weir_ledger::{
    Action, Review, RowSet, Scope, Staged, State, Verdict, delete_condition, reserve::Mark,
};
use weir_reader::Reason;
use weir_table::Partition;

use crate::{
    job::{Before, Job},
    numbering, restore,
    stage::Stage,
};

pub(crate) async fn withdraw(job: &Job<'_>, before: Before) -> Result<Staged> {
    let mut stage = Stage::new(job);
    stage.move_on(before.set_aside.verdicts()?, State::Withdrawn).await?;
    stage.finish(before.account.withdrawn(), Scope::Delivery).await
}

pub(crate) async fn delete(job: &Job<'_>, before: Before) -> Result<Staged> {
    let Some(action @ Action::Delete { condition, .. }) = before.action() else {
        return Ok(before.unchanged());
    };
    let mut rows = action.rows_of(job.delivery.id);
    if numbering::moved(job, &before, &rows).await?.is_some() {
        rows = RowSet::default();
    }
    // Another table, or an earlier decision, may have let in rows that the person did not see.
    if let Ok(condition) = delete_condition(&job.definition, condition) {
        let meet = |rows: &RecordBatch| {
            let met = condition.evaluate(rows).map_err(Error::internal)?.values;
            Ok(met.as_boolean().iter().map(|met| met == Some(true)).collect())
        };
        rows |= &restore::stored_rows(job, &Partition::new(), meet).await?;
    }
    let published = &rows - &before.set_aside.rows();
    let mut stage = Stage::new(job);
    stage.mark_ids(Mark::Erase, &published).await?;
    stage.finish(before.account, Scope::Rows).await
}

pub(crate) async fn review(job: &Job<'_>, before: Before) -> Result<Staged> {
    let Some(action @ &Action::Review { review, schema_v, .. }) = before.action() else {
        return Ok(before.unchanged());
    };
    let (from, to) = match review {
        Review::Condemn => (State::Quarantined, State::Condemned),
        Review::Revive => (State::Condemned, State::Quarantined),
        Review::Purge => (State::Condemned, State::Purged),
    };
    // What a person threw out of one table stays out of the others, whatever they made of it.
    let forced = schema_v != job.table.schema_v && review != Review::Revive;

    let named = action.rows_of(job.delivery.id);
    if forced && let Some(refusal) = numbering::moved(job, &before, &named).await? {
        return Ok(before.passed_over(refusal));
    }

    let (mut stage, mut account) = (Stage::new(job), before.account.clone());
    let mut enter = |verdict: Verdict| {
        account.rows.shift(verdict.previous_state.unwrap_or(State::Published), to);
        match review {
            Review::Condemn => verdict,
            Review::Revive => Verdict { attempt: 0, ..verdict },
            Review::Purge => verdict.blanked(),
        }
    };
    let mut verdicts = before.set_aside.verdicts_on(&named)?;
    while let Some(was) = verdicts.next().await? {
        if was.state == from || (forced && was.state != State::Purged) {
            stage.verdicts.write(enter(was.then(to))).await?;
        }
    }

    let published = if forced { &named - &before.set_aside.rows() } else { RowSet::default() };
    let message = format!("it was condemned in schema_v {schema_v}");
    let reasons = [Reason { rule: "condemned".into(), column: None, message }];
    let mut originals = job.dataset.originals(&job.delivery, &job.definition, &published);
    while let Some((source, row)) = originals.try_next().await? {
        let first = Verdict::first(&job.delivery, source, row, &reasons, job.pass.definition)?;
        stage.verdicts.write(enter(Verdict { state: to, ..first })).await?;
    }
    stage.finish(account, if published.is_empty() { Scope::Nothing } else { Scope::Rows }).await
}
