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
use fearless_simd::{Level, dispatch, prelude::*, u8x32};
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
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Key([u8; KEY_BYTES]);
const LONG: u8 = u8::MAX;

type Seeds = [u64; KEY_BYTES / 8];

impl Key {
    #[inline(always)]
    fn is_long(&self) -> bool {
        self.0[KEY_BYTES - 1] == LONG
    }
}

/// For each length, the bits of a [`Key`] that are the string, and what the others are.
static SHAPES: [[Key; 2]; KEY_BYTES] = {
    let (mut shapes, mut length) = ([[Key([0; KEY_BYTES]); 2]; KEY_BYTES], 1);
    while length < KEY_BYTES {
        shapes[length] = shapes[length - 1];
        shapes[length][0].0[length - 1] = u8::MAX;
        shapes[length][1].0[KEY_BYTES - 1] = length as u8;
        length += 1;
    }
    shapes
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
    seeds: Seeds,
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
    fn take_turn(&mut self, strings: &StringArray, places: &[u32], turn: &mut Turn) -> usize {
        dispatch!(Level::new(), simd => self.take_turn_with(simd, strings, places, turn))
    }

    #[inline(always)]
    fn take_turn_with<S: Simd>(
        &mut self,
        simd: S,
        strings: &StringArray,
        places: &[u32],
        turn: &mut Turn,
    ) -> usize {
        let (text, seeds) = (strings.value_data(), self.seeds);
        let Turn { keys, hashes, numbers } = turn;
        let ends = strings.value_offsets();
        for (place, key) in places.iter().zip(&mut *keys) {
            let Range { start, end } = range_in(ends, *place);
            match text.get(start..start + KEY_BYTES).zip(SHAPES.get(end - start)) {
                Some((bytes, [mask, length])) => {
                    let [mask, length] =
                        [u8x32::from_slice(simd, &mask.0), u8x32::from_slice(simd, &length.0)];
                    (u8x32::from_slice(simd, bytes) & mask | length).store_slice(&mut key.0);
                }
                None => *key = any_key(&text[start..end], seeds[0]),
            }
        }
        let (keys, slots) = (&keys[..places.len()], &self.slots[..]);
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = hash_of(key, &seeds);
        }
        for (number, hash) in numbers.iter_mut().zip(&hashes[..places.len()]) {
            *number = slots[*hash as usize & (slots.len() - 1)];
        }
        let numbers = &mut numbers[..places.len()];
        if self.len() > CACHED_STRINGS {
            let likely = numbers.iter().filter_map(|number| self.keys.get(*number as usize));
            black_box(likely.fold(0, |all, key| all | key.0[0]));
        }
        for (row, (number, key)) in numbers.iter_mut().zip(keys).enumerate() {
            let is_there = match self.keys.get(*number as usize) {
                Some(it) => u8x32::from_slice(simd, &it.0)
                    .simd_eq(u8x32::from_slice(simd, &key.0))
                    .all_true(),
                None => false,
            };
            if is_there && !key.is_long() {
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
            self.keys[number].0 == key.0 && (!key.is_long() || self.string(number) == string)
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
    range_in(strings.value_offsets(), place)
}

#[inline(always)]
fn range_in(ends: &[i32], place: u32) -> Range<usize> {
    let end = ends[place as usize + 1];
    ends[place as usize].cast_unsigned() as usize..end.cast_unsigned() as usize
}

fn is_constant(strings: &StringArray) -> bool {
    let (ends, length) = (strings.value_offsets(), range_of(strings, 0).len());
    let text = &strings.value_data()[ends[0] as usize..ends[strings.len()] as usize];
    let is_alike = |pair: &[i32]| (pair[1] - pair[0]) as usize == length;
    text[length..] == text[..text.len() - length]
        && ends.windows(2).fold(true, |all, pair| all & is_alike(pair))
}

#[inline(never)]
fn any_key(string: &[u8], seed: u64) -> Key {
    let mut key = [0; KEY_BYTES];
    if string.len() < KEY_BYTES {
        key[..string.len()].copy_from_slice(string);
        key[KEY_BYTES - 1] = string.len() as u8;
    } else {
        key[..8].copy_from_slice(&xxh3_64_with_seed(string, seed).to_le_bytes());
        key[KEY_BYTES - 1] = LONG;
    }
    Key(key)
}

#[inline(always)]
fn hash_of(key: &Key, seeds: &Seeds) -> u32 {
    let word = |place: usize| u64::from_le_bytes(key.0.as_chunks().0[place]) ^ seeds[place];
    let product = |one: u64, other: u64| u128::from(one) * u128::from(other);
    let both = product(word(0), word(1)) ^ product(word(2), word(3));
    // Strings that differ in a few bytes give a few bits of that in a pattern.
    // This mixes them all in.
    ((both as u64 ^ (both >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}
