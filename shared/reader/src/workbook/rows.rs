//! Gathers a sheet's cells into rows, and fills in those that are merged.

use std::collections::VecDeque;

use calamine::Dimensions;

use super::book::Book;
use super::look::Looks;
use super::{damaged, value};
use crate::Refusal;
use crate::block::Kind;
use crate::request::Request;

/// No format has more, so more merged cells than this in one row must overlap.
const MAX_COLUMNS: usize = 16_384;

/// A row that is not blank, up to its last value.
#[derive(Default)]
pub(super) struct Row {
    /// From 1.
    pub(super) number: u64,
    pub(super) cells: Vec<(Kind, String)>,
    pub(super) size_bytes: usize,
    /// Whether it is one text, merged across the whole table.
    pub(super) is_caption: bool,
}

impl Row {
    fn set(&mut self, column: usize, cell: (Kind, String)) {
        if self.cells.len() <= column {
            self.cells.resize(column + 1, (Kind::Missing, String::new()));
        }
        self.size_bytes += cell.1.len();
        self.size_bytes -= std::mem::replace(&mut self.cells[column], cell).1.len();
    }

    fn filled(&self) -> impl Iterator<Item = &(Kind, String)> {
        self.cells.iter().filter(|(_, text)| !text.trim().is_empty())
    }
}

/// Hands the rows of a sheet that are not blank to `take`, for as long as it returns true.
pub(super) fn read(
    request: &Request,
    book: &mut Book,
    sheet: &str,
    looks: &Looks,
    mut take: impl FnMut(Row) -> Result<bool, Refusal>,
) -> Result<(), Refusal> {
    let mut end = |row: Row| if row.filled().next().is_some() { take(row) } else { Ok(true) };
    let mut row = Row::default();
    book.cells(sheet, looks, |(index, column), value, look| {
        let number = u64::from(index) + 1;
        if number < row.number {
            return Err(damaged("its rows are out of order"));
        }
        if number > row.number
            && !end(std::mem::replace(&mut row, Row { number, ..Row::default() }))?
        {
            return Ok(false);
        }
        let cell = value::render(value, look);
        if !cell.1.is_empty() && row.size_bytes <= request.limits.record_size_bytes {
            request.check_width(column as usize + 1)?;
            row.set(column as usize, cell);
        }
        Ok(true)
    })?;
    end(row).map(drop)
}

/// Repeats each merged cell's value throughout its range.
///
/// It sees only rows with a value of their own, so a record that is two rows high stays one row.
pub(super) struct Merged {
    /// From the top down.
    coming: VecDeque<Dimensions>,
    open: Vec<(Dimensions, (Kind, String))>,
    /// Which columns have a name. Where the header is merged too, the others only add width.
    is_named: Vec<bool>,
    limit_bytes: usize,
}

impl Merged {
    pub(super) fn new(merges: Vec<Dimensions>, is_named: Vec<bool>, limit_bytes: usize) -> Self {
        Self { coming: merges.into(), open: Vec::new(), is_named, limit_bytes }
    }

    pub(super) fn fill(&mut self, row: &mut Row) -> Result<(), Refusal> {
        let index = (row.number - 1) as u32;
        self.open.retain(|(range, _)| range.end.0 >= index);
        while let Some(range) = self.coming.pop_front_if(|range| range.start.0 <= index) {
            let first = row.cells.get(range.start.1 as usize).filter(|_| range.start.0 == index);
            self.open.extend(first.map(|cell| (range, cell.clone())));
        }
        let (is_alone, mut covered) = (row.filled().count() == 1, 0);
        for (range, cell) in &self.open {
            let (first, last) = (range.start.1 as usize, range.end.1 as usize);
            let others = first + 1..self.is_named.len().min(last + 1);
            covered += others.len() + 1;
            if covered > MAX_COLUMNS {
                return Err(damaged("its merged cells overlap"));
            }
            let named = || (0..self.is_named.len()).filter(|column| self.is_named[*column]);
            row.is_caption |= is_alone
                && range.start.0 == index
                && cell.0 == Kind::Text
                && named().all(|column| (first..=last).contains(&column))
                && named().count() > 1;
            for column in others.filter(|column| self.is_named[*column]).chain([first]) {
                if row.size_bytes <= self.limit_bytes {
                    row.set(column, cell.clone());
                }
            }
        }
        Ok(())
    }
}
