//! Notes which of the things that a dataset expects a delivery brings.

use arrow::{array::RecordBatch, buffer::BooleanBuffer};
use weir_commit::Came;
use weir_dataset::{Definition, Expectation};
use weir_reader::each_text;
use weir_store::{Error, Result};

fn note(came: &mut Came, expectation: &Expectation, subject: &str, value: &str) {
    let values = match came.get_mut(subject) {
        Some(values) => values,
        None => came.entry(subject.to_owned()).or_default(),
    };
    if !values.contains(value)
        && values.len() < Expectation::MOST_VALUES
        && expectation.watches(value)
    {
        values.insert(value.to_owned());
    }
}

/// Adds to `came` what the file `source` brings by its name, even if it has no rows.
pub(crate) fn note_file(came: &mut Came, definition: &Definition, source: &str) {
    for expectation in definition.expect.iter().filter(|it| it.column.is_none()) {
        let mut folders = source.rsplit_once('/').into_iter().flat_map(|(it, _)| it.split('/'));
        if let Some(value) = expectation.folder.map_or(Some(""), |level| folders.nth(level - 1)) {
            note(came, expectation, &expectation.subject(), value);
        }
    }
}

/// Adds to `came` the values of those of `rows` that are accepted.
pub(crate) fn note_rows(
    came: &mut Came,
    definition: &Definition,
    rows: &RecordBatch,
    is_accepted: &BooleanBuffer,
) -> Result<()> {
    for expectation in &definition.expect {
        let Some(column) = &expectation.column else { continue };
        each_text(&rows[column.as_str()], |row, value| {
            if is_accepted.value(row) {
                note(came, expectation, column, value);
            }
        })
        .map_err(Error::internal)?;
    }
    Ok(())
}
