//! The passes that read bronze: loads, retries, fixes and backfills.

use std::collections::BTreeMap;

use arrow::{
    array::{Array, AsArray, BooleanArray, RecordBatch},
    buffer::BooleanBuffer,
    compute::filter_record_batch,
    datatypes::Int64Type,
};
use roaring::RoaringTreemap;
use weir_dataset::{WriteMode, sql::Expression, system};
use weir_lake::{Error, Result};
use weir_ledger::{
    Account, Action, BronzeFile, Fate, PassKind, RowCounts, RowId, RowSet, Scope, Staged, Standing,
    State, Verdict, Verdicts, delete_condition, leaves_tombstone, reserve::Mark,
};
use weir_reader::{Chunk, Detected, Refusal, Reject};
use weir_table::{Partition, is_in_partition};

use crate::{
    doubles::Doubles,
    job::{Before, Job},
    lineage::Lineage,
    numbering,
    read::{Reading, Wanted},
    restore,
    stage::Stage,
};

/// Judges the rows that the pass is about.
pub(crate) async fn judge(job: &Job<'_>, before: Option<Before>) -> Result<Staged> {
    let loaded = before.as_ref().filter(|before| before.account.fate == Fate::Loaded);
    let only = match loaded {
        Some(before) => chosen(job, before).await?,
        None => None,
    };
    let standing = match before {
        Some(_) => Standing::of(
            job.delivery.id,
            &job.dataset.decisions.range(1..=job.pass.decision).await?,
        ),
        None => Standing::default(),
    };
    let final_rows = loaded.map(|before| before.set_aside.final_rows()).unwrap_or_default();
    if let Some(before) = loaded {
        let mut named = only.clone().unwrap_or_default();
        for rows in [&standing.deleted, &standing.fixes.keys().cloned().collect(), &final_rows] {
            named |= rows;
        }
        if let Some(refusal) = numbering::moved(job, before, &named).await? {
            return Ok(before.passed_over(refusal));
        }
    }
    let partition = match loaded.and_then(Before::action) {
        Some(Action::Backfill { partition, .. }) => partition.clone(),
        _ => Partition::new(),
    };
    // A retry that was asked of an older `schema_v` was no attempt under this one.
    let asked_here = loaded
        .and_then(|before| before.decision.as_ref())
        .is_some_and(|decision| decision.catalog >= job.table.first_definition);
    let mut stage = Stage::new(job);
    stage.doubles = Doubles::of(job);
    let mut judge = Judge {
        job,
        stage,
        counts: loaded
            .filter(|_| only.is_some())
            .map(|before| before.account.rows)
            .unwrap_or_default(),
        set_aside: loaded
            .map(|before| before.set_aside.verdicts())
            .transpose()?
            .unwrap_or_default(),
        final_rows,
        // A condition on columns that this table lacks cannot apply. The rows it named still do.
        deletes: standing
            .delete_conditions
            .iter()
            .filter_map(|sql| delete_condition(&job.definition, sql).ok())
            .collect(),
        is_attempt: job.pass.kind == PassKind::Retry && asked_here,
        only,
        partition,
        standing,
        reasons: BTreeMap::new(),
        warnings: BTreeMap::new(),
    };

    let mut detected = BTreeMap::new();
    for file in &job.delivery.files {
        match Box::pin(judge.file(file)).await {
            Ok(Ok(found)) => detected.extend(found.map(|found| (file.source.clone(), found))),
            Ok(Err(refusal)) => {
                Box::pin(judge.stage.abandon()).await;
                return Ok(match before {
                    // Rows that are already accounted for are never lost to a later definition.
                    Some(before) if before.account.fate == Fate::Loaded => {
                        before.passed_over(refusal)
                    }
                    _ => job.without_rows(Fate::Refused(refusal)),
                });
            }
            Err(error) => {
                Box::pin(judge.stage.abandon()).await;
                return Err(error);
            }
        }
    }
    Box::pin(judge.finish(before.is_none(), detected)).await
}

