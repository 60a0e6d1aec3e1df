//! The four formats behind one face.

use std::collections::HashMap;
use std::io::{self, Read, Write};

use calamine::{
    Data, DataRef, Dimensions, Ods, OdsError, Range, Reader as _, SheetType, Xls, XlsError,
    XlsOptions, Xlsb, Xlsx,
};
use weir_dataset::{Format, Limits};
use zip::ZipArchive;

use super::look::{Look, Looks};
use super::{damaged, ods, xls, xlsb, xlsx};
use crate::Refusal;
use crate::compression::Allowance;
use crate::input::{Cursor, Pages};

/// How much text a workbook that is read whole may have for each cell of `limits.cells`.
const BYTES_PER_CELL: u64 = 32;

/// A row and a column, from 0.
pub(super) type Position = (u32, u32);

pub(super) enum Book {
    Xlsx(Box<Xlsx<Cursor>>, xlsx::Traits),
    Xlsb(Box<Xlsb<Cursor>>, ZipArchive<Cursor>),
    /// With the looks of each sheet, in order.
    Xls(Box<Xls<Cursor>>, Vec<Looks>),
    Ods(Box<Ods<Cursor>>, HashMap<String, ods::Sheet>),
}

impl Book {
    pub(super) fn open(pages: &Pages, limits: &Limits) -> Result<Self, Refusal> {
        let mut head = [0; 2];
        pages.cursor(0).read_exact(&mut head).map_err(damaged)?;
        if head != *b"PK" {
            return Self::open_xls(pages, limits);
        }
        let mut archive = ZipArchive::new(pages.cursor(0)).map_err(damaged)?;
        let has = |name| archive.index_for_name(name).is_some();
        let (is_ods, is_xlsb) = (has(ods::CONTENT) && has("mimetype"), has(xlsb::WORKBOOK));
        if !is_ods && !has("_rels/.rels") {
            return Err(Refusal::unsupported("a zip archive, but no workbook"));
        }
        let mut traits = xlsx::Traits::default();
        verify(&mut archive, pages.size(), limits.decompression_ratio, &mut traits)?;
        Ok(if is_ods {
            let sheets = ods::survey(&mut archive, limits)?;
            let book = Ods::new(pages.cursor(0)).map_err(|error| match error {
                OdsError::InvalidMime(_) => Refusal::unsupported("a document, but no workbook"),
                other => damaged(other),
            })?;
            Self::Ods(Box::new(book), sheets)
        } else if is_xlsb {
            Self::Xlsb(Box::new(Xlsb::new(pages.cursor(0)).map_err(damaged)?), archive)
        } else {
            Self::Xlsx(Box::new(Xlsx::new(pages.cursor(0)).map_err(damaged)?), traits)
        })
    }

    fn open_xls(pages: &Pages, limits: &Limits) -> Result<Self, Refusal> {
        let looks = xls::survey(pages, limits)?;
        let mut options = XlsOptions::default();
        options.max_cells = limits.cells.try_into().unwrap_or(usize::MAX);
        match Xls::new_with_options(pages.cursor(0), options) {
            Ok(book) => Ok(Self::Xls(Box::new(book), looks)),
            Err(XlsError::CellLimitExceeded { .. }) => Err(too_large(limits)),
            Err(error) => Err(damaged(error)),
        }
    }

    pub(super) fn format(&self) -> Format {
        match self {
            Self::Xlsx(..) => Format::Xlsx,
            Self::Xlsb(..) => Format::Xlsb,
            Self::Xls(..) => Format::Xls,
            Self::Ods(..) => Format::Ods,
        }
    }

    /// The sheets that have cells, and not charts or macros.
    pub(super) fn sheets(&self) -> Vec<calamine::Sheet> {
        let sheets = match self {
            Self::Xlsx(book, _) => book.sheets_metadata(),
            Self::Xlsb(book, _) => book.sheets_metadata(),
            Self::Xls(book, _) => book.sheets_metadata(),
            Self::Ods(book, _) => book.sheets_metadata(),
        };
        sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect()
    }

    /// The merged cells of a sheet, from the top down.
    pub(super) fn merges(&mut self, name: &str) -> Result<Vec<Dimensions>, Refusal> {
        let mut merges = match self {
            Self::Xlsx(_, traits) if !traits.has_merges => Vec::new(),
            Self::Xlsx(book, _) => book.merge_cells_by_sheet_name(name).map_err(damaged)?,
            Self::Xlsb(book, _) => book.merge_cells_by_sheet_name(name).map_err(damaged)?,
            Self::Xls(book, _) => book.merge_cells_by_sheet_name(name).map_err(damaged)?,
            Self::Ods(_, sheets) => sheets.get(name).map_or_else(Vec::new, |it| it.merges.clone()),
        };
        merges.retain(|Dimensions { start, end }| start.0 <= end.0 && start.1 <= end.1);
        merges.sort_by_key(|merge| merge.start);
        Ok(merges)
    }

