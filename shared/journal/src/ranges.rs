//! A set of entry numbers, most of which follow each other.

use serde::{Deserialize, Serialize};

/// A set of numbers. In a record it looks like `[[1, 40], [42, 42]]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ranges(Vec<(u64, u64)>);

impl Ranges {
    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has `n`.
    pub fn contains(&self, n: u64) -> bool {
        let after = self.0.partition_point(|(first, _)| *first <= n);
        after > 0 && n <= self.0[after - 1].1
    }

    /// The greatest that it has, or 0.
    pub fn last(&self) -> u64 {
        self.0.last().map_or(0, |(_, last)| *last)
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
        self.join();
    }

    fn join(&mut self) {
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
    }

    /// The numbers from 1 to `end` that it lacks, in order.
    pub fn gaps(&self, end: u64) -> impl Iterator<Item = u64> + Send + use<> {
        let firsts = [1].into_iter().chain(self.0.iter().map(|(_, last)| last + 1));
        let ends = self.0.iter().map(|(first, _)| *first).chain([u64::MAX]);
        let gaps: Vec<_> = firsts.zip(ends).map(|(first, next)| first..next.min(end + 1)).collect();
        gaps.into_iter().flatten()
    }
}

impl Extend<u64> for Ranges {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, numbers: I) {
        self.0.extend(numbers.into_iter().map(|n| (n, n)));
        self.join();
    }
}

impl FromIterator<u64> for Ranges {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut ranges = Self::default();
        ranges.extend(numbers);
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_join_and_gaps_are_what_is_left() {
        let mut ranges = Ranges::from_iter([7, 2, 3, 5]);
        assert_eq!(Vec::from_iter(ranges.gaps(9)), [1, 4, 6, 8, 9]);
        assert_eq!(Vec::from_iter(ranges.gaps(4)), [1, 4]);
        assert_eq!([1, 2, 3, 4, 8].map(|n| ranges.contains(n)), [false, true, true, false, false]);
        ranges.merge(&Ranges::from_iter(1..=6));
        assert_eq!(ranges, Ranges(vec![(1, 7)]));
    }
}
