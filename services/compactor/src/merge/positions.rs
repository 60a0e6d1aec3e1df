//! Rows by where they are, in a bit or a byte each.

use std::{collections::BTreeMap, ops::Range};

use arrow::{array::BooleanBufferBuilder, util::bit_iterator::BitIndexIterator};
use bytes::{Buf, TryGetError};

use crate::merge::run::Home;

/// Where a row is: which of the run's sources, and which row of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RowPosition {
    pub(crate) source: u32,
    pub(crate) place: u32,
}

impl RowPosition {
    /// As bytes that sort as positions do.
    pub(crate) fn to_bytes(self) -> [u8; 8] {
        (u64::from(self.source) << 32 | u64::from(self.place)).to_be_bytes()
    }

    /// Takes one from the start of `bytes`.
    pub(crate) fn read(bytes: &mut &[u8]) -> Result<Self, TryGetError> {
        Ok(Self { source: bytes.try_get_u32()?, place: bytes.try_get_u32()? })
    }
}

/// A set of rows.
#[derive(Default)]
pub(crate) struct RowPositions {
    sources: BTreeMap<u32, BooleanBufferBuilder>,
    count: u64,
}

impl RowPositions {
    pub(crate) fn insert(&mut self, RowPosition { source, place }: RowPosition) {
        let bits = self.sources.entry(source).or_insert_with(|| BooleanBufferBuilder::new(0));
        bits.resize(bits.len().max(place as usize + 1));
        self.count += u64::from(!bits.get_bit(place as usize));
        bits.set_bit(place as usize, true);
    }

    /// Adds all the `rows` of a source.
    pub(crate) fn insert_all(&mut self, source: u32, rows: u32) {
        let mut bits = BooleanBufferBuilder::new(rows as usize);
        bits.append_n(rows as usize, true);
        let before = self.sources.insert(source, bits).map(|mut it| it.finish().count_set_bits());
        self.count += u64::from(rows) - before.unwrap_or(0) as u64;
    }

    pub(crate) fn contains(&self, RowPosition { source, place }: RowPosition) -> bool {
        let bits = self.sources.get(&source);
        bits.is_some_and(|bits| (place as usize) < bits.len() && bits.get_bit(place as usize))
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The sources that have a row here.
    pub(crate) fn sources(&self) -> impl Iterator<Item = u32> {
        self.sources.keys().copied()
    }

    /// The places of the rows of `source` that lie `within` a range, in order.
    pub(crate) fn places(&self, source: u32, within: Range<u32>) -> Vec<u32> {
        let Some(bits) = self.sources.get(&source) else { return Vec::new() };
        let [start, end] = [within.start, within.end].map(|at| bits.len().min(at as usize));
        let set = BitIndexIterator::new(bits.as_slice(), start, end - start);
        set.map(|place| (start + place) as u32).collect()
    }
}

/// What happens to a row instead of being where its file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    To(Home),
    /// Only a tombstone is left of it.
    Bury,
    Drop,
}

/// The rows that do not stay, or go, where their files are.
#[derive(Default)]
pub(crate) struct Moves(BTreeMap<u32, Vec<Option<Move>>>);

impl Moves {
    pub(crate) fn get(&self, RowPosition { source, place }: RowPosition) -> Option<Move> {
        *self.of(source).get(place as usize)?
    }

    pub(crate) fn set(&mut self, RowPosition { source, place }: RowPosition, to: Move) {
        let moves = self.0.entry(source).or_default();
        moves.resize(moves.len().max(place as usize + 1), None);
        moves[place as usize] = Some(to);
    }

    /// Those of one source by place, up to its last. Empty if it has none.
    pub(crate) fn of(&self, source: u32) -> &[Option<Move>] {
        self.0.get(&source).map_or(&[], Vec::as_slice)
    }
}
