//! Recognises the kinds of text that a reader cannot detect for itself, and must be told of.

use std::ops::Range;
use std::sync::Arc;

use weir_dataset::{Delimiter, Format, Source};

use super::{InferError, positions};
use crate::csv::{self, DELIMITERS, NULL};
use crate::header::{SAMPLE_ROWS, is_value};
use crate::input::Pages;
use crate::records::Blocks;
use crate::request::{Heading, Request};
use crate::text::{Sample, TextFile};
use crate::{Input, Refusal};

const HIVE: Delimiter = Delimiter::ascii(1);
/// A longer line is judged by its start.
const LINE_BYTES: usize = 1 << 20;

/// What a draft declares about the way its files are laid out.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub(super) source: Source,
    pub(super) positions: Vec<Range<usize>>,
    /// Why, as a sentence.
    pub(super) note: Option<&'static str>,
    /// Whether `\N` is a field somewhere, and `\"` in one.
    has_nulls: bool,
    has_escaped_quotes: bool,
}

impl Layout {
    /// That of the first file to show one.
    pub(super) fn of(
        files: &[(String, Arc<dyn Input>)],
        source: &Source,
    ) -> Result<Self, InferError> {
        let mut layout = Self { source: source.clone(), ..Self::default() };
        for (file, input) in files {
            let blocks = Blocks::open(Pages::new(Arc::clone(input)), layout.request());
            let is_settled =
                blocks.and_then(|blocks| blocks.pages.blame(layout.recognise(&blocks)));
            if is_settled.map_err(|error| InferError { file: file.clone(), error })? {
                break;
            }
        }
        Ok(layout)
    }

    pub(super) fn request(&self) -> Arc<Request> {
        Arc::new(Request::of_any_fields(self.source.clone(), self.positions.clone()))
    }

    /// Takes in one file, and says whether that settles the layout.
    fn recognise(&mut self, blocks: &Blocks) -> Result<bool, Refusal> {
        let (Some(file), Some(delimiter)) = (&blocks.text, blocks.found.delimiter) else {
            return Ok(true);
        };
        let (source, sample) = (&mut self.source, file.sample()?);
        if blocks.found.is_log {
            source.nulls = vec!["-".to_owned()];
            self.note = Some("This is a log, in which a dash means no value.");
            return Ok(true);
        }
        let lacks_commas = || sample.text.lines().take(SAMPLE_ROWS).any(|line| !line.contains(','));
        if (blocks.headings.len() == 1 || delimiter == Delimiter::COMMA && lacks_commas())
            && let Some(positions::Fields { positions, has_header, has_footer }) =
                positions::find(file, &sample)?
            && positions.len() > blocks.headings.len()
        {
            (source.format, source.header) = (Some(Format::FixedWidth), has_header);
            source.footer_lines = has_footer.then_some(1);
            self.positions = positions;
            self.note =
                Some("The fields line up. Check the positions: two that touch look like one.");
            return Ok(true);
        }

        let seen = Backslashes::of(file, delimiter)?;
        self.has_nulls |= seen.nulls;
        self.has_escaped_quotes |= seen.escaped_quotes;
        let has_header = blocks.found.title_rows == 0
            && blocks.found.has_header
            && is_header(&blocks.headings, &sample, delimiter);
        if self.has_nulls {
            self.note = Some(r"\N is taken to mean no value.");
            source.nulls = vec![NULL.to_owned()];
        }
        if !matches!(delimiter.as_bytes(), [byte] if DELIMITERS.contains(byte)) {
            source.delimiter = Some(delimiter);
        }
        if delimiter == HIVE {
            source.nulls = vec![NULL.to_owned()];
            self.note = Some("This is Hive's text format.");
        } else if seen.show_unload(delimiter, has_header) {
            (source.escape, source.nulls) = (Some(b'\\'), vec![NULL.to_owned()]);
            self.note = Some(r"This is a database's unload: \n is a line break, and \N is null.");
        } else {
            if delimiter == Delimiter::TAB && seen.escapes && !seen.others {
                self.note = Some(
                    r"If \n stands for a line break here, add `quote: none` and `escape: '\'`.",
                );
            }
            return Ok(false);
        }
        (source.delimiter, source.quote, source.header) = (Some(delimiter), None, has_header);
        Ok(true)
    }

