//! The passes that move rows without judging them: withdrawals, reviews and deletes.

use std::collections::BTreeSet;

use arrow::array::{AsArray, RecordBatch};
use weir_lake::{Error, Result};
use weir_ledger::{
    Action, Review, RowId, Scope, Staged, State, Verdict, delete_condition, reserve::Mark,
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
    for verdict in before.set_aside.values() {
        stage.verdicts.write(verdict.then(State::Withdrawn)).await?;
    }
    stage.finish(before.account.withdrawn(), Scope::Delivery).await
}

pub(crate) async fn delete(job: &Job<'_>, before: Before) -> Result<Staged> {
    let Some(action @ Action::Delete { condition, .. }) = before.action() else {
        return Ok(before.unchanged());
    };
    let mut rows = action.rows_of(job.delivery.id);
    if numbering::moved(job, &before, &rows).await?.is_some() {
        rows.clear();
    }
    // Another table, or an earlier decision, may have let in rows that the person did not see.
    if let Ok(condition) = delete_condition(&job.definition, condition) {
        let meet = |rows: &RecordBatch| {
            let met = condition.evaluate(rows).map_err(Error::internal)?.values;
            Ok(met.as_boolean().iter().map(|met| met == Some(true)).collect())
        };
        rows.extend(restore::stored_rows(job, &Partition::new(), meet).await?);
    }
    let published: Vec<RowId> =
        rows.into_iter().filter(|id| !before.set_aside.contains_key(id)).collect();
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

    if forced
        && let Some(refusal) =
            numbering::moved(job, &before, &action.rows_of(job.delivery.id)).await?
    {
        return Ok(before.passed_over(refusal));
    }

    let (mut verdicts, mut published) = (Vec::new(), BTreeSet::new());
    for id in action.rows_of(job.delivery.id) {
        match before.set_aside.get(&id) {
            Some(was) if was.state == from || (forced && was.state != State::Purged) => {
                verdicts.push(was.then(to))
            }
            None if forced => drop(published.insert(id)),
            _ => {}
        }
    }
    let scope = if published.is_empty() { Scope::Nothing } else { Scope::Rows };
    let message = format!("it was condemned in schema_v {schema_v}");
    let reasons = [Reason { rule: "condemned".into(), column: None, message }];
    for (source, original) in
        job.dataset.originals(&job.delivery, &job.definition, &published).await?
    {
        verdicts.push(Verdict {
            state: to,
            ..Verdict::first(&job.delivery, &source, original, &reasons, job.pass.definition)?
        });
    }

    let (mut stage, mut account) = (Stage::new(job), before.account.clone());
    for verdict in verdicts {
        account.rows.shift(verdict.previous_state.unwrap_or(State::Published), to);
        let verdict = match review {
            Review::Condemn => verdict,
            Review::Revive => Verdict { attempt: 0, ..verdict },
            Review::Purge => verdict.blanked(),
        };
        stage.verdicts.write(verdict).await?;
    }
    stage.finish(account, scope).await
}