    /// What a sheet's values leave unsaid. This may read the whole sheet, and can be asked once.
    pub(super) fn looks(&mut self, name: &str) -> Result<Looks, Refusal> {
        match self {
            Self::Xlsx(book, traits) => xlsx::formulas_without_results(book, traits, name),
            Self::Xlsb(_, archive) => xlsb::looks(archive, name),
            Self::Xls(book, looks) => {
                let index = book.sheets_metadata().iter().position(|sheet| sheet.name == name);
                Ok(index.and_then(|it| looks.get_mut(it)).map(std::mem::take).unwrap_or_default())
            }
            Self::Ods(_, sheets) => Ok(sheets.remove(name).unwrap_or_default().looks),
        }
    }

    /// Hands a sheet's cells to `take`, row by row, for as long as it returns true.
    pub(super) fn cells(
        &mut self,
        name: &str,
        looks: &Looks,
        mut take: impl FnMut(Position, &DataRef, Option<&Look>) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        let range: Range<Data> = match self {
            Self::Xlsx(book, _) => {
                let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
                let codes = cells.styles().iter().map(|style| style.number_format.as_ref());
                let styles: Vec<_> = codes.map(|code| Look::of(&code?.format_code)).collect();
                while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
                    let at = cell.get_position();
                    let look = looks.at(at).or_else(|| styles.get(style)?.as_ref());
                    if !take(at, cell.get_value(), look)? {
                        break;
                    }
                }
                return Ok(());
            }
            Self::Xlsb(book, _) => {
                let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
                while let Some(cell) = cells.next_cell().map_err(damaged)?
                    && take(cell.get_position(), cell.get_value(), looks.at(cell.get_position()))?
                {
                }
                return Ok(());
            }
            Self::Xls(book, _) => book.worksheet_range(name).map_err(damaged)?,
            Self::Ods(book, _) => book.worksheet_range(name).map_err(damaged)?,
        };
        // From the first column, and past the last value, since a formula may have none.
        let (end, last) = (range.end().unwrap_or_default(), looks.last());
        for row in 0..=end.0.max(last.0) {
            for at in (0..=end.1.max(last.1)).map(|column| (row, column)) {
                if !take(at, &range.get_value(at).map_or(DataRef::Empty, borrow), looks.at(at))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn borrow(value: &Data) -> DataRef<'_> {
    match value {
        Data::Empty => DataRef::Empty,
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(value) => DataRef::Bool(*value),
        Data::DateTime(moment) => DataRef::DateTime(*moment),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
    }
}

/// Inflates every part once. calamine neither limits what it inflates nor reads a part to its end,
/// where the checksum is compared, and the sizes that an archive states may be false.
fn verify(
    archive: &mut ZipArchive<Cursor>,
    size_bytes: u64,
    ratio: u64,
    out: &mut impl Write,
) -> Result<(), Refusal> {
    let (allowance, mut expanded_bytes) = (Allowance::new(size_bytes, ratio), 0);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let room = allowance.bytes - expanded_bytes;
        expanded_bytes += io::copy(&mut part.take(room.saturating_add(1)), out).map_err(damaged)?;
        allowance.check(expanded_bytes)?;
    }
    Ok(())
}

/// Refuses an xls or ods workbook that would take too much memory, as calamine reads those whole.
pub(super) fn check_size(cells: u64, text_bytes: u64, limits: &Limits) -> Result<(), Refusal> {
    let fits = cells <= limits.cells && text_bytes <= limits.cells.saturating_mul(BYTES_PER_CELL);
    if fits { Ok(()) } else { Err(too_large(limits)) }
}

fn too_large(limits: &Limits) -> Refusal {
    let message = format!(
        "the workbook has more than {} cells, or more than {} bytes in them, and this format is \
         read whole; save it as xlsx, or raise `limits.cells`",
        limits.cells,
        limits.cells.saturating_mul(BYTES_PER_CELL)
    );
    Refusal::new("cells", message)
}

pub(super) fn has_password() -> Refusal {
    Refusal::new("unsupported_format", "the workbook has a password; save it without one")
}