/// The rows to judge, or `None` for all.
async fn chosen(job: &Job<'_>, before: &Before) -> Result<Option<RowSet>> {
    let named = |action: &Action| action.rows_of(job.delivery.id);
    Ok(Some(match before.action() {
        None => job.dataset.stale_clashes(job.table.no, &before.set_aside).await?.rows,
        Some(action @ Action::Retry { .. }) => {
            &named(action) & &before.set_aside.rows_where(|state| state == State::Quarantined)
        }
        // In another `schema_v`, the row that was fixed may never have been set aside.
        Some(action @ Action::Fix { .. }) => named(action),
        Some(Action::Backfill { partition, .. }) if !partition.is_empty() => {
            let is_there = |rows: &RecordBatch| {
                (0..rows.num_rows()).map(|row| is_in_partition(rows, row, partition)).collect()
            };
            let mut rows = restore::stored_rows(job, partition, is_there).await?;
            rows |= &before.set_aside.rows();
            rows
        }
        Some(_) => return Ok(None),
    }))
}

/// What becomes of a row.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Table,
    Deleted,
    /// It is, or stays, set aside.
    Aside,
}

struct Judge<'a> {
    job: &'a Job<'a>,
    stage: Stage<'a>,
    only: Option<RowSet>,
    /// Rows that are set aside are judged only if they belong here.
    partition: Partition,
    standing: Standing,
    deletes: Vec<Expression>,
    /// The rows that are set aside and that this pass has not come to yet.
    set_aside: Verdicts,
    /// The rows that are set aside and that only a person can move.
    final_rows: RowSet,
    is_attempt: bool,
    /// From nothing if all rows are judged, and otherwise from where the delivery stood.
    counts: RowCounts,
    reasons: BTreeMap<String, u64>,
    warnings: BTreeMap<String, u64>,
}

