//! Typed values as the text by which they are compared across columns.

use arrow::{
    array::{Array, AsArray},
    datatypes::DataType,
    error::ArrowError,
    util::display::{ArrayFormatter, FormatOptions},
};

/// Shows `visit` each value that is not null, with its place. Equal numbers have the same text.
pub fn each_text(values: &dyn Array, mut visit: impl FnMut(usize, &str)) -> Result<(), ArrowError> {
    if let Some(strings) = values.as_string_opt::<i32>() {
        strings.iter().enumerate().for_each(|(row, text)| _ = text.map(|text| visit(row, text)));
        return Ok(());
    }
    let has_fraction = matches!(values.data_type(), DataType::Decimal128(_, 1..));
    let texts = ArrayFormatter::try_new(values, &FormatOptions::new())?;
    let mut text = String::new();
    for row in (0..values.len()).filter(|row| values.is_valid(*row)) {
        text.clear();
        texts.value(row).write(&mut text)?;
        visit(
            row,
            if has_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { &text },
        );
    }
    Ok(())
}
