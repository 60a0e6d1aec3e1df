//! JSON Lines, arrays of objects, and objects that simply follow each other.

mod flat;
pub(crate) mod value;

use std::sync::Arc;

use memchr::{memchr_iter, memchr2};
use serde::de::IgnoredAny;
use weir_dataset::Format;
use weir_value::Failure;

use self::value::Nesting;
use crate::block::{Block, Cell, Kind};
use crate::detected::Found;
use crate::records::{Opened, Records};
use crate::reject::quote;
use crate::request::{Destination, Request};
use crate::text::{Sample, Text, TextFile};
use crate::{Reason, Refusal};

/// How a line starts that people and programs put above JSON.
const COMMENTS: [&str; 4] = ["//", "/*", "#", "```"];

/// Between records. The byte order mark is where two files were joined, and the record separator
/// is that of RFC 7464.
fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\u{feff}' || c == '\u{1e}'
}

/// Whether the sample starts like JSON, or has mostly objects after a broken first line.
pub(crate) fn is_json(sample: &Sample) -> bool {
    opens(&sample.text, '{', &['"', '}']) || is_array(sample) || has_object_lines(&sample.text)
}

fn has_object_lines(text: &str) -> bool {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).take(20);
    let is_object = |line: &&str| opens(line, '{', &['"']) && value::members(line).is_ok();
    lines.clone().filter(is_object).count() * 2 > lines.count()
}

/// Whether the sample is an array, and not a title in brackets or JSON Lines that start badly.
fn is_array(sample: &Sample) -> bool {
    let mut text = sample.text.trim_start_matches(is_space);
    while COMMENTS.iter().any(|start| text.starts_with(start)) {
        text = text.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
    }
    if opens(text, '[', &['{', ']']) {
        let first_line = text.lines().next().unwrap_or_default();
        return !(has_object_lines(text) && serde_json::from_str::<IgnoredAny>(first_line).is_ok());
    }
    text.starts_with('[')
        && serde_json::from_str::<IgnoredAny>(text).map_or_else(|error| error.is_eof(), |_| true)
}

fn opens(text: &str, bracket: char, next: &[char]) -> bool {
    let rest = text.trim_start_matches(is_space).strip_prefix(bracket);
    rest.is_some_and(|rest| rest.trim_start().starts_with(next))
}

pub(crate) fn open(
    request: &Arc<Request>,
    file: &TextFile,
    sample: &Sample,
) -> Result<Opened, Refusal> {
    let start = sample.text.trim_start_matches(is_space);
    let framing = match request.source.format {
        Some(Format::Jsonl) => Framing::Lines,
        Some(_) if start.starts_with('[') => Framing::BeforeArray,
        _ if is_array(sample) => Framing::BeforeArray,
        _ if spans_lines(start) => Framing::Objects,
        _ => Framing::Lines,
    };
    let format = if framing == Framing::Lines { Format::Jsonl } else { Format::Json };
    let request = Arc::clone(request);
    let records = Json { text: file.open()?, framing, line: 1, keys: Keys::default(), request };
    Ok(Opened { records: Box::new(records), headings: Arc::new([]), found: Found::new(format) })
}

/// Whether the first object is laid out over several lines, or all of them are on one.
fn spans_lines(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => {
            let (first, rest) = text.split_at(values.byte_offset());
            first.contains('\n')
                || rest.trim_start().starts_with('{') && !rest.trim_end().contains(['\n', '\r'])
        }
        Some(Err(error)) => error.is_eof() && text.lines().next().map(str::trim) == Some("{"),
        None => false,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Lines,
    Objects,
    BeforeArray,
    InArray,
}

struct Json {
    request: Arc<Request>,
    text: Text,
    framing: Framing,
    line: u64,
    keys: Keys,
}

impl Records for Json {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        if !self.skip_between()? {
            return self.keys.check(&self.request).map(|()| false);
        }
        let (line, limit) = (self.line, self.request.limits.record_size_bytes);
        let mut nesting = Nesting::default();
        let (mut scanned, mut oversized) = (0, false);
        let end = loop {
            let unscanned = &self.text.rest().as_bytes()[scanned..];
            let end = self.find_end(unscanned, &mut nesting);
            let passed = &unscanned[..end.unwrap_or(unscanned.len())];
            if self.framing != Framing::Lines {
                self.line += memchr_iter(b'\n', passed).count() as u64;
            }
            scanned += passed.len();
            if !oversized && scanned > limit {
                block.oversized(line, self.text.rest());
                oversized = true;
            }
            if oversized {
                self.text.consume(std::mem::take(&mut scanned));
            }
            if end.is_some() || !self.text.fill()? {
                break end;
            }
        };
        if end.is_none() && self.framing != Framing::Lines {
            return Err(Refusal::damaged("JSON", format!("what starts on line {line} never ends")));
        }
        if !oversized {
            let record = self.text.rest()[..scanned].trim_end_matches(is_space);
            let text = block.store(Kind::Text, record);
            block.begin(line, text);
            let outcome = match self.text.undecodable(scanned) {
                Some(reason) => Err(reason),
                None => self.keys.put(&self.request, block, record, text),
            };
            if let Err(reason) = outcome {
                block.fail(reason);
            }
            self.text.consume(scanned);
        }
        Ok(true)
    }
}

