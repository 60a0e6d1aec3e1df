//! The keys that a delivery has had so far, roughly: a Bloom filter that is split into blocks.

use arrow::buffer::BooleanBuffer;
use fearless_simd::{Level, dispatch};

/// With this much of a filter for each key, about one new key in 25,000 is taken for an old one.
const BYTES_PER_KEY: usize = 4;
const FIRST_FILTER_BYTES: usize = 8 << 20;
const LATER_FILTER_BYTES: usize = 32 << 20;

/// A key has one bit in each word of one block, so it costs one trip to memory.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Block([u32; 8]);

struct Filter(Vec<Block>);

impl Filter {
    #[inline(always)]
    fn place(&self, hash: u64) -> usize {
        ((hash >> 40) as usize) & (self.0.len() - 1)
    }

    #[inline(always)]
    fn has(&self, hash: u64) -> bool {
        let (block, mut missing) = (&self.0[self.place(hash)], 0);
        for (word, bit) in block.0.iter().zip(bits(hash)) {
            missing |= bit & !word;
        }
        missing == 0
    }

    #[inline(always)]
    fn add(&mut self, hash: u64) {
        let place = self.place(hash);
        for (word, bit) in self.0[place].0.iter_mut().zip(bits(hash)) {
            *word |= bit;
        }
    }
}

#[inline(always)]
fn bits(hash: u64) -> [u32; 8] {
    let (low, high) = (hash as u32, (hash >> 20) as u32);
    let mut bits = [low, low, low, low, high, high, high, high];
    for (bit, shift) in bits.iter_mut().zip([0, 5, 10, 15, 0, 5, 10, 15]) {
        *bit = 1 << (*bit >> shift & 31);
    }
    bits
}

/// Once its memory is spent it learns no more.
pub(crate) struct Seen {
    filters: Vec<Filter>,
    /// How many more keys the last filter takes.
    room: usize,
    spare_bytes: usize,
}

impl Seen {
    pub(crate) fn within(spare_bytes: usize) -> Self {
        Self { filters: Vec::new(), room: 0, spare_bytes }
    }

    /// Notes those of `hashes` that are `kept`, and says which of them seem to have been before.
    pub(crate) fn note_all(&mut self, hashes: &[u64], kept: &BooleanBuffer) -> BooleanBuffer {
        // Here the trips to memory overlap, and in `note` they cannot.
        for filter in &self.filters {
            let words = hashes.iter().map(|hash| filter.0[filter.place(*hash)].0[0]);
            std::hint::black_box(words.fold(0, |all, word| all | word));
        }
        let mut were_seen = vec![false; hashes.len()];
        dispatch!(Level::new(), _ => for row in kept.set_indices() {
            were_seen[row] = self.note(hashes[row]);
        });
        were_seen.into()
    }

    #[inline(always)]
    fn note(&mut self, hash: u64) -> bool {
        for filter in &self.filters {
            if filter.has(hash) {
                return true;
            }
        }
        if self.room == 0
            && let Some(spare) = self.spare_bytes.checked_ilog2().filter(|bits| *bits >= 10)
        {
            let most =
                if self.filters.is_empty() { FIRST_FILTER_BYTES } else { LATER_FILTER_BYTES };
            let bytes = most.min(1 << spare);
            self.filters.push(Filter(vec![Block::default(); bytes / size_of::<Block>()]));
            (self.room, self.spare_bytes) = (bytes / BYTES_PER_KEY, self.spare_bytes - bytes);
        }
        if let Some(filter) = self.filters.last_mut().filter(|_| self.room > 0) {
            filter.add(hash);
            self.room -= 1;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    #[test]
    fn more_keys_than_fit_are_not_all_taken_for_doubles() {
        let hash = |key: u32| BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        let mut seen = Seen::within(3 << 10);
        assert!((0..100_000).filter(|key| seen.note(hash(*key))).count() < 100);
        assert!((0..700).all(|key| seen.note(hash(key))));
    }
}
