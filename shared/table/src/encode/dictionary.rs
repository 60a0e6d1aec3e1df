//! Numbers the distinct strings of a column.
//!
//! Most are short, and their lengths vary in a way that a processor cannot foresee. So a string is
//! first made a [`Key`] of a few whole words, which is hashed and compared with no branch on that.

use std::{
    hash::{BuildHasher, RandomState},
    hint::black_box,
    ops::Range,
};

use arrow::array::{Array, StringArray};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Room for some 80,000 account numbers. A column that outgrows it is stored plainly.
const MOST_BYTES: usize = 2 << 20;

/// A dictionary of up to this many strings stays in a core's own cache.
const CACHED_STRINGS: usize = 4_096;

/// How many strings are looked up together.
const TURN: usize = 128;

const KEY_BYTES: usize = 32;
const LENGTH_BYTES: usize = size_of::<u32>();

/// A shorter string, then zeros, and last its length. Or else the string's hash, and last [`LONG`].
type Key = [u64; KEY_BYTES / 8];
const LONG: u64 = u64::MAX;

/// For each length, the bits of a [`Key`] that are the string.
static MASKS: [Key; KEY_BYTES] = {
    let (mut masks, mut byte) = ([[0; KEY_BYTES / 8]; KEY_BYTES], 0);
    while byte + 1 < KEY_BYTES {
        masks[byte + 1] = masks[byte];
        masks[byte + 1][byte / 8] |= 0xff << (byte % 8 * 8);
        byte += 1;
    }
    masks
};

/// A slot that is free.
const FREE: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct Dictionary {
    /// Each string after its length, which is Parquet's `PLAIN` encoding.
    page: Vec<u8>,
    /// By number: each string's key, and where it ends in the page, after a zero.
    keys: Vec<Key>,
    ends: Vec<u32>,
    /// A hash table of the numbers, with linear probing. Its size is a power of two.
    slots: Vec<u32>,
    /// Random, so that nobody can prepare a file whose strings all collide.
    seeds: Key,
}

