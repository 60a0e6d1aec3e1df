//! Delimited text.

mod log;
mod plain;
mod recover;
mod sniff;
mod split;

use std::ops::Range;
use std::sync::Arc;

use weir_dataset::{Delimiter, Format, LineEnds};

use self::plain::Plain;
use self::recover::Scout;
pub(crate) use self::sniff::DELIMITERS;
pub(crate) use self::split::control;
use self::split::{Dialect, Extent, Field, Fields, Split, Stray};
use crate::block::{Block, Cell, Kind, Routes};
use crate::detected::Found;
use crate::header::Repeats;
use crate::records::{Opened, Records};
use crate::request::{Heading, Request};
use crate::text::{Sample, Text, TextFile};
use crate::{Reason, Refusal};

/// After this many unusual records in a row, only one in this many is tried as an ordinary one.
const PATIENCE: u64 = 16;

/// Ordinary records are read once for each column, in strips that stay in a core's nearest cache.
const STRIP_BYTES: usize = 12 << 10;
const STRIP_ROWS: usize = 128;
/// How far ahead an escape or a comment is looked for at a time.
const LOOKAHEAD_BYTES: usize = 32 << 10;

/// What databases and Hive write for null.
pub(crate) const NULL: &str = r"\N";

pub(crate) fn open(
    request: &Arc<Request>,
    file: &TextFile,
    sample: &Sample,
) -> Result<Opened, Refusal> {
    let layout = sniff::layout(request, sample)?;
    let mut text = file.open()?;
    text.skip_to(layout.offset as u64)?;
    let headings: Arc<[Heading]> = layout.headings.into();
    let delimiter = layout.dialect.delimiter;
    let found = Found {
        delimiter: Some(delimiter),
        line_ends: layout.line_ends,
        has_header: layout.has_header,
        title_rows: layout.title_rows,
        header_rows: 1 + u64::from(layout.has_units),
        is_log: layout.log_fields.is_some(),
        ..Found::new(if delimiter == Delimiter::TAB { Format::Tsv } else { Format::Csv })
    };
    let records = Csv {
        request: Arc::clone(request),
        file: file.clone(),
        text,
        scout: None,
        dialect: layout.dialect,
        headings: Arc::clone(&headings),
        routes: Routes::new(request, &headings, layout.width),
        repeats: layout.repeats,
        log_fields: layout.log_fields,
        width: layout.width,
        // Room for a row that is merely ragged to be followed across its line breaks.
        fields: Fields::new(layout.width * 2 + 16),
        line: layout.lines + 1,
        unusual: 0,
    };
    Ok(Opened { records: Box::new(records), headings, found })
}

struct Csv {
    request: Arc<Request>,
    file: TextFile,
    text: Text,
    scout: Option<Scout>,
    dialect: Dialect,
    headings: Arc<[Heading]>,
    routes: Routes,
    repeats: Repeats,
    log_fields: Option<Vec<String>>,
    width: usize,
    fields: Fields,
    line: u64,
    /// How many records in a row have been split one by one.
    unusual: u64,
}

/// What comes next in the file.
enum Next {
    Blank(Extent),
    Row(Extent),
    Ragged(Extent),
    Misquoted(Extent),
    /// More text is needed than the window has.
    Unknown,
}

