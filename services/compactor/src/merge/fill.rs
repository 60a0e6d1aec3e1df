//! Gives the columns that a change left unchanged the values that its key had before it.
//!
//! A row is stored with those values, and `_unchanged` still says which they are. So a late file or a
//! retraction can give it others, and the end does not depend on the order in which files came.

use arrow::{
    array::{Array, AsArray, RecordBatch, new_null_array},
    compute::interleave,
};
use bytes::{Buf, BufMut};
use weir_commit::superseded_files::Mark;
use weir_dataset::{Definition, system};
use weir_spill::{Cursor, Sorted, Sorter, Spill};
use weir_store::{BoxError, Error, Result};
use weir_table::rows::{from_sortable, sortable};

use crate::merge::{
    positions::{Move, Moves, RowPosition},
    resolve::Rules,
    row::Row,
    run::Run,
};

/// The columns that can be unchanged, each with the declared column that it follows.
fn columns(definition: &Definition) -> Vec<(&str, &str)> {
    let declared = definition.columns.iter().map(|column| (&*column.name, &*column.name));
    let derived = definition.partition_by.iter().filter(|it| it.part.is_some());
    let all = declared.chain(derived.map(|partition| (partition.name(), &*partition.column)));
    all.filter(|(_, of)| !definition.key.iter().any(|key| key == of)).collect()
}

/// Those columns of each row of `batch`: whether each is unchanged, and its value.
pub(crate) fn cells(batch: &RecordBatch, definition: &Definition) -> Result<Vec<Vec<u8>>> {
    let lists = batch[system::UNCHANGED].as_list::<i32>();
    let (names, ends) = (lists.values().as_string::<i32>(), lists.value_offsets());
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for (name, of) in columns(definition) {
        let values = sortable(batch, &[name])?;
        for (row, cells) in rows.iter_mut().enumerate() {
            let mut unchanged = (ends[row]..ends[row + 1]).map(|at| names.value(at as usize));
            put(cells, lists.is_valid(row) && unchanged.any(|it| it == of), values.get(row));
        }
    }
    Ok(rows)
}

fn put(cells: &mut Vec<u8>, is_unchanged: bool, value: &[u8]) {
    cells.put_u8(is_unchanged.into());
    cells.put_u32(value.len() as u32);
    cells.put_slice(value);
}

fn each_cell(mut cells: &[u8]) -> impl Iterator<Item = (bool, &[u8])> {
    std::iter::from_fn(move || {
        let (is_unchanged, length) = (cells.try_get_u8().ok()? != 0, cells.try_get_u32().ok()?);
        Some((is_unchanged, cells.split_off(..length as usize)?))
    })
}

/// A row or a tombstone, in its turn among those of its key.
struct Change {
    turn: Vec<u8>,
    position: RowPosition,
    /// `None` for a tombstone.
    cells: Option<Vec<u8>>,
}

impl Change {
    fn key(&self) -> &[u8] {
        &self.turn[..size_of::<u128>()]
    }
}

impl Spill for Change {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_slice(&self.turn);
        value.put_slice(&self.position.to_bytes());
        value.put_u8(self.cells.is_some().into());
        value.put_slice(self.cells.as_deref().unwrap_or_default());
        Ok(())
    }

    fn read(key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        let (position, is_row) = (RowPosition::read(&mut value)?, value.try_get_u8()? != 0);
        Ok(Self { turn: key.into(), position, cells: is_row.then(|| value.into()) })
    }
}

/// The cells that a row is to have in place of its own.
pub(crate) struct Patch {
    position: RowPosition,
    cells: Vec<u8>,
}

impl Spill for Patch {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_slice(&self.position.to_bytes());
        value.put_slice(&self.cells);
        Ok(())
    }

    fn read(mut key: &[u8], value: &[u8]) -> Result<Self, BoxError> {
        Ok(Self { position: RowPosition::read(&mut key)?, cells: value.into() })
    }
}

