//! Text whose fields lie at fixed positions in each line.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;
use weir_dataset::Format;

use crate::block::{Block, Cell, Kind, Routes};
use crate::detected::Found;
use crate::header::{Repeats, Row, SAMPLE_ROWS, is_value};
use crate::records::{Opened, Records};
use crate::request::{Destination, Heading, Request};
use crate::text::{Sample, Text, TextFile};
use crate::{Reason, Refusal};

pub(crate) fn open(
    request: &Arc<Request>,
    file: &TextFile,
    sample: &Sample,
) -> Result<Opened, Refusal> {
    let extent = request.positions.iter().map(|span| span.end).max().unwrap_or(0);
    if !sample.text.trim_end().contains(['\n', '\r'])
        && sample.text.chars().count() >= extent.saturating_mul(2)
    {
        let message =
            "the file has no line ends, and is longer than two rows; end each row with one";
        return Err(Refusal::new("no_line_ends", message));
    }
    let title_rows = request.source.title_rows.unwrap_or(0);
    let lines: Vec<_> =
        lines(sample).filter(|(index, _)| *index >= title_rows).take(SAMPLE_ROWS).collect();

    let gaps = gaps(&request.positions);
    let spans = request.positions.iter().chain(&gaps).cloned().collect();
    let mut ruler = Ruler::new(file, sample, spans);
    let titles = if request.columns.is_empty() { titles(&lines) } else { 0 };
    let header =
        lines.iter().skip(titles).filter(|_| request.source.header).find_map(|(index, line)| {
            let names: Row = ruler.cut(line).map(|at| Cow::Borrowed(line[at].trim())).collect();
            is_header(request, line, &names).then_some((*index, names))
        });

    let header_line = lines
        .iter()
        .find(|(index, _)| header.as_ref().is_some_and(|it| it.0 == *index))
        .map(|(_, line)| *line);
    let names = header.as_ref().map_or(&[][..], |(_, names)| &names[..request.positions.len()]);
    let mut headings = match request.columns.is_empty() && header.is_some() {
        true => request.headings(names),
        false => request.headings_by_position(request.positions.len()),
    };
    let words =
        header_line.map(|line| words(line, &Vec::from_iter(ruler.cut(line)))).unwrap_or_default();
    check_places(request, names, &words)?;
    let is_unused = |span: &usize| match header_line {
        Some(_) => words.iter().all(|word| word.spans[0] != *span),
        None => {
            let mut filled = |line: &str| {
                ruler.cut(line).nth(*span).is_some_and(|at| !line[at].trim().is_empty())
            };
            lines.iter().filter(|(_, line)| filled(line)).count() * 2 < lines.len()
        }
    };
    let unused_gaps =
        (request.positions.len()..request.positions.len() + gaps.len()).filter(is_unused).collect();
    let name = |gap: &Range<usize>| format!("position_{}", gap.start + 1).into();
    let gaps = gaps.iter().filter(|_| !request.columns.is_empty());
    headings
        .extend(gaps.map(|gap| Heading { name: name(gap), destination: Destination::default() }));
    request.check_width(headings.len())?;

    let found = Found {
        has_header: header.is_some(),
        title_rows: header.as_ref().map_or(title_rows, |(index, _)| *index) as u64,
        ..Found::new(Format::FixedWidth)
    };
    let records = Lines {
        request: Arc::clone(request),
        text: file.open()?,
        line_end: line_end(sample),
        routes: Routes::new(request, &headings, headings.len()),
        repeats: Repeats::new(names, &[]),
        ruler,
        unused_gaps,
        lengths: None,
        is_padded: false,
        first_line: found.title_rows + 1 + u64::from(found.has_header),
        line: 0,
    };
    Ok(Opened { records: Box::new(records), headings: headings.into(), found })
}

pub(crate) fn line_end(sample: &Sample) -> u8 {
    if sample.text.contains('\n') || !sample.text.contains('\r') { b'\n' } else { b'\r' }
}

/// The lines that hold text, each with its place among all lines.
pub(crate) fn lines(sample: &Sample) -> impl Iterator<Item = (usize, &str)> + Clone {
    let lines = sample.text.split(char::from(line_end(sample))).map(bare);
    lines.enumerate().filter(|(_, line)| !is_filler(line))
}

/// Whether a line has no padding between its words.
pub(crate) fn is_prose(line: &str) -> bool {
    !line.trim().contains("  ")
}

/// How many of the first `lines` are a title above a header.
pub(crate) fn titles(lines: &[(usize, &str)]) -> usize {
    let count = lines.iter().take_while(|(_, line)| is_prose(line)).count();
    let (Some((last, title)), Some((next, header))) = (lines[..count].last(), lines.get(count))
    else {
        return 0;
    };
    // With a word for each field and no line below it, it is itself the header.
    let fields = header.split("  ").filter(|field| !field.trim().is_empty()).count();
    let stands_apart = *next > last + 1 || title.split_whitespace().count() != fields;
    if stands_apart && !header.split_whitespace().any(is_value) { count } else { 0 }
}