impl Records for Csv {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        let is_worth_a_try = self.unusual < PATIENCE || self.unusual.is_multiple_of(PATIENCE);
        if is_worth_a_try && self.push_plain(block) {
            self.unusual = 0;
            return Ok(true);
        }
        self.unusual += 1;
        loop {
            if self.text.rest().is_empty() {
                if self.text.fill()? {
                    continue;
                }
                return Ok(false);
            }
            let (found, fault) = match self.next()? {
                Next::Blank(found) => {
                    self.line += 1;
                    self.text.consume(found.next);
                    continue;
                }
                Next::Row(found) => (found, self.fault(found)?),
                Next::Ragged(found) => (found, Some(self.ragged())),
                Next::Misquoted(found) => (found, Some(misquoted())),
                Next::Unknown => return self.skip_oversized(block).map(|()| true),
            };
            let record = &self.text.rest()[..found.end];
            self.line += 1;
            let line = self.line - 1;
            if fault.is_some() || self.fields.kept.iter().any(|field| field.quoted || field.escaped)
            {
                self.line += self.dialect.breaks(record.as_bytes());
            }
            match fault {
                _ if record.len() > self.request.limits.record_size_bytes => {
                    block.oversized(line, record);
                }
                Some(reason) => block.broken(line, record, reason),
                None => self.push_row(block, line, record),
            }
            self.text.consume(found.next);
            return Ok(true);
        }
    }
}

impl Csv {
    /// Adds rows for as long as there can be no doubt about them, and says whether there were any.
    fn push_plain(&mut self, block: &mut Block) -> bool {
        let (text, width) = (self.text.decoded(), self.width);
        let mut bytes = text.as_bytes();
        for mark in self.dialect.escape.into_iter().chain(self.log_fields.is_some().then_some(b'#'))
        {
            bytes = &bytes[..bytes.len().min(LOOKAHEAD_BYTES)];
            bytes = &bytes[..memchr::memchr(mark, bytes).unwrap_or(bytes.len())];
        }
        let Some(mut plain) = Plain::new(&self.dialect, bytes, width) else { return false };
        let (mut records, first_line) = (Vec::new(), self.line);
        loop {
            let has_more = self.find_plain(&mut plain, block, &mut records);
            let (from, fields) = (plain.end_of(0), plain.fields());
            let all = block.store(Kind::Text, &text[from..plain.end_of(records.len())]);
            let cell =
                move |at: Range<usize>| Cell::of_text(at.start - from..at.end - from).within(all);
            let texts = records.iter().cloned().map(cell);
            block.push_rows(
                self.line,
                texts,
                move |row, it| cell(fields.range(row, it)),
                &self.routes,
            );
            self.line += records.len() as u64;
            plain.pass(records.len());
            if !has_more {
                break;
            }
        }
        let taken = plain.end_of(0);
        self.text.consume(taken);
        self.line > first_line
    }

    /// Finds the next strip of such `records`, and says whether another may follow.
    fn find_plain(
        &self,
        plain: &mut Plain,
        block: &Block,
        records: &mut Vec<Range<usize>>,
    ) -> bool {
        let (text, width, from) = (self.text.decoded().as_bytes(), self.width, plain.end_of(0));
        records.clear();
        loop {
            let (row, bytes) = (records.len(), plain.end_of(records.len()) - from);
            if !block.has_room(row, bytes, &self.routes) {
                return false;
            } else if bytes >= STRIP_BYTES || row >= STRIP_ROWS {
                return true;
            }
            let Some(record) = plain.record(row) else { return false };
            let cell = |field| &text[plain.fields().range(row, field)];
            let is_data = || {
                self.repeats.rules_out((0..width).map(cell))
                    && (0..width).any(|field| cell(field).first().is_some_and(|it| *it > b' '))
            };
            let is_row = record.len() <= self.request.limits.record_size_bytes
                && (self.repeats.are_foreign(plain.initials(row)) || is_data())
                && (width <= self.headings.len() || cell(width - 1).is_empty());
            if !is_row {
                return false;
            }
            records.push(record);
        }
    }

    /// Reads on until it can tell what comes next, or has seen more than a record may hold.
    fn next(&mut self) -> Result<Next, Refusal> {
        loop {
            if let Some(line) = self.directive()? {
                return Ok(Next::Blank(line));
            }
            let next = self.look_at_escapes();
            if matches!(next, Next::Row(_) | Next::Blank(_)) {
                return Ok(next);
            }
            if matches!(next, Next::Unknown) && !self.sees_limit() {
                self.text.fill()?;
                continue;
            }
            // A file may change to bare carriage returns part of the way through.
            let declared = self.request.source.line_ends.is_some_and(|ends| ends != LineEnds::Cr);
            let mac = Dialect { bare_cr: true, ..self.dialect };
            if self.dialect.bare_cr || declared || !self.is_rows_in(mac)? {
                return Ok(self.look(self.dialect));
            }
            self.dialect = mac;
        }
    }