/// The patches for `rows`. Unless those `are_all` that their keys ever had, the stored ones are
/// taken to be right, and `None` says that a new one is older than one of them.
pub(crate) async fn plan(
    run: &Run<'_>,
    rows: &Sorted<Row>,
    rules: &Rules,
    moves: &Moves,
    are_all: bool,
) -> Result<Option<Sorted<Patch>>> {
    let (memory, mut rows) = (run.dataset.lake.memory(), rows.cursor()?);
    let mut changes = Sorter::new(memory);
    while let Some(row) = rows.next().await? {
        let (position, rank) = (row.position, rules.ranks[row.origin as usize]);
        let is_tombstone =
            row.mark == Some(Mark::Tombstone) || moves.get(position) == Some(Move::Bury);
        let place = [rank.delivery as u64, rank.file as u64, row.row].map(u64::to_be_bytes);
        let turn =
            [&row.key.to_be_bytes()[..], &row.order, place.as_flattened(), &position.to_bytes()]
                .concat();
        if moves.get(position) != Some(Move::Drop) {
            changes
                .push(&Change { turn, position, cells: (!is_tombstone).then_some(row.cells) })
                .await?;
        }
    }

    let schema = run.definition.table_schema();
    let nulls = schema.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
    let nulls = RecordBatch::try_new(schema.clone(), nulls).map_err(Error::internal)?;
    let nulls = cells(&nulls, &run.definition)?.concat();
    let (mut changes, mut patches) = (changes.finish().await?.cursor()?, Sorter::new(memory));
    let mut last: Option<Change> = None;
    while let Some(mut change) = changes.next().await? {
        let is_new = |it: &Change| run.sources[it.position.source as usize].staged_by().is_some();
        let before = last.take().filter(|last| last.key() == change.key());
        let is_settled = !are_all && !is_new(&change);
        if is_settled && before.as_ref().is_some_and(is_new) {
            return Ok(None);
        }
        if let Some(own) = change.cells.as_mut().filter(|_| !is_settled) {
            let earlier = before.as_ref().and_then(|it| it.cells.as_deref()).unwrap_or(&nulls);
            let mut filled = Vec::with_capacity(own.len());
            for ((is_unchanged, own), (_, earlier)) in each_cell(own).zip(each_cell(earlier)) {
                put(&mut filled, is_unchanged, if is_unchanged { earlier } else { own });
            }
            if filled != *own {
                own.clone_from(&filled);
                patches.push(&Patch { position: change.position, cells: filled }).await?;
            }
        }
        last = Some(change);
    }
    patches.finish().await.map(Some)
}

/// Has each row that gets a patch written again, even if it stays where it is.
pub(crate) async fn touch(run: &Run<'_>, patches: &Sorted<Patch>, moves: &mut Moves) -> Result<()> {
    let mut patches = patches.cursor()?;
    while let Some(Patch { position, .. }) = patches.next().await? {
        let home = Move::To(run.sources[position.source as usize].home);
        moves.set(position, moves.get(position).unwrap_or(home));
    }
    Ok(())
}

/// Applies patches to batches, which must come in the order of their positions.
pub(crate) struct Patcher {
    patches: Cursor<Patch>,
    next: Option<Patch>,
}

impl Patcher {
    pub(crate) async fn new(patches: &Sorted<Patch>) -> Result<Self> {
        let mut patches = patches.cursor()?;
        Ok(Self { next: patches.next().await?, patches })
    }

    /// `batch`, whose first row is at `first`, with its patches.
    pub(crate) async fn apply(
        &mut self,
        batch: RecordBatch,
        first: RowPosition,
        definition: &Definition,
    ) -> Result<RecordBatch> {
        let end = RowPosition { place: first.place + batch.num_rows() as u32, ..first };
        let (mut picks, mut found) =
            (Vec::from_iter((0..batch.num_rows()).map(|row| (0, row))), Vec::new());
        while let Some(patch) = self.next.take_if(|patch| patch.position < end) {
            picks[(patch.position.place - first.place) as usize] = (1, found.len());
            found.push(patch.cells);
            self.next = self.patches.next().await?;
        }
        if found.is_empty() {
            return Ok(batch);
        }
        let mut cells = Vec::from_iter(found.iter().map(|cells| each_cell(cells)));
        let (schema, mut arrays, _) = batch.into_parts();
        for (name, _) in columns(definition) {
            let place = schema.index_of(name).map_err(Error::internal)?;
            let values = cells.iter_mut().filter_map(Iterator::next).map(|(_, value)| value);
            let values = from_sortable(schema.field(place).data_type(), values)?;
            arrays[place] =
                interleave(&[&arrays[place], &values], &picks).map_err(Error::internal)?;
        }
        RecordBatch::try_new(schema, arrays).map_err(Error::internal)
    }
}
