//! Decides how much text a bad record takes with it.
//!
//! When a record that spans lines is bad, either a quote was left open and its later lines are
//! rows of their own, or they are text in a field and must not become rows.

use super::split::{Dialect, Extent, Fields, Split, Stray};
use crate::Refusal;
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
        let mut state = State::FieldStart;
        loop {
            for (index, byte) in text.rest().bytes().enumerate() {
                let quote = Some(byte) == dialect.quote;
                let at = text.offset() + index as u64;
                state = match state {
                    State::Quoted if quote => State::Closed,
                    State::Quoted if Some(byte) == dialect.escape => State::Escaped,
                    State::Quoted | State::Escaped => State::Quoted,
                    _ if byte == b'\n' || byte == b'\r' && dialect.bare_cr => return Ok(Some(at)),
                    _ if byte == dialect.delimiter => State::FieldStart,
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
