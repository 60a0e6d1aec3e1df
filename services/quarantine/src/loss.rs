//! Counts what a staged upsert or snapshot would take from its table.

use arrow::{
    array::{Array, AsArray},
    datatypes::Int64Type,
};
use bytes::{Buf, BufMut};
use futures::TryStreamExt;
use weir_commit::superseded_files::{MARK, Mark, some_columns};
use weir_dataset::{Definition, system};
use weir_ledger::{Dataset, Staged};
use weir_spill::{Cursor, Sorter, Spill};
use weir_store::{BoxError, Result};
use weir_table::{DataFile, Part, read_parts, rows::sortable};

/// Where a row is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Stored,
    Staged,
    /// It is rejected, and its key keeps the stored row.
    Kept,
    /// It deletes its key.
    Tombstone,
}

impl Side {
    fn of(mark: Mark) -> Option<Self> {
        match mark {
            Mark::Kept => Some(Self::Kept),
            Mark::Tombstone => Some(Self::Tombstone),
            _ => None,
        }
    }
}

/// What matters of one row. Its key and order are bytes that sort as their values do.
struct Row {
    key: Vec<u8>,
    /// Tells it from other rows with that key.
    number: u64,
    side: Side,
    order: Vec<u8>,
    /// Its place in its file.
    place: i64,
    /// For each column that is watched, whether it has a value.
    filled: Vec<bool>,
}

/// By key.
impl Spill for Row {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_slice(&self.key);
        key.put_u64(self.number);
        value.put_u8(self.side as u8);
        value.put_i64(self.place);
        value.put_u32(self.order.len() as u32);
        value.put_slice(&self.order);
        value.extend(self.filled.iter().map(|filled| u8::from(*filled)));
        Ok(())
    }

    fn read(key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        let side = [Side::Stored, Side::Staged, Side::Kept, Side::Tombstone];
        let (side, place) = (side[usize::from(value.try_get_u8()?)], value.try_get_i64()?);
        let order_bytes = value.try_get_u32()? as usize;
        let (order, filled) = value.split_at(order_bytes);
        let filled = filled.iter().map(|filled| *filled != 0).collect();
        let (key, number) = key.split_last_chunk().ok_or("a sorted row has lost its number")?;
        Ok(Self {
            key: key.into(),
            number: u64::from_be_bytes(*number),
            side,
            order: order.into(),
            place,
            filled,
        })
    }
}

/// The rows that have one key. In a table without a key, that is all of them.
#[derive(Default)]
struct Group {
    is_kept: bool,
    /// The `order_by` value of the stored row, if there is one.
    stored_order: Option<Vec<u8>>,
    /// For each column that is watched, how many stored rows have a value.
    stored_values: Vec<u64>,
    /// The latest of the staged rows.
    staged: Option<Row>,
}

impl Group {
    fn add(&mut self, row: Row) {
        match row.side {
            Side::Kept => self.is_kept = true,
            Side::Stored => {
                self.stored_values.resize(row.filled.len(), 0);
                let counts = self.stored_values.iter_mut().zip(row.filled);
                counts.for_each(|(count, filled)| *count += u64::from(filled));
                self.stored_order = Some(row.order);
            }
            Side::Staged | Side::Tombstone => {
                let is_beaten = |it: &Row| (&it.order, it.place) <= (&row.order, row.place);
                if self.staged.as_ref().is_none_or(is_beaten) {
                    self.staged = Some(row);
                }
            }
        }
    }
}

/// A staged delivery, beside some files of its table.
pub(crate) struct Comparison<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) definition: &'a Definition,
    pub(crate) staged: &'a Staged,
    pub(crate) stored: Vec<Part>,
}

impl Comparison<'_> {
    /// How many rows a snapshot would leave. With no stored files, that is the least it can leave.
    pub(crate) async fn rows_left(&self) -> Result<u64> {
        if self.definition.key.is_empty() {
            return Ok(self.staged.rows.iter().map(|file| file.rows).sum());
        }
        let mut rows = 0;
        let snapshots = self.dataset.snapshots(self.definition, &self.staged.marks);
        let keeps_all = !self.stored.is_empty() && snapshots.await?.iter().any(|it| it.keeps_all);
        self.each_key(&[], |group| {
            let stays = group.stored_order.is_some() && (group.is_kept || keeps_all);
            rows += u64::from(group.staged.is_some() || stays);
        })
        .await?;
        Ok(rows)
    }

    /// For each of `columns`, how many stored values would become null.
    pub(crate) async fn values_nulled(&self, columns: &[&str]) -> Result<Vec<u64>> {
        let mut nulled = vec![0; columns.len()];
        self.each_key(columns, |Group { stored_order, stored_values, staged, .. }| {
            let Some(winner) = staged.filter(|row| {
                row.side == Side::Staged && Some(&row.order) >= stored_order.as_ref()
            }) else {
                return;
            };
            for ((nulled, values), filled) in
                nulled.iter_mut().zip(stored_values).zip(winner.filled)
            {
                *nulled += if filled { 0 } else { values };
            }
        })
        .await?;
        Ok(nulled)
    }

    async fn each_key(&self, watched: &[&str], mut visit: impl FnMut(Group)) -> Result<()> {
        let staged_bytes = self.staged.rows.iter().map(|file| file.stored.size_bytes);
        let size_bytes = self.stored.iter().map(|part| part.size_bytes).chain(staged_bytes).sum();
        let _room = self.dataset.lake.memory().for_step(size_bytes).await;
        let mut rows = self.by_key(watched).await?;
        let mut next = rows.next().await?;
        while let Some(key) = next.as_ref().map(|row| row.key.clone()) {
            let mut group = Group::default();
            while let Some(row) = next.take_if(|row| row.key == key) {
                group.add(row);
                next = rows.next().await?;
            }
            visit(group);
        }
        Ok(())
    }

    async fn by_key(&self, watched: &[&str]) -> Result<Cursor<Row>> {
        let Self { dataset, definition, staged, stored } = self;
        let key: Vec<&str> = definition.key.iter().map(String::as_str).collect();
        let order = Vec::from_iter(definition.write.order_by.iter().map(String::as_str));
        let schema =
            some_columns(definition, &[&key, &order, watched, &[MARK, system::ROW]].concat());
        let parts = |files: &[DataFile]| files.iter().map(DataFile::part).collect::<Vec<_>>();
        let files = [
            (Some(Side::Stored), stored.clone()),
            (Some(Side::Staged), parts(&staged.rows)),
            (None, parts(&staged.marks)),
        ];
        let (mut sorter, mut number) = (Sorter::new(dataset.lake.memory()), 0);
        for (side, parts) in files {
            let mut batches = read_parts(dataset.store(), parts, &schema);
            while let Some((_, batch)) = batches.try_next().await? {
                let (keys, orders) = (sortable(&batch, &key)?, sortable(&batch, &order)?);
                let watched: Vec<_> = watched.iter().map(|name| &batch[*name]).collect();
                let places = batch[system::ROW].as_primitive::<Int64Type>().values();
                for (row, (&place, mark)) in places.iter().zip(Mark::each_in(&batch)).enumerate() {
                    let Some(side) = side.or_else(|| Side::of(mark?)) else {
                        continue;
                    };
                    let [key, order] = [&keys, &orders].map(|rows| rows.get(row).into());
                    let filled = watched.iter().map(|column| column.is_valid(row)).collect();
                    sorter.push(&Row { key, number, side, order, place, filled }).await?;
                    number += 1;
                }
            }
        }
        sorter.finish().await?.cursor()
    }
}
