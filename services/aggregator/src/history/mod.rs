//! `DATASET__history`: a row for each version of each key, from all the rows that a table keeps.
//!
//! 1. `events` reads each of those without its values, and sorts them by key.
//! 2. `spans` says which of them begin a version, and when that ends.
//! 3. The files are read again, for the values of just those.
//!
//! So a history follows from what is stored, however the files came and whatever was corrected.

mod events;
mod spans;

use arrow::{
    array::{RecordBatch, UInt32Array},
    compute::take_record_batch,
};
use futures::TryStreamExt;
use weir_dataset::system;
use weir_store::{Error, Result};
use weir_table::{DataFile, FileWriter, Partition, conform, read_parts, rows::from_sortable};

use crate::{source::Source, turn::Turn};

/// Writes the history of `source`, which has no rows unless that asks for one.
pub(crate) async fn write(turn: &Turn<'_>, source: &Source, writer: &mut FileWriter) -> Result<()> {
    let Source { dataset, definition, version, .. } = source;
    if !definition.write.history {
        return Ok(());
    }
    let delta = dataset.delta(source.table);
    let (stored, mut parts) = (delta.superseded_files(version).await?, delta.parts(version)?);
    parts.extend(stored.superseded.iter().map(DataFile::part));
    let mut spans = Box::pin(events::spans(source, &parts, &stored)).await?.cursor()?;

    let schema = turn.definition.table_schema();
    let time = schema.field_with_name(system::VALID_FROM).map_err(Error::internal)?.data_type();
    let mut batches = read_parts(dataset.store(), parts, &schema);
    let (mut next, mut first) = (spans.next().await?, 0);
    while let Some((_, batch)) = batches.try_next().await? {
        let (end, mut found) = (first + batch.num_rows() as u64, Vec::new());
        while let Some(span) = next.take_if(|span| span.position < end) {
            found.push(span);
            next = spans.next().await?;
        }
        // One stored row can stand for many versions.
        for found in found.chunks(batch.num_rows().max(1)) {
            let places =
                UInt32Array::from_iter_values(found.iter().map(|it| (it.position - first) as u32));
            let from = from_sortable(time, found.iter().map(|span| &span.from[..]))?;
            let to = from_sortable(time, found.iter().map(|span| &span.to[..]))?;
            let rows = take_record_batch(&batch, &places).and_then(|rows| {
                let names = schema.fields().iter().map(|field| field.name().as_str());
                let times = [(system::VALID_FROM, from), (system::VALID_TO, to)];
                let all = times.into_iter().chain(names.zip(rows.columns().to_vec()));
                conform(&RecordBatch::try_from_iter(all)?, &schema, &Partition::new())
            });
            writer.write(&rows.map_err(Error::internal)?).await?;
        }
        first = end;
    }
    Ok(())
}
