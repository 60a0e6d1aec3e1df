//! Works out a delimited file's dialect and header from its start.

use std::collections::HashMap;

use weir_dataset::{Delimiter, Format, LineEnds};

use super::log;
use super::split::{Dialect, Fields, Split, Stray};
use crate::Refusal;
use crate::header::{self, Repeats, Row, SAMPLE_ROWS, Start};
use crate::request::{Heading, Request};
use crate::text::Sample;
use crate::units::are_units;

/// In order of preference.
pub(crate) const DELIMITERS: &[u8] = b",;\t|";
/// What other delimiters are made of. The first few serve only in company, as in `::` or `|#|`.
const UNUSUAL: &str = ":;*#@!|~^¦§þ\x01\x1f";
const NEVER_ALONE: &str = ":;*#@!|";
/// How much of the sample is searched for one.
const UNUSUAL_BYTES: usize = 2 << 10;

/// How to read a file's rows.
pub(super) struct Layout {
    pub(super) dialect: Dialect,
    pub(super) line_ends: Option<LineEnds>,
    pub(super) has_header: bool,
    /// The header, if that is a `#Fields` line.
    pub(super) log_fields: Option<Vec<String>>,
    pub(super) title_rows: u64,
    /// Whether a row of units follows the header.
    pub(super) has_units: bool,
    pub(super) headings: Vec<Heading>,
    pub(super) repeats: Repeats,
    /// The fields in a row: one for each heading, give or take an empty one at the end.
    pub(super) width: usize,
    /// Where the rows start, in bytes and in lines passed.
    pub(super) offset: usize,
    pub(super) lines: u64,
}

/// The sample as one delimiter splits it.
struct Reading<'a> {
    dialect: Dialect,
    rows: Vec<Row<'a>>,
    /// For each row: where it starts, where its text ends, and where the next line starts.
    places: Vec<[usize; 3]>,
    start: Start,
    width: usize,
}

pub(super) fn layout(request: &Request, sample: &Sample) -> Result<Layout, Refusal> {
    let source = &request.source;
    let text = sample.text.as_bytes();
    let base = Dialect {
        delimiter: Delimiter::COMMA,
        escapes_only_in_quotes: false,
        quote: source.quote,
        escape: source.escape.filter(|escape| Some(*escape) != source.quote),
        bare_cr: source.line_ends.is_none_or(|ends| ends == LineEnds::Cr),
        padded: source.header,
    };
    let line_at = |from: usize| base.line(&text[from..], sample.whole).filter(|line| line.next > 0);
    let mut from = 0;
    for _ in 0..source.title_rows.unwrap_or(0) {
        let Some(line) = line_at(from) else { break };
        from += line.next;
    }
    let mut declared =
        source.delimiter.or((source.format == Some(Format::Tsv)).then_some(Delimiter::TAB));
    if let Some(line) = line_at(from)
        && let Some(announced) = announced(&text[from..from + line.end])
    {
        declared = declared.or(Some(announced));
        from += line.next;
    }

    if source.header
        && let Some(layout) = log_layout(request, sample, base, declared, from)
    {
        request.check(&layout.headings)?;
        return Ok(layout);
    }

    let read = |delimiter: Delimiter| {
        let padded = base.padded && delimiter.first() != b' ';
        Reading::new(request, Dialect { delimiter, padded, ..base }, sample, from)
    };
    let mut best = read(declared.unwrap_or(Delimiter::COMMA));
    for delimiter in &DELIMITERS[1..] {
        if declared.is_some() || best.is_certain(request) {
            break;
        }
        let reading = read(Delimiter::ascii(*delimiter));
        if reading.merit(request) > best.merit(request) {
            best = reading;
        }
    }
    if declared.is_none()
        && let Some(reading) = unusual(&sample.text[from..]).map(read)
        && reading.explains(&best, request)
    {
        best = reading;
    }
    if source.header && best.rows.is_empty() && !sample.whole {
        let count = |delimiter: &u8| memchr::memchr_iter(*delimiter, &text[from..]).count();
        let declared = declared.map(|delimiter| delimiter.first());
        request.check_width(DELIMITERS.iter().chain(&declared).map(count).max().unwrap_or(0))?;
        let message = "no line ends in the file's first MiB, where its header must be; \
                       shorten the header, or set `source.format` or `source.header: false`";
        return Err(Refusal::new("no_header", message));
    }
    request.check(&best.start.headings)?;
    Ok(best.into_layout(request, &sample.text, from))
}