impl Dictionary {
    pub(super) fn new() -> Self {
        let random = RandomState::new();
        let seeds = std::array::from_fn(|place| random.hash_one(place));
        Self { page: Vec::new(), keys: Vec::new(), ends: vec![0], slots: vec![FREE; 256], seeds }
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn page(&self) -> &[u8] {
        &self.page
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.page.capacity()
            + self.keys.capacity() * KEY_BYTES
            + (self.ends.capacity() + self.slots.len()) * size_of::<u32>()
    }

    pub(super) fn string(&self, number: usize) -> &[u8] {
        &self.page[self.ends[number] as usize + LENGTH_BYTES..self.ends[number + 1] as usize]
    }

    /// Appends the number of each of `strings` at `places`, up to a new one that finds no room.
    pub(super) fn number(&mut self, strings: &StringArray, places: &[u32], out: &mut Vec<u32>) {
        let mut turn = Turn { keys: [Key::default(); TURN], hashes: [0; TURN], numbers: [0; TURN] };
        if places.len() > TURN && is_constant(strings) {
            let count = self.take_turn(strings, &places[..1], &mut turn) * places.len();
            return out.resize(out.len() + count, turn.numbers[0]);
        }
        for places in places.chunks(TURN) {
            let count = self.take_turn(strings, places, &mut turn);
            out.extend_from_slice(&turn.numbers[..count]);
            if count < places.len() {
                return;
            }
        }
    }

    /// Numbers a few strings, and says how many. Each loop is short, so that its rounds overlap.
    #[inline(never)]
    fn take_turn(&mut self, strings: &StringArray, places: &[u32], turn: &mut Turn) -> usize {
        let (text, seeds) = (strings.value_data(), self.seeds);
        let Turn { keys, hashes, numbers } = turn;
        for ((place, key), hash) in places.iter().zip(&mut *keys).zip(&mut *hashes) {
            *key = key_of(text, range_of(strings, *place), seeds[0]);
            *hash = hash_of(key, &seeds);
        }
        let (hashes, mask) = (&hashes[..places.len()], self.slots.len() - 1);
        for (number, hash) in numbers.iter_mut().zip(hashes) {
            *number = self.slots[*hash as usize & mask];
        }
        let numbers = &mut numbers[..places.len()];
        if self.len() > CACHED_STRINGS {
            let likely = numbers.iter().filter_map(|number| self.keys.get(*number as usize));
            black_box(likely.fold(0, |all, key| all | key[0] | key[3]));
        }
        for (row, (number, key)) in numbers.iter_mut().zip(&*keys).enumerate() {
            let is_there = self.keys.get(*number as usize).is_some_and(|it| are_equal(it, key));
            if is_there && key[3] != LONG {
                continue;
            }
            let string = &text[range_of(strings, places[row])];
            if !is_there || self.string(*number as usize) != string {
                let Some(found) = self.find_or_add(string, key, hashes[row]) else { return row };
                *number = found;
            }
        }
        places.len()
    }

    #[inline(never)]
    fn find_or_add(&mut self, string: &[u8], key: &Key, hash: u32) -> Option<u32> {
        let is_it = |number: usize| {
            are_equal(&self.keys[number], key) && (key[3] != LONG || self.string(number) == string)
        };
        let slot = probe(&self.slots, hash, |number| is_it(number as usize));
        if self.slots[slot] != FREE {
            return Some(self.slots[slot]);
        }
        if self.page.len() >= MOST_BYTES {
            return None;
        }
        let number = self.len() as u32;
        self.slots[slot] = number;
        self.page.extend((string.len() as u32).to_le_bytes());
        self.page.extend_from_slice(string);
        self.ends.push(self.page.len() as u32);
        self.keys.push(*key);
        // A string that is not in its first slot costs several that are. Few can have much room.
        let slots_each = if self.len() > CACHED_STRINGS { 3 } else { 16 };
        if self.len() * slots_each > self.slots.len() {
            self.grow();
        }
        Some(number)
    }

    fn grow(&mut self) {
        self.slots = vec![FREE; self.slots.len() * 2];
        for (number, key) in (0..).zip(&self.keys) {
            let slot = probe(&self.slots, hash_of(key, &self.seeds), |_| false);
            self.slots[slot] = number;
        }
    }
}

struct Turn {
    keys: [Key; TURN],
    hashes: [u32; TURN],
    numbers: [u32; TURN],
}

/// The first slot for `hash` that is free, or has a number that `is_it`.
fn probe(slots: &[u32], hash: u32, is_it: impl Fn(u32) -> bool) -> usize {
    let mut slot = hash as usize & (slots.len() - 1);
    while slots[slot] != FREE && !is_it(slots[slot]) {
        slot = (slot + 1) & (slots.len() - 1);
    }
    slot
}

/// Where the string at `place` lies in the text of `strings`.
#[inline(always)]
pub(super) fn range_of(strings: &StringArray, place: u32) -> Range<usize> {
    let ends = &strings.value_offsets()[place as usize..place as usize + 2];
    ends[0].cast_unsigned() as usize..ends[1].cast_unsigned() as usize
}

fn is_constant(strings: &StringArray) -> bool {
    let (ends, length) = (strings.value_offsets(), range_of(strings, 0).len());
    let text = &strings.value_data()[ends[0] as usize..ends[strings.len()] as usize];
    let is_alike = |pair: &[i32]| (pair[1] - pair[0]) as usize == length;
    text[length..] == text[..text.len() - length]
        && ends.windows(2).fold(true, |all, pair| all & is_alike(pair))
}

#[inline(always)]
fn key_of(text: &[u8], Range { start, end }: Range<usize>, seed: u64) -> Key {
    match text.get(start..start + KEY_BYTES).and_then(<[u8]>::first_chunk) {
        Some(bytes) if end - start < KEY_BYTES => short_key(bytes, end - start),
        _ => any_key(&text[start..end], seed),
    }
}

/// That of the first `length` of `bytes`.
#[inline(always)]
fn short_key(bytes: &[u8; KEY_BYTES], length: usize) -> Key {
    let word = |place: usize| u64::from_le_bytes(bytes.as_chunks().0[place]) & MASKS[length][place];
    [word(0), word(1), word(2), word(3) | (length as u64) << 56]
}

#[inline(never)]
fn any_key(string: &[u8], seed: u64) -> Key {
    if string.len() >= KEY_BYTES {
        return [xxh3_64_with_seed(string, seed), 0, 0, LONG];
    }
    let mut bytes = [0; KEY_BYTES];
    bytes[..string.len()].copy_from_slice(string);
    short_key(&bytes, string.len())
}

#[inline(always)]
fn are_equal(one: &Key, other: &Key) -> bool {
    (one[0] ^ other[0]) | (one[1] ^ other[1]) | (one[2] ^ other[2]) | (one[3] ^ other[3]) == 0
}

#[inline(always)]
fn hash_of(key: &Key, seeds: &Key) -> u32 {
    let fold = |one: u64, other: u64| {
        let product = u128::from(one) * u128::from(other);
        product as u64 ^ (product >> 64) as u64
    };
    fold(fold(key[0] ^ seeds[0], key[1] ^ seeds[1]), fold(key[2] ^ seeds[2], key[3] ^ seeds[3]))
        as u32
}
