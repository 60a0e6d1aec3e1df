//! Finds a sheet's header, which may take several rows: groups above the names, units below them.
//!
//! A row that is taken into the header is no data, so each rule that looks down asks for something
//! that a row of data would not have.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::RangeInclusive;

use calamine::Dimensions;

use super::rows::Row;
use super::split_amount;
use crate::block::Kind;
use crate::header::{self, Repeats, is_period, is_placeholder, is_value};
use crate::request::{Heading, Request};
use crate::units::{are_units, has_values};

const MAX_HEADER_ROWS: usize = 4;

pub(super) struct Header {
    pub(super) headings: Vec<Heading>,
    /// For each heading, whether the sheet gives it a name.
    pub(super) is_named: Vec<bool>,
    pub(super) repeats: Repeats,
    /// How many rows come before it, blank ones included.
    pub(super) title_rows: u64,
    /// How many it takes: 0 if the sheet has none.
    pub(super) rows: u64,
    pub(super) has_data: bool,
}

/// Finds it among the first `rows` of a sheet. Whether it will do is for [`Request::check`] to say.
pub(super) fn find(request: &Request, rows: &[Row], merges: &[Dimensions]) -> Header {
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let texts = rows.iter().map(|row| {
        let cells = row.cells.iter().map(|(kind, text)| match kind {
            Kind::SheetAmount => split_amount(text).0,
            _ => text.trim(),
        });
        cells.chain(std::iter::repeat("")).take(width).map(Cow::Borrowed).collect()
    });
    let last = rows.last().map_or(0, |row| row.number);
    let merges = &merges[..merges.partition_point(|merge| u64::from(merge.start.0) < last)];
    let grid = Grid { request, rows, texts: texts.collect(), merges, width };

    let start = header::find(request, &grid.texts);
    if !start.has_header || rows.is_empty() {
        return Header {
            is_named: vec![true; start.headings.len()],
            headings: start.headings,
            repeats: Repeats::new(&[], &[]),
            title_rows: rows.first().map_or(0, |row| row.number - 1),
            rows: 0,
            has_data: !rows.is_empty(),
        };
    }
    let header = grid.header_at(start.index);
    let absent = |header: &Header| request.absent(&header.headings).len();
    if absent(&header) == 0 || request.source.title_rows.is_some() {
        return header;
    }
    // Perhaps no one row names the columns, and only several together do.
    let other = grid.header_at(header::find(&Request::default(), &grid.texts).index);
    let overlaps = (other.title_rows..other.title_rows + other.rows).contains(&header.title_rows);
    let may_replace = other.rows > 1 && (overlaps || request.check(&header.headings).is_err());
    if may_replace && absent(&other) < absent(&header) { other } else { header }
}

/// The first rows of a sheet that are not blank, by their place among those.
struct Grid<'a> {
    request: &'a Request,
    rows: &'a [Row],
    /// All as wide as the widest.
    texts: Vec<header::Row<'a>>,
    merges: &'a [Dimensions],
    width: usize,
}