/// The delimiter in a line such as `sep=;`, which Excel reads and some programs write.
fn announced(line: &[u8]) -> Option<Delimiter> {
    let line = line.strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(line);
    match line.split_last()? {
        (delimiter, start) if start.eq_ignore_ascii_case(b"sep=") => {
            Some(Delimiter::ascii(*delimiter))
        }
        _ => None,
    }
}

/// The most common run of signs that could be a delimiter, such as `||`, `~|~` or Hive's `\x01`.
fn unusual(text: &str) -> Option<Delimiter> {
    let mut counts = HashMap::new();
    let runs = text[..text.floor_char_boundary(UNUSUAL_BYTES)].split(|c| !UNUSUAL.contains(c));
    for run in runs.filter(|run| !run.chars().all(|c| c == ';')) {
        *counts.entry(run).or_insert(0) += 1;
    }
    counts.retain(|run, _| run.len() > 1 || !NEVER_ALONE.contains(run));
    // An empty field joins two delimiters into one run, so a run counts for those that it repeats.
    let weight = |run| {
        let repeats = counts.iter().filter(|(other, _)| other.replace::<&str>(run, "").is_empty());
        (repeats.map(|(_, count)| count).sum::<usize>(), run)
    };
    counts.keys().copied().map(weight).max()?.1.parse().ok()
}

/// The layout of a log, if the lines of comment that the text starts with include `#Fields`.
fn log_layout(
    request: &Request,
    sample: &Sample,
    base: Dialect,
    declared: Option<Delimiter>,
    mut from: usize,
) -> Option<Layout> {
    let (text, mut header) = (sample.text.as_str(), None);
    while text[from..].starts_with('#')
        && let Some(line) = base.line(&text.as_bytes()[from..], sample.whole)
    {
        if let Some(names) = log::fields(&text[from..from + line.end]) {
            header = Some((names, from, line.end));
        }
        from += line.next;
    }
    let (names, start, length) = header?;
    let delimiter = declared.unwrap_or(match text[from..].lines().next() {
        Some(row) if row.contains('\t') => Delimiter::TAB,
        _ if text[start..start + length].contains(',') => Delimiter::COMMA,
        _ => Delimiter::SPACE,
    });
    Some(Layout {
        dialect: Dialect { delimiter, bare_cr: false, padded: false, ..base },
        line_ends: request.source.line_ends,
        has_header: true,
        has_units: false,
        log_fields: Some(names.iter().map(|name| name.to_string()).collect()),
        title_rows: base.breaks(&text.as_bytes()[..start]),
        headings: request.headings(&names),
        repeats: Repeats::new(&names, &[delimiter.first(), base.quote.unwrap_or(0)]),
        width: names.len(),
        offset: from,
        lines: base.breaks(&text.as_bytes()[..from]),
    })
}

impl<'a> Reading<'a> {
    fn new(request: &Request, dialect: Dialect, sample: &'a Sample, mut from: usize) -> Self {
        let mut fields = Fields::new(request.limits.columns.saturating_add(1));
        let (mut rows, mut places) = (Vec::<Row>::new(), Vec::new());
        let mut tries = 0;
        while from < sample.text.len() && tries < SAMPLE_ROWS {
            let rest = &sample.text[from..];
            let found =
                match dialect.split(rest.as_bytes(), sample.whole, Stray::Fails, &mut fields) {
                    Split::Record(found) if fields.are_blank(&rest[..found.end], &dialect) => found,
                    Split::Record(found) => {
                        rows.push(
                            fields.kept.iter().map(|field| dialect.text(rest, *field)).collect(),
                        );
                        places.push([from, from + found.end, from + found.next]);
                        tries += 1;
                        found
                    }
                    Split::BadQuote | Split::Incomplete => {
                        tries += 1;
                        let Some(line) = dialect.line(rest.as_bytes(), sample.whole) else { break };
                        line
                    }
                };
            from += found.next;
        }
        let start = header::find(request, &rows);
        let mut reading = Self { dialect, rows, places, width: start.headings.len(), start };
        reading.width = reading.usual_width();
        reading
    }

