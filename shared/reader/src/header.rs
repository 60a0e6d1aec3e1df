//! Finds the header among the first rows of delimited text or of a sheet.

use std::borrow::Cow;
use std::collections::HashMap;

use weir_dataset::{Feed, header_key};

use crate::dms;
use crate::request::{Heading, Request, needed};
use crate::{Reason, Refusal};

/// How many rows that are not blank are looked at. The header must be among them.
pub(crate) const SAMPLE_ROWS: usize = 200;

/// The cells of a row that is not blank.
pub(crate) type Row<'a> = Vec<Cow<'a, str>>;

/// Where a table starts.
pub(crate) struct Start {
    /// The position of its first row, which is the header if there is one.
    pub(crate) index: usize,
    pub(crate) has_header: bool,
    pub(crate) headings: Vec<Heading>,
}

/// Finds the table in `rows`. Whether its header will do is for [`Request::check`] to say.
pub(crate) fn find(request: &Request, rows: &[Row]) -> Start {
    let is_dms = request.source.changes == Some(Feed::Dms);
    let (index, has_header) = if !request.source.header {
        (0, is_dms && rows.first().is_some_and(|first| dms::is_header(request, first)))
    } else if request.source.title_rows.is_some() || rows.is_empty() {
        (0, true)
    } else if request.columns.is_empty() {
        by_shape(rows)
    } else {
        (by_names(request, rows), true)
    };
    let first = rows.get(index).map_or(&[][..], Vec::as_slice);
    let headings = match has_header {
        true => request.headings(first),
        false if is_dms => dms::headings(request, first),
        false if request.columns.is_empty() => request.headings_by_position(first.len()),
        false if first.len() < request.wanted().count() => {
            request.headings_by_position(request.wanted().count() - request.folders.len())
        }
        false => request.headings_by_position(request.wanted().count()),
    };
    Start { index, has_header, headings }
}

/// The first row that names the columns about as well as any does.
///
/// It is not simply the best, or a fuller header further down would make titles of real rows.
fn by_names(request: &Request, rows: &[Row]) -> usize {
    let wanted = request.wanted().count();
    let known = |cell: &Cow<str>| request.knows(cell);
    let mut candidates = Vec::new();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.iter().any(known)) {
        let absent = request.absent(&request.headings(row));
        let (found, complete) = (wanted - absent.len(), !absent.into_iter().any(needed));
        candidates.push((index, found, complete));
        if complete && found * 2 > wanted {
            break;
        }
    }
    let best = candidates.iter().map(|(_, found, _)| *found).max().unwrap_or(0);
    let mut good = candidates.iter().filter(|(_, found, _)| found * 2 > best);
    // A header that lacks a required column is still the header if rows follow it, and skipping it
    // for a later one would drop those rows.
    let heads_rows = |index: usize| {
        rows.get(index + 1)
            .is_some_and(|next| next.len() == rows[index].len() && !next.iter().any(known))
    };
    let first = good.clone().find(|(index, _, complete)| *complete || heads_rows(*index));
    let mut index = first.or(good.next()).map_or(0, |(index, ..)| *index);
    // A title may mention some of the columns, above a header that has more.
    let found = |index| {
        rows.get(index).map_or(0, |row: &Row| wanted - request.absent(&request.headings(row)).len())
    };
    let is_wide = |index: &usize| rows[*index].len() > 1;
    let has_all = candidates.contains(&(index, wanted, true));
    while let Some(next) = (index + 1..rows.len()).find(is_wide).filter(|_| !has_all)
        && (next == index + 1 || is_wide(&index))
        && found(next) > found(index)
    {
        index = next;
    }
    index
}

