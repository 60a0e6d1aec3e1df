//! The passes that move rows without judging them: withdrawals, reviews and deletes.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use weir_lake::Result;
use weir_ledger::{
    Action, ReadSettings, Review, RowSet, Scope, Staged, State, Verdict, reserve::Mark,
};
use weir_reader::{Original, Reason};
use weir_table::Partition;

use crate::{
    deletes::Deletes,
    job::{Before, Job},
    kept_keys, numbering, restore,
    stage::Stage,
};

pub(crate) async fn withdraw(job: &Job<'_>, before: Before) -> Result<Staged> {
    let mut stage = Stage::new(job);
    stage.move_on(before.set_aside.verdicts()?, State::Withdrawn).await?;
    stage.finish(before.account.withdrawn(), Scope::Delivery).await
}

pub(crate) async fn delete(job: &Job<'_>, before: Before) -> Result<Staged> {
    let Some(decision) = &before.decision else { return Ok(before.unchanged()) };
    let mut rows = decision.action.rows_of(job.delivery.id);
    if !Box::pin(numbering::are_in_place(job, decision, &rows)).await? {
        rows = RowSet::default();
    }
    // Another table, or an earlier decision, may have let in rows that the person did not see.
    let fixes = job.dataset.fixes(job.delivery.id, &job.standing().await?).await?;
    let mut deletes = Deletes::default();
    if let Some(refusal) = Box::pin(deletes.add(job, decision, &fixes, None)).await? {
        return Ok(before.passed_over(refusal));
    }
    rows |= &deletes.rows;
    for condition in &deletes.conditions {
        let meet = |rows: &RecordBatch| Ok(condition.meets(rows)?.iter().collect());
        rows |= &restore::stored_rows(job, &Partition::new(), meet).await?;
    }
    let published = &rows - &before.set_aside.rows();
    let mut stage = Stage::new(job);
    stage.mark_ids(Mark::Erase, &published).await?;
    stage.finish(before.account, Scope::Rows).await
}

pub(crate) async fn review(job: &Job<'_>, before: Before) -> Result<Staged> {
    let Some(decision) = &before.decision else { return Ok(before.unchanged()) };
    let action @ &Action::Review { review, schema_v, .. } = &decision.action else {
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
    let published = if forced { &named - &before.set_aside.rows() } else { RowSet::default() };
    let settings = match published.is_empty() {
        true => Some(ReadSettings::new(job.definition.clone())),
        false => Box::pin(numbering::own_settings(job)).await?,
    };
    let are_in_place = Box::pin(numbering::are_in_place(job, decision, &named)).await?;
    let Some(settings) = settings.filter(|_| are_in_place) else {
        return Ok(before.passed_over(numbering::refusal()));
    };

    let (mut stage, mut account) = (Stage::new(job), before.account.clone());
    let mut enter = |verdict: Verdict| {
        account.rows.shift(verdict.previous_state.unwrap_or(State::Published), to);
        match review {
            Review::Condemn => verdict,
            Review::Revive => Verdict { attempt: 0, ..verdict },
            Review::Purge => verdict.blanked(),
        }
    };
    let (mut verdicts, mut moved) = (before.set_aside.verdicts_on(&named)?, RowSet::default());
    while let Some(was) = verdicts.next().await? {
        if was.state == from || (forced && was.state != State::Purged) {
            moved.insert(&was.id.source, was.id.row);
            stage.verdicts.write(enter(was.then(to))).await?;
        }
    }

    let mut originals = job.dataset.originals(&job.delivery, &settings, &published);
    while let Some((source, row)) = originals.try_next().await? {
        let first = condemned_elsewhere(job, source, row)?;
        stage.verdicts.write(enter(Verdict { state: to, ..first })).await?;
    }
    // A pass that displaces any rows displaces the marks of all that it has verdicts on.
    let loses_marks = review == Review::Purge && kept_keys::are_marked(&job.definition);
    if loses_marks {
        kept_keys::restage(job, &mut stage, &moved).await?;
    }
    let displaces = loses_marks || !published.is_empty();
    stage.finish(account, if displaces { Scope::Rows } else { Scope::Nothing }).await
}

/// The first verdict on a row that a person condemned in another table.
pub(crate) fn condemned_elsewhere(job: &Job<'_>, source: &str, row: Original) -> Result<Verdict> {
    let message = "it was condemned in another schema_v".to_owned();
    let reasons = [Reason { rule: "condemned".into(), column: None, message }];
    let first = Verdict::first(&job.delivery, source, row, &reasons, job.pass.definition)?;
    Ok(Verdict { state: State::Condemned, ..first })
}
