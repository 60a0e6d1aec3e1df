//! What the values of one field have in common, and the type that follows from it.

use std::collections::BTreeSet;

use weir_dataset::{ColumnType, DateOrder, DecimalMark};
use weir_value::{Convention, Currency, CurrencyCounts, Evidence, Failure, Parser};

use super::nested::Shape;
use crate::block::{Block, Cell, Kind};
use crate::header::is_placeholder;
use crate::reject::quote;
use crate::typing::{Flaw, Typer};
use crate::workbook;

const MAX_PLACEHOLDERS: usize = 20;
/// After this many words, a field that has little else is text, and is looked at no further.
const ENOUGH_WORDS: u64 = 100;
/// More decimal places than this are the mark of a binary float.
const MAX_EXACT_SCALE: usize = 8;

/// The readers that cells are tried with.
pub(super) struct Probe {
    text: Typer,
    parser: Parser,
}

impl Probe {
    pub(super) fn new(nulls: &[String]) -> Self {
        let text = Typer::new(ColumnType::String, Parser::default(), nulls.to_vec());
        Self { text, parser: Parser { cuts_timestamps: true, ..Parser::default() } }
    }
}

/// How many values are of one sort, and the first of them.
#[derive(Default)]
struct Tally {
    count: u64,
    first: String,
}

impl Tally {
    fn add(&mut self, text: &str) {
        if self.count == 0 {
            self.first = quote(text);
        }
        self.count += 1;
    }
}

/// Values that read two ways.
#[derive(Clone, Copy, Default)]
struct Doubts {
    /// Like `1.250`.
    dot: bool,
    /// Like `1,250`.
    comma: bool,
    /// Like `03/04/2026`.
    date: bool,
}

#[derive(Default)]
pub(super) struct Profile {
    /// The types that files declare for the field. `None` stands for a file that declares none.
    stored: Vec<Option<ColumnType>>,
    numbers: Tally,
    moments: Tally,
    flags: Tally,
    nested: Tally,
    words: Tally,
    placeholders: BTreeSet<String>,
    sheet_errors: BTreeSet<String>,
    /// Digits that are no number, such as `007`.
    codes: Tally,
    /// Words that have the shape of a date, and why the first is none.
    near_moments: Tally,
    /// Values that no column type takes.
    unreadable: Tally,

    whole_digits: usize,
    scale: usize,
    is_past_float64: bool,
    has_floats: bool,
    /// Whether JSON has a bare `NaN`, which is how pandas lacks a value of any type.
    has_nan: bool,
    is_past_int64: bool,
    currencies: CurrencyCounts,
    has_sheet_amounts: bool,
    has_times: bool,
    has_local_times: bool,
    /// Whether `true`, or both a yes and a no, have been seen: a column of `F` or `NO` is no flag.
    truths: [bool; 2],
    has_json_nested: bool,
    has_plain_text: bool,
    has_bytes: bool,
    shape: Shape,

    /// What the current file shows and leaves in doubt.
    file: (Evidence, Doubts),
    /// What all files show.
    pub(super) evidence: Evidence,
    /// What some file left in doubt, taken by itself.
    doubts: Doubts,
}

/// A column's type, and what should be said about it.
pub(super) struct Inferred {
    pub(super) column_type: ColumnType,
    pub(super) nulls: Vec<String>,
    pub(super) currency: Option<Currency>,
    pub(super) notes: Vec<String>,
    pub(super) needs_decimal: bool,
    pub(super) needs_date_order: bool,
    pub(super) has_local_times: bool,
}

impl Profile {
    pub(super) fn is_empty(&self) -> bool {
        self.sorts().iter().all(|(_, tally)| tally.count == 0)
            && self.placeholders.is_empty()
            && self.sheet_errors.is_empty()
            && self.stored.is_empty()
    }

    pub(super) fn stored_as(&mut self, column_type: ColumnType) {
        if !self.stored.contains(&Some(column_type)) {
            self.stored.push(Some(column_type));
        }
    }

    /// Gives it this type, whatever its values look like.
    pub(super) fn declare(&mut self, column_type: ColumnType) {
        self.stored = vec![Some(column_type)];
    }

    /// `untyped` says that the cell's file declares no types.
    pub(super) fn add(&mut self, probe: &Probe, block: &Block, cell: Cell, untyped: bool) {
        self.add_within(probe, block, cell, untyped, 0);
    }

