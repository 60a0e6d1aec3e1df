//! JSON: objects that follow each other, and documents that hold their rows in an array.

mod connect;
pub(crate) mod debezium;
mod document;
mod flat;
mod object;
mod scanner;
mod sequence;
mod survey;
mod syntax;
pub(crate) mod value;
pub(crate) mod wrappers;

use std::sync::Arc;

use serde::de::IgnoredAny;
use weir_dataset::Format;

use self::document::Document;
pub(crate) use self::object::Keys;
use self::scanner::{Scanner, is_space};
use self::sequence::Sequence;
use self::syntax::Syntax;
use crate::Refusal;
use crate::detected::Found;
use crate::locate::{Location, spell};
use crate::records::{Opened, Records};
use crate::request::Request;
use crate::text::{Sample, TextFile};

/// How a line starts that people and programs put above JSON.
const COMMENTS: [&str; 4] = ["//", "/*", "#", "```"];

/// Whether the sample starts like JSON, or is mostly objects after a broken first one.
pub(crate) fn is_json(sample: &Sample) -> bool {
    let first_line = sample.text.lines().next().unwrap_or_default().trim_end();
    let is_joined = first_line.contains("}{\"")
        && (first_line.ends_with('}') || !sample.whole && !sample.text.contains('\n'));
    is_joined
        || opens(body(sample), '{', &['"', '}'])
        || is_array(sample)
        || has_object_lines(&sample.text)
}

fn has_object_lines(text: &str) -> bool {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).take(20);
    let is_object = |line: &&str| opens(line, '{', &['"']) && value::members(line).is_ok();
    lines.clone().filter(is_object).count() * 2 > lines.count()
}

/// The sample, from the first line on that is no comment.
fn body(sample: &Sample) -> &str {
    let mut text = sample.text.trim_start_matches(is_space);
    while COMMENTS.iter().any(|start| text.starts_with(start)) {
        text = text.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
    }
    text
}

/// Whether the sample is an array, and not a title in brackets or JSON Lines that start badly.
fn is_array(sample: &Sample) -> bool {
    let text = body(sample);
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
    let (source, start) = (&request.source, sample.text.trim_start_matches(is_space));
    let is_lines = source.format == Some(Format::Jsonl);
    let is_array =
        !is_lines && (source.format.is_some() && start.starts_with('[') || is_array(sample));
    let scanner = || Ok(Scanner::new(file.open()?, request.limits.record_size_bytes));
    // One line may as well be a document.
    let is_one_line = !start.trim_end().contains('\n');
    let has_lines = || !is_one_line && has_object_lines(start);
    let mut lines = start.lines().take(survey::TOP_OBJECTS as usize);
    let rows = match source.rows.as_deref() {
        Some([top]) if top == "$" => None,
        Some(path) => {
            Some(Location { path: path.into(), spelled: spell(path), beside: Vec::new() })
        }
        None if source.changes.is_some() => None,
        None if !is_one_line && lines.all(|line| flat::members(line).is_some()) => None,
        None => {
            let mut scanner = scanner()?;
            scanner.text.skip_to((sample.text.len() - body(sample).len()) as u64)?;
            survey::locate(request, scanner, is_lines || !is_array && has_lines())?
        }
    };
    let (is_laid_out, is_joined) = if is_lines { (false, false) } else { layout(body(sample)) };
    let is_document = is_array || rows.is_some();
    let records: Box<dyn Records> = if is_document {
        let path = rows.as_ref().map(|rows| rows.path.clone()).unwrap_or_default();
        Box::new(Document::new(request, scanner()?, path, is_joined || has_lines()))
    } else {
        Box::new(Sequence::new(request, scanner()?, is_laid_out, is_joined))
    };
    let format = if is_document || is_laid_out || is_joined { Format::Json } else { Format::Jsonl };
    Ok(Opened { records, headings: Arc::new([]), found: Found { rows, ..Found::new(format) } })
}

/// Whether the first object is laid out over several lines, and whether the next is on its line.
fn layout(text: &str) -> (bool, bool) {
    let mut syntax = Syntax::new(true);
    match syntax.scan(text.as_bytes()).filter(|_| syntax.is_whole).map(|end| text.split_at(end)) {
        Some((first, rest)) => {
            (first.contains('\n'), rest.trim_start_matches(' ').starts_with('{'))
        }
        None => {
            let mut lines = text.lines();
            let is_open = lines.next().map(str::trim) == Some("{");
            (is_open && !lines.next().is_some_and(|line| line.starts_with('{')), false)
        }
    }
}
