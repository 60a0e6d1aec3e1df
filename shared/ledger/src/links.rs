//! Superseded rows that are not stored, as a later snapshot has the same values.
//!
//! A link says that some rows of one file are like some rows of another. Those are stored, or are
//! linked in turn. So a snapshot costs what it changes, and every row of it can still be had.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, UInt32Array},
    compute::take,
    datatypes::{DataType, Field, FieldRef, Schema, SchemaRef},
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use weir_commit::superseded_files::SupersededFiles;
use weir_dataset::{Definition, system};
use weir_journal::identities;
use weir_store::{DeliveryId, Error, Result};
use weir_table::{DataFile, Partition, conform, read_parts, rows::from_batch};

use crate::Dataset;

/// Consecutive rows of a file, which have the values of consecutive rows of another.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    /// Their delivery.
    pub delivery: DeliveryId,
    /// Their file.
    pub source: String,
    /// The first of them.
    pub row: u64,
    /// How many they are.
    pub rows: u64,
    /// The delivery of the others.
    pub to_delivery: DeliveryId,
    /// The file of the others.
    pub to_source: String,
    /// The first of the others.
    pub to_row: u64,
}

impl Link {
    /// The columns of a file of links.
    pub fn schema() -> SchemaRef {
        let texts =
            ["delivery", "source", "to_delivery", "to_source"].map(|it| (it, DataType::Utf8));
        let numbers = ["row", "rows", "to_row"].map(|it| (it, DataType::Int64));
        let field = |(name, data_type)| Field::new(name, data_type, true);
        Arc::new(Schema::new(Vec::from_iter(texts.into_iter().chain(numbers).map(field))))
    }
}

/// All the links of a table, to be followed backwards. Files go by numbers here.
#[derive(Debug, Default)]
pub struct Links {
    numbers: HashMap<(DeliveryId, String), u32>,
    files: Vec<File>,
}

#[derive(Debug)]
struct File {
    delivery: DeliveryId,
    /// What all its rows have in the columns that links leave out.
    constants: Partition,
    /// The links to its rows. Within a layer they are in order, and none overlap.
    layers: Vec<Vec<Stretch>>,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
    to_row: u64,
    row: u64,
    rows: u32,
    file: u32,
}

impl Links {
    /// Those among `stored`, in a table that has this `definition`.
    pub async fn read(
        dataset: &Dataset,
        definition: &Definition,
        stored: &SupersededFiles,
    ) -> Result<Self> {
        let (mut links, mut found) = (Self::default(), BTreeMap::<u32, Vec<Stretch>>::new());
        let parts = stored.links.iter().map(DataFile::part).collect();
        let mut batches = read_parts(dataset.store(), parts, &Link::schema());
        while let Some((_, batch)) = batches.try_next().await? {
            for link in from_batch::<Link>(&batch)? {
                let Link { row, to_row, .. } = link;
                let (file, rows) = (links.number(link.delivery, link.source), link.rows as u32);
                let to = links.number(link.to_delivery, link.to_source);
                found.entry(to).or_default().push(Stretch { to_row, row, rows, file });
            }
        }
        if found.is_empty() {
            return Ok(links);
        }
        for (to, mut stretches) in found {
            stretches.sort_unstable_by_key(|it| it.to_row);
            let layers = &mut links.files[to as usize].layers;
            for next in stretches {
                let has_room = |layer: &&mut Vec<Stretch>| {
                    layer
                        .last()
                        .is_none_or(|last| last.to_row + u64::from(last.rows) <= next.to_row)
                };
                match layers.iter_mut().find(has_room) {
                    Some(layer) => layer.push(next),
                    None => layers.push(vec![next]),
                }
            }
        }
        let snapshots = dataset.snapshots(definition, &stored.marks).await?;
        let snapshots: HashMap<_, _> = snapshots.iter().map(|it| (it.delivery.id, it)).collect();
        for ((id, source), number) in &links.numbers {
            let Some(snapshot) = snapshots.get(id) else { continue };
            let constants = &mut links.files[*number as usize].constants;
            *constants = snapshot.delivery.lineage(source);
            constants.extend(snapshot.date(definition)?);
        }
        Ok(links)
    }