    /// Takes in a value that lies this many levels down in its field.
    pub(super) fn add_within(
        &mut self,
        probe: &Probe,
        block: &Block,
        cell: Cell,
        untyped: bool,
        depth: usize,
    ) {
        let nested = self.nested.count;
        self.count(probe, block, cell, untyped);
        if self.nested.count > nested && untyped {
            self.shape.add(probe, block, cell, depth);
        }
    }

    fn count(&mut self, probe: &Probe, block: &Block, cell: Cell, untyped: bool) {
        if cell.kind == Kind::Missing {
            return;
        } else if cell.kind == Kind::Binary && self.stored == [Some(ColumnType::String)] {
            return self.has_bytes = true;
        }
        if untyped && !self.stored.contains(&None) {
            self.stored.push(None);
        }
        self.has_plain_text |= cell.kind == Kind::Text;
        self.has_json_nested |= cell.kind == Kind::Nested;
        self.has_sheet_amounts |= cell.kind == Kind::SheetAmount;
        let raw = block.raw(cell);
        let text = match probe.text.value(block, cell) {
            Ok(text) => text.unwrap_or_default(),
            Err(Flaw::Inexact) => {
                self.has_floats = true;
                return self.numbers.add(raw);
            }
            Err(Flaw::SheetError)
                if raw != workbook::NO_RESULT && self.sheet_errors.len() < MAX_PLACEHOLDERS =>
            {
                self.sheet_errors.insert(raw.to_owned());
                return;
            }
            Err(_) => return self.unreadable.add(raw),
        };
        let text = text.trim();
        match cell.kind {
            Kind::Nested => self.nested.add(text),
            Kind::Number | Kind::SheetNumber => self.number(text, Some('.')),
            Kind::SheetAmount => {
                workbook::split_amount(raw)
                    .1
                    .parse()
                    .into_iter()
                    .for_each(|it| self.currencies.add(it));
                self.number(text, Some('.'));
            }
            Kind::SheetCode => {
                self.codes.add(text);
                self.numbers.add(text);
            }
            Kind::Float64 if untyped && text == "NaN" => {
                (self.has_floats, self.has_nan) = (true, true)
            }
            Kind::Float32 | Kind::Float64 => {
                self.has_floats = true;
                self.numbers.add(text);
            }
            _ if text.is_empty() => {}
            _ if self.words.count > ENOUGH_WORDS.max(self.numbers.count + self.moments.count) => {
                self.words.add(text);
            }
            kind => self.spelled(&probe.parser, kind, text),
        }
    }

    fn spelled(&mut self, parser: &Parser, kind: Kind, text: &str) {
        let bytes = text.as_bytes();
        if is_placeholder(text) {
            self.placeholders.insert(text.to_owned());
        } else if kind == Kind::Text && text.starts_with(['{', '[']) && parser.json(bytes).is_ok() {
            self.nested.add(text);
        } else if text.contains(|c: char| c.is_ascii_digit()) {
            if !self.spelled_number(parser, text) && !self.moment(parser, text) {
                self.words.add(text);
            }
        } else if let Ok(truth) = parser.bool(bytes) {
            self.truths[usize::from(truth)] = true;
            self.truths[usize::from(!truth)] |= text.len() >= "true".len();
            self.flags.add(text);
        } else {
            self.words.add(text);
        }
    }

    fn spelled_number(&mut self, parser: &Parser, text: &str) -> bool {
        let read = parser.float64(text.as_bytes());
        let is_doubtful = matches!(read, Err(Failure::Ambiguous(_)));
        if read.is_err_and(|failure| !is_doubtful && failure.code() != "too_precise") {
            return false;
        }
        let is_code = match text.as_bytes() {
            [b'0', next, ..] if next.is_ascii_digit() => true,
            // A telephone number.
            [b'+', rest @ ..] if rest.len() > 6 && !text.contains(['.', ',']) => true,
            _ if text.parse::<std::net::Ipv4Addr>().is_ok() => true,
            // `12E3`, where a program would have written `12E+3` or `1.2E4`.
            _ => {
                text.contains(['e', 'E'])
                    && text.chars().all(|c| c.is_ascii_digit() || c == 'E' || c == 'e')
            }
        };
        if is_code {
            self.codes.add(text);
        }
        if text.contains(|c: char| !c.is_ascii_digit() && !"-.,".contains(c)) {
            Currency::of_amount(text)
                .into_iter()
                .for_each(|currency| self.currencies.add(currency));
        }
        let evidence = parser.evidence(ColumnType::Float64, text.as_bytes());
        self.file.0 |= evidence;
        self.file.1.dot |= is_doubtful && text.contains('.');
        self.file.1.comma |= is_doubtful && text.contains(',');
        self.number(text, evidence.decimal().map(DecimalMark::as_char));
        true
    }

