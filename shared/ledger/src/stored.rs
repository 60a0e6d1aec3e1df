//! All the rows that a table keeps, superseded or not, and the snapshots that they came in.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    util::display::array_value_to_string,
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use weir_commit::{
    DeltaTable, DeltaVersion,
    superseded_files::{MARK, Mark, some_columns},
};
use weir_dataset::{Definition, system};
use weir_journal::Delivery;
use weir_reader::convert;
use weir_store::{DeliveryId, Error, Result};
use weir_table::{DataFile, Partition, read_parts, rows::sortable};

use crate::{Dataset, Links};

/// A snapshot that stands.
#[derive(Debug)]
pub struct Snapshot {
    /// Its delivery.
    pub delivery: Arc<Delivery>,
    /// Whether it has a rejected row whose key is unreadable, and so deletes no key.
    pub keeps_all: bool,
    /// Its date as bytes that sort, which are none if the dataset has no `order_by`.
    pub order: Vec<u8>,
    date: Option<ArrayRef>,
}

impl Snapshot {
    /// Sorts snapshots into the order in which they say what the table is.
    pub fn rank(&self) -> impl Ord {
        (&self.order, self.delivery.rank())
    }

    /// The column of its date, with that as text.
    pub(crate) fn date(&self, definition: &Definition) -> Result<Partition> {
        let Some((column, date)) = definition.write.order_by.first().zip(self.date.as_ref()) else {
            return Ok(Partition::new());
        };
        let text = array_value_to_string(date, 0).map_err(Error::internal)?;
        Ok([(column.clone(), Some(text))].into())
    }
}

impl Dataset {
    /// The snapshots that have their marks in `files`, in order.
    pub async fn snapshots(
        &self,
        definition: &Definition,
        files: &[DataFile],
    ) -> Result<Vec<Snapshot>> {
        let order_by = &definition.write.order_by;
        let names = [system::DELIVERY_ID, MARK].into_iter().chain(order_by.iter().map(|it| &**it));
        let schema = some_columns(definition, &Vec::from_iter(names));
        let mut batches =
            read_parts(self.store(), files.iter().map(DataFile::part).collect(), &schema);
        let (mut dates, mut keeping) = (BTreeMap::new(), BTreeSet::new());
        while let Some((_, batch)) = batches.try_next().await? {
            let (ids, orders) =
                (batch[system::DELIVERY_ID].as_string::<i32>(), sortable(&batch, order_by)?);
            for (row, mark) in Mark::each_in(&batch).enumerate() {
                let id = || ids.value(row).parse::<DeliveryId>().map_err(Error::internal);
                let date = || order_by.first().map(|name| batch[name.as_str()].slice(row, 1));
                match mark {
                    Some(Mark::Snapshot) => {
                        _ = dates.insert(id()?, (orders.get(row).to_vec(), date()))
                    }
                    Some(Mark::AllKept) => _ = keeping.insert(id()?),
                    _ => {}
                }
            }
        }
        let snapshot = |delivery: Arc<Delivery>| {
            let (order, date) = dates.get(&delivery.id)?.clone();
            Some(Snapshot { keeps_all: keeping.contains(&delivery.id), delivery, order, date })
        };
        let deliveries = self.journal.deliveries(Vec::from_iter(dates.keys().copied())).await?;
        let mut snapshots = Vec::from_iter(deliveries.into_iter().filter_map(snapshot));
        snapshots.sort_by(|one, other| one.rank().cmp(&other.rank()));
        Ok(snapshots)
    }

    /// The rows of a version in the columns of `definition`, each batch with whether it is in the
    /// table. Given `deliveries` or a `partition`, it leaves out some rows that are not of those.
    pub async fn stored_rows(
        &self,
        (delta, version): (&DeltaTable, &DeltaVersion),
        definition: &Definition,
        deliveries: Option<&[DeliveryId]>,
        partition: &Partition,
    ) -> Result<BoxStream<'static, Result<(bool, RecordBatch)>>> {
        let then = self.journal.definition(version.commit.note.definition).await?;
        if !then.has_layout_of(definition) {
            let (table, anywhere) = ((delta, version), Partition::new());
            let batches = Box::pin(self.stored_rows(table, &then, deliveries, &anywhere)).await?;
            let (now, schema) = (definition.clone(), definition.table_schema());
            let converted = batches.map(move |batch| {
                let (is_live, batch) = batch?;
                Ok((is_live, convert(&batch, (&then, &now), &schema).map_err(Error::internal)?))
            });
            return Ok(converted.boxed());
        }
        let stored = delta.superseded_files(version).await?;
        let links = Links::read(self, definition, &stored).await?;
        let wanted = deliveries.map(|ids| BTreeSet::from_iter(ids.iter().copied()));
        let mut parts = delta.parts(version)?;
        let live = BTreeSet::from_iter(parts.iter().map(|part| part.key.clone()));
        match deliveries.zip(wanted.as_ref()) {
            Some((deliveries, wanted)) if !links.concern(wanted) => {
                parts = delta.parts_of(version, deliveries).await?;
                parts.retain(|part| {
                    partition
                        .iter()
                        .all(|(name, value)| part.partition.get(name).is_none_or(|it| it == value))
                });
            }
            _ => parts.extend(stored.superseded.iter().map(DataFile::part)),
        }
        let are_live = Vec::from_iter(parts.iter().map(|part| live.contains(&part.key)));
        let links = Arc::new(links);
        let with_linked = move |(part, batch): (usize, RecordBatch)| {
            let is_wanted = |id| wanted.as_ref().is_none_or(|wanted| wanted.contains(&id));
            let linked = links.rows_like(&batch, &is_wanted).map(|rows| Ok((false, rows?)));
            stream::iter([Ok((are_live[part], batch))]).chain(stream::iter(linked))
        };
        let batches = read_parts(self.store(), parts, &definition.table_schema());
        Ok(batches.map_ok(with_linked).try_flatten().boxed())
    }
}
