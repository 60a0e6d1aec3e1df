//! Takes the keys of purged rows out of a snapshot table's marks.
//!
//! A rejected row leaves a mark with its key, by which an earlier row keeps that key. Where the
//! table has no such row, the mark is only a copy of the rejected row's text.

use std::collections::HashSet;

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::filter_record_batch,
    row::{OwnedRow, RowConverter, SortField},
};
use futures::TryStreamExt;
use weir_commit::{
    State,
    superseded_files::{Mark, marks_schema},
};
use weir_dataset::{Definition, WriteMode};
use weir_journal::{RowId, RowSet, identities, of_delivery};
use weir_rejects::RejectedRows;
use weir_store::{Error, Result};
use weir_table::{DataFile, read_parts};

use crate::{stage::Stage, work::Work};

/// Whether rejected rows leave marks.
pub(crate) fn are_marked(definition: &Definition) -> bool {
    definition.write.mode == WriteMode::Snapshot && !definition.key.is_empty()
}

/// Those of `rows` that are in `set`, or with `inside` false, those that are not.
pub(crate) fn filtered(rows: &RecordBatch, set: &RowSet, inside: bool) -> Result<RecordBatch> {
    let wanted = identities(rows).map(|(_, source, row)| set.contains(source, row) == inside);
    filter_record_batch(rows, &BooleanArray::from_iter(wanted)).map_err(Error::internal)
}

/// The marks that `rows` of the delivery have now.
async fn marks_of(work: &Work<'_>, rows: &RowSet) -> Result<Vec<RecordBatch>> {
    let delta = work.dataset.delta(work.table);
    let files = delta.superseded_files(&*delta.latest().await?).await?.marks;
    let parts = files.iter().map(DataFile::part).collect();
    let mut batches = read_parts(work.dataset.store(), parts, &marks_schema(&work.definition));
    let mut marks = Vec::new();
    while let Some((_, batch)) = batches.try_next().await? {
        marks.push(filtered(&of_delivery(&batch, work.delivery.id)?, rows, true)?);
    }
    Ok(marks)
}

/// Those of `rows` that keep their snapshot from deleting any key.
pub(crate) async fn without_key(work: &Work<'_>, rows: &RowSet) -> Result<RowSet> {
    let mut found = RowSet::default();
    if are_marked(&work.definition) {
        marks_of(work, rows).await?.iter().for_each(|marks| found |= &keeping_all(marks));
    }
    Ok(found)
}

fn keeping_all(marks: &RecordBatch) -> RowSet {
    let rows = identities(marks).zip(Mark::each_in(marks));
    let rows = rows.filter(|(_, mark)| *mark == Some(Mark::AllKept));
    rows.map(|((_, source, row), _)| RowId { source: source.into(), row }).collect()
}

/// The purged rows whose mark is gone, and must not come back.
pub(crate) async fn forgotten(work: &Work<'_>, rejected_rows: &RejectedRows) -> Result<RowSet> {
    let mut purged = rejected_rows.rows_where(|state| state == State::Purged);
    if purged.is_empty() || !are_marked(&work.definition) {
        return Ok(RowSet::default());
    }
    for marks in marks_of(work, &purged).await? {
        identities(&marks).for_each(|(_, source, row)| _ = purged.remove(source, row));
    }
    Ok(purged)
}

/// Stages again those marks of the `purged` rows that the table cannot do without.
pub(crate) async fn restage(work: &Work<'_>, stage: &mut Stage<'_>, purged: &RowSet) -> Result<()> {
    let Some(schema) = work.definition.key_schema() else { return Ok(()) };
    let fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
    let converter = RowConverter::new(fields.collect()).map_err(Error::internal)?;
    let keys = |rows: &RecordBatch| {
        let columns: Vec<_> =
            schema.fields().iter().map(|it| rows[it.name().as_str()].clone()).collect();
        converter.convert_columns(&columns).map_err(Error::internal)
    };
    let marks = marks_of(work, purged).await?;
    let mut unstored = HashSet::<OwnedRow>::new();
    for marks in &marks {
        unstored.extend(keys(marks)?.iter().map(|key| key.owned()));
    }

    let delta = work.dataset.delta(work.table);
    let version = delta.latest().await?;
    let mut parts = delta.parts(&version)?;
    parts.extend(delta.superseded_files(&version).await?.superseded.iter().map(DataFile::part));
    let mut stored = read_parts(work.dataset.store(), parts, &schema);
    while !unstored.is_empty()
        && let Some((_, rows)) = stored.try_next().await?
    {
        keys(&rows)?.iter().for_each(|key| _ = unstored.remove(&key.owned()));
    }

    for marks in &marks {
        let is_needed =
            keys(marks)?.iter().map(|key| !unstored.contains(&key.owned())).collect::<Vec<_>>();
        let needed = filter_record_batch(marks, &is_needed.into()).map_err(Error::internal)?;
        stage.marks.write(&needed).await?;
        // These need no part of the key.
        stage.mark_ids(Mark::AllKept, &keeping_all(marks)).await?;
    }
    Ok(())
}
