//! Parquet's `RLE` encoding of small numbers, as one run. The compressor finds any repeats in it.

use fearless_simd::{Level, dispatch};

/// Appends `count` times `value`, which has at most `width` bits.
pub(super) fn repeat(value: u32, count: usize, width: u32, out: &mut Vec<u8>) {
    header(count << 1, out);
    out.extend(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// Appends `values`, each of which has at most `width` bits.
pub(super) fn pack(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let Some(first) = values.first() else { return };
    if values.iter().all(|value| value == first) {
        return repeat(*first, values.len(), width, out);
    }
    let groups = values.len().div_ceil(8);
    header(groups << 1 | 1, out);
    let (start, end) = (out.len(), out.len() + groups * width as usize);
    // Each group writes whole words, and the next overwrites the bytes that are too many.
    out.resize(end + GROUP_BYTES, 0);
    let ((whole, rest), mut last) = (values.as_chunks(), [0; 8]);
    last[..rest.len()].copy_from_slice(rest);
    let last = &[last][..usize::from(!rest.is_empty())];
    dispatch!(Level::new(), _ => {
        pack_groups(whole, width, &mut out[start..]);
        pack_groups(last, width, &mut out[start + whole.len() * width as usize..]);
    });
    out.truncate(end);
}

/// The most that eight values take, and a word more.
const GROUP_BYTES: usize = 40;

#[inline(always)]
fn pack_groups(groups: &[[u32; 8]], width: u32, out: &mut [u8]) {
    for (number, group) in groups.iter().enumerate() {
        let out = &mut out[number * width as usize..][..GROUP_BYTES];
        let two = |at: usize| u64::from(group[at]) | u64::from(group[at + 1]) << width;
        let four = |at: usize| two(at) | two(at + 2) << (2 * width);
        if width <= 8 {
            out[..8].copy_from_slice(&(four(0) | four(4) << (4 * width)).to_le_bytes());
        } else if width <= 16 {
            let eight = u128::from(four(0)) | u128::from(four(4)) << (4 * width);
            out[..16].copy_from_slice(&eight.to_le_bytes());
        } else {
            let (mut word, mut bits) = (0, 0);
            for value in group {
                word |= u64::from(*value) << (bits % 8);
                out[bits as usize / 8..][..8].copy_from_slice(&word.to_le_bytes());
                (word, bits) = (word >> ((bits % 8 + width) / 8 * 8), bits + width);
            }
        }
    }
}

fn header(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_width_are_packed_from_the_lowest_bit_up() {
        for (width, count) in (1..=32).flat_map(|width| [(width, 16), (width, 21)]) {
            let value = |n: u32| (n + 1).wrapping_mul(0x9e37_79b9) >> (32 - width);
            let (values, mut out) = ((0..count).map(value).collect::<Vec<_>>(), vec![7]);
            pack(&values, width, &mut out);
            let groups = count.div_ceil(8);
            assert_eq!(out[..2], [7, groups as u8 * 2 + 1]);
            assert_eq!(out.len() as u32, 2 + groups * width);
            let bit = |at: u32| u32::from(out[2 + at as usize / 8] >> (at % 8) & 1);
            let read = |n| (0..width).map(|at| bit(n * width + at) << at).sum::<u32>();
            assert_eq!((0..count).map(read).collect::<Vec<_>>(), values, "{width}");
        }
    }
}