/// A line without its end, and without the form feed that begins a page.
pub(crate) fn bare(line: &str) -> &str {
    line.trim_end_matches('\r').trim_start_matches('\x0c')
}

/// Whether a line is blank, or only rules off a header.
pub(crate) fn is_filler(line: &str) -> bool {
    line.chars().all(|c| c.is_whitespace() || c == '\x1a')
        || line.contains("---") && line.chars().all(|c| c == '-' || c == ' ')
}

/// What lies between the positions, and after the last.
fn gaps(positions: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut positions = positions.to_vec();
    positions.sort_by_key(|span| span.start);
    let (mut gaps, mut end) = (Vec::new(), 0);
    for span in positions {
        gaps.extend((end < span.start).then_some(end..span.start));
        end = end.max(span.end);
    }
    gaps.extend((end < usize::MAX).then_some(end..usize::MAX));
    gaps
}

/// The length that most lines have in the file's bytes, unless more have one length in characters.
fn padded_bytes<'a>(
    lines: impl Iterator<Item = &'a str> + Clone,
    encoding: &'static Encoding,
) -> Option<usize> {
    let most_common = |length: &dyn Fn(&str) -> usize| {
        let mut counts = HashMap::new();
        lines.clone().for_each(|line| *counts.entry(length(line)).or_insert(0) += 1);
        counts.into_iter().map(|(length, count)| (count, length)).max().unwrap_or_default()
    };
    let (count, length) = most_common(&|line| encoding.encode(line).0.len());
    (count >= most_common(&|line| line.chars().count()).0 && count * 2 > lines.count())
        .then_some(length)
}

/// A header is optional, and is known by its naming most of the columns.
fn is_header(request: &Request, line: &str, names: &Row) -> bool {
    let in_place = names.iter().filter(|name| request.knows(name)).count();
    let anywhere = line.split_whitespace().filter(|word| request.knows(word)).count();
    request.columns.is_empty() || in_place.max(anywhere) * 2 > request.positions.len()
}

/// A word of the header, and the spans that it lies in, from left to right.
struct Word<'a> {
    text: &'a str,
    spans: Vec<usize>,
}

fn words<'a>(line: &'a str, spans: &[Range<usize>]) -> Vec<Word<'a>> {
    let mut start = 0;
    let word = |text: &'a str| {
        let at = start..start + text.len();
        start = at.end + 1;
        let mut within: Vec<usize> = (0..spans.len())
            .filter(|it| spans[*it].start < at.end && at.start < spans[*it].end)
            .collect();
        within.sort_by_key(|span| spans[*span].start);
        (!text.is_empty() && !within.is_empty()).then_some(Word { text, spans: within })
    };
    line.split(' ').filter_map(word).collect()
}

/// Refuses a header that has one column's name at the position of another.
fn check_places(request: &Request, names: &[Cow<str>], words: &[Word]) -> Result<(), Refusal> {
    let column_of = |name: &str| {
        request.headings(&[Cow::Borrowed(name)]).first()?.destination.columns.first().copied()
    };
    for (span, ((index, column), name)) in request.wanted().zip(names).enumerate() {
        // A name of several words is taken whole, as one of those may be another column's.
        let alone = words.iter().filter(|word| column_of(name).is_none() && word.spans == [span]);
        let mut found = [name.as_ref()].into_iter().chain(alone.map(|word| word.text));
        let is_unnamed_elsewhere = |other: usize| {
            request
                .wanted()
                .zip(names)
                .all(|((it, _), name)| it != other || column_of(name) != Some(other))
        };
        if let Some(name) = found.find(|it| {
            column_of(it)
                .is_some_and(|other| other != index && (it == name || is_unnamed_elsewhere(other)))
        }) {
            let message = format!(
                "the header has {name:?} at the `position` of `{}`; correct the positions",
                column.name
            );
            return Err(Refusal::new("wrong_position", message));
        }
    }
    Ok(())
}

/// Finds the fields in a line.
pub(crate) struct Ruler {
    spans: Vec<Range<usize>>,
    file: TextFile,
    /// A line of this many bytes was padded by a program that counts bytes, and not characters.
    padded_bytes: Option<usize>,
    /// Where each position of the current line starts.
    starts: Vec<usize>,
}

impl Ruler {
    pub(crate) fn new(file: &TextFile, sample: &Sample, spans: Vec<Range<usize>>) -> Self {
        let lines = lines(sample).map(|(_, line)| line).take(SAMPLE_ROWS);
        let padded_bytes = padded_bytes(lines, file.encoding());
        Self { spans, file: file.clone(), padded_bytes, starts: Vec::new() }
    }

    /// For each position in `line`, whether it has more than a space.
    pub(crate) fn filled(&mut self, line: &str) -> impl Iterator<Item = bool> {
        self.measure(line);
        let plain = 0..if self.starts.is_empty() { line.len() } else { 0 };
        plain.chain(self.starts.iter().copied()).map(|at| line.as_bytes()[at] != b' ')
    }

