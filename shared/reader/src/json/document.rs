//! Rows that lie in an array, at the top of a document or under a path.

use std::sync::Arc;

use weir_dataset::header_key;

use super::object::Keys;
use super::scanner::Scanner;
use crate::block::Block;
use crate::records::Records;
use crate::request::Request;
use crate::{Refusal, locate};

/// Arrays on the way to the rows are passed through, but not without end.
const MAX_DEPTH: usize = 256;

pub(super) struct Document {
    request: Arc<Request>,
    scanner: Scanner,
    keys: Keys,
    path: Vec<String>,
    open: Vec<Open>,
    /// Whether the file has one document after another.
    is_sequence: bool,
}

/// An array or an object on the way to the rows.
struct Open {
    closer: u8,
    /// How many steps of the path lead to it.
    steps: usize,
    /// How many of its elements have been met.
    elements: usize,
    line: u64,
    /// Whether the path has led from it to rows, to an empty array or to a null.
    has_path: bool,
}

impl Records for Document {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        let Some(closer) = self.next_row()? else {
            return self.keys.check(&self.request).map(|()| false);
        };
        let span = self.scanner.value(closer)?;
        self.keys.push_span(&self.request, block, &mut self.scanner, span);
        Ok(true)
    }
}

impl Document {
    pub(super) fn new(
        request: &Arc<Request>,
        scanner: Scanner,
        path: Vec<String>,
        is_sequence: bool,
    ) -> Self {
        let (request, keys) = (Arc::clone(request), Keys::default());
        Self { request, scanner, keys, path, open: Vec::new(), is_sequence }
    }

    /// Moves to the start of the next row, and gives the bracket that closes what holds it.
    fn next_row(&mut self) -> Result<Option<u8>, Refusal> {
        loop {
            let (next, depth) = (self.scanner.peek()?, self.open.len());
            let Some(open) = self.open.last_mut() else {
                let Some(next) = next else { return Ok(None) };
                if next != b'[' && (next != b'{' || self.path.is_empty()) {
                    let what = if self.path.is_empty() { "array" } else { "document" };
                    let cause = format!("line {} has text outside the {what}", self.scanner.line);
                    return Err(Refusal::damaged("JSON", cause));
                }
                self.enter(next, 0);
                continue;
            };
            let closer = open.closer;
            if next.is_none() {
                let what = if closer == b']' { "array" } else { "object" };
                return Err(Refusal::damaged("JSON", format!("its {what} is never closed")));
            } else if next == Some(closer) {
                self.leave()?;
                continue;
            }
            open.elements += 1;
            let Some(step) = self.path.get(open.steps) else {
                open.has_path = true;
                return Ok(Some(closer));
            };
            let steps = match (closer, step.parse::<usize>()) {
                (b']', Ok(index)) => (index + 1 == open.elements).then_some(open.steps + 1),
                (b']', Err(_)) => Some(open.steps),
                _ => {
                    let key = self.scanner.key()?;
                    (step == "*" || header_key(&key) == header_key(step)).then_some(open.steps + 1)
                }
            };
            let (next, is_end) = (self.scanner.peek()?, steps == Some(self.path.len()));
            let is_null = steps.is_some() && next == Some(b'n');
            open.has_path |= is_null || is_end && next == Some(b'{');
            // Among many, a null stands for a record, such as a deletion, and is to
            // be accounted for.
            let is_among_many = || self.is_sequence || self.open.iter().any(|it| it.closer == b']');
            match (steps, next) {
                (_, Some(b'{')) if is_end => return Ok(Some(closer)),
                _ if is_null && is_end && is_among_many() => return Ok(Some(closer)),
                (Some(steps), Some(opener @ (b'{' | b'['))) if depth < MAX_DEPTH => {
                    self.enter(opener, steps);
                }
                _ => self.scanner.skip_value(closer)?,
            }
        }
    }

    fn enter(&mut self, opener: u8, steps: usize) {
        let (closer, line) = (if opener == b'[' { b']' } else { b'}' }, self.scanner.line);
        self.open.push(Open { closer, steps, elements: 0, line, has_path: false });
        self.scanner.pass(1);
    }

    /// Passes a closing bracket. A document or an element that lacked the path refuses the file.
    fn leave(&mut self) -> Result<(), Refusal> {
        self.scanner.pass(1);
        let Some(Open { closer, elements, line, has_path, .. }) = self.open.pop() else {
            return Ok(());
        };
        let has_path = has_path || closer == b']' && elements == 0;
        if let Some(outer) = self.open.last_mut() {
            outer.has_path |= has_path;
        }
        if has_path || self.open.last().is_some_and(|outer| outer.closer == b'}') {
            return Ok(());
        }
        let message = format!(
            "the JSON that starts on line {line} has no rows at `{}`; \
             correct it, or give their path in `source.rows`",
            locate::spell(&self.path)
        );
        Err(Refusal::new("no_rows", message))
    }
}