/// With no names to go by: the first row as wide and about as full as the table, unless it looks
/// like data, in which case there may be no header.
fn by_shape(rows: &[Row]) -> (usize, bool) {
    let mut counts = HashMap::new();
    for row in rows.iter().filter(|row| row.len() > 1) {
        *counts.entry(row.len()).or_insert(0) += 1;
    }
    let width = counts.into_iter().max_by_key(|&(width, count)| (count, width)).map_or(1, |w| w.0);
    let filled = |row: &Row| row.iter().filter(|cell| !cell.trim().is_empty()).count();
    let fullest = rows.iter().filter(|row| row.len() == width).map(filled).max().unwrap_or(0);
    let is_title = |row: &Row| {
        let narrow = row.len() + 1 < width || row.len() < width && row.len() < fullest;
        let lone = fullest > 1 && filled(row) == 1 && !row[0].trim().is_empty();
        narrow || lone || filled(row) * 2 < fullest
    };
    let mut index = rows.iter().position(|row| !is_title(row)).unwrap_or(0);

    // A row with gaps above a fuller row of words numbers or groups the columns.
    let has_values = |row: &Row| row.iter().any(|cell| is_value(cell));
    while let [row, next, later @ ..] = &rows[index..]
        && filled(row) < row.len()
        && filled(row) < filled(next)
        && !has_values(next)
        && (has_values(row) || later.iter().filter(|row| has_values(row)).count() * 2 > later.len())
    {
        index += 1;
    }
    match is_data(&rows[index], rows.get(index + 1)) {
        true if index > 0 => (index - 1, true),
        data => (index, !data),
    }
}

/// Whether a cell is a number, a date or a time.
pub(crate) fn is_value(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && !cell.contains(|c: char| c.is_alphabetic() && c != 'T' && c != 'Z')
        && !cell.trim().starts_with(char::is_alphabetic)
}

/// Whether a value is a year or a date, either of which may head a column.
pub(crate) fn is_period(value: &str) -> bool {
    let year = value.parse().is_ok_and(|year: u32| (1900..=2100).contains(&year));
    year || value.get(1..).is_some_and(|rest| rest.contains(['-', '/']))
}

/// Whether a cell is what people and programs write for "no value".
pub(crate) fn is_placeholder(cell: &str) -> bool {
    const PLACEHOLDERS: [&str; 15] = [
        ".", "..", "...", "-", "--", "–", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null",
        "\\n",
    ];
    PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(cell))
}

/// Whether a row has values in it, other than the years or dates that head a wide table.
fn is_data(row: &Row, next: Option<&Row>) -> bool {
    let is_dated = |cell: &str| is_value(cell) && is_period(cell.trim());
    let heads = |(place, cell): (usize, &Cow<str>)| {
        is_dated(cell) && !next.and_then(|next| next.get(place)).is_some_and(|it| is_dated(it))
    };
    let values: Vec<_> = row.iter().enumerate().filter(|(_, cell)| is_value(cell)).collect();
    if row.iter().any(|cell| cell == crate::csv::NULL) {
        return true;
    }
    // One of several periods may well stand above a number that looks like a year.
    !values.is_empty()
        && (is_value(&row[0])
            || !values.iter().all(|(_, cell)| is_dated(cell))
            || !values.into_iter().any(heads))
}

/// Spots the header when it comes again among the rows, as it does in files joined end to end.
pub(crate) struct Repeats {
    /// The position of each name.
    positions: HashMap<String, usize>,
    /// For each first byte, a bit for each length of a name, to dismiss most cells at a glance.
    outlines: Box<[u64; 256]>,
    /// For each byte, 1 if a field that starts with it is neither blank nor a name.
    foreign: Box<[u8; 256]>,
}