    fn header(&self) -> Option<&Row<'a>> {
        self.rows.get(self.start.index).filter(|_| self.start.has_header)
    }

    fn data(&self) -> &[Row<'a>] {
        self.rows.get(self.start.index + usize::from(self.start.has_header)..).unwrap_or_default()
    }

    /// The header's width, unless the rows all but always differ from it by a trailing delimiter.
    ///
    /// In a lone row, an empty field too many more likely means that the others have shifted.
    fn usual_width(&self) -> usize {
        let width = self.start.headings.len();
        let ends_empty = |row: &Row| row.last().is_some_and(|cell| cell.is_empty());
        let count =
            |test: &dyn Fn(&Row) -> bool| self.data().iter().filter(|row| test(row)).count();
        let exact = count(&|row| row.len() == width);
        if count(&|row| row.len() == width + 1 && ends_empty(row)) > exact * 10 {
            width + 1
        } else if self.header().is_some_and(ends_empty)
            && count(&|row| row.len() + 1 == width) > exact * 10
        {
            width - 1
        } else {
            width
        }
    }

    fn is_certain(&self, request: &Request) -> bool {
        let found = self.merit(request).0;
        self.start.has_header && found > 1 && found * 2 > request.wanted().count()
    }

    /// Higher is likelier: columns found by name, then a table of several columns, then its size.
    fn merit(&self, request: &Request) -> (usize, bool, usize, usize) {
        let found = request.wanted().count() - request.absent(&self.start.headings).len();
        let fitting = self.data().iter().filter(|row| row.len() == self.width).count();
        let holds = fitting * 2 > self.data().len() || self.start.index == 0;
        (found, self.width > 1 && holds, fitting, self.width)
    }

    /// Whether this reading, by an unusual delimiter, is better than the `usual` one.
    fn explains(&self, usual: &Self, request: &Request) -> bool {
        let (ours, theirs) = (self.merit(request), usual.merit(request));
        let holds = ours.2 * 2 > self.data().len() || self.data().is_empty();
        if ours.0 != theirs.0 || !ours.1 || !holds {
            return ours.0 > theirs.0;
        }
        // Under `|`, the line `a||b` has an empty field between any two others.
        let within = self.dialect.delimiter.as_str().matches(usual.dialect.delimiter.as_str());
        let is_same_table = self.places.get(self.start.index)
            == usual.places.get(usual.start.index)
            && (self.width - 1) * within.count() + 1 == usual.width;
        is_same_table && (ours.2 >= theirs.2 || usual.width == 1)
            || !theirs.1 && self.start.index == 0
            || self.dialect.delimiter.first() < b' ' && self.start.index == 0
    }

    fn into_layout(self, request: &Request, text: &str, from: usize) -> Layout {
        let mut dialect = self.dialect;
        let place = self.places.get(self.start.index).copied();
        let [start, end, next] = place.unwrap_or([from; 3]);
        let line_ends = request.source.line_ends.or(match &text.as_bytes()[end..next] {
            b"\n" => Some(LineEnds::Lf),
            b"\r\n" => Some(LineEnds::CrLf),
            b"\r" => Some(LineEnds::Cr),
            _ => None,
        });
        dialect.bare_cr = line_ends == Some(LineEnds::Cr);
        let mut later = text[start..end].split(dialect.delimiter.as_str()).skip(1);
        let is_padded = later.clone().next().is_some()
            && later.clone().all(|it| it.starts_with(' '))
            || later.any(|field| field.starts_with(" \""));
        dialect.padded &= is_padded;
        let text = text.as_bytes();

        let units = self
            .places
            .get(self.start.index + 1)
            .filter(|[from, ..]| self.start.has_header && *from == next && are_units(self.data()));
        let next = units.map_or(next, |[.., next]| *next);
        // Without a header nothing is a title, not even a line that the sample could not split.
        let (start, offset) = if self.start.has_header { (start, next) } else { (from, from) };
        Layout {
            dialect,
            line_ends,
            has_header: self.start.has_header,
            has_units: units.is_some(),
            log_fields: None,
            title_rows: self.dialect.breaks(&text[..start]),
            repeats: Repeats::new(
                self.header().map_or(&[], Vec::as_slice),
                &[dialect.delimiter.first(), dialect.quote.unwrap_or(0)],
            ),
            width: self.width,
            offset,
            lines: self.dialect.breaks(&text[..offset]),
            headings: self.start.headings,
        }
    }
}
