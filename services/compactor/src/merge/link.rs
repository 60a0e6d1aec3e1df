//! Keeps a snapshot's superseded rows as [links](weir_ledger::Links) where a later one has their
//! values, so that storage follows change and not the number of snapshots.

use std::{collections::HashMap, sync::Arc};

use bytes::{Buf, BufMut};
use futures::TryStreamExt;
use weir_ledger::{Link, Links};
use weir_spill::{Sorted, Sorter, Spill};
use weir_store::{BoxError, DeliveryId, Result};
use weir_table::{DataFile, FileWriter, read_parts, rows::to_batch};

use crate::merge::{
    positions::{Move, Moves, RowPosition},
    resolve::Rules,
    row::{Identity, Origins, Row},
    run::{Home, Run},
};

/// Links are written this many at a time.
const BATCH_LINKS: usize = 8_192;

/// Writes out the rows that `links` stand for, in staging. A correction then treats them as any
/// other superseded rows, and links again those that it can.
pub(crate) async fn expand(run: &Run<'_>, links: &Arc<Links>) -> Result<Vec<DataFile>> {
    let stored = run.sources.iter().filter(|it| it.staged_by().is_none() && it.home != Home::Marks);
    let parts = stored.map(|source| source.part.clone()).collect();
    let mut batches = read_parts(run.dataset.store(), parts, &run.definition.table_schema());
    let mut writer = FileWriter::new(&run.dataset.lake, run.staging.clone(), "linked", Vec::new());
    while let Some((_, batch)) = batches.try_next().await? {
        for linked in links.rows_like(&batch, &|_| true) {
            writer.write(&linked?).await?;
        }
    }
    writer.finish().await
}

/// A row that stays, among those with its values: the superseded first, in their order.
struct Twin {
    values: u128,
    is_in_table: bool,
    rank: u64,
    identity: Identity,
    position: RowPosition,
    /// Whether it has the date of its snapshot, which is all that a link can give it.
    has_usual_date: bool,
}

impl Spill for Twin {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_u128(self.values);
        key.put_u8(self.is_in_table.into());
        key.put_u64(self.rank);
        key.put_u32(self.identity.0);
        key.put_u64(self.identity.1);
        value.put_slice(&self.position.to_bytes());
        value.put_u8(self.has_usual_date.into());
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        Ok(Self {
            values: key.try_get_u128()?,
            is_in_table: key.try_get_u8()? != 0,
            rank: key.try_get_u64()?,
            identity: (key.try_get_u32()?, key.try_get_u64()?),
            position: RowPosition::read(&mut value)?,
            has_usual_date: value.try_get_u8()? != 0,
        })
    }
}

/// A row, and the one that has its values.
struct Pair(Identity, Identity);

impl Spill for Pair {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        for ((origin, row), bytes) in [(self.0, key), (self.1, value)] {
            bytes.put_u32(origin);
            bytes.put_u64(row);
        }
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        Ok(Self(
            (key.try_get_u32()?, key.try_get_u64()?),
            (value.try_get_u32()?, value.try_get_u64()?),
        ))
    }
}

/// Drops each of `rows` that ends superseded and has a later twin, and writes its link. `dates` has
/// the order of each snapshot.
pub(crate) async fn link(
    run: &Run<'_>,
    rows: &Sorted<Row>,
    (rules, dates): (&Rules, &HashMap<DeliveryId, Box<[u8]>>),
    origins: &Origins,
    moves: &mut Moves,
) -> Result<Vec<DataFile>> {
    let (memory, mut rows) = (run.dataset.lake.memory(), rows.cursor()?);
    let mut twins = Sorter::new(memory);
    while let Some(row) = rows.next().await? {
        let stays = Move::To(run.sources[row.position.source as usize].home);
        if let Move::To(home @ (Home::Table | Home::Superseded)) =
            moves.get(row.position).unwrap_or(stays)
        {
            let twin = Twin {
                values: row.values,
                is_in_table: home == Home::Table,
                rank: rules.ranks[row.origin as usize].delivery as u64,
                identity: row.identity(),
                position: row.position,
                has_usual_date: dates.get(&origins.delivery(row.origin)) == Some(&row.order),
            };
            twins.push(&twin).await?;
        }
    }

    let (mut twins, mut pairs) = (twins.finish().await?.cursor()?, Sorter::new(memory));
    let mut last: Option<Twin> = None;
    while let Some(twin) = twins.next().await? {
        let is_linked =
            |it: &Twin| it.values == twin.values && !it.is_in_table && it.has_usual_date;
        if let Some(earlier) = last.take().filter(is_linked) {
            moves.set(earlier.position, Move::Drop);
            pairs.push(&Pair(earlier.identity, twin.identity)).await?;
        }
        last = Some(twin);
    }
    write(run, pairs.finish().await?, origins).await
}

/// Writes one link for each stretch of `pairs` in which both rows go on by one.
async fn write(run: &Run<'_>, pairs: Sorted<Pair>, origins: &Origins) -> Result<Vec<DataFile>> {
    let (mut pairs, mut writer, mut links) = (pairs.cursor()?, writer(run, "_links"), Vec::new());
    let mut next = pairs.next().await?;
    while let Some(Pair((origin, row), (to_origin, to_row))) = next {
        let mut rows = 1;
        next = pairs.next().await?;
        while next
            .as_ref()
            .is_some_and(|it| (it.0, it.1) == ((origin, row + rows), (to_origin, to_row + rows)))
        {
            (next, rows) = (pairs.next().await?, rows + 1);
        }
        let [(delivery, source), (to_delivery, to_source)] =
            [origin, to_origin].map(|origin| origins.files[origin as usize].clone());
        links.push(Link { delivery, source, row, rows, to_delivery, to_source, to_row });
        if links.len() == BATCH_LINKS || next.is_none() {
            writer.write(&to_batch(&Link::schema(), &std::mem::take(&mut links))?).await?;
        }
    }
    writer.finish().await
}

/// The links of `files`, in as few files as they take.
pub(crate) async fn join(run: &Run<'_>, files: &[DataFile]) -> Result<Vec<DataFile>> {
    let parts = files.iter().map(DataFile::part).collect();
    let mut batches = read_parts(run.dataset.store(), parts, &Link::schema());
    let mut writer = writer(run, "_older_links");
    while let Some((_, batch)) = batches.try_next().await? {
        writer.write(&batch).await?;
    }
    writer.finish().await
}

fn writer(run: &Run<'_>, stem: &'static str) -> FileWriter {
    FileWriter::new(&run.dataset.lake, run.delta.log.keys().run(run.id), stem, Vec::new())
}
