//! Splits one record into fields, as RFC 4180 has it. Recovery from bad records is in `recover`.

use std::borrow::Cow;

use memchr::{memchr2, memchr2_iter, memchr3};
use weir_dataset::Delimiter;

/// How a file spells its records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub(crate) delimiter: Delimiter,
    pub(crate) quote: Option<u8>,
    pub(crate) escape: Option<u8>,
    /// Whether the escape is text in a field without quotes, as it is to Spark.
    pub(crate) escapes_only_in_quotes: bool,
    /// Whether a carriage return on its own ends a line, rather than being text.
    pub(crate) bare_cr: bool,
    /// Whether the spaces after a delimiter are padding, as in `1, a, "b"`.
    pub(crate) padded: bool,
}

/// Where a field's text lies in its record, without the quotes around it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) quoted: bool,
    /// Whether the text must go through [`Dialect::unescape`].
    pub(crate) escaped: bool,
}

/// The fields of the record last split. Those past `limit` are counted but not kept.
#[derive(Debug)]
pub(crate) struct Fields {
    pub(crate) kept: Vec<Field>,
    pub(crate) count: usize,
    limit: usize,
}

impl Fields {
    pub(crate) fn new(limit: usize) -> Self {
        Self { kept: Vec::new(), count: 0, limit }
    }

    /// Whether the record has nothing in it but delimiters, spaces and empty quotes.
    pub(crate) fn are_blank(&self, record: &str, dialect: &Dialect) -> bool {
        // 0x1a is the end-of-file mark that DOS programs write.
        let filler = |c: char| c.is_ascii_whitespace() || c == '\x1a';
        let blank = |field: &Field| {
            let text = &record[field.start..field.end];
            text.is_empty() || !field.quoted && text.chars().all(filler)
        };
        self.kept.iter().all(blank)
            && (self.count == self.kept.len()
                || record.chars().all(|c| filler(c) || dialect.delimiter.as_str().contains(c)))
    }

    pub(crate) fn end_empty(&self) -> bool {
        self.count == self.kept.len() && self.kept.last().is_some_and(|f| f.start == f.end)
    }
}

/// How far a record or a line goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    /// The end of its text.
    pub(crate) end: usize,
    /// The end of its line break.
    pub(crate) next: usize,
}

/// What was found at the start of the text.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Split {
    Record(Extent),
    /// A quoted field never ends, or text follows its closing quote.
    BadQuote,
    /// The text stops before that can be told.
    Incomplete,
}

/// What to make of a quote inside a quoted field that is neither doubled nor at its end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stray {
    Fails,
    IsText,
}

/// What follows a field.
enum After {
    Delimiter { next: usize },
    End(Extent),
    Text,
    Unknown,
}

impl Dialect {
    /// Splits the record at the start of `text`. `whole` says that no text follows.
    pub(crate) fn split(&self, text: &[u8], whole: bool, stray: Stray, out: &mut Fields) -> Split {
        out.kept.clear();
        out.count = 0;
        let mut start = 0;
        loop {
            let opening = if self.padded { skip_spaces(text, start) } else { start };
            let quote = self.quote.filter(|quote| text.get(opening) == Some(quote));
            let (field, after) = match quote {
                Some(quote) => self.quoted(text, whole, opening + 1, quote, stray),
                None => self.plain(text, whole, if start > 0 { opening } else { 0 }),
            };
            out.count += 1;
            if out.count <= out.limit {
                out.kept.push(field);
            } else if field.quoted && memchr2(b'\n', b'\r', &text[field.start..field.end]).is_some()
            {
                // Lines such as `a","b` chain for ever. Following each to the end is quadratic.
                return Split::BadQuote;
            }
            match after {
                After::Delimiter { next } => start = next,
                After::End(extent) => return Split::Record(extent),
                After::Text => return Split::BadQuote,
                After::Unknown => return Split::Incomplete,
            }
        }
    }

    #[inline]
    fn plain(&self, text: &[u8], whole: bool, start: usize) -> (Field, After) {
        let mut field = Field { start, end: start, quoted: false, escaped: false };
        let escape = self.escape.filter(|_| !self.escapes_only_in_quotes);
        loop {
            let rest = &text[field.end..];
            let stop = match escape {
                None => memchr3(self.delimiter.first(), b'\n', b'\r', rest),
                Some(escape) => {
                    let stops = [self.delimiter.first(), b'\n', b'\r', escape];
                    rest.iter().position(|byte| stops.contains(byte))
                }
            };
            field.end += stop.unwrap_or(rest.len());
            if escape.is_some_and(|escape| text.get(field.end) == Some(&escape)) {
                field.escaped = true;
                let escapes = text.get(field.end + 1).is_some_and(|c| c.is_ascii() && *c != b'\r');
                field.end += 1 + usize::from(escapes);
                continue;
            }
            match self.after(text, whole, field.end) {
                After::Text => field.end += 1,
                after => return (field, after),
            }
        }
    }

