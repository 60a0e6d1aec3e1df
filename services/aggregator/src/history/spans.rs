//! From what a key held over time to its versions. Nothing here reads or writes.

use bytes::{Buf, BufMut};
use weir_spill::Spill;
use weir_store::BoxError;

/// A stored row: a hash of its values, and its place among all that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stored {
    pub(super) values: u128,
    pub(super) position: u64,
}

/// One version of a key. Its times are bytes that sort as their values do.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub(super) position: u64,
    /// Tells it from others of its row: snapshots of one date can bring that back for no time.
    number: u64,
    pub(super) from: Vec<u8>,
    pub(super) to: Vec<u8>,
}

impl Spill for Span {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_u64(self.position);
        key.put_u64(self.number);
        value.put_u32(self.from.len() as u32);
        value.put_slice(&self.from);
        value.put_slice(&self.to);
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        let (position, number, length) =
            (key.try_get_u64()?, key.try_get_u64()?, value.try_get_u32()?);
        let (from, to) =
            value.split_at_checked(length as usize).ok_or("a span that is cut short")?;
        Ok(Self { position, number, from: from.into(), to: to.into() })
    }
}

/// The versions of one key after another.
pub(super) struct Timeline {
    /// The time that is null, and sorts before all others.
    null: Vec<u8>,
    now: Vec<u8>,
    open: Option<(Stored, Vec<u8>)>,
    changes: u64,
}

impl Timeline {
    pub(super) fn new(null: Vec<u8>) -> Self {
        Self { now: null.clone(), null, open: None, changes: 0 }
    }

    /// From `time` on, the key holds `row`, or nothing. Gives the version that this ends.
    pub(super) fn set(&mut self, time: &[u8], row: Option<Stored>) -> Option<Span> {
        // A log's order is the truth, and its clock may step back.
        if *time > *self.now {
            time.clone_into(&mut self.now);
        }
        if self.open.as_ref().map(|(open, _)| open.values) == row.map(|row| row.values) {
            return None;
        }
        self.changes += 1;
        let next = row.map(|row| (row, self.now.clone()));
        let (ended, from) = std::mem::replace(&mut self.open, next)?;
        // It would pass for the current one.
        (self.now != self.null).then(|| Span {
            position: ended.position,
            number: self.changes,
            from,
            to: self.now.clone(),
        })
    }

    /// Gives the key's current version, and is then ready for the next key.
    pub(super) fn end(&mut self) -> Option<Span> {
        self.now.clone_from(&self.null);
        let (current, from) = self.open.take()?;
        Some(Span { position: current.position, number: 0, from, to: self.null.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The spans of changes, each a time and a value. 0 is null, and a value of `-` deletes.
    fn spans(changes: &[(u8, char)]) -> String {
        let mut timeline = Timeline::new(vec![0]);
        let row = |value| {
            (value != '-').then_some(Stored { values: value as u128, position: value as u64 })
        };
        let mut spans = Vec::from_iter(
            changes.iter().filter_map(|(time, it)| timeline.set(&[*time], row(*it))),
        );
        spans.extend(timeline.end());
        let shown = |it: &Span| format!("{}{}{}", it.position as u8 as char, it.from[0], it.to[0]);
        Vec::from_iter(spans.iter().map(shown)).join(" ")
    }

    #[test]
    fn a_change_opens_a_version_and_a_delete_only_closes_one() {
        assert_eq!(spans(&[(1, 'a'), (2, 'a'), (3, 'b'), (4, 'a')]), "a13 b34 a40");
        assert_eq!(spans(&[(1, '-'), (2, 'a'), (3, '-'), (4, '-'), (5, 'a')]), "a23 a50");
        assert_eq!(spans(&[(1, 'a'), (2, '-')]), "a12");
    }

    #[test]
    fn no_span_runs_backwards_and_only_the_last_is_open() {
        assert_eq!(spans(&[(5, 'a'), (3, 'b'), (6, 'c')]), "a55 b56 c60");
        assert_eq!(spans(&[(0, 'a'), (0, 'b'), (1, 'c')]), "b01 c10");
    }
}
