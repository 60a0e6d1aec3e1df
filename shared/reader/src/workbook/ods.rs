//! What calamine does not say of an OpenDocument spreadsheet.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use calamine::Dimensions;
use quick_xml::events::{BytesStart, Event};
use weir_dataset::Limits;
use zip::ZipArchive;

use super::book::{Position, check_size, has_password};
use super::damaged;
use super::look::{Look, Looks};
use crate::Refusal;
use crate::input::Cursor;

pub(super) const CONTENT: &str = "content.xml";
const MANIFEST: &str = "META-INF/manifest.xml";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// calamine drops what lies past this row or column without a word.
const BOUNDS: Position = (1 << 20, 1 << 14);

#[derive(Default)]
pub(super) struct Sheet {
    pub(super) merges: Vec<Dimensions>,
    pub(super) looks: Looks,
}

/// The sheets by name. Refuses a workbook that is too large to read whole.
pub(super) fn survey(
    archive: &mut ZipArchive<Cursor>,
    limits: &Limits,
) -> Result<HashMap<String, Sheet>, Refusal> {
    let mut manifest = String::new();
    let part = archive.by_name(MANIFEST).map_err(damaged)?;
    part.take(MAX_MANIFEST_BYTES).read_to_string(&mut manifest).map_err(damaged)?;
    if manifest.contains("encryption-data") {
        return Err(has_password());
    }

    let content = BufReader::new(archive.by_name(CONTENT).map_err(damaged)?);
    let (mut content, mut buffer) = (quick_xml::Reader::from_reader(content), Vec::new());
    content.config_mut().expand_empty_elements = true;
    let mut survey = Survey::default();
    loop {
        buffer.clear();
        match content.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) => survey.start(&tag),
            Event::Text(text) => survey.cell.shown.push_str(&text.xml10_content()),
            Event::End(tag) => survey.end(tag.name().as_ref(), limits)?,
            Event::Eof => return Ok(survey.sheets),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Survey {
    sheets: HashMap<String, Sheet>,
    name: String,
    sheet: Sheet,
    at: Position,
    /// How many rows the current one stands for.
    rows: u32,
    cell: Cell,
    /// How far the values of this sheet reach, and how many cells the earlier sheets have.
    size: Position,
    cells: u64,
    text_bytes: u64,
}

#[derive(Default)]
struct Cell {
    /// How many columns it stands for.
    columns: u32,
    is_used: bool,
    number: Option<String>,
    look: Option<Look>,
    shown: String,
    /// Of its text that is not in `shown`.
    other_bytes: u64,
}

impl Survey {
    fn start(&mut self, tag: &BytesStart) {
        let count = |name| attribute(tag, name).and_then(|it| it.parse().ok()).unwrap_or(1_u32);
        match tag.name().as_ref() {
            "table:table" => self.name = attribute(tag, "table:name").unwrap_or_default(),
            "table:table-row" => self.rows = count("table:number-rows-repeated"),
            "table:table-cell" | "table:covered-table-cell" => {
                let (kind, formula) =
                    (attribute(tag, "office:value-type"), attribute(tag, "table:formula"));
                let string = attribute(tag, "office:string-value");
                self.cell = Cell {
                    columns: count("table:number-columns-repeated"),
                    is_used: kind.is_some() || formula.is_some(),
                    number: attribute(tag, "office:value"),
                    look: match attribute(tag, "office:currency").and_then(|it| it.parse().ok()) {
                        _ if kind.is_none() && formula.is_some() => Some(Look::NoResult),
                        currency => currency.map(Look::Amount),
                    },
                    shown: String::new(),
                    other_bytes: formula.iter().chain(&string).map(|it| it.len() as u64).sum(),
                };
                let more = |name| count(name).saturating_sub(1);
                let (row, column) = self.at;
                let end = (
                    row.saturating_add(more("table:number-rows-spanned")),
                    column.saturating_add(more("table:number-columns-spanned")),
                );
                if end != self.at && self.cell.is_used {
                    self.sheet.merges.push(Dimensions::new(self.at, end));
                }
            }
            // A formula whose result is the empty string has no type either, but it
            // has a paragraph.
            "text:p" => _ = self.cell.look.take_if(|look| *look == Look::NoResult),
            "text:s" => self.cell.other_bytes += u64::from(count("text:c")),
            _ => {}
        }
    }

    fn end(&mut self, name: &str, limits: &Limits) -> Result<(), Refusal> {
        match name {
            "table:table" => {
                self.cells += area(std::mem::take(&mut self.size));
                self.at = (0, 0);
                self.sheets.insert(std::mem::take(&mut self.name), std::mem::take(&mut self.sheet));
            }
            "table:table-row" => self.at = (self.at.0.saturating_add(self.rows), 0),
            "table:table-cell" | "table:covered-table-cell" => self.end_cell(limits)?,
            // A comment is not what the cell shows.
            "office:annotation" => self.cell.shown.clear(),
            _ => {}
        }
        Ok(())
    }

    fn end_cell(&mut self, limits: &Limits) -> Result<(), Refusal> {
        let (cell, (row, column)) = (std::mem::take(&mut self.cell), self.at);
        let end = (row.saturating_add(self.rows), column.saturating_add(cell.columns));
        self.at.1 = end.1;
        if !cell.is_used && cell.number.is_none() {
            return Ok(());
        }
        self.size = (self.size.0.max(end.0), self.size.1.max(end.1));
        let bytes =
            cell.other_bytes + if cell.number.is_some() { 0 } else { cell.shown.len() as u64 };
        let copies = area((self.rows, cell.columns));
        self.text_bytes = self.text_bytes.saturating_add(bytes.saturating_mul(copies));
        check_size(self.cells.saturating_add(area(self.size)), self.text_bytes, limits)?;
        if end.0 > BOUNDS.0 || end.1 > BOUNDS.1 {
            let (rows, columns) = BOUNDS;
            let message =
                format!("a sheet has more than {rows} rows or {columns} columns; send CSV");
            return Err(Refusal::new("cells", message));
        }
        let look = cell.look.or_else(|| Look::shown_as(cell.shown.trim(), &cell.number?));
        if let Some(look) = look {
            (column..end.1)
                .for_each(|column| self.sheet.looks.add((row, column), self.rows, &look));
        }
        Ok(())
    }
}

fn area((rows, columns): Position) -> u64 {
    u64::from(rows) * u64::from(columns)
}

pub(super) fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let value = tag.try_get_attribute(name).ok()??;
    Some(value.normalized_value(quick_xml::XmlVersion::Implicit1_0).ok()?.into_owned())
}