impl Json {
    /// Moves to the start of the next record, if there is one.
    fn skip_between(&mut self) -> Result<bool, Refusal> {
        let mut previous = ' ';
        loop {
            let Some(c) = self.text.rest().chars().next() else {
                if self.text.fill()? {
                    continue;
                }
                return match self.framing {
                    Framing::InArray => Err(Refusal::damaged("JSON", "its array is never closed")),
                    _ => Ok(false),
                };
            };
            match (self.framing, c) {
                (Framing::Lines, '\n') if previous == '\r' => {}
                (Framing::Lines, '\r') | (_, '\n') => self.line += 1,
                (_, c) if is_space(c) => {}
                (Framing::BeforeArray, '[') => self.framing = Framing::InArray,
                (Framing::InArray, ']') => self.framing = Framing::BeforeArray,
                (Framing::InArray | Framing::Objects, ',') => {}
                (Framing::BeforeArray, _) => {
                    let cause = format!("line {} has text outside the array", self.line);
                    return Err(Refusal::damaged("JSON", cause));
                }
                _ => return Ok(true),
            }
            previous = c;
            self.text.consume(c.len_utf8());
        }
    }

    /// Where in `bytes` the record ends.
    fn find_end(&self, bytes: &[u8], nesting: &mut Nesting) -> Option<usize> {
        if self.framing == Framing::Lines {
            return memchr2(b'\n', b'\r', bytes);
        }
        let in_array = self.framing == Framing::InArray;
        let end = bytes.iter().position(|byte| {
            let ends_element = in_array && nesting.is_outside() && matches!(byte, b',' | b']');
            nesting.step(*byte);
            ends_element || !in_array && *byte == b'}' && nesting.is_outside()
        });
        end.map(|end| end + usize::from(!in_array))
    }
}

#[derive(Default)]
struct Keys {
    /// Those of the last record and the parts they went to, since the next usually repeats them.
    last: Vec<(Arc<str>, Option<usize>)>,
    /// Whether any key so far has named a column.
    any_declared: bool,
}

impl Keys {
    /// Refuses a file whose objects are not the dataset's rows, and would load as rows of nulls.
    fn check(&self, request: &Request) -> Result<(), Refusal> {
        let (Some((key, _)), Some((_, column))) = (self.last.first(), request.wanted().next())
        else {
            return Ok(());
        };
        if self.any_declared {
            return Ok(());
        }
        let message = format!(
            "the file's objects have keys such as {}, and none that names a column such as `{}`; \
             add `aliases` or a `path`, or send the rows with no object around them",
            quote(key),
            column.name
        );
        Err(Refusal::new("no_header", message))
    }

    /// Splits `record`, which the block holds as `text`, into the block's current record.
    fn put(
        &mut self,
        request: &Request,
        block: &mut Block,
        record: &str,
        text: Cell,
    ) -> Result<(), Reason> {
        let members = flat::members(record).map_or_else(|| value::members(record), Ok);
        let members = members.map_err(|error| {
            let cause = match record.starts_with('{') {
                true => error.to_string().replace(" line 1 ", " "),
                false => "it does not start with `{`".to_owned(),
            };
            let message = format!("the row is not one JSON object ({cause}); correct it");
            Reason::of_row("broken_json", message)
        })?;
        let limits = &request.limits;
        if members.len() > limits.columns {
            let way_out = "remove some, or raise `limits.columns`";
            let message = format!("the row has more than {} keys; {way_out}", limits.columns);
            return Err(Reason::of_row("columns", message));
        }
        let undeclared = Destination::default();
        for (position, (name, value)) in members.into_iter().enumerate() {
            let kind = value::kind(value);
            if kind == Kind::Nested && value::is_deeper(value, limits.json_depth) {
                let failure = Failure::TooDeep { limit: limits.json_depth };
                return Err(Reason::of_row(failure.code(), format!("a value {failure}")));
            }
            if self.last.get(position).is_none_or(|(known, _)| **known != *name) {
                self.last.truncate(position);
                let part = request.root.part(&name);
                self.any_declared |= part.is_some();
                self.last.push((Arc::from(&*name), part));
            }
            let (name, part) = &self.last[position];
            let start = value.as_ptr().addr() - record.as_ptr().addr();
            let mut cell = Cell::of_text(start..start + value.len()).within(text);
            cell.kind = kind;
            block.put(part.map_or(&undeclared, |part| &request.root.parts[part]), name, cell)?;
        }
        Ok(())
    }
}
