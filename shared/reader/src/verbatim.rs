//! Copies a column of strings out of a block, where none of them needs any reading.

use std::ops::Range;

use arrow::array::{StringArray, StringBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use crate::block::{Block, Cell, Kind};

/// For strings of more than this on average, a call to copy each costs less than
/// checking their UTF-8.
const LONG_BYTES: usize = 30;

/// The strings that `cells` are, if each is missing, plain text, or JSON without an escape.
pub(crate) fn verbatim(block: &Block, cells: &[Cell]) -> Option<StringArray> {
    let (mut kinds, mut ends, mut end) = (0, vec![0; cells.len() + 1], 0);
    for (cell, place) in cells.iter().zip(&mut ends[1..]) {
        (kinds, end) = (kinds | bit(cell.kind), end + cell.length());
        *place = end.cast_signed();
    }
    let text = match kinds & !(bit(Kind::Missing) | bit(Kind::Text)) {
        0 if end as usize > cells.len() * LONG_BYTES => return Some(one_by_one(block, cells, end)),
        0 => join(block.bytes(), cells.iter().map(|cell| cell.range()), end as usize),
        others if others == bit(Kind::JsonString) => {
            let (ranges, mut end) = (cells.iter().map(|cell| unquoted(*cell)), 0);
            for (range, place) in ranges.clone().zip(&mut ends[1..]) {
                end += range.len();
                *place = end as i32;
            }
            let text = join(block.bytes(), ranges, end);
            memchr::memchr(b'\\', &text).is_none().then_some(text)?
        }
        _ => return None,
    };
    let nulls = (kinds & bit(Kind::Missing) != 0).then(|| {
        let is_given = |row: usize| cells[row].kind != Kind::Missing;
        NullBuffer::new(BooleanBuffer::collect_bool(cells.len(), is_given))
    });
    StringArray::try_new(OffsetBuffer::new(ends.into()), text.into(), nulls).ok()
}

fn one_by_one(block: &Block, cells: &[Cell], bytes: u32) -> StringArray {
    let mut strings = StringBuilder::with_capacity(cells.len(), bytes as usize);
    for cell in cells {
        strings.append_option((cell.kind != Kind::Missing).then(|| block.raw(*cell)));
    }
    strings.finish()
}

fn bit(kind: Kind) -> u32 {
    1 << kind as u32
}

#[inline]
fn unquoted(cell: Cell) -> Range<usize> {
    let (Range { start, end }, quotes) = (cell.range(), usize::from(cell.kind == Kind::JsonString));
    start + quotes..end - quotes
}

fn join(
    source: &[u8],
    ranges: impl ExactSizeIterator<Item = Range<usize>>,
    bytes: usize,
) -> Vec<u8> {
    match bytes / ranges.len().max(1) {
        ..=7 => gather::<16>(source, ranges, bytes),
        8..=19 => gather::<32>(source, ranges, bytes),
        20..=36 => gather::<48>(source, ranges, bytes),
        _ => gather::<80>(source, ranges, bytes),
    }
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