    /// What else to try, if some rows cannot be split under this layout.
    pub(super) fn alternatives(&self) -> Vec<Self> {
        let with = |source, note| Self { source, note: Some(note), ..self.clone() };
        let escaped = Source { escape: Some(b'\\'), ..self.source.clone() };
        let unquoted = Source { quote: None, ..self.source.clone() };
        let all = [
            self.has_escaped_quotes.then(|| with(escaped, "Quotes are escaped, as Spark does it.")),
            self.has_nulls.then(|| with(unquoted, "Quotes are ordinary text here.")),
        ];
        all.into_iter().flatten().filter(|_| self.source.quote.is_some()).collect()
    }
}

/// Whether the first row of an unload is a header, which is the exception there.
fn is_header(headings: &[Heading], sample: &Sample, delimiter: Delimiter) -> bool {
    let mut names = headings.iter().map(|heading| &*heading.name);
    let is_name = |name: &str| !is_value(name) && !name.contains('\\');
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let is_telling =
        |name: &str| name.contains('_') || ["id", "name"].contains(&&*name.to_lowercase());
    let mut later = sample.text.lines().skip(1).take(SAMPLE_ROWS);
    let has_null = sample.text.lines().next().is_some_and(|line| line.contains(NULL));
    // A number that is missing from the first row does not make it a header.
    !has_null
        && names.clone().all(is_name)
        && (later.any(|line| line.split(delimiter.as_str()).any(is_value))
            || names.clone().all(is_plain) && names.any(is_telling))
}

/// What the backslashes in a file look like.
#[derive(Default)]
struct Backslashes {
    /// `\N` as a whole field.
    nulls: bool,
    /// Those that a database writes, such as `\n`.
    escapes: bool,
    /// Of those, `\\`, or one amid words.
    telling: bool,
    /// Those that it does not write, among them `escaped_quotes`.
    others: bool,
    escaped_quotes: bool,
    /// One in what seems a path or JSON, where it may be text.
    doubtful: bool,
    lines: u64,
    /// The lines that have a field in quotes.
    quoted_lines: u64,
    /// Whether quotes are used as in CSV: doubled, or around a delimiter or a line break.
    quotes_as_csv: bool,
}

impl Backslashes {
    fn of(file: &TextFile, delimiter: Delimiter) -> Result<Self, Refusal> {
        let (mut seen, mut text, mut width) = (Self::default(), file.open()?, None);
        while let Some(length) = text.line(b'\n', LINE_BYTES)? {
            let line = text.rest()[..length].trim_end_matches('\r');
            seen.lines += 1;
            if memchr::memchr2(b'\\', b'"', line.as_bytes()).is_some() {
                let fields = line.split(delimiter.as_str());
                let is_quoted = |field: &str| field.starts_with('"') && field[1..].ends_with('"');
                seen.quoted_lines += u64::from(fields.clone().any(is_quoted));
                let count = fields.clone().count();
                seen.quotes_as_csv |= *width.get_or_insert(count) != count
                    || fields.clone().any(|field| is_quoted(field) && field.contains("\"\""));
                fields.filter(|field| field.contains('\\')).for_each(|field| seen.add(field));
            }
            text.pass_line(b'\n')?;
        }
        Ok(seen)
    }

    fn add(&mut self, field: &str) {
        self.nulls |= field == NULL;
        if field == NULL || field == r"\." {
            return;
        }
        let is_path = field.contains(r":\") && !field.contains(r":\\")
            || field.starts_with(r"\\") && field[2..].starts_with(char::is_alphabetic);
        self.doubtful |= is_path || field.starts_with(['{', '[']) && !field.contains(r"\\");
        let mut chars = field.chars();
        while chars.any(|c| c == '\\') {
            match chars.next() {
                // Before the delimiter or the line's end.
                None => self.escapes = true,
                Some(next) if next == '\\' || csv::control(next).is_some() => {
                    self.escapes = true;
                    self.telling |= next == '\\' || next == 'n' && field.contains(' ');
                }
                Some(next) => {
                    self.others = true;
                    self.escaped_quotes |= next == '"';
                }
            }
        }
    }

    fn show_unload(&self, delimiter: Delimiter, has_header: bool) -> bool {
        let is_sure = self.escapes && !self.doubtful;
        !self.others
            && (self.escapes || !self.quotes_as_csv)
            && match delimiter {
                Delimiter::TAB if self.quoted_lines * 2 > self.lines => false,
                Delimiter::TAB => self.nulls || is_sure && (self.telling || !has_header),
                _ => self.nulls && (is_sure || self.telling) && self.quoted_lines == 0,
            }
    }
}
