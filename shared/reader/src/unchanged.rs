//! The columns that a change leaves as they were: `write.keep_missing` and `write.keep_when`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringBuilder};
use arrow::datatypes::{DataType, Field};
use weir_dataset::Definition;

use crate::Reason;
use crate::block::{Block, Cell, Kind};
use crate::request::{identifying, needed_to_delete};

/// The places of such columns, by row.
#[derive(Debug, Default)]
pub(crate) struct Unchanged(pub(crate) BTreeMap<usize, Vec<usize>>);

impl Unchanged {
    /// Finds them in `block`, which then has no value there.
    pub(crate) fn take(block: &mut Block, definition: &Definition) -> Self {
        let (write, mut found) = (&definition.write, Self::default());
        let always = always_given(definition);
        for (place, column) in definition.columns.iter().enumerate() {
            if !column.in_file() || always.contains(column.name.as_str()) {
                continue;
            }
            let may_lack = write.keep_missing && !block.has_heading_for(place);
            for row in 0..block.records.len() {
                let cell = block.columns[place][row];
                let is_missing = cell.kind == Kind::Missing;
                let text = if is_missing { Some("".into()) } else { block.text(cell) };
                let is_placeholder =
                    text.is_some_and(|text| write.keep_when.iter().any(|it| *it == text));
                if is_placeholder || may_lack && is_missing && cell.length() == 0 {
                    block.columns[place][row] = Cell::MISSING;
                    found.0.entry(row).or_default().push(place);
                }
            }
        }
        found
    }

    /// Adds the columns that are computed from these alone. Gives each row in which one is computed
    /// from these and from others, and so cannot be known.
    pub(crate) fn spread(&mut self, definition: &Definition) -> Vec<(usize, Reason)> {
        let mut faults = Vec::new();
        for (place, column) in definition.columns.iter().enumerate() {
            let Some(expr) = &column.expr else { continue };
            let inputs = expr.columns().iter().filter(|name| !definition.key.contains(name));
            let inputs = Vec::from_iter(inputs.map(|name| definition.column_for(name)));
            for (row, unchanged) in &mut self.0 {
                let is_kept =
                    |input: &&Option<usize>| input.is_some_and(|it| unchanged.contains(&it));
                let kept = inputs.iter().filter(is_kept).count();
                if kept > 0 && kept < inputs.len() {
                    let message = format!(
                        "`{expr}` reads a column that this change leaves out; send all of its \
                         columns, or compute it in a gold dataset"
                    );
                    faults.push((*row, Reason::of_column("expr", &column.name, message)));
                } else if kept > 0 && !unchanged.contains(&place) {
                    unchanged.push(place);
                }
            }
        }
        faults
    }

    /// The column `_unchanged`, for this many `rows`.
    pub(crate) fn names(&self, definition: &Definition, rows: usize) -> ArrayRef {
        let item = Field::new("element", DataType::Utf8, true);
        let mut names = ListBuilder::new(StringBuilder::new()).with_field(item);
        let name = |place: &usize| Some(&definition.columns[*place].name);
        names.extend((0..rows).map(|row| Some(self.0.get(&row)?.iter().map(name))));
        Arc::new(names.finish())
    }
}

/// The columns that say which row a change is to, when, and whether it deletes that.
pub(crate) fn always_given(definition: &Definition) -> HashSet<&str> {
    &identifying(definition) | &needed_to_delete(definition)
}
