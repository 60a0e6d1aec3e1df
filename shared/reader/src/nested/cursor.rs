//! Walks through JSON that is known to be valid.

use std::ops::Range;

/// A place in such text, between two tokens.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub(super) text: &'a str,
    /// Where `text` begins in the block.
    pub(super) base: usize,
    pub(super) at: usize,
}

impl Cursor<'_> {
    /// The first byte of the next token, after any separator.
    #[inline]
    pub(super) fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | b':') => self.at += 1,
                Some(byte) => return *byte,
                None => return b'}',
            }
        }
    }

    /// Whether the array or object has more. If not, this passes its end.
    #[inline]
    pub(super) fn has_more(&mut self) -> bool {
        let has_ended = matches!(self.peek(), b'}' | b']');
        self.at += usize::from(has_ended);
        !has_ended
    }

    /// Passes the next value, and says where it is in `text`.
    #[inline]
    pub(super) fn pass(&mut self) -> Range<usize> {
        let (first, start, bytes) = (self.peek(), self.at, self.text.as_bytes());
        self.at = match first {
            b'"' => end_of_string(bytes, start),
            b'{' | b'[' => end_of_nested(bytes, start),
            _ => {
                let belongs = |byte: &&u8| !matches!(byte, 0..=b' ' | b',' | b'}' | b']');
                start + bytes[start..].iter().take_while(belongs).count()
            }
        };
        start..self.at
    }
}

#[inline]
fn end_of_string(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    bytes.len()
}

fn end_of_nested(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = end_of_string(bytes, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}
