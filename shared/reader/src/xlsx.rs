//! One sheet of an Excel workbook.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use calamine::{DataRef, ExcelDateTime, Reader as _, SheetType, SheetVisible, Xlsx};
use weir_dataset::Format;

use crate::block::{Block, Cell, Kind};
use crate::compression::Allowance;
use crate::detected::Found;
use crate::header::{self, Repeats, SAMPLE_ROWS};
use crate::input::Pages;
use crate::records::{Opened, Records, guarded};
use crate::request::{Heading, Request};
use crate::{Reason, Refusal};

/// How many rows the decoder may be ahead.
const ROWS_AHEAD: usize = 64;
/// The day after 9999-12-31, as Excel counts.
const LAST_SERIAL: f64 = 2_958_466.0;

/// Stands for a formula whose result was not saved.
pub(crate) const NO_RESULT: &str = "#NO_RESULT";

/// A row that is not blank, up to its last value.
#[derive(Default)]
struct SheetRow {
    number: u64,
    cells: Vec<(Kind, String)>,
    size_bytes: usize,
}

enum Message {
    Sheet { name: String, others: Vec<String> },
    Row(SheetRow),
    Refused(Refusal),
}

pub(crate) fn open(request: &Arc<Request>, pages: &Pages) -> Result<Opened, Refusal> {
    verify(pages, request.limits.decompression_ratio)?;
    // calamine's streaming reader borrows its workbook, so the two cannot be kept in one struct.
    // They live on a thread's stack instead, which ends when the receiver is dropped.
    let (sender, receiver) = sync_channel(ROWS_AHEAD);
    let (pages, shared) = (pages.clone(), Arc::clone(request));
    std::thread::spawn(move || {
        if let Err(refusal) = guarded(|| decode(&shared, &pages, &sender)) {
            // If nobody listens any more, there is nobody to tell.
            sender.send(Message::Refused(refusal)).ok();
        }
    });
    let mut sheet = Sheet {
        request: Arc::clone(request),
        receiver,
        name: None,
        others: Vec::new(),
        ahead: VecDeque::new(),
        headings: Vec::new(),
        repeats: Repeats::new(&[], &[]),
    };
    let found = sheet.find_header()?;
    Ok(Opened { headings: sheet.headings.clone().into(), records: Box::new(sheet), found })
}

/// Inflates every part once. calamine neither limits what it inflates nor reads a part to its end,
/// where the checksum is compared, and the sizes that an archive states may be false.
fn verify(pages: &Pages, ratio: u64) -> Result<(), Refusal> {
    let mut archive = zip::ZipArchive::new(pages.cursor(0)).map_err(damaged)?;
    let (mut expanded_bytes, mut is_workbook) = (0, false);
    let allowance = Allowance::new(pages.size(), ratio);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        is_workbook |= part.name_raw().ends_with(b".rels");
        let room = allowance.bytes - expanded_bytes;
        let copied = io::copy(&mut part.take(room.saturating_add(1)), &mut io::sink());
        expanded_bytes += copied.map_err(damaged)?;
        allowance.check(expanded_bytes)?;
    }
    if is_workbook { Ok(()) } else { Err(Refusal::unsupported("a zip archive, but no workbook")) }
}

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Refusal::damaged("workbook", cause)
}

fn decode(request: &Request, pages: &Pages, sender: &SyncSender<Message>) -> Result<(), Refusal> {
    let send = |message| sender.send(message).map_err(damaged);
    let mut workbook = Xlsx::new(pages.cursor(0)).map_err(damaged)?;
    let name = choose(workbook.sheets_metadata(), request.source.sheet.as_deref())?;
    let others = workbook.sheets_metadata().iter().filter(|sheet| {
        sheet.typ == SheetType::WorkSheet
            && sheet.visible == SheetVisible::Visible
            && sheet.name != name
    });
    let others = others.map(|sheet| sheet.name.clone()).collect();
    let mut cells = workbook.worksheet_cells_reader(&name).map_err(damaged)?;
    send(Message::Sheet { name, others })?;
    let mut row = SheetRow::default();
    loop {
        let cell = cells.next_cell_with_formula_metadata().map_err(damaged)?;
        let position = cell.as_ref().map(|cell| cell.pos);
        let number = position.map_or(u64::MAX, |(row, _)| u64::from(row) + 1);
        if number != row.number {
            if number < row.number {
                return Err(damaged("its rows are out of order"));
            }
            let done = std::mem::replace(&mut row, SheetRow { number, ..SheetRow::default() });
            if done.cells.iter().any(|(_, text)| !text.trim().is_empty()) {
                send(Message::Row(done))?;
            }
        }
        let (Some(cell), Some((_, column))) = (cell, position) else { return Ok(()) };
        let (kind, text) = match cell.value {
            // Libraries write formulas without their results, and that must not pass for no value.
            DataRef::Empty if cell.formula.is_some() => (Kind::SheetError, NO_RESULT.to_owned()),
            value => render(&value),
        };
        if text.is_empty() || row.size_bytes > request.limits.record_size_bytes {
            continue;
        }
        let column = column as usize;
        request.check_width(column + 1)?;
        if row.cells.len() <= column {
            row.cells.resize(column + 1, (Kind::Missing, String::new()));
        }
        row.size_bytes += text.len();
        row.cells[column] = (kind, text);
    }
}

