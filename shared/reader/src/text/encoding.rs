//! Works out the encoding of text that does not declare one.

use std::collections::BTreeSet;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::inflate::Pieces;
use crate::Refusal;
use crate::reject::quote;
use crate::unsupported::is_binary;

/// How many bytes [`unmarked_utf16`] looks at.
pub(super) const HEAD_BYTES: usize = 64;
/// How much of the lines that are not ASCII [`guess`] looks at.
const EVIDENCE_BYTES: usize = 128 << 10;
/// How many letters, in different words, it takes to believe a guess other than Windows-1252.
const ENOUGH_LETTERS: usize = 5;

/// UTF-16 without a byte order mark, which shows in a zero beside each ASCII character.
pub(super) fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let (units, _) = head[..head.len().min(HEAD_BYTES)].as_chunks::<2>();
    let mostly_ascii = |high: usize| {
        units.iter().filter(|unit| unit[high] == 0 && unit[1 - high] != 0).count() * 2 > units.len()
    };
    [(1, UTF_16LE), (0, UTF_16BE)].into_iter().find(|(high, _)| mostly_ascii(*high)).map(|(_, e)| e)
}

/// Asks chardetng for the encoding of a file that has bytes which are not UTF-8.
///
/// To chardetng one bad byte rules UTF-8 out, and every good row would then be garbled. So a file
/// stays UTF-8, and its bad rows are rejected, if more of its lines are UTF-8 than chance explains.
pub(super) fn guess(mut pieces: Pieces) -> Result<&'static Encoding, Refusal> {
    let (mut text, mut is_whole) = (Vec::new(), false);
    while text.len() < EVIDENCE_BYTES && !is_whole {
        let piece = pieces.next(EVIDENCE_BYTES)?;
        is_whole = piece.is_empty();
        for line in piece.split_inclusive(is_line_end) {
            // A piece may end inside a character, whose other half looks like ASCII.
            if !line.is_ascii() || text.last().is_some_and(|last| !is_line_end(last)) {
                text.extend_from_slice(line);
            }
        }
    }
    let lines = text.split_inclusive(is_line_end);
    if lines.clone().filter(|line| str::from_utf8(line).is_ok()).count() * 10 >= lines.count() {
        return Ok(UTF_8);
    }
    // A byte that touches no letter is a sign, and chardetng would take the `£` of `£5` for `Ł`.
    text.chunk_by_mut(|one, next| is_letter(one) && is_letter(next))
        .filter(|word| word.len() == 1 && !word[0].is_ascii())
        .for_each(|sign| sign[0] = b' ');
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&text, is_whole);
    let guess = detector.guess(None, Utf8Detection::Deny);
    refuse_thin_evidence(guess, &text)?;
    refuse_control_codes(guess, &text).map(|()| guess)
}

/// chardetng names an encoding even where none fits, as for the `ü` of a DOS code page.
fn refuse_control_codes(guess: &'static Encoding, text: &[u8]) -> Result<(), Refusal> {
    let read = guess.decode_without_bom_handling(text).0;
    if !read.contains(|letter| ('\u{80}'..='\u{9f}').contains(&letter)) || is_binary(&read) {
        return Ok(());
    }
    let message = "the file is not UTF-8, and fits no other encoding that can be detected; it may \
                   be in a DOS code page, so save it as UTF-8, or set `source.encoding`";
    Err(Refusal::new("ambiguous_encoding", message))
}

/// One `Tromsø` in Windows-1252 is as good a `Tromsų` in Windows-1257, and only the sender knows.
fn refuse_thin_evidence(guess: &'static Encoding, text: &[u8]) -> Result<(), Refusal> {
    let read = |encoding: &'static Encoding, bytes| encoding.decode_without_bom_handling(bytes).0;
    let differs = |bytes| read(guess, bytes) != read(WINDOWS_1252, bytes);
    let words: BTreeSet<_> =
        text.split(|byte| !is_letter(byte)).filter(|word| differs(word)).collect();
    let letters = words.iter().flat_map(|word| word.chunks(1)).filter(|letter| differs(letter));
    let Some(word) = words.first().filter(|_| letters.count() < ENOUGH_LETTERS) else {
        return Ok(());
    };
    let message = format!(
        "the file is not UTF-8, and has too few accents to tell whether it says {} (windows-1252) \
         or {} ({}); save it as UTF-8, or set `source.encoding`",
        quote(&read(WINDOWS_1252, word)),
        quote(&read(guess, word)),
        guess.name().to_lowercase(),
    );
    Err(Refusal::new("ambiguous_encoding", message))
}

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphabetic() || !byte.is_ascii()
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