    fn number(&mut self, text: &str, mark: Option<char>) {
        self.numbers.add(text);
        let is_digit = |c: &char| c.is_ascii_digit();
        let exponent = text.split_once(['e', 'E']).filter(|(before, after)| {
            before.ends_with(|c: char| c.is_ascii_digit() || c == '.')
                && after.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-')
        });
        self.has_floats |= exponent.is_some();
        if text.len() > f64::DIGITS as usize || exponent.is_some() {
            self.is_past_float64 |= Parser::default().float64(text.as_bytes()).is_err();
        }
        let text = exponent.map_or(text, |(mantissa, _)| mantissa);
        let (whole, fraction) = mark.and_then(|mark| text.rsplit_once(mark)).unwrap_or((text, ""));
        let whole_digits = whole.chars().filter(is_digit).count();
        self.whole_digits = self.whole_digits.max(whole_digits);
        self.scale = self.scale.max(fraction.chars().filter(is_digit).count());
        if whole_digits > 18 {
            self.is_past_int64 |= Parser::default().int64(text.as_bytes()).is_err();
        }
    }

    fn moment(&mut self, parser: &Parser, text: &str) -> bool {
        let bytes = text.as_bytes();
        let mut parser = parser.clone();
        let mut read = parser.timestamp(bytes);
        let is_doubtful = matches!(read, Err(Failure::Ambiguous(_)));
        if is_doubtful {
            // Either order will do to look at the time of day.
            parser.convention.date_order = Some(DateOrder::DayFirst);
            read = parser.timestamp(bytes);
        }
        if let Err(failure) = read {
            if failure.code() != "not_timestamp" {
                self.near_moments.count += 1;
                if self.near_moments.first.is_empty() {
                    self.near_moments.first = format!("{} {failure}", quote(text));
                }
            }
            return false;
        }
        self.moments.add(text);
        self.file.0 |= parser.evidence(ColumnType::Timestamp, bytes);
        self.file.1.date |= is_doubtful;
        if text.contains(':') || parser.date(bytes).is_err() {
            self.has_times = true;
            parser.timezone = "Etc/GMT+1".parse().unwrap_or(parser.timezone);
            self.has_local_times = self.has_local_times || parser.timestamp(bytes) != read;
        }
        true
    }

    /// Settles what the file itself can, as a reader would.
    pub(super) fn end_file(&mut self, dot_is_usual: bool) {
        let (evidence, doubts) = std::mem::take(&mut self.file);
        self.evidence |= evidence;
        for inner in self.shape.profiles() {
            inner.end_file(dot_is_usual);
            self.evidence |= inner.evidence;
        }
        let convention = evidence.settle(Convention::default(), dot_is_usual);
        let presumed = (convention.presume_dot && !doubts.comma).then_some(DecimalMark::Dot);
        match convention.decimal.or(presumed) {
            Some(mark) => self.scale = self.scale.max(doubts.scale(Some(mark))),
            None => {
                self.doubts.dot |= doubts.dot;
                self.doubts.comma |= doubts.comma;
            }
        }
        self.doubts.date |= doubts.date && convention.date_order.is_none();
    }

