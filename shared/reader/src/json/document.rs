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
    /// The line on which the current document starts, until it turns out to have the path.
    lacking: Option<u64>,
}

/// An array or an object on the way to the rows.
struct Open {
    closer: u8,
    /// How many steps of the path lead to it.
    steps: usize,
    /// How many of its elements have been met.
    elements: usize,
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
    pub(super) fn new(request: &Arc<Request>, scanner: Scanner, path: Vec<String>) -> Self {
        let (request, keys) = (Arc::clone(request), Keys::default());
        Self { request, scanner, keys, path, open: Vec::new(), lacking: None }
    }

    /// Moves to the start of the next row, and gives the bracket that closes what holds it.
    fn next_row(&mut self) -> Result<Option<u8>, Refusal> {
        loop {
            let (next, depth) = (self.scanner.peek()?, self.open.len());
            let Some(open) = self.open.last_mut() else {
                self.check_path()?;
                let Some(next) = next else { return Ok(None) };
                if next != b'[' && (next != b'{' || self.path.is_empty()) {
                    let cause = format!("line {} has text outside the array", self.scanner.line);
                    return Err(Refusal::damaged("JSON", cause));
                }
                self.lacking = Some(self.scanner.line);
                self.enter(next, 0);
                continue;
            };
            let closer = open.closer;
            if next.is_none() {
                let what = if closer == b']' { "array" } else { "object" };
                return Err(Refusal::damaged("JSON", format!("its {what} is never closed")));
            } else if next == Some(closer) {
                self.lacking.take_if(|_| closer == b']' && open.elements == 0);
                self.scanner.pass(1);
                self.open.pop();
                continue;
            }
            open.elements += 1;
            let Some(step) = self.path.get(open.steps) else {
                self.lacking = None;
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
            match (steps, self.scanner.peek()?) {
                (Some(steps), Some(b'{')) if steps == self.path.len() => {
                    self.lacking = None;
                    return Ok(Some(closer));
                }
                (Some(steps), Some(opener @ (b'{' | b'['))) if depth < MAX_DEPTH => {
                    self.enter(opener, steps);
                }
                (steps, next) => {
                    self.lacking.take_if(|_| steps.is_some() && next == Some(b'n'));
                    self.scanner.skip_value(closer)?;
                }
            }
        }
    }

    fn enter(&mut self, opener: u8, steps: usize) {
        let closer = if opener == b'[' { b']' } else { b'}' };
        self.open.push(Open { closer, steps, elements: 0 });
        self.scanner.pass(1);
    }

    /// Refuses a document that had neither rows, an empty array nor a null under the path.
    fn check_path(&self) -> Result<(), Refusal> {
        let Some(line) = self.lacking else { return Ok(()) };
        let message = format!(
            "the JSON that starts on line {line} has no rows at `{}`; \
             correct it, or give their path in `source.rows`",
            locate::spell(&self.path)
        );
        Err(Refusal::new("no_rows", message))
    }
}
