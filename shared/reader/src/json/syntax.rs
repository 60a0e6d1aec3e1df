//! Finds where an object ends, or the first byte at which it cannot go on.
//!
//! Unlike a parser, this can stop at the end of one piece of text and resume with the next. It
//! leaves the spelling of numbers and escapes to the parser.

use std::ops::Range;

/// Bounds the memory that an endless run of brackets takes.
const MAX_DEPTH: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Due {
    Value,
    Key,
    Colon,
    /// A comma, or a closing bracket.
    Comma,
    /// More of a number or a word.
    Word,
    /// More of a string.
    Text {
        is_key: bool,
        is_escaped: bool,
    },
}

pub(super) struct Syntax {
    due: Due,
    /// Where each open bracket is, and what closes it.
    open: Vec<(usize, u8)>,
    /// How many bytes the earlier pieces had.
    seen: usize,
    /// Whether a line may end within the object. It may if the first ends right after its brace.
    pub(super) spans_lines: bool,
    pub(super) is_whole: bool,
    /// Where the array or object starts that was closed last.
    pub(super) last_closed: usize,
    /// The last of the object's own keys, without its quotes.
    pub(super) last_key: Range<usize>,
}

impl Syntax {
    pub(super) fn new(spans_lines: bool) -> Self {
        let (due, open) = (Due::Value, Vec::new());
        Self { due, open, seen: 0, spans_lines, is_whole: false, last_closed: 0, last_key: 0..0 }
    }

    /// Where in `bytes` the object has ended or is broken, if it does not go on past them.
    pub(super) fn scan(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, byte) in bytes.iter().enumerate() {
            let is_plain = matches!(self.due, Due::Text { is_escaped: false, .. })
                && *byte > b'\r'
                && !matches!(byte, b'"' | b'\\');
            if !is_plain && !self.step(self.seen + at, *byte) {
                return Some(at);
            } else if self.is_whole {
                return Some(at + 1);
            }
        }
        self.seen += bytes.len();
        None
    }

    /// Takes one byte, unless it cannot come next.
    fn step(&mut self, at: usize, byte: u8) -> bool {
        let is_break = matches!(byte, b'\n' | b'\r');
        let is_word = byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
        let closer = self.open.last().map(|(_, closer)| *closer);
        if self.due == Due::Word && !is_word {
            self.due = Due::Comma;
        }
        self.due = match (self.due, byte) {
            (Due::Text { .. }, _) if is_break => return false,
            (Due::Text { is_key: true, is_escaped: false }, b'"') => {
                if self.open.len() == 1 {
                    self.last_key.end = at;
                }
                Due::Colon
            }
            (Due::Text { is_escaped: false, .. }, b'"') => Due::Comma,
            (Due::Text { is_key, is_escaped }, _) => {
                Due::Text { is_key, is_escaped: !is_escaped && byte == b'\\' }
            }
            (Due::Word, _) => Due::Word,
            (due, b' ' | b'\t') => due,
            (due, _) if is_break => {
                self.spans_lines |= self.last_key.start == 0;
                if self.spans_lines { due } else { return false }
            }
            (Due::Key, b'"') => {
                if self.open.len() == 1 {
                    self.last_key = at + 1..at + 1;
                }
                Due::Text { is_key: true, is_escaped: false }
            }
            (Due::Colon, b':') => Due::Value,
            (Due::Value, b'"') => Due::Text { is_key: false, is_escaped: false },
            (Due::Value, b'{' | b'[') if self.open.len() < MAX_DEPTH => {
                self.open.push((at, if byte == b'{' { b'}' } else { b']' }));
                if byte == b'{' { Due::Key } else { Due::Value }
            }
            (Due::Value, _) if is_word => Due::Word,
            (Due::Comma, b',') if closer == Some(b'}') => Due::Key,
            (Due::Comma, b',') => Due::Value,
            (Due::Comma | Due::Key | Due::Value, _) if closer == Some(byte) => {
                self.last_closed = self.open.pop().map_or(0, |(start, _)| start);
                self.is_whole = self.open.is_empty();
                Due::Comma
            }
            _ => return false,
        };
        true
    }
}