    /// The next line, if it is about the file and not a row: a log's `#Date:`, or a
    /// dump's last `\.`.
    fn directive(&self) -> Result<Option<Extent>, Refusal> {
        let rest = self.text.rest();
        if !rest.starts_with(['#', '\\']) {
            return Ok(None);
        }
        let Some(found) = self.dialect.line(rest.as_bytes(), self.text.ended()) else {
            return Ok(None);
        };
        let line = &rest[..found.end];
        let Some(header) = &self.log_fields else {
            return Ok((self.dialect.is_unload() && line == r"\.").then_some(found));
        };
        if log::fields(line).is_some_and(|names| names != *header) {
            let message = format!(
                "line {} names other fields than the header does; split the file there",
                self.line
            );
            return Err(Refusal::new("second_header", message));
        }
        Ok(log::is_directive(line).then_some(found))
    }

    /// Looks at the next record, which may show that the file has no escapes outside its quotes.
    fn look_at_escapes(&mut self) -> Next {
        let dialect = self.dialect;
        let next = self.look(dialect);
        if dialect.escape.is_none() || dialect.quote.is_none() || dialect.escapes_only_in_quotes {
            return next;
        }
        let is_idle = |field: &Field| dialect.has_idle_escape(self.text.rest(), *field);
        match next {
            Next::Row(_) if self.fields.kept.iter().any(is_idle) => {}
            Next::Ragged(_) | Next::Misquoted(_) => {}
            _ => return next,
        }
        let spark = Dialect { escapes_only_in_quotes: true, ..dialect };
        if matches!(self.look(spark), Next::Row(_)) {
            self.dialect = spark;
        }
        self.look(self.dialect)
    }

    /// The text in which the next record must end: the limit, and a line break.
    fn horizon(&self) -> usize {
        self.request.limits.record_size_bytes + 2
    }

    fn sees_limit(&self) -> bool {
        self.text.rest().len() > self.horizon()
    }

    fn look(&mut self, dialect: Dialect) -> Next {
        let rest = self.text.rest();
        let mut text = &rest.as_bytes()[..rest.len().min(self.horizon())];
        let mut whole = self.text.ended() && !self.sees_limit();
        if self.request.source.multiline == Some(false) {
            let Some(line) = dialect.line(text, whole) else { return Next::Unknown };
            (text, whole) = (&text[..line.next], true);
        }
        match dialect.split(text, whole, Stray::Fails, &mut self.fields) {
            Split::Record(found) if self.fields.are_blank(&rest[..found.end], &dialect) => {
                Next::Blank(found)
            }
            Split::Record(found) if self.fits() => Next::Row(found),
            Split::Record(found) => match recover::ragged(&dialect, text, found, self.width) {
                Some(found) => Next::Ragged(found),
                None => dialect.line(text, whole).map_or(Next::Unknown, Next::Misquoted),
            },
            Split::BadQuote => recover::misquoted(&dialect, text, whole, self.width)
                .map_or(Next::Unknown, Next::Misquoted),
            Split::Incomplete => Next::Unknown,
        }
    }

    /// Whether the next two records are both rows in `dialect`, where the first is none in ours.
    fn is_rows_in(&mut self, dialect: Dialect) -> Result<bool, Refusal> {
        let Next::Row(first) = self.look(dialect) else { return Ok(false) };
        loop {
            let rest = &self.text.rest().as_bytes()[first.next..];
            match dialect.split(rest, self.text.ended(), Stray::Fails, &mut self.fields) {
                Split::Incomplete if rest.len() <= self.horizon() => self.text.fill()?,
                second => return Ok(matches!(second, Split::Record(_)) && self.fits()),
            };
        }
    }