    fn quoted(
        &self,
        text: &[u8],
        whole: bool,
        start: usize,
        quote: u8,
        stray: Stray,
    ) -> (Field, After) {
        let mut field = Field { start, end: start, quoted: true, escaped: false };
        let escape = self.escape.unwrap_or(quote);
        let mut from = start;
        while let Some(at) = text.get(from..).and_then(|rest| memchr2(quote, escape, rest)) {
            field.end = from + at;
            if text[field.end] != quote || text.get(field.end + 1) == Some(&quote) {
                field.escaped = true;
                from = field.end + 2;
                continue;
            }
            let mut after = self.after(text, whole, field.end + 1);
            if matches!(after, After::Text) {
                after = self.after(text, whole, skip_spaces(text, field.end + 1));
            }
            match after {
                After::Text if stray == Stray::IsText => from = field.end + 1,
                after => return (field, after),
            }
        }
        field.end = start;
        (field, if whole { After::Text } else { After::Unknown })
    }

    #[inline]
    fn after(&self, text: &[u8], whole: bool, end: usize) -> After {
        let ended = |length| After::End(Extent { end, next: end + length });
        match &text[end..] {
            rest @ [first, ..] if *first == self.delimiter.first() => {
                match self.delimiter.as_bytes() {
                    [_] => After::Delimiter { next: end + 1 },
                    all if rest.starts_with(all) => After::Delimiter { next: end + all.len() },
                    all if !whole && all.starts_with(rest) => After::Unknown,
                    _ => After::Text,
                }
            }
            [b'\n', ..] => ended(1),
            [b'\r', b'\n', ..] => ended(2),
            rest @ ([] | [b'\r']) if whole => ended(rest.len()),
            [] | [b'\r'] => After::Unknown,
            [b'\r', ..] if self.bare_cr => ended(1),
            _ => After::Text,
        }
    }

    /// The first physical line of `text`, or `None` if the text stops before its end is known.
    pub(crate) fn line(&self, text: &[u8], whole: bool) -> Option<Extent> {
        for at in memchr2_iter(b'\n', b'\r', text).chain([text.len()]) {
            match self.after(text, whole, at) {
                After::End(extent) => return Some(extent),
                After::Unknown => return None,
                After::Delimiter { .. } | After::Text => {}
            }
        }
        None
    }

    /// The number of line breaks in `text`.
    pub(crate) fn breaks(&self, text: &[u8]) -> u64 {
        let breaks = |at: &usize| {
            text[*at] == b'\n' || self.bare_cr && text.get(at + 1).is_none_or(|next| *next != b'\n')
        };
        memchr2_iter(b'\n', b'\r', text).filter(breaks).count() as u64
    }

    /// Whether this is the text format of PostgreSQL and MySQL, where `\n` is a line break.
    pub(crate) fn is_unload(&self) -> bool {
        self.quote.is_none() && self.escape == Some(b'\\')
    }

    /// Whether an escape before `next` makes it ordinary text.
    fn is_special(&self, next: char) -> bool {
        [self.quote, self.escape, Some(b'\n')].contains(&next.try_into().ok())
            || self.delimiter.as_str().contains(next)
    }

    /// Whether a field without quotes has an escape that escapes nothing, as `C:\temp` does.
    pub(crate) fn has_idle_escape(&self, record: &str, field: Field) -> bool {
        let mut chars = record[field.start..field.end].chars();
        while field.escaped && !field.quoted && chars.any(|c| self.escape == c.try_into().ok()) {
            if chars.next().is_none_or(|next| !self.is_special(next)) {
                return true;
            }
        }
        false
    }

    /// Appends the text of an escaped field to `out`.
    pub(crate) fn unescape(&self, record: &str, field: Field, out: &mut String) {
        let (quote, escape) = (self.quote.map(char::from), self.escape.map(char::from));
        let mut chars = record[field.start..field.end].chars().peekable();
        while let Some(c) = chars.next() {
            let meant = chars.peek().and_then(|next| match *next {
                next if Some(c) != escape => {
                    (field.quoted && Some(c) == quote && next == c).then_some(c)
                }
                next if self.is_special(next) => Some(next),
                // Before any other character an escape is text, as in `C:\temp`.
                next => control(next).filter(|_| self.is_unload()),
            });
            chars.next_if(|_| meant.is_some());
            out.push(meant.unwrap_or(c));
        }
    }

    /// The text of a field.
    pub(crate) fn text<'a>(&self, record: &'a str, field: Field) -> Cow<'a, str> {
        if !field.escaped {
            return Cow::Borrowed(&record[field.start..field.end]);
        }
        let mut text = String::new();
        self.unescape(record, field, &mut text);
        Cow::Owned(text)
    }
}

/// The character that a database writes as a backslash and `letter`.
pub(crate) fn control(letter: char) -> Option<char> {
    "\n\t\r\x08\x0c\x0b\0\x1a".chars().nth("ntrbfv0Z".find(letter)?)
}

fn skip_spaces(text: &[u8], from: usize) -> usize {
    from + text[from..].iter().take_while(|byte| **byte == b' ').count()
}
