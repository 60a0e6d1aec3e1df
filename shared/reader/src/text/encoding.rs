//! Works out the encoding of text that does not declare one.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::inflate::Pieces;
use crate::Refusal;

/// How many bytes [`unmarked_utf16`] looks at.
pub(super) const HEAD_BYTES: usize = 64;

/// UTF-16 without a byte order mark, which shows in a zero beside each ASCII character.
pub(super) fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let (units, _) = head[..head.len().min(HEAD_BYTES)].as_chunks::<2>();
    let mostly_ascii = |high: usize| {
        units.iter().filter(|unit| unit[high] == 0 && unit[1 - high] != 0).count() * 2 > units.len()
    };
    [(1, UTF_16LE), (0, UTF_16BE)].into_iter().find(|(high, _)| mostly_ascii(*high)).map(|(_, e)| e)
}

/// Chooses between UTF-8 and Windows-1252 from the whole of a file.
///
/// UTF-8 is the safe answer: if it is wrong, rows are set aside rather than garbled. So one
/// telling character anywhere settles it, and so do long runs of high bytes, which mean Cyrillic,
/// Greek or Asian text rather than accents.
pub(super) fn survey(mut pieces: Pieces) -> Result<&'static Encoding, Refusal> {
    let (mut invalid, mut in_runs) = (0_u64, 0_u64);
    let (mut before, mut run) = (b'\n', 0);
    loop {
        let piece = pieces.next(0)?;
        let Some(last) = piece.last() else { break };
        if shows_utf8(before, piece) {
            return Ok(UTF_8);
        }
        before = *last;
        for chunk in piece.utf8_chunks() {
            if !chunk.valid().is_empty() {
                run = 0;
            }
            for _ in chunk.invalid() {
                run += 1_u64;
                invalid += 1;
                in_runs += u64::from(run > 2);
            }
        }
    }
    Ok(if in_runs * 4 < invalid { WINDOWS_1252 } else { UTF_8 })
}

/// Whether `piece`, which follows the byte `before`, has a character that only UTF-8 explains.
///
/// Windows-1252 can look like UTF-8 by chance, when an accent ends a word and a sign follows, as
/// in `CAFÉ’S` or `groß“`. Such a character has an ASCII letter before it and is not Latin.
pub(super) fn shows_utf8(mut before: u8, piece: &[u8]) -> bool {
    if piece.is_ascii() {
        return false;
    }
    piece.utf8_chunks().any(|chunk| {
        let telling = chunk.valid().bytes().any(|byte| {
            let after_letter = std::mem::replace(&mut before, byte).is_ascii_alphabetic();
            byte >= 0xc2 && (!after_letter || matches!(byte, 0xc2..=0xc5 | 0xe2))
        });
        // Another accent, in all likelihood: `Grüß“`.
        before = b'a';
        telling
    })
}