impl Judge<'_> {
    /// Judges one file, unless none of its rows is wanted.
    async fn file(&mut self, file: &BronzeFile) -> Result<Result<Option<Detected>, Refusal>> {
        let (job, source) = (self.job, &file.source);
        let only = self.only.as_ref().map(|rows| rows.of(source));
        if only.as_ref().is_some_and(RoaringTreemap::is_empty) {
            return Ok(Ok(None));
        }
        let fixes = self
            .standing
            .fixes
            .iter()
            .filter(|(id, _)| id.source == *source)
            .map(|(id, cells)| (id.row, cells.clone()))
            .collect();
        let named = |refusal: Refusal| match job.delivery.manifest {
            Some(_) => Refusal { message: format!("{source}: {}", refusal.message), ..refusal },
            None => refusal,
        };

        let (input, definition) = (job.input(file).await?, job.definition.clone());
        let wanted = Wanted { only, fixes };
        let mut reading = match Reading::begin(&job.dataset.lake, input, definition, wanted).await?
        {
            Ok(reading) => reading,
            Err(refusal) => return Ok(Err(named(refusal))),
        };
        let (mut rows, limit) = (0, job.definition.limits.partitions);
        let mut lineage = Lineage::of(job, source);
        loop {
            let chunk = match reading.next().await? {
                Ok(Some(chunk)) => chunk,
                Ok(None) => break,
                Err(refusal) => return Ok(Err(named(refusal))),
            };
            rows += chunk.rows.num_rows() as u64;
            self.chunk(source, lineage.add_to(&chunk.rows)?, chunk).await?;
            if self.stage.partitions() > limit {
                return Ok(Err(Refusal::too_many_partitions(limit)));
            }
        }
        Ok(match file.promised_rows {
            Some(promised) if promised != rows && self.only.is_none() => {
                let message = format!(
                    "it has {rows} rows, but the manifest says {promised}; send the delivery again"
                );
                Err(named(Refusal::new("manifest", message)))
            }
            _ => Ok(Some(reading.end().await)),
        })
    }

    /// Stages a `chunk`, whose `rows` these are in the table's columns.
    async fn chunk(&mut self, source: &str, rows: RecordBatch, mut chunk: Chunk) -> Result<()> {
        for (rule, rows) in std::mem::take(&mut chunk.warnings) {
            *self.warnings.entry(rule).or_default() += rows;
        }
        let mut ways = self.accept(source, &rows, &chunk.is_accepted).await?;
        let is_rejected = !&chunk.is_accepted;
        for (place, reject) in is_rejected.set_indices().zip(std::mem::take(&mut chunk.rejects)) {
            let in_partition = is_in_partition(&rows, place, &self.partition)?;
            ways[place] = self.reject(source, reject, in_partition).await?;
        }
        let mut kept = self.send(&rows, &ways).await?;
        if let Some(doubles) = &mut self.stage.doubles {
            kept = doubles.take_from(&rows, &kept, source, &chunk).await?;
        }
        self.stage.rows.write_some(&rows, &kept).await
    }

    /// Accounts for the accepted among `rows`, and says where each of those goes.
    async fn accept(
        &mut self,
        source: &str,
        rows: &RecordBatch,
        is_accepted: &BooleanBuffer,
    ) -> Result<Vec<Way>> {
        let definition = &self.job.definition;
        let mut ways = vec![Way::Table; rows.num_rows()];
        for condition in self.deletes.iter().chain(&definition.write.delete_when) {
            let met = condition.evaluate(rows).map_err(Error::internal)?.values;
            ways.iter_mut()
                .zip(met.as_boolean())
                .filter(|(_, met)| *met == Some(true))
                .for_each(|(way, _)| *way = Way::Deleted);
        }
        if self.set_aside.is_empty() && self.standing.deleted.is_empty() {
            if self.only.is_none() {
                self.counts.receive(State::Published, is_accepted.count_set_bits() as u64);
            }
        } else {
            let numbers = rows[system::ROW].as_primitive::<Int64Type>().values();
            for place in is_accepted.set_indices() {
                let id = RowId { source: source.to_owned(), row: numbers[place].cast_unsigned() };
                let way = if self.standing.deleted.contains(source, id.row) {
                    Way::Deleted
                } else {
                    ways[place]
                };
                ways[place] =
                    self.admit(id, way, is_in_partition(rows, place, &self.partition)?).await?;
            }
        }
        Ok(ways)
    }

    /// Stages the marks that the ways of `rows` ask for, and says which go to the table.
    async fn send(&mut self, rows: &RecordBatch, ways: &[Way]) -> Result<BooleanBuffer> {
        let definition = &self.job.definition;
        let goes = |to: Way| BooleanBuffer::collect_bool(ways.len(), |row| ways[row] == to);
        let going = |to| filter_record_batch(rows, &goes(to).into()).map_err(Error::internal);
        if ways.contains(&Way::Deleted) {
            let deletion = if leaves_tombstone(definition) { Mark::Tombstone } else { Mark::Erase };
            self.stage.mark(deletion, &going(Way::Deleted)?).await?;
        }
        if definition.write.mode == WriteMode::Snapshot && !definition.key.is_empty() {
            self.keep_keys(&going(Way::Aside)?).await?;
        }
        Ok(goes(Way::Table))
    }

    /// Accounts for an accepted row that may have been set aside, and says where it goes.
    async fn admit(&mut self, id: RowId, way: Way, in_partition: bool) -> Result<Way> {
        let Some(was) = self.set_aside.take(&id).await? else {
            self.count(State::Published, State::Published);
            return Ok(way);
        };
        let repeats_a_deleted_row = way == Way::Deleted && was.duplicate_of.is_some();
        if self.final_rows.contains(&id.source, id.row) || !in_partition || repeats_a_deleted_row {
            self.count(was.state, was.state);
            return Ok(Way::Aside);
        }
        let mut cells = was.cells();
        cells.extend(self.standing.fixes.get(&id).cloned().unwrap_or_default());
        let cells = serde_json::to_string(&cells).map_err(Error::internal)?;
        let attempt = was.attempt + u32::from(self.is_attempt);
        self.count(was.state, State::Published);
        self.stage
            .verdicts
            .write(Verdict {
                cells,
                attempt,
                definition: self.job.pass.definition,
                ..was.then(State::Published)
            })
            .await?;
        Ok(way)
    }

    async fn reject(&mut self, source: &str, reject: Reject, in_partition: bool) -> Result<Way> {
        let Job { delivery, pass, definition, .. } = self.job;
        let mut verdict =
            Verdict::first(delivery, source, reject.original, &reject.reasons, pass.definition)?;
        let was = self.set_aside.take(&verdict.id).await?;
        // A row that was deleted stays so, and does not turn up in quarantine.
        if was.is_none() && self.standing.deleted.contains(source, verdict.id.row) {
            self.count(State::Published, State::Published);
            return Ok(Way::Deleted);
        }
        if let Some(was) = &was {
            let nothing_new = !self.is_attempt
                && was.state == State::Quarantined
                && was.reasons == verdict.reasons;
            if self.final_rows.contains(source, was.id.row) || !in_partition || nothing_new {
                self.count(was.state, was.state);
                return Ok(Way::Aside);
            }
            (verdict.previous_state, verdict.attempt) =
                (Some(was.state), was.attempt + u32::from(self.is_attempt));
        }
        for reason in reject.reasons {
            let name = reason.column.map_or_else(
                || reason.rule.clone(),
                |column| format!("{} in {column}", reason.rule),
            );
            *self.reasons.entry(name).or_default() += 1;
        }
        let verdict = verdict.limited_to(definition.quarantine.max_attempts);
        self.count(was.map_or(State::Published, |was| was.state), verdict.state);
        self.stage.verdicts.write(verdict).await?;
        Ok(Way::Aside)
    }

    fn count(&mut self, was: State, now: State) {
        match self.only {
            None => self.counts.receive(now, 1),
            Some(_) => self.counts.shift(was, now),
        }
    }

    /// Marks the keys of rows that a snapshot has but the table does not get.
    async fn keep_keys(&mut self, rows: &RecordBatch) -> Result<()> {
        let definition = &self.job.definition;
        for (mark, readable) in [(Mark::Kept, true), (Mark::AllKept, false)] {
            let has_key =
                |row| definition.key.iter().all(|column| rows[column.as_str()].is_valid(row));
            let wanted =
                BooleanArray::from_iter((0..rows.num_rows()).map(|row| has_key(row) == readable));
            self.stage
                .mark(mark, &filter_record_batch(rows, &wanted).map_err(Error::internal)?)
                .await?;
        }
        Ok(())
    }

    async fn finish(
        mut self,
        is_first: bool,
        detected: BTreeMap<String, Detected>,
    ) -> Result<Staged> {
        let whole = self.only.is_none();
        if whole {
            // Under other `source` settings, what was a row may be none.
            self.stage.move_on(self.set_aside, State::Withdrawn).await?;
            if self.job.definition.write.mode == WriteMode::Snapshot {
                let no_row = RowSet::from_iter([RowId { source: String::new(), row: 0 }]);
                self.stage.mark_ids(Mark::Snapshot, &no_row).await?;
            }
        }
        let scope = match (is_first, whole) {
            (true, _) => Scope::Nothing,
            (false, true) => Scope::Delivery,
            (false, false) => Scope::Rows,
        };
        let account = Account {
            fate: Fate::Loaded,
            files: self.job.delivery.file_count(),
            rows: self.counts,
        };
        let staged = self.stage.finish(account, scope).await?;
        Ok(Staged { reasons: self.reasons, warnings: self.warnings, detected, ..staged })
    }
}
