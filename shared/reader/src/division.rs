//! How a file was divided into rows.
//!
//! A row is named by its place, so whoever reads a file again must know whether that has moved.

use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use weir_dataset::Definition;
use weir_value::Evidence;

use crate::block::Block;
use crate::detected::Rescued;
use crate::input::Pages;
use crate::records::Blocks;
use crate::request::Request;
use crate::{Detected, Input, ReadError};

/// A file's rows, by where they begin. It is stored, so its hash must never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Division {
    /// How many there are.
    pub rows: u64,
    /// A hash of the line that each begins on.
    pub lines: String,
}

/// Gathers a [`Division`] from rows that come in order.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    rows: u64,
    last: (u64, u64),
    hasher: blake3::Hasher,
}

impl Lines {
    /// Takes in that `row` begins on `line`.
    #[inline]
    pub fn add(&mut self, row: u64, line: u64) {
        // Most rows are one line each, and those need no hashing.
        if (row, line) != (self.last.0 + 1, self.last.1 + 1) {
            self.hasher.update(&row.to_le_bytes()).update(&line.to_le_bytes());
        }
        (self.rows, self.last) = (self.rows + 1, (row, line));
    }

    pub(crate) fn add_all(&mut self, block: &Block) {
        block.records.iter().for_each(|record| self.add(record.row, record.line));
    }

    /// That of the rows so far.
    pub fn division(&self) -> Division {
        Division { rows: self.rows, lines: self.hasher.finalize().to_hex()[..16].to_owned() }
    }
}

/// What [`divide`] found.
#[derive(Clone, Debug)]
pub struct Divided {
    /// How the file was split. It says nothing of values.
    pub detected: Detected,
    /// All its rows.
    pub all: Division,
    /// Those that were named.
    pub named: Division,
    /// Whether one of those begins on the same line as another row, so that its line does
    /// not tell it.
    pub shares_a_line: bool,
}

impl Divided {
    /// Whether the rows that were named are the same ones in `other`, a reading of the same file.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let are_told_by_lines = !self.shares_a_line && !other.shares_a_line;
        self.detected.is_of_same_table(&other.detected)
            && self.named == other.named
            && (are_told_by_lines || self.all == other.all)
    }
}

/// Splits a whole file, and tells where its rows and the `named` ones begin. Nothing is typed.
pub fn divide(
    input: Arc<dyn Input>,
    definition: &Definition,
    named: &RoaringTreemap,
) -> Result<Divided, ReadError> {
    let request = Request::of(definition, input.origin());
    let mut blocks = Blocks::open(Pages::new(input), Arc::new(request))?;
    let (mut all, mut some, mut shares_a_line) = (Lines::default(), Lines::default(), false);
    let mut last = None;
    for block in &mut blocks {
        let block = block?;
        all.add_all(&block);
        for record in &block.records {
            let is_named = named.contains(record.row);
            if is_named {
                some.add(record.row, record.line);
            }
            let before = last.replace((record.line, is_named));
            shares_a_line |= before
                .is_some_and(|(line, was_named)| line == record.line && (is_named || was_named));
        }
    }
    let detected = Detected::new(&blocks, Evidence::default(), &Rescued::default());
    Ok(Divided { detected, all: all.division(), named: some.division(), shares_a_line })
}

impl Detected {
    /// Whether `other` is of the same part of the file, such as the same sheet.
    pub fn is_of_same_table(&self, other: &Self) -> bool {
        (&self.sheet, &self.sheets, &self.rows) == (&other.sheet, &other.sheets, &other.rows)
            && (self.members, &self.skipped) == (other.members, &other.skipped)
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::Reader;

    fn definition(source: &str) -> Arc<Definition> {
        let text = format!("name: t\ncolumns: [{{name: a, type: string}}]\nsource: {{{source}}}");
        Definition::parse(&text).unwrap().into()
    }

    fn divided(file: &'static str, source: &str, named: u64) -> Divided {
        divide(Arc::new(Bytes::from(file)), &definition(source), &[named].into()).unwrap()
    }

    #[test]
    fn a_full_read_gives_the_division_that_is_stored() {
        let file = "a\nx\n\"y\ny\"\nz\n";
        let mut reader = Reader::open(Arc::new(Bytes::from(file)), definition("")).unwrap();
        assert_eq!(reader.by_ref().count(), 1);
        let starts: Vec<u8> = [1_u64, 2, 3, 5].into_iter().flat_map(u64::to_le_bytes).collect();
        let stored = Division { rows: 3, lines: blake3::hash(&starts).to_hex()[..16].to_owned() };
        assert_eq!([reader.division(), divided(file, "", 1).all], [stored.clone(), stored]);
    }

    #[test]
    fn readings_agree_on_the_rows_before_the_first_that_moves() {
        let file = "a\nx\n\"y\ny\"\nz\n";
        let agree = |row| divided(file, "", row).agrees_with(&divided(file, "quote: none", row));
        assert_eq!([1, 3, 4].map(agree), [true, false, false]);
    }

    #[test]
    fn rows_of_another_array_are_other_rows() {
        let file = r#"{"one": [{"a": "x"}], "two": [{"a": "y"}]}"#;
        let [one, two] = ["rows: one", "rows: two"].map(|source| divided(file, source, 1));
        assert!(one.all == two.all && !one.agrees_with(&two));
    }

    #[test]
    fn a_line_does_not_tell_a_row_that_shares_it() {
        let file = r#"[{"a": "x"}, {"a": "y"}]"#;
        let as_one_line = divided(file, "format: csv, header: false, quote: none", 1);
        assert_eq!(as_one_line.named, divided(file, "", 1).named);
        assert!(!as_one_line.agrees_with(&divided(file, "", 1)));
    }
}
