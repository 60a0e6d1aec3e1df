//! Decides how much text a bad record takes with it.
//!
//! When a record that spans lines is bad, either a quote was left open and its later lines are
//! rows of their own, or they are text in a field and must not become rows.

use super::split::{Dialect, Extent, Field, Fields, Split, Stray};
use crate::Refusal;
use crate::header::is_value;
use crate::text::Text;

/// How many lines a record with a stray quote may span.
const MAX_STRAY_LINES: usize = 32;

/// The extent of a record that splits into other than `width` fields, all of which is in `text`.
///
/// `None` means that its quote was left open and met another by chance, which shows in that every
/// line would be a row if quotes were text.
pub(super) fn ragged(
    dialect: &Dialect,
    text: &[u8],
    found: Extent,
    width: usize,
) -> Option<Extent> {
    let unquoted = Dialect { quote: None, ..*dialect };
    let first = dialect.line(&text[..found.next], true)?;
    if first.next == found.next || !is_row(&unquoted, &text[..first.end], width) {
        return Some(found);
    }
    let mut start = first.next;
    while start < found.next {
        let line = dialect.line(&text[start..found.next], true)?;
        if line.end > 0 && !is_row(dialect, &text[start..start + line.end], width) {
            return Some(found);
        }
        start += line.next;
    }
    None
}

/// The extent of a record with a bad quote, or `None` if more text is needed to tell.
///
/// That is its first line, unless taking stray quotes as text ends a record of `width` fields
/// before any line that is a row by itself, or that is another misquoted row.
pub(super) fn misquoted(
    dialect: &Dialect,
    text: &[u8],
    whole: bool,
    width: usize,
) -> Option<Extent> {
    let first = dialect.line(text, whole)?;
    let unquoted = Dialect { quote: None, ..*dialect };
    let first_is_full = is_row(&unquoted, &text[..first.end], width);
    let mut end = first.next;
    for _ in 1..MAX_STRAY_LINES {
        let line = dialect.line(&text[end..], whole)?;
        let fits = |dialect| is_row(dialect, &text[end..end + line.end], width);
        if line.next == 0 || fits(dialect) || first_is_full && fits(&unquoted) {
            break;
        }
        end += line.next;
    }
    let mut fields = Fields::new(width);
    match dialect.split(&text[..end], true, Stray::IsText, &mut fields) {
        Split::Record(found) if fields.count == width => Some(found),
        _ => Some(first),
    }
}

/// Whether a well-formed record may as well be several rows, of which the first leaves a quote open
/// and the last happens to close it, with an inch mark for instance.
pub(super) fn may_be_rows(dialect: &Dialect, record: &str, fields: &[Field]) -> bool {
    let text = |field: &Field| &record[field.start..field.end];
    let spans_lines = |field: &&Field| field.quoted && dialect.breaks(text(field).as_bytes()) > 0;
    let Some(field) = fields.iter().find(spans_lines).filter(|_| fields.len() > 1) else {
        return false;
    };
    let cells = |line: &str| {
        let mut found = Fields::new(fields.len());
        let split = dialect.split(line.as_bytes(), true, Stray::Fails, &mut found);
        let cells = found.kept.iter().map(|field| &line[field.start..field.end]);
        // A space after a comma is prose.
        let is_prose = !dialect.padded && cells.clone().any(|cell| cell.starts_with(' '));
        (matches!(split, Split::Record(_)) && found.count == fields.len() && !is_prose).then(|| {
            cells.map(|cell| (!cell.is_empty()).then(|| is_value(cell))).collect::<Vec<_>>()
        })
    };
    let mut lines = record[field.start..].split(['\n', '\r']);
    let first = [&record[..field.start - 1], lines.next().unwrap_or_default()].concat();
    let Some(first) = cells(&first) else { return false };
    // Rows have their numbers and dates in the same places.
    let (mut alike, mut unlike, mut rows) = (0, 0, 1);
    for line in lines.filter(|line| !line.is_empty()) {
        let Some(other) = cells(line) else { return false };
        for (ours, theirs) in first.iter().zip(other).filter_map(|(a, b)| Some(((*a)?, b?))) {
            alike += usize::from(ours && theirs);
            unlike += usize::from(ours != theirs);
        }
        rows += 1;
    }
    let is_inch_mark = text(field).ends_with(|c: char| c.is_ascii_digit());
    alike > unlike || alike == unlike && is_inch_mark || unlike == 0 && rows > 2
}

fn is_row(dialect: &Dialect, line: &[u8], width: usize) -> bool {
    let mut fields = Fields::new(0);
    matches!(dialect.split(line, true, Stray::Fails, &mut fields), Split::Record(_))
        && fields.count == width
}

/// Finds the end of records too large to hold, on a stream of its own that keeps none of them.
pub(super) struct Scout(pub(super) Text);

#[derive(Clone, Copy)]
enum State {
    FieldStart,
    Plain,
    Quoted,
    Escaped,
    Closed,
}

impl Scout {
    /// The offset of the line break that ends the record at `start`, unless it has a bad quote.
    ///
    /// The scout never turns back, so that all its walks together are one pass over the file.
    pub(super) fn end(&mut self, dialect: &Dialect, start: u64) -> Result<Option<u64>, Refusal> {
        let text = &mut self.0;
        if text.offset() > start {
            return Ok(None);
        }
        text.skip_to(start)?;
        let (mut state, delimiter, mut matched) =
            (State::FieldStart, dialect.delimiter.as_bytes(), 0);
        loop {
            for (index, byte) in text.rest().bytes().enumerate() {
                let quote = Some(byte) == dialect.quote;
                let at = text.offset() + index as u64;
                matched = match state {
                    State::Quoted | State::Escaped => 0,
                    _ if delimiter.get(matched) == Some(&byte) => matched + 1,
                    _ => usize::from(byte == delimiter[0]),
                };
                state = match state {
                    State::Quoted if quote => State::Closed,
                    State::Quoted if Some(byte) == dialect.escape => State::Escaped,
                    State::Quoted | State::Escaped => State::Quoted,
                    _ if byte == b'\n' || byte == b'\r' && dialect.bare_cr => return Ok(Some(at)),
                    _ if matched == delimiter.len() => State::FieldStart,
                    _ if matched > 0 => State::Plain,
                    State::FieldStart | State::Closed if quote => State::Quoted,
                    State::FieldStart if byte == b' ' && dialect.padded => state,
                    State::Closed if byte == b' ' || byte == b'\r' => state,
                    State::Closed => return Ok(None),
                    _ => State::Plain,
                };
            }
            text.consume(text.rest().len());
            if !text.fill()? {
                let open = matches!(state, State::Quoted | State::Escaped);
                return Ok((!open).then_some(text.offset()));
            }
        }
    }
}