impl Grid<'_> {
    /// The header of which the row at `index` is a part.
    fn header_at(&self, index: usize) -> Header {
        let (mut top, mut bottom) = (index, index);
        while bottom - top + 1 < MAX_HEADER_ROWS {
            if top > 0 && self.is_adjacent(top - 1) && self.heads_next(top - 1) {
                top -= 1;
            } else if self.is_adjacent(bottom) && self.goes_on(top..=bottom) {
                bottom += 1;
            } else {
                break;
            }
        }
        let names = self.names(top..=bottom);
        if self.is_adjacent(bottom) && are_units(&self.texts[bottom + 1..]) {
            bottom += 1;
        }
        Header {
            headings: self.request.headings(&names),
            is_named: names.iter().map(|name| !name.is_empty()).collect(),
            repeats: Repeats::new(&self.texts[index], &[]),
            title_rows: self.rows[top].number - 1,
            rows: (bottom - top + 1) as u64,
            has_data: bottom + 1 < self.rows.len(),
        }
    }

    /// A name for each column: its labels from the top down, unless the dataset knows just one.
    fn names(&self, rows: RangeInclusive<usize>) -> Vec<String> {
        let spread = |row| match row < *rows.end() {
            true => self.spread(row),
            false => self.texts[row].iter().map(AsRef::as_ref).collect(),
        };
        let labels: Vec<Vec<&str>> = rows.clone().map(spread).collect();
        let name = |column: usize| {
            let mut parts: Vec<_> = labels.iter().map(|row| row[column]).collect();
            parts.retain(|part| !part.is_empty());
            parts.dedup();
            let joined = parts.join(" ");
            let mut own = rows.clone().rev().map(|row| &*self.texts[row][column]);
            match own.find(|label| self.request.knows(label)) {
                Some(label) if !self.request.knows(&joined) => label.to_owned(),
                _ => joined,
            }
        };
        (0..self.width).map(name).collect()
    }

    /// A row's labels, each repeated over the columns that it groups in the next row.
    fn spread(&self, row: usize) -> Vec<&str> {
        let (own, next) = (&self.texts[row], &self.texts[row + 1]);
        let mut labels: Vec<&str> = own.iter().map(AsRef::as_ref).collect();
        let wide: Vec<_> = self.merges_from(row).filter(|it| it.start.1 < it.end.1).collect();
        for column in 1..self.width {
            let reaches = |it: &&Dimensions| (it.start.1 + 1..=it.end.1).contains(&(column as u32));
            let is_under = match wide.iter().copied().find(reaches) {
                Some(_) => self.texts[row + 1..].iter().take(2).any(|it| !it[column].is_empty()),
                None => wide.is_empty() && !next[column].is_empty() && !next[column - 1].is_empty(),
            };
            if is_under && own[column].is_empty() {
                labels[column] = labels[column - 1];
            }
        }
        labels
    }

    /// For each column, whether it shares a label in `row` with a neighbour, and has one beneath.
    fn grouped(&self, row: usize) -> Vec<bool> {
        let (labels, next) = (self.spread(row), &self.texts[row + 1]);
        let pairs = |column: usize| {
            !labels[column].is_empty()
                && labels.get(column + 1) == Some(&labels[column])
                && next[column] != next[column + 1]
        };
        let is_grouped = |column: usize| pairs(column) || column > 0 && pairs(column - 1);
        (0..self.width).map(is_grouped).collect()
    }

    /// Whether `row` belongs to the header that is right below it, and is no title.
    fn heads_next(&self, row: usize) -> bool {
        let (own, next) = (&self.texts[row], &self.texts[row + 1]);
        let first = |row: &header::Row| row.iter().position(|text| !text.is_empty());
        let is_title =
            own.iter().filter(|text| !text.is_empty()).count() == 1 && first(own) <= first(next);
        let is_merged = self.merges_from(row).any(|merge| merge.start.1 < merge.end.1);
        let mut seen = HashSet::new();
        let mut names =
            next.iter().zip(own).filter(|both| !both.0.is_empty() || !both.1.is_empty());
        let lacks_names = names.any(|(name, _)| name.is_empty() || !seen.insert(name));
        let is_data = own.iter().any(|text| is_value(text) && !is_period(text));
        let groups = self.grouped(row).contains(&true) && (is_merged || lacks_names);
        self.joins_known(row) || !is_title && !is_data && (groups || self.is_tall(row..=row))
    }

    /// Whether the row after the header's `rows` belongs to it too.
    fn goes_on(&self, rows: RangeInclusive<usize>) -> bool {
        let row = *rows.end();
        let (own, next, grouped) = (&self.texts[row], &self.texts[row + 1], self.grouped(row));
        let columns = || (0..self.width).filter(|column| !next[*column].is_empty());
        let is_name = |column: usize| match is_value(&next[column]) {
            true => grouped[column] && is_period(&next[column]),
            false => !is_placeholder(&next[column]),
        };
        if self.is_tall(rows.clone()) {
            return columns().all(|column| grouped[column] || is_name(column));
        }
        if !columns().all(is_name) || are_units(&self.texts[row + 1..]) && !grouped.contains(&true)
        {
            return self.joins_known(row);
        }
        let with_values =
            || (0..self.width).filter(|column| has_values(&self.texts[row + 2..], *column));
        let is_word = |column: usize| !next[column].is_empty() && !is_value(&next[column]);
        let names_groups = columns().all(|column| grouped[column] || own[column].is_empty())
            && with_values().any(|column| grouped[column] && is_word(column));
        // pandas gives the name of the index a row of its own.
        let names_index = rows.clone().count() > 1
            && columns().all(|column| rows.clone().all(|row| self.texts[row][column].is_empty()));
        // With no columns to go by: names that are wrapped over two rows. Data repeats its words,
        // as in `closed, closed`.
        let words: HashSet<_> = with_values().map(|column| &next[column]).collect();
        let wraps = self.request.columns.is_empty()
            && with_values().all(is_word)
            && words.len() == with_values().count().max(2)
            && !self.texts[row + 2..].iter().flatten().any(|text| words.contains(text));
        names_groups || names_index || wraps || self.joins_known(row)
    }

    /// Whether a label in `row` and the one beneath it together name a column, as
    /// neither does alone.
    fn joins_known(&self, row: usize) -> bool {
        self.spread(row).iter().zip(&self.texts[row + 1]).any(|(upper, lower)| {
            !upper.is_empty()
                && !lower.is_empty()
                && self.request.knows(&format!("{upper} {lower}"))
        })
    }

    /// Whether a label in `rows` is merged down into the row after them.
    fn is_tall(&self, rows: RangeInclusive<usize>) -> bool {
        let below = self.rows[*rows.end()].number;
        rows.into_iter().any(|row| self.merges_from(row).any(|it| u64::from(it.end.0) >= below))
    }

    /// The merged cells whose text is in `row`.
    fn merges_from(&self, row: usize) -> impl Iterator<Item = &Dimensions> {
        let index = self.rows[row].number - 1;
        let first = self.merges.partition_point(|merge| u64::from(merge.start.0) < index);
        let merges = self.merges[first..].iter().take(self.width);
        merges.take_while(move |merge| u64::from(merge.start.0) == index).filter(move |merge| {
            self.texts[row].get(merge.start.1 as usize).is_some_and(|text| !text.is_empty())
        })
    }

    /// Whether another row follows `row`, with no blank one between them.
    fn is_adjacent(&self, row: usize) -> bool {
        self.rows.get(row + 1).is_some_and(|next| next.number == self.rows[row].number + 1)
    }
}