/// The named sheet, or else the first that a person who opens the workbook would see.
fn choose(sheets: &[calamine::Sheet], wanted: Option<&str>) -> Result<String, Refusal> {
    let sheets = sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let chosen = sheets.clone().find(|sheet| match wanted {
        Some(name) => sheet.name.trim().to_lowercase() == name.trim().to_lowercase(),
        None => sheet.visible == SheetVisible::Visible,
    });
    chosen.map(|sheet| sheet.name.clone()).ok_or_else(|| {
        let what = wanted.map_or_else(|| "visible sheet".into(), |name| format!("sheet {name:?}"));
        let names: Vec<_> = sheets.take(20).map(|sheet| &sheet.name).collect();
        let message = format!("the workbook has no {what}; set `source.sheet` to one of {names:?}");
        Refusal::new("no_sheet", message)
    })
}

fn render(value: &DataRef) -> (Kind, String) {
    match value {
        DataRef::Empty => (Kind::Missing, String::new()),
        DataRef::Int(number) => (Kind::Number, number.to_string()),
        DataRef::Float(number) => (Kind::SheetNumber, number.to_string()),
        DataRef::String(text) | DataRef::DurationIso(text) => (Kind::Text, text.clone()),
        DataRef::SharedString(text) => (Kind::Text, (*text).to_owned()),
        DataRef::Bool(value) => (Kind::Bool, value.to_string()),
        DataRef::DateTime(moment) => render_moment(moment),
        DataRef::DateTimeIso(text) => (Kind::Moment, text.clone()),
        DataRef::Error(error) => (Kind::SheetError, error.to_string()),
    }
}

fn render_moment(moment: &ExcelDateTime) -> (Kind, String) {
    let serial = moment.as_f64();
    let clock = |hour: u64, minute: u64, second: u64, milli: u64| match milli {
        0 => format!("{hour:02}:{minute:02}:{second:02}"),
        _ => format!("{hour:02}:{minute:02}:{second:02}.{milli:03}"),
    };
    // calamine clamps these to the nearest date that Excel has.
    if !(0.0..LAST_SERIAL).contains(&serial) {
        return (Kind::SheetNumber, serial.to_string());
    }
    if moment.is_duration() || serial < 1.0 {
        let millis = (serial * 86_400_000.0).round() as u64;
        let seconds = millis / 1000;
        return (Kind::Text, clock(seconds / 3600, seconds / 60 % 60, seconds % 60, millis % 1000));
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let time = clock(hour.into(), minute.into(), second.into(), milli.into());
    (Kind::Moment, if time == "00:00:00" { date } else { format!("{date}T{time}") })
}

struct Sheet {
    request: Arc<Request>,
    receiver: Receiver<Message>,
    name: Option<String>,
    others: Vec<String>,
    /// Rows that were read to find the header.
    ahead: VecDeque<SheetRow>,
    headings: Vec<Heading>,
    repeats: Repeats,
}

impl Sheet {
    fn receive(&mut self) -> Result<Option<SheetRow>, Refusal> {
        for message in &self.receiver {
            match message {
                Message::Sheet { name, others } => (self.name, self.others) = (Some(name), others),
                Message::Row(row) => return Ok(Some(row)),
                Message::Refused(refusal) => return Err(refusal),
            }
        }
        Ok(None)
    }

    fn find_header(&mut self) -> Result<Found, Refusal> {
        let title_rows = self.request.source.title_rows.unwrap_or(0) as u64;
        while self.ahead.len() < SAMPLE_ROWS
            && let Some(row) = self.receive()?
        {
            self.ahead.extend((row.number > title_rows).then_some(row));
        }
        let width = self.ahead.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let rows = self.ahead.iter().map(|row| {
            let cells = row.cells.iter().map(|(_, text)| Cow::Borrowed(text.as_str()));
            cells.chain(std::iter::repeat(Cow::Borrowed(""))).take(width).collect()
        });
        let rows: Vec<header::Row> = rows.collect();
        let start = header::find(&self.request, &rows);
        self.request.check(&start.headings).map_err(|mut refusal| {
            if let Some(name) = self.name.as_ref().filter(|_| refusal.code == "no_header") {
                refusal.message = format!(
                    "the sheet {name:?} has no header that names any of the dataset's columns; \
                     add `aliases`, or set `source.sheet` or `source.header: false`"
                );
            }
            refusal
        })?;
        self.headings = start.headings;
        let mut found = Found {
            sheet: self.name.clone(),
            other_sheets: self.others.clone(),
            has_header: start.has_header,
            ..Found::new(Format::Xlsx)
        };
        found.title_rows = self.ahead.get(start.index).map_or(0, |row| row.number - 1);
        if let Some(header) = rows.get(start.index).filter(|_| start.has_header) {
            self.repeats = Repeats::new(header, &[]);
            self.ahead.drain(..=start.index);
        }
        Ok(found)
    }
}

impl Records for Sheet {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        let row = match self.ahead.pop_front() {
            Some(row) => Some(row),
            None => self.receive()?,
        };
        let Some(row) = row else { return Ok(false) };
        if row.size_bytes > self.request.limits.record_size_bytes {
            let texts: Vec<_> = row.cells.iter().map(|(_, text)| text.as_str()).collect();
            block.oversized(row.number, &serde_json::Value::from(texts).to_string());
            return Ok(true);
        }
        // A sheet has no delimiters to miscount, so a value beside the table shifts nothing.
        let known = self.headings.len();
        self.headings.extend((known..row.cells.len()).map(Heading::unnamed));

        block.begin(row.number, Cell::MISSING);
        let texts = row.cells.iter().map(|(_, text)| text.as_str());
        let mut fault: Option<Reason> = self.repeats.check(row.number, texts)?;
        for ((kind, text), heading) in row.cells.iter().zip(&self.headings) {
            let cell = block.store(*kind, text);
            fault = fault.or(block.put(&heading.destination, &heading.name, cell).err());
        }
        if let Some(reason) = fault {
            block.fail(reason);
        }
        Ok(true)
    }
}
