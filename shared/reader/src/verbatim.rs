//! Copies a column of strings out of a block, where none of them needs any reading.

use std::ops::Range;

use arrow::array::StringArray;
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use crate::block::{Block, Cell, Kind};

/// The strings that `cells` are, if each is missing, plain text, or JSON without an escape.
pub(crate) fn verbatim(block: &Block, cells: &[Cell]) -> Option<StringArray> {
    let kinds = cells.iter().fold(0, |kinds, cell| kinds | bit(cell.kind));
    let (ends, text) = match kinds & !(bit(Kind::Missing) | bit(Kind::Text)) {
        0 => join(block.bytes(), cells, Cell::range),
        others if others == bit(Kind::JsonString) => Some(join(block.bytes(), cells, unquoted))
            .filter(|(_, text)| memchr::memchr(b'\\', text).is_none())?,
        _ => return None,
    };
    let nulls = (kinds & bit(Kind::Missing) != 0).then(|| {
        let is_given = |row: usize| cells[row].kind != Kind::Missing;
        NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), is_given))
    });
    StringArray::try_new(OffsetBuffer::new(ends.into()), text.into(), nulls).ok()
}

fn bit(kind: Kind) -> u32 {
    1 << kind as u32
}

#[inline]
fn unquoted(cell: Cell) -> Range<usize> {
    let (Range { start, end }, quotes) = (cell.range(), usize::from(cell.kind == Kind::JsonString));
    start + quotes..end - quotes
}

/// Where each string ends, after a zero; and all of them together.
fn join(
    source: &[u8],
    cells: &[Cell],
    range: impl Fn(Cell) -> Range<usize>,
) -> (Vec<i32>, Vec<u8>) {
    let ranges = cells.iter().map(|cell| range(*cell));
    let (mut ends, mut end, mut longest) = (vec![0; cells.len() + 1], 0, 0);
    for (place, Range { start, end: until }) in ends[1..].iter_mut().zip(ranges.clone()) {
        (end, longest) = (end + until - start, longest.max(until - start));
        *place = end as i32;
    }
    let text = match longest {
        ..=16 => gather::<16>(source, ranges, end),
        17..=48 => gather::<48>(source, ranges, end),
        _ => gather::<80>(source, ranges, end),
    };
    (ends, text)
}

/// Copies `ranges`, which have `bytes` in all.
///
/// Copying a fixed number of bytes takes a few instructions, and any other number a call. So each
/// string brings `SPAN` bytes along, and the next one overwrites those that are too many.
#[inline(never)]
fn gather<const SPAN: usize>(
    source: &[u8],
    ranges: impl Iterator<Item = Range<usize>>,
    bytes: usize,
) -> Vec<u8> {
    let mut text = vec![0; bytes + SPAN];
    let mut rest = &mut text[..];
    for Range { start, end } in ranges {
        match source.get(start..start + SPAN).filter(|_| end - start <= SPAN) {
            Some(enough) => rest[..SPAN].copy_from_slice(enough),
            None => copy_exactly(&source[start..end], rest),
        }
        rest = &mut rest[end - start..];
    }
    text.truncate(bytes);
    text
}

// Apart, or the compiler would make one call of both copies.
#[inline(never)]
fn copy_exactly(string: &[u8], to: &mut [u8]) {
    to[..string.len()].copy_from_slice(string);
}
