//! Turns the Arrow arrays that a decoder of Parquet or Avro gives into records.

mod render;

pub(crate) use self::render::Value;
use crate::block::{Block, Cell, Kind};
use crate::request::Heading;

/// The most rows, and about the most bytes, to decode at once.
pub(crate) const MAX_ROWS: u64 = 4096;
pub(crate) const MAX_BYTES: u64 = 8 << 20;

/// Adds the file's `row`, which has a value for each heading, and whether that is a UUID.
pub(crate) fn push_row<'a>(
    block: &mut Block,
    row: u64,
    headings: &[Heading],
    values: impl Iterator<Item = (Value<'a>, bool)>,
    mut room_bytes: usize,
) {
    let mut cells = Vec::with_capacity(headings.len());
    let mut decoded = Vec::new();
    for (value, is_uuid) in values {
        let mut cell = block.write(|out| match is_uuid {
            true => value.write_uuid(out),
            false => value.write(out, out.len() + room_bytes, &mut decoded),
        });
        if cell.kind == Kind::Bytes {
            decoded.push(cell);
            cell.kind = Kind::Text;
        }
        let Some(left) = room_bytes.checked_sub(cell.range().len()) else {
            let start = block.raw(cell).to_owned();
            return block.oversized(row, &start);
        };
        room_bytes = left;
        cells.push(cell);
    }
    if block.keeps_decoded() {
        block.decoded.extend(decoded);
    }
    block.begin(row, Cell::MISSING);
    let mut fault = None;
    for (cell, heading) in cells.into_iter().zip(headings) {
        block.give(None, cell);
        fault = fault.or(block.put(&heading.destination, &heading.name, cell).err());
    }
    if let Some(reason) = fault {
        block.fail(reason);
    }
}
