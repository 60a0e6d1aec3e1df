//! The bytes of an index.
//!
//! It is a row of segments, one for each 2^20 rows of its file, so the file's row count says where
//! everything lies. All numbers are 64 bits, little-endian. A segment is:
//!
//! | Part | Holds |
//! |---|---|
//! | entries | for each row, 44 bits of fingerprint and then 20 of place; sorted, in blocks of 128 |
//! | directory | for each block, its first entry and the XXH3 of its bytes |
//! | seal | the XXH3 of the directory, seeded with the number of the segment's last row |

use std::ops::Range;

use bytes::Bytes;
use weir_store::{Error, Path, Result, Store, computing};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Entry, LAST_FINGERPRINT, Sought};

pub(super) const PLACE_BITS: u32 = 20;
const ROWS: u64 = 1 << PLACE_BITS;
const WORD: usize = size_of::<u64>();
const BLOCK_BYTES: usize = 128 * WORD;

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    first_row: u64,
    rows: u64,
}

impl Segment {
    /// The segments of a file of `rows` rows.
    pub(super) fn all(rows: u64) -> impl Iterator<Item = Self> {
        (0..rows.div_ceil(ROWS))
            .map(move |n| Self { first_row: n * ROWS, rows: ROWS.min(rows - n * ROWS) })
    }

    /// Its bytes, given the hash of each of its rows.
    pub(super) fn bytes(self, mut hashes: Vec<u64>) -> Vec<u8> {
        for (hash, place) in hashes.iter_mut().zip(0..) {
            *hash = *hash >> PLACE_BITS << PLACE_BITS | place;
        }
        hashes.sort_unstable();
        let mut bytes = Vec::with_capacity(self.size_bytes() as usize);
        hashes.iter().for_each(|entry| bytes.extend(entry.to_le_bytes()));
        let mut directory = Vec::new();
        for block in bytes.chunks(BLOCK_BYTES) {
            directory.extend(&block[..WORD]);
            directory.extend(xxh3_64(block).to_le_bytes());
        }
        bytes.extend(&directory);
        bytes.extend(self.seal(&directory));
        bytes
    }

    fn seal(self, directory: &[u8]) -> [u8; WORD] {
        xxh3_64_with_seed(directory, self.first_row + self.rows).to_le_bytes()
    }

    fn size_bytes(self) -> u64 {
        let entries = self.rows * WORD as u64;
        entries + (entries.div_ceil(BLOCK_BYTES as u64) * 2 + 1) * WORD as u64
    }

    /// The entries that are `sought`. Only the blocks that may have one are read.
    pub(super) async fn find(
        self,
        store: &Store,
        key: &Path,
        sought: &Sought,
    ) -> Result<Vec<Entry>> {
        let start = self.first_row / ROWS * Self { first_row: 0, rows: ROWS }.size_bytes();
        let end = start + self.rows * WORD as u64;
        let mut directory = store.exact_range(key, end..start + self.size_bytes()).await?;
        let seal = directory.split_off(directory.len() - WORD);
        if *seal != self.seal(&directory) {
            return Err(mismatch(key));
        }
        let words = directory.as_chunks::<WORD>().0.iter();
        let directory: Vec<u64> = words.map(|word| u64::from_le_bytes(*word)).collect();
        let (directory, _) = directory.as_chunks::<2>();

        let (mut ranges, mut checksums) = (Vec::<Range<u64>>::new(), Vec::new());
        for (place, [first, checksum]) in directory.iter().enumerate() {
            let next = directory.get(place + 1).map(|[first, _]| first >> PLACE_BITS);
            if !sought.meets(first >> PLACE_BITS..=next.unwrap_or(LAST_FINGERPRINT)) {
                continue;
            }
            checksums.push(*checksum);
            let from = start + (place * BLOCK_BYTES) as u64;
            let to = end.min(from + BLOCK_BYTES as u64);
            match ranges.last_mut() {
                Some(last) if last.end == from => last.end = to,
                _ => ranges.push(from..to),
            }
        }
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let runs = store.ranges(key, &ranges).await?;
        let (key, sought) = (key.clone(), sought.clone());
        computing(move || self.search(&runs, &checksums, &sought).ok_or_else(|| mismatch(&key)))
            .await
    }

    /// What is `sought` in these runs of blocks, if they have these checksums.
    fn search(self, runs: &[Bytes], checksums: &[u64], sought: &Sought) -> Option<Vec<Entry>> {
        let entry = |word: &[u8; WORD]| Entry {
            fingerprint: u64::from_le_bytes(*word) >> PLACE_BITS,
            place: (self.first_row + u64::from_le_bytes(*word) % ROWS) as u32,
        };
        let mut blocks = runs.iter().flat_map(|run| run.chunks(BLOCK_BYTES));
        let mut found = Vec::new();
        for checksum in checksums {
            let block = blocks.next().filter(|block| xxh3_64(block) == *checksum)?;
            found.extend(sought.filter(block.as_chunks().0.iter().map(entry)));
        }
        Some(found)
    }
}

fn mismatch(key: &Path) -> Error {
    Error::damaged(key, "it does not match its checksum")
}