    fn fits(&self) -> bool {
        self.fields.count == self.width
            && (self.width <= self.headings.len() || self.fields.end_empty())
    }

    /// What is wrong with a record that has the right number of fields.
    fn fault(&self, found: Extent) -> Result<Option<Reason>, Refusal> {
        let record = self.text.rest();
        let cells = self.fields.kept.iter().map(|field| &record[field.start..field.end]);
        let is_doubtful = self.request.source.multiline.is_none()
            && recover::may_be_rows(&self.dialect, &record[..found.end], &self.fields.kept);
        let fault = self.repeats.check(self.line, cells)?;
        Ok(fault
            .or_else(|| self.text.undecodable(found.end))
            .or_else(|| is_doubtful.then(ambiguous)))
    }

    fn ragged(&self) -> Reason {
        let (found, width) = (self.fields.count, self.width);
        let message = if found == width {
            "the row has a value past the last column; quote any value that holds the delimiter"
                .into()
        } else if found > width {
            format!(
                "the row has {found} fields, not {width}; quote any value that holds the delimiter"
            )
        } else {
            format!("the row has {found} of {width} fields; add the missing ones, even if empty")
        };
        Reason::of_row("field_count", message)
    }

    fn push_row(&self, block: &mut Block, line: u64, record: &str) {
        let text = block.store(Kind::Text, record);
        let cell = |field: &Field| match field.escaped {
            false => Cell::of_text(field.start..field.end).within(text),
            true if self.dialect.is_unload() && record[field.start..field.end] == *NULL => {
                Cell::MISSING
            }
            true => block.write(|out| {
                self.dialect.unescape(record, *field, out);
                Kind::Text
            }),
        };
        let cells: Vec<Cell> = self.fields.kept.iter().map(cell).collect();
        block.push_rows(line, [text].into_iter(), |_, field| cells[field], &self.routes);
    }

    /// Passes a record whose end is not within the size limit. If that is because a quote was left
    /// open, only its first line goes.
    fn skip_oversized(&mut self, block: &mut Block) -> Result<(), Refusal> {
        let scout = match &mut self.scout {
            Some(scout) => scout,
            None => self.scout.insert(Scout(self.file.open()?)),
        };
        let end = scout.end(&self.dialect, self.text.offset())?;
        let (text, line) = (&mut self.text, self.line);
        let first = self.dialect.line(text.rest().as_bytes(), text.ended());
        match first.filter(|first| first.end <= self.request.limits.record_size_bytes) {
            Some(first) if end.is_none_or(|end| end - text.offset() <= first.next as u64) => {
                block.broken(line, &text.rest()[..first.end], misquoted());
            }
            _ => block.oversized(line, text.rest()),
        }
        // Line by line, to keep count of them.
        let end = end.unwrap_or(text.offset());
        loop {
            text.skip_until(b'\n', if self.dialect.bare_cr { b'\r' } else { b'\n' })?;
            while text.rest().len() < 2 && text.fill()? {}
            let line_break = self.dialect.line(text.rest().as_bytes(), true);
            text.consume(line_break.map_or(0, |line_break| line_break.next));
            self.line += 1;
            if text.offset() > end || text.ended() && text.rest().is_empty() {
                return Ok(());
            }
        }
    }
}

fn ambiguous() -> Reason {
    let message = "the lines read two ways: as one row with a long quoted value, or as a row each, \
                   with a quote left open in the first; correct the quote, or set \
                   `source.multiline` to true for one row or false for several";
    Reason::of_row("ambiguous_quote", message.to_owned())
}

fn misquoted() -> Reason {
    let message = "the row has a quote that is not closed, or text after a closing quote; \
                   double any quote inside a value, or set `source.escape` or `source.quote`";
    Reason::of_row("quote", message.to_owned())
}
