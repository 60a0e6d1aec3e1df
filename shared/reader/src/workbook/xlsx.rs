//! What calamine does not say of an xlsx workbook.

use std::io::{self, Write};

use calamine::{DataRef, Xlsx};
use memchr::memmem;

use super::damaged;
use super::look::{Look, Looks};
use crate::Refusal;
use crate::input::Cursor;

/// Longer than any text that [`Traits`] looks for.
const OVERLAP_BYTES: usize = 32;

/// What a workbook has anywhere, seen as its parts are written here.
/// Each costs a pass over a sheet.
#[derive(Default)]
pub(super) struct Traits {
    pub(super) has_merges: bool,
    has_formulas: bool,
    /// Whether its writer left the formulas for a spreadsheet program to work out.
    is_uncalculated: bool,
    window: Vec<u8>,
}

impl Write for Traits {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let window = &mut self.window;
        window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
        window.extend_from_slice(bytes);
        let has =
            |texts: &[&str]| texts.iter().any(|it| memmem::find(window, it.as_bytes()).is_some());
        self.has_merges = self.has_merges || has(&["mergeCell "]);
        self.has_formulas = self.has_formulas || has(&["</f>", ":f>"]);
        self.is_uncalculated = self.is_uncalculated
            || has(&[r#" fullCalcOnLoad="1""#, r#" fullCalcOnLoad="true""#, r#" calcOnSave="0""#]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Libraries store nothing for a formula's result, or, as XlsxWriter does, a 0.
pub(super) fn formulas_without_results(
    book: &mut Xlsx<Cursor>,
    traits: &Traits,
    sheet: &str,
) -> Result<Looks, Refusal> {
    let mut looks = Looks::default();
    if !traits.has_formulas {
        return Ok(looks);
    }
    let mut cells = book.worksheet_cells_reader(sheet).map_err(damaged)?;
    while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
        let has_none = match cell.value {
            DataRef::Empty => true,
            DataRef::Float(number) => traits.is_uncalculated && number == 0.0,
            DataRef::DateTime(moment) => traits.is_uncalculated && moment.as_f64() == 0.0,
            _ => false,
        };
        if has_none && cell.formula.is_some() {
            looks.add(cell.pos, 1, &Look::NoResult);
        }
    }
    Ok(looks)
}
