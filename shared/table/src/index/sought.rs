//! Which entries of an index to find.

use std::{ops::RangeInclusive, sync::Arc};

use super::{Entry, LAST_FINGERPRINT};

/// With this many bits for each sought fingerprint, about 3% of the others need a second look.
const BITS_EACH: usize = 32;

/// Some fingerprints. Clones share them.
#[derive(Clone, Debug)]
pub struct Sought(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Within(RangeInclusive<u64>),
    Among(Arc<Among>),
}

/// A load compares its keys with every key of its table, so most entries must fail at one test.
#[derive(Debug)]
struct Among {
    sorted: Vec<u64>,
    /// A bit for each `1 << shift` fingerprints of the range, which is set if one is sought.
    /// They are in order, so a sorted index goes through them once.
    bits: Vec<u64>,
    /// For each word of `bits` and for their end, how many of `sorted` come before it.
    /// A search of all of `sorted` would miss the processor's cache at most steps.
    before: Vec<u32>,
    first: u64,
    shift: u32,
}

impl Among {
    fn new(sorted: Vec<u64>) -> Self {
        let [first, last] = [sorted.first(), sorted.last()].map(|it| it.copied().unwrap_or(0));
        let shift = ((last - first) / (BITS_EACH * sorted.len().max(1)) as u64).max(1).ilog2();
        let words = ((last - first) >> shift) as usize / 64 + 1;
        let (mut bits, mut before) = (vec![0; words], vec![0; words + 1]);
        for bit in sorted.iter().map(|fingerprint| ((fingerprint - first) >> shift) as usize) {
            bits[bit / 64] |= 1 << (bit % 64);
            before[bit / 64 + 1] += 1;
        }
        for word in 0..words {
            before[word + 1] += before[word];
        }
        Self { sorted, bits, before, first, shift }
    }

    /// The least that is sought and is not below `fingerprint`.
    fn least_from(&self, fingerprint: u64) -> Option<u64> {
        let word = (fingerprint.saturating_sub(self.first) >> self.shift) as usize / 64;
        let (from, to) = (*self.before.get(word)? as usize, *self.before.get(word + 1)? as usize);
        let below = self.sorted[from..to].partition_point(|sought| *sought < fingerprint);
        self.sorted.get(from + below).copied()
    }

    fn has(&self, fingerprint: u64) -> bool {
        let bit = (fingerprint.wrapping_sub(self.first) >> self.shift) as usize;
        self.bits.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
            && self.least_from(fingerprint) == Some(fingerprint)
    }
}

impl Sought {
    /// Every fingerprint.
    pub const ALL: Self = Self::within(0..=LAST_FINGERPRINT);

    /// Those in a range.
    pub const fn within(within: RangeInclusive<u64>) -> Self {
        Self(Kind::Within(within))
    }

    /// Just these, which are sorted.
    pub fn among(sorted: Vec<u64>) -> Self {
        Self(Kind::Among(Among::new(sorted).into()))
    }

    /// Whether a fingerprint in `range` is sought.
    pub(super) fn meets(&self, range: RangeInclusive<u64>) -> bool {
        match &self.0 {
            Kind::Within(within) => within.start() <= range.end() && range.start() <= within.end(),
            Kind::Among(among) => {
                among.least_from(*range.start()).is_some_and(|least| least <= *range.end())
            }
        }
    }

    /// Those of `entries` that are sought.
    pub fn filter(&self, entries: impl Iterator<Item = Entry>) -> impl Iterator<Item = Entry> {
        entries.filter(move |Entry { fingerprint, .. }| match &self.0 {
            Kind::Within(within) => within.contains(fingerprint),
            Kind::Among(among) => among.has(*fingerprint),
        })
    }
}