    fn number(&mut self, delivery: DeliveryId, source: String) -> u32 {
        *self.numbers.entry((delivery, source)).or_insert_with(|| {
            self.files.push(File { delivery, constants: Partition::new(), layers: Vec::new() });
            self.files.len() as u32 - 1
        })
    }

    /// Whether any row of these `deliveries` is linked, or has links.
    pub fn concern(&self, deliveries: &BTreeSet<DeliveryId>) -> bool {
        self.files.iter().any(|file| deliveries.contains(&file.delivery))
    }

    /// The number of a file that links concern.
    pub fn file(&self, delivery: DeliveryId, source: &str) -> Option<u32> {
        self.numbers.get(&(delivery, source.to_owned())).copied()
    }

    /// Every such file, with its number.
    pub fn files(&self) -> impl Iterator<Item = (DeliveryId, &str, u32)> {
        self.numbers.iter().map(|((delivery, source), number)| (*delivery, &**source, *number))
    }

    /// Shows `visit` the file and the place of each row that the stored `row` of `file` stands for.
    pub fn follow(&self, file: u32, row: u64, mut visit: impl FnMut(u32, u64)) {
        let (mut next, mut forks) = (Some((file, row)), Vec::new());
        while let Some((file, row)) = next.take().or_else(|| forks.pop()) {
            for layer in &self.files[file as usize].layers {
                let before = &layer[..layer.partition_point(|it| it.to_row <= row)];
                if let Some(link) = before.last().filter(|it| row - it.to_row < u64::from(it.rows))
                {
                    let linked = (link.file, link.row + (row - link.to_row));
                    visit(linked.0, linked.1);
                    forks.extend(next.replace(linked));
                }
            }
        }
    }

    /// The rows of the `wanted` deliveries that the `stored` ones stand for, a file at a time.
    pub fn rows_like(
        self: &Arc<Self>,
        stored: &RecordBatch,
        wanted: &dyn Fn(DeliveryId) -> bool,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let (mut found, mut last) = (BTreeMap::<u32, (Vec<u32>, Vec<i64>)>::new(), None);
        let rows = identities(stored).take(if self.files.is_empty() { 0 } else { usize::MAX });
        for (place, (delivery, source, row)) in (0..).zip(rows) {
            let file = match last {
                Some((names, file)) if names == (delivery, source) => file,
                _ => delivery.parse().ok().and_then(|delivery| self.file(delivery, source)),
            };
            last = Some(((delivery, source), file));
            let Some(file) = file else { continue };
            self.follow(file, row, |file, row| {
                if wanted(self.files[file as usize].delivery) {
                    let (places, rows) = found.entry(file).or_default();
                    places.push(place);
                    rows.push(row.cast_signed());
                }
            });
        }
        let (links, stored) = (Arc::clone(self), stored.clone());
        found.into_iter().map(move |(file, (places, rows))| {
            let (constants, places) =
                (&links.files[file as usize].constants, UInt32Array::from(places));
            let mut own = vec![(system::ROW, Arc::new(Int64Array::from(rows)) as ArrayRef)];
            let is_shared =
                |it: &&FieldRef| it.name() != system::ROW && !constants.contains_key(it.name());
            for field in stored.schema_ref().fields().iter().filter(is_shared) {
                let values = take(&stored[field.name().as_str()], &places, None);
                own.push((field.name(), values.map_err(Error::internal)?));
            }
            let own = RecordBatch::try_from_iter(own);
            own.and_then(|own| conform(&own, stored.schema_ref(), constants))
                .map_err(Error::internal)
        })
    }
}
