//! Moves through JSON text of any length, holding no more than one record of it.

use memchr::memchr2_iter;

use super::value::{self, Nesting};
use crate::Refusal;
use crate::text::Text;

/// How much is kept of a record that is past the limit.
const EXCERPT_BYTES: usize = 2 << 10;

/// Between records. The byte order mark is where two files were joined, and the record separator
/// is that of RFC 7464.
pub(super) fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\u{feff}' || c == '\u{1e}'
}

pub(super) struct Scanner {
    pub(super) text: Text,
    pub(super) line: u64,
    /// The most bytes that a record may have.
    pub(super) limit: usize,
    is_after_return: bool,
}

/// A record, which starts where the scanner is.
pub(super) struct Span {
    pub(super) line: u64,
    pub(super) length: usize,
    /// Its start, if it is past the limit. The scanner has then passed all that was measured.
    pub(super) excerpt: Option<String>,
}

impl Scanner {
    pub(super) fn new(text: Text, limit: usize) -> Self {
        Self { text, line: 1, limit, is_after_return: false }
    }

    /// Passes spaces and commas, and gives the byte that follows them.
    pub(super) fn peek(&mut self) -> Result<Option<u8>, Refusal> {
        self.skip(|c| is_space(c) || c == ',')
    }

    /// Passes the characters that are `between`, and gives the byte that follows them.
    #[inline]
    pub(super) fn skip(&mut self, between: impl Fn(char) -> bool) -> Result<Option<u8>, Refusal> {
        loop {
            let rest = self.text.rest();
            let next = rest.trim_start_matches(&between);
            let byte = next.bytes().next();
            self.pass(rest.len() - next.len());
            if byte.is_some() {
                self.is_after_return = false;
                return Ok(byte);
            } else if !self.text.fill()? {
                return Ok(None);
            }
        }
    }

    /// Passes `length` bytes, and counts their lines.
    #[inline]
    pub(super) fn pass(&mut self, length: usize) {
        let bytes = &self.text.rest().as_bytes()[..length];
        let is_paired = |at: usize| {
            bytes[at] == b'\n'
                && if at == 0 { self.is_after_return } else { bytes[at - 1] == b'\r' }
        };
        self.line += match bytes {
            [] => return,
            [b'\n'] => u64::from(!self.is_after_return),
            _ => memchr2_iter(b'\n', b'\r', bytes).filter(|at| !is_paired(*at)).count() as u64,
        };
        self.is_after_return = bytes.ends_with(b"\r");
        self.text.consume(length);
    }

    pub(super) fn span(&self) -> Span {
        Span { line: self.line, length: 0, excerpt: None }
    }

    /// Gives `find` the text from `at` on, in pieces, until it finds a position in one of them.
    /// Nothing is passed. The error is how far the text goes, to its end or to past the limit.
    #[inline]
    pub(super) fn look(
        &mut self,
        mut at: usize,
        mut find: impl FnMut(&[u8]) -> Option<usize>,
    ) -> Result<Result<usize, usize>, Refusal> {
        let from = at;
        loop {
            let bytes = &self.text.rest().as_bytes()[at..];
            if let Some(found) = find(bytes) {
                return Ok(Ok(at + found));
            }
            at += bytes.len();
            if at - from > self.limit || !self.text.fill()? {
                return Ok(Err(at));
            }
        }
    }

    /// Lengthens `span` up to the position that `find` finds, and says whether it found one.
    pub(super) fn extend(
        &mut self,
        span: &mut Span,
        mut find: impl FnMut(&[u8]) -> Option<usize>,
    ) -> Result<bool, Refusal> {
        loop {
            let (from, found) = (span.length, self.look(span.length, &mut find)?);
            span.length = found.unwrap_or_else(|end| end);
            let is_over = found.is_ok() || span.length - from <= self.limit;
            if span.excerpt.is_some() || span.length > self.limit {
                let start = &self.text.rest()[..span.length];
                let start = &start[..start.floor_char_boundary(EXCERPT_BYTES)];
                span.excerpt.get_or_insert_with(|| start.to_owned());
                self.pass(std::mem::take(&mut span.length));
            }
            if is_over {
                return Ok(found.is_ok());
            }
        }
    }

    /// Measures the value that is next in an array or an object, which ends in `closer`. It may be
    /// broken, as long as its brackets pair up.
    pub(super) fn value(&mut self, closer: u8) -> Result<Span, Refusal> {
        let (mut span, mut nesting) = (self.span(), Nesting::default());
        let mut is_end = |byte: &u8| {
            let is_end = nesting.is_outside() && (*byte == b',' || *byte == closer);
            nesting.step(*byte);
            is_end
        };
        if self.extend(&mut span, |bytes| bytes.iter().position(&mut is_end))? {
            return Ok(span);
        }
        Err(Refusal::damaged("JSON", format!("what starts on line {} never ends", span.line)))
    }

    pub(super) fn skip_value(&mut self, closer: u8) -> Result<(), Refusal> {
        self.value(closer).map(|span| self.pass(span.length))
    }

    /// Passes the key that is next, and its colon.
    pub(super) fn key(&mut self) -> Result<String, Refusal> {
        let mut nesting = Nesting::default();
        let mut is_colon = |byte: &u8| {
            nesting.step(*byte);
            nesting.is_outside() && *byte == b':'
        };
        let colon = self.look(0, |bytes| bytes.iter().position(&mut is_colon))?.ok();
        let quoted = colon.map(|colon| self.text.rest()[..colon].trim_end());
        let is_string =
            |text: &&str| text.len() > 1 && text.starts_with('"') && text.ends_with('"');
        let key = quoted.filter(is_string).map(|key| value::unquote(key).unwrap_or_default());
        let (Some(key), Some(colon)) = (key.map(String::from), colon) else {
            let cause = format!("line {} has no key where one is due", self.line);
            return Err(Refusal::damaged("JSON", cause));
        };
        self.pass(colon + 1);
        Ok(key)
    }
}
