//! Objects that follow each other: one on each line, laid out over several, or run together.

use std::sync::Arc;

use memchr::memchr2;

use super::object::{Keys, parse};
use super::scanner::{Scanner, Span, is_space};
use super::syntax::Syntax;
use super::value;
use crate::Refusal;
use crate::block::Block;
use crate::records::Records;
use crate::request::Request;

pub(super) struct Sequence {
    request: Arc<Request>,
    scanner: Scanner,
    keys: Keys,
    /// Whether objects go on past the ends of lines.
    is_laid_out: bool,
    /// The line on which the last object ended that did not have its line to itself.
    crowded_line: u64,
    /// Whether two objects have shared a line.
    is_joined: bool,
}

impl Records for Sequence {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        let (first, shares_line) = loop {
            let Some(first) = self.scanner.skip(is_space)? else {
                return self.keys.check(&self.request).map(|()| false);
            };
            let shares_line = self.scanner.line == self.crowded_line;
            if first != b',' || !(self.is_laid_out || shares_line) {
                break (first, shares_line);
            }
            self.scanner.pass(1);
        };
        if self.is_laid_out || shares_line || !self.push_line(block)? {
            self.is_joined |= shares_line;
            let span = self.measure(first)?;
            self.keys.push_span(&self.request, block, &mut self.scanner, span);
            self.crowded_line = self.scanner.line;
        }
        Ok(true)
    }
}

impl Sequence {
    pub(super) fn new(
        request: &Arc<Request>,
        scanner: Scanner,
        is_laid_out: bool,
        is_joined: bool,
    ) -> Self {
        let (request, keys) = (Arc::clone(request), Keys::default());
        Self { request, scanner, keys, is_laid_out, crowded_line: is_joined.into(), is_joined }
    }

    /// Adds the rest of the line, if that is one sound object.
    #[inline]
    fn push_line(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        let end = self.scanner.look(0, |bytes| memchr2(b'\n', b'\r', bytes))?;
        let (Scanner { text, line, limit, .. }, end) =
            (&mut self.scanner, end.unwrap_or_else(|end| end));
        if end > *limit || text.undecodable(end).is_some() {
            return Ok(false);
        }
        let record = text.rest()[..end].trim_end_matches(is_space);
        let Ok(object) = parse(record) else { return Ok(false) };
        self.keys.push(&self.request, block, *line, record, Ok(object));
        text.consume(end);
        Ok(true)
    }

    /// Finds how far the record goes that starts with the byte `first`.
    fn measure(&mut self, first: u8) -> Result<Span, Refusal> {
        let (mut span, mut syntax) = (self.scanner.span(), Syntax::new(self.is_laid_out));
        if first == b'{' {
            let has_ended = self.scanner.extend(&mut span, |bytes| syntax.scan(bytes))?;
            if !has_ended && syntax.spans_lines && self.crowded_line == 0 && span.line == 1 {
                return Err(Refusal::damaged("JSON", "what starts on line 1 never ends"));
            }
            if syntax.is_whole && self.is_boundary(span.length)? {
                return Ok(span);
            }
            if !syntax.is_whole
                && let Some(length) = self.cut(&span, &syntax)?
            {
                return Ok(Span { length, ..span });
            }
        }
        let (mut previous, mut is_after_brace) = (b' ', false);
        let mut is_end = |byte: &u8| {
            let starts_record = *byte == b'{' && (is_after_brace || previous == b'\n');
            previous = *byte;
            is_after_brace = *byte == b'}' || is_after_brace && byte.is_ascii_whitespace();
            starts_record || !syntax.spans_lines && matches!(byte, b'\n' | b'\r')
        };
        self.scanner.extend(&mut span, |bytes| bytes.iter().position(&mut is_end))?;
        Ok(span)
    }

    /// Whether what is at `at` may follow a record. If not, the brace before it was a stray one.
    fn is_boundary(&mut self, at: usize) -> Result<bool, Refusal> {
        let next =
            self.scanner.look(at, |bytes| bytes.iter().position(|b| !b" \t,".contains(b)))?;
        let starts = |at| self.scanner.text.rest()[at..].starts_with(|c| c == '{' || is_space(c));
        Ok(next.map_or(true, starts))
    }

    /// Where the next record starts, if the one that broke at the end of `span` was cut short.
    fn cut(&mut self, span: &Span, syntax: &Syntax) -> Result<Option<usize>, Refusal> {
        let (read, rest) = self.scanner.text.rest().split_at(span.length);
        let is_before_brace = rest.starts_with('{');
        // Cut where a value was due, it has taken the next record for that value. That one has the
        // key that was being written, as a value hardly would, or starts a line.
        if span.excerpt.is_none() && read.trim_end().ends_with('}') && syntax.last_closed > 0 {
            let (before, last) = read.split_at(syntax.last_closed);
            let is_key = |(key, _): &(_, _)| *key == read[syntax.last_key.clone()];
            let has_key = value::members(last).is_ok_and(|members| members.iter().any(is_key));
            if before.ends_with('\n') || has_key && (is_before_brace || self.is_joined) {
                return Ok(Some(before.len()));
            }
        }
        // Cut within a string, it has taken the next record's brace for text.
        let in_string = read.strip_suffix('"').unwrap_or(read).trim_end().strip_suffix('{');
        let start = if is_before_brace { Some(read.len()) } else { in_string.map(str::len) };
        let Some(start) = start.filter(|start| *start > 0 || span.excerpt.is_some()) else {
            return Ok(None);
        };
        let mut next = Syntax::new(syntax.spans_lines);
        let is_record = match self.scanner.look(start, |bytes| next.scan(bytes))? {
            Ok(end) if next.is_whole && end - start <= self.scanner.limit => {
                self.is_boundary(end)?
            }
            // It may have been cut too.
            _ => !next.last_key.is_empty(),
        };
        Ok(is_record.then_some(start))
    }
}