impl Repeats {
    /// Looks for `header`, which is empty if the file has none. `marks` are not part of fields.
    pub(crate) fn new(header: &[Cow<str>], marks: &[u8]) -> Self {
        let (outlines, foreign) = (Box::new([0; 256]), Box::new([0; 256]));
        let mut repeats = Self { positions: HashMap::new(), outlines, foreign };
        let names = header.iter().map(|name| bare(name)).enumerate();
        for (position, name) in names.filter(|(_, name)| !name.is_empty()) {
            let (initial, length) = outline(name.as_bytes());
            repeats.outlines[initial] |= length;
            repeats.positions.entry(header_key(name)).or_insert(position);
        }
        for byte in (b'!'..=b'~').filter(|byte| !marks.contains(byte)) {
            repeats.foreign[usize::from(byte)] = (repeats.outlines[outline(&[byte]).0] == 0).into();
        }
        repeats
    }

    /// Whether the first bytes of a row's fields show that it is neither blank nor a header.
    #[inline]
    pub(crate) fn are_foreign(&self, initials: impl ExactSizeIterator<Item = u8>) -> bool {
        let (spare, mut foreign) = (initials.len().saturating_sub(self.most()), 0);
        initials.map(|byte| usize::from(self.foreign[usize::from(byte)])).any(|one| {
            foreign += one;
            foreign > spare
        })
    }

    /// How many of the names a row must have to be taken for a header.
    fn most(&self) -> usize {
        (self.positions.len() / 2 + 1).max(2)
    }

    /// Whether the outlines of a row's cells show that [`Repeats::check`] would find nothing.
    #[inline]
    pub(crate) fn rules_out<'a>(&self, cells: impl ExactSizeIterator<Item = &'a [u8]>) -> bool {
        let is_no_name = |cell: &&[u8]| match (cell.first(), cell.last()) {
            // Neither a space nor a byte order mark, so there is nothing to trim.
            (Some(b'!'..=0xee), Some(b'!'..)) => !self.is_plausible(cell),
            (first, _) => first.is_none(),
        };
        let spare = cells.len().checked_sub(self.most());
        spare.is_none_or(|spare| cells.filter(is_no_name).nth(spare).is_some())
    }

    #[inline]
    fn is_plausible(&self, cell: &[u8]) -> bool {
        let (initial, length) = outline(cell);
        self.outlines[initial] & length != 0
    }

    /// A reason to reject the row if it is the header again, and a refusal if it has most of the
    /// names, but in other places: every row below it would be read into the wrong columns.
    pub(crate) fn check<'a>(
        &self,
        line: u64,
        cells: impl ExactSizeIterator<Item = &'a str> + Clone,
    ) -> Result<Option<Reason>, Refusal> {
        let (most, is_plausible) = (self.most(), |cell: &str| self.is_plausible(cell.as_bytes()));
        let (spare, cells) = (cells.len().checked_sub(most), cells.map(bare));
        let mut others = cells.clone().filter(|cell| !is_plausible(cell));
        if spare.is_none_or(|spare| others.nth(spare).is_some()) {
            return Ok(None);
        }
        let plausible = cells.enumerate().filter(|(_, cell)| is_plausible(cell));
        // For each name in the row, by its place in the header: whether it is in that place here.
        let mut found = HashMap::new();
        for (position, cell) in plausible {
            if let Some(&place) = self.positions.get(&header_key(cell)) {
                *found.entry(place).or_insert(false) |= place == position;
            }
        }
        if found.len() >= most && found.values().any(|in_place| !in_place) {
            let message = format!(
                "line {line} is a second header, with the columns in another order; \
                 send each table as a file of its own"
            );
            return Err(Refusal::new("second_header", message));
        }
        let message = "the row repeats the header; remove it";
        let is_whole = found.len() == self.positions.len().max(most);
        Ok(is_whole.then(|| Reason::of_row("repeated_header", message.to_owned())))
    }
}

/// A joined file brings its byte order mark along, which hides a quote from the splitter.
fn bare(name: &str) -> &str {
    name.strip_prefix('\u{feff}').map_or(name, |name| name.trim_matches('"')).trim_ascii()
}

#[inline]
fn outline(name: &[u8]) -> (usize, u64) {
    let initial = name.first().map_or(0, u8::to_ascii_lowercase);
    (initial.into(), 1 << (name.len() % 64))
}