    /// Where each span lies in `line`, with its padding.
    fn cut(&mut self, line: &str) -> impl Iterator<Item = Range<usize>> {
        self.measure(line);
        let offset = |position: usize| match self.starts.is_empty() {
            true => position.min(line.len()),
            false => self.starts.get(position).copied().unwrap_or(line.len()),
        };
        self.spans.iter().map(move |span| offset(span.start)..offset(span.end))
    }

    /// Fills `starts`, unless the line is ASCII.
    fn measure(&mut self, line: &str) {
        self.starts.clear();
        if line.is_ascii() {
            return;
        }
        let bytes = |text: &str| self.file.encoding().encode(text).0.len();
        let counts_bytes = self.padded_bytes == Some(bytes(line));
        for (at, c) in line.char_indices() {
            let width = if counts_bytes { bytes(&line[at..at + c.len_utf8()]) } else { 1 };
            self.starts.extend(std::iter::repeat_n(at, width));
        }
    }
}

struct Lines {
    request: Arc<Request>,
    text: Text,
    line_end: u8,
    routes: Routes,
    repeats: Repeats,
    ruler: Ruler,
    /// The spans between the positions that hold no field.
    unused_gaps: Vec<usize>,
    /// The least and the greatest length of the rows so far.
    lengths: Option<(usize, usize)>,
    /// Whether a row has ended in a space, which shows that lines are not trimmed.
    is_padded: bool,
    first_line: u64,
    line: u64,
}

impl Records for Lines {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        let limit = self.request.limits.record_size_bytes;
        loop {
            let Some(length) = self.text.line(self.line_end, limit)? else { return Ok(false) };
            self.line += 1;
            let line = bare(&self.text.rest()[..length]);
            let is_row = self.line >= self.first_line && !is_filler(line);
            if is_row && line.len() > limit {
                block.oversized(self.line, line);
            } else if is_row {
                let spans: Vec<_> = self.ruler.cut(line).collect();
                let (length, is_unended) = (line.chars().count(), self.text.rest().len() == length);
                let is_cut = is_unended
                    && self.lengths.is_some_and(|(least, most)| least == most && length < least)
                    && spans[..self.request.positions.len()].iter().any(Range::is_empty)
                    && (self.is_padded || self.line > self.first_line + 1);
                self.is_padded |= line.ends_with(' ');
                self.lengths = Some(self.lengths.map_or((length, length), |(least, most)| {
                    (least.min(length), most.max(length))
                }));
                let cut = is_cut.then(|| {
                    Reason::of_row(
                        "field_count",
                        "the last line is shorter than all others and has no line end; send it \
                         whole"
                            .into(),
                    )
                });
                match self.fault(line, &spans)?.or(cut) {
                    Some(reason) => block.broken(self.line, line, reason),
                    None => {
                        let text = block.store(Kind::Text, line);
                        let cell = |_, field: usize| {
                            Cell::of_text(unpadded(line, spans[field].clone())).within(text)
                        };
                        block.push_rows(self.line, [text].into_iter(), cell, &self.routes);
                    }
                }
            }
            self.text.pass_line(self.line_end)?;
            if is_row {
                return Ok(true);
            }
        }
    }
}

impl Lines {
    fn fault(&self, line: &str, spans: &[Range<usize>]) -> Result<Option<Reason>, Refusal> {
        let texts = spans[..self.request.positions.len()].iter().map(|at| &line[at.clone()]);
        // Spaces may be trimmed off a line's end, but a number that is padded in front
        // has none there.
        let mut fields = self.request.wanted().zip(texts.clone()).zip(&self.request.positions);
        let cut = fields.find(|(((_, column), text), span)| {
            column.column_type.is_number()
                && (text.len() + 1..usize::MAX - span.start).contains(&span.len())
                && matches!(text.as_bytes(), [b' ', .., b'!'..=u8::MAX] | [b'0', b'0'..=b'9', ..])
        });
        let cut = cut.map(|(((_, column), _), _)| {
            let message = format!("the line ends inside `{}`; send it whole", column.name);
            Reason::of_row("field_count", message)
        });
        let is_in_number =
            |at: usize| line.as_bytes().get(at).is_some_and(|it| b"0123456789.,-".contains(it));
        let runs_on = |at: usize| {
            at > 0
                && is_in_number(at - 1)
                && is_in_number(at)
                && self.unused_gaps.iter().any(|gap| {
                    !spans[*gap].is_empty() && [spans[*gap].start, spans[*gap].end].contains(&at)
                })
        };
        let shifted = self.request.wanted().zip(spans).find(|((_, column), at)| {
            column.column_type.is_number() && (runs_on(at.start) || runs_on(at.end))
        });
        let shifted = shifted.map(|((_, column), _)| {
            Reason::of_row(
                "field_count",
                format!(
                    "a number runs past the `position` of `{}`; move the line, or correct the \
                     positions",
                    column.name
                ),
            )
        });
        Ok(self
            .repeats
            .check(self.line, texts)?
            .or(self.text.undecodable(line.len()))
            .or(cut)
            .or(shifted))
    }
}

fn unpadded(line: &str, span: Range<usize>) -> Range<usize> {
    let text = line[span.clone()].trim_end_matches(' ');
    let end = span.start + text.len();
    end - text.trim_start_matches(' ').len()..end
}