    fn sorts(&self) -> [(&'static str, &Tally); 5] {
        [
            ("numbers", &self.numbers),
            ("dates", &self.moments),
            ("true or false", &self.flags),
            ("JSON", &self.nested),
            ("text", &self.words),
        ]
    }

    /// `mark` is the decimal mark that the files' other columns show, if they agree on one.
    pub(super) fn inferred(&self, mark: Option<DecimalMark>) -> Inferred {
        let mut notes = Vec::new();
        let (column_type, is_stored) = match self.stored[..] {
            [Some(_)] if self.has_bytes => (ColumnType::Binary, true),
            [Some(column_type)] => (column_type, true),
            _ => (self.column_type(mark, &mut notes), false),
        };
        let mut nulls: Vec<_> = self.sheet_errors.iter().cloned().collect();
        let is_text = column_type == ColumnType::String
            || column_type == ColumnType::Json && !self.has_plain_text;
        if !is_text {
            nulls.extend(self.placeholders.iter().cloned());
        }
        if self.has_nan && !column_type.is_number() && !nulls.iter().any(|null| null == "NaN") {
            nulls.push("NaN".to_owned());
        }
        if !nulls.is_empty() {
            let listed: Vec<_> = nulls.iter().map(|null| quote(null)).collect();
            notes.push(format!("{} is taken to mean no value", listed.join(" or ")));
        }
        if self.unreadable.count > 0 {
            let Tally { count, first } = &self.unreadable;
            notes
                .push(format!("unreadable values ({count}), such as {first}, will be quarantined"));
        }
        if is_stored && column_type.is_temporal() && self.words.count > 0 {
            notes.push(format!(
                "values such as {} do not fit, and will be quarantined",
                self.words.first
            ));
        }
        let currency = self.currencies.most_common().filter(|_| column_type.is_number());
        if let Some(currency) = currency.filter(|_| self.currencies.are_mixed()) {
            notes.push(format!("amounts that are not in {currency} will be quarantined"));
        }
        let mut inferred = Inferred {
            column_type,
            nulls,
            currency,
            notes,
            needs_decimal: column_type.is_number() && (self.doubts.dot || self.doubts.comma),
            needs_date_order: column_type.is_temporal() && self.doubts.date,
            has_local_times: column_type == ColumnType::Timestamp && self.has_local_times,
        };
        let counted: u64 = self.sorts().iter().map(|(_, tally)| tally.count).sum();
        let is_all_nested = counted == self.nested.count && self.stored == [None];
        if is_all_nested
            && (self.placeholders.is_empty() || !is_text)
            && column_type == ColumnType::Json
        {
            inferred.column_type =
                self.shape.column_type(mark, &mut inferred).unwrap_or(column_type);
        }
        inferred
    }

    fn column_type(&self, mark: Option<DecimalMark>, notes: &mut Vec<String>) -> ColumnType {
        let mut sorts: Vec<_> = self.sorts().into_iter().filter(|(_, t)| t.count > 0).collect();
        sorts.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.count));
        let note = match sorts[..] {
            _ if self.has_json_nested && !self.has_plain_text => return ColumnType::Json,
            [] if !self.placeholders.is_empty() => return ColumnType::String,
            [] => "no value was seen, so the type is a guess".to_owned(),
            [_, ..] if self.codes.count > 0 && self.words.count == 0 => {
                format!("kept as text, since {} looks like a code", self.codes.first)
            }
            [_] if self.numbers.count > 0 => match self.number_type(mark) {
                Ok(column_type) => return column_type,
                Err(why) => format!("kept as text, since {why}"),
            },
            [_] if self.moments.count > 0 && self.has_times => return ColumnType::Timestamp,
            [_] if self.moments.count > 0 => return ColumnType::Date,
            [_] if self.flags.count > 0 && self.truths == [true; 2] => return ColumnType::Bool,
            [_] if self.nested.count > 0 => return ColumnType::Json,
            [_] if self.near_moments.count * 2 > self.words.count.min(ENOUGH_WORDS) => {
                format!("these look like dates, but are kept as text: {}", self.near_moments.first)
            }
            [(sort, most), (_, other), ..] if most.count > self.words.count => {
                format!("mostly {sort}, but kept as text for values such as {}", other.first)
            }
            _ => return ColumnType::String,
        };
        notes.push(note);
        ColumnType::String
    }

    fn number_type(&self, mark: Option<DecimalMark>) -> Result<ColumnType, &'static str> {
        let scale = self.scale.max(self.doubts.scale(mark));
        let fits_float = !self.is_past_float64;
        // Room for cents, and for sums.
        let scale =
            if scale == 0 && self.currencies.most_common().is_none() { 0 } else { scale.max(2) };
        let decimal = |precision| Ok(ColumnType::Decimal { precision, scale: scale as u8 });
        match self.whole_digits + scale {
            // As text, a sheet's amounts would be bare numbers.
            _ if self.currencies.are_mixed() && !self.has_sheet_amounts => {
                Err("its amounts are in several currencies")
            }
            _ if (self.has_floats || scale > MAX_EXACT_SCALE) && fits_float => {
                Ok(ColumnType::Float64)
            }
            _ if self.has_floats => Err("its numbers have more digits than a float holds"),
            _ if scale == 0 && !self.is_past_int64 => Ok(ColumnType::Int64),
            _ if scale == 0 && self.has_plain_text => Err("numbers this long are usually codes"),
            ..=16 => decimal(18),
            17..=38 => decimal(38),
            _ => Err("its numbers have more digits than a decimal holds"),
        }
    }
}

impl Doubts {
    /// The decimal places that the doubtful numbers may need.
    fn scale(self, mark: Option<DecimalMark>) -> usize {
        let dot = self.dot && mark != Some(DecimalMark::Comma);
        let comma = self.comma && mark != Some(DecimalMark::Dot);
        if dot || comma { 3 } else { 0 }
    }
}
