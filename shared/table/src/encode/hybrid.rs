//! Parquet's `RLE` encoding of small numbers, as one run. The compressor finds any repeats in it.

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
    let (mut at, end) = (out.len(), out.len() + groups * width as usize);
    // Each value writes a whole word, so that no branch depends on where a byte ends.
    out.resize(end + size_of::<u64>(), 0);
    let (mut word, mut bits) = (0, 0);
    for value in values {
        word |= u64::from(*value) << bits;
        out[at..at + size_of::<u64>()].copy_from_slice(&word.to_le_bytes());
        let whole_bytes = (bits + width) / 8;
        (at, word, bits) =
            (at + whole_bytes as usize, word >> (8 * whole_bytes), (bits + width) % 8);
    }
    out.truncate(end);
}

fn header(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
