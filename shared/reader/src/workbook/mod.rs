//! Workbooks: xlsx, xlsb, xls and ods.
//!
//! calamine gives the cells' values. What it leaves out, and a person sees, is looked up beside it
//! by the module of each format.

mod book;
mod header;
mod look;
mod ods;
mod rows;
mod sheets;
mod value;
mod xls;
mod xlsb;
mod xlsx;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use self::book::Book;
use self::rows::{Merged, Row};
use self::sheets::Table;
pub(crate) use self::value::{NO_RESULT, split_amount};
use crate::block::{Block, Cell, Kind};
use crate::detected::Found;
use crate::header::Repeats;
use crate::input::Pages;
use crate::records::{Opened, Records, guarded};
use crate::request::{Heading, Request};
use crate::{Reason, Refusal};

/// The field that holds the name of a row's sheet, for a column that asks for it.
pub(crate) const SHEET_FIELD: &str = "_sheet";

/// How many rows the decoder may be ahead.
const ROWS_AHEAD: usize = 64;

enum Message {
    Opened(Box<Found>, Vec<Heading>),
    Sheet(Box<Sheet>),
    Row(Row),
    Refused(Refusal),
}

pub(crate) fn open(request: &Arc<Request>, pages: &Pages) -> Result<Opened, Refusal> {
    // calamine's streaming readers borrow their workbook, so the two cannot be kept in one struct.
    // They live on a thread's stack instead, which ends when the receiver is dropped.
    let (sender, receiver) = sync_channel(ROWS_AHEAD);
    let (pages, shared) = (pages.clone(), Arc::clone(request));
    std::thread::spawn(move || {
        if let Err(refusal) = guarded(|| decode(&shared, &pages, &sender)) {
            // If nobody listens any more, there is nobody to tell.
            sender.send(Message::Refused(refusal)).ok();
        }
    });
    match receiver.recv().map_err(Refusal::internal)? {
        Message::Opened(found, headings) => {
            let records = Workbook { request: Arc::clone(request), receiver, sheet: None };
            Ok(Opened { records: Box::new(records), headings: headings.into(), found: *found })
        }
        Message::Refused(refusal) => Err(refusal),
        Message::Sheet(_) | Message::Row(_) => Err(Refusal::internal("rows came before a header")),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Refusal::damaged("workbook", cause)
}

fn decode(request: &Request, pages: &Pages, sender: &SyncSender<Message>) -> Result<(), Refusal> {
    let send = |message| sender.send(message).map_err(damaged);
    let mut book = Book::open(pages, &request.limits)?;
    let (tables, other_sheets) = sheets::choose(request, &mut book)?;
    let is_several = tables.len() > 1;
    // With no columns, the caller is after every field that the rows have.
    let has_field =
        request.root.part(SHEET_FIELD).is_some() || is_several && request.columns.is_empty();
    let field = has_field.then(|| request.headings(&[SHEET_FIELD]).remove(0));

    let first = &tables[0].header;
    let found = Found {
        sheets: tables.iter().map(|table| table.name.clone()).collect(),
        other_sheets,
        has_header: first.rows > 0,
        title_rows: first.title_rows,
        header_rows: first.rows,
        ..Found::new(book.format())
    };
    send(Message::Opened(Box::new(found), first.headings.iter().chain(&field).cloned().collect()))?;
    for Table { name, header, merges } in tables {
        let mut merged = Merged::new(merges, header.is_named, request.limits.record_size_bytes);
        send(Message::Sheet(Box::new(Sheet {
            name: name.as_str().into(),
            is_one_of_several: is_several,
            field: field.clone(),
            headings: header.headings,
            repeats: header.repeats,
        })))?;
        let looks = book.looks(&name)?;
        rows::read(request, &mut book, &name, &looks, |mut row| {
            if row.number > header.title_rows + header.rows {
                merged.fill(&mut row)?;
                send(Message::Row(row))?;
            }
            Ok(true)
        })?;
    }
    Ok(())
}

struct Workbook {
    request: Arc<Request>,
    receiver: Receiver<Message>,
    sheet: Option<Box<Sheet>>,
}

/// The sheet whose rows are coming.
struct Sheet {
    name: Arc<str>,
    is_one_of_several: bool,
    /// Where its name goes, if that is wanted.
    field: Option<Heading>,
    headings: Vec<Heading>,
    repeats: Repeats,
}

impl Records for Workbook {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        match (self.receiver.recv(), &mut self.sheet) {
            (Ok(Message::Row(row)), Some(sheet)) => sheet.push(&self.request, &row, block)?,
            (Ok(Message::Sheet(next)), sheet) => block.ends_table = sheet.replace(next).is_some(),
            (Ok(Message::Refused(refusal)), _) => return Err(refusal),
            (Ok(_), _) => return Err(Refusal::internal("rows came before a header")),
            (Err(_), _) => return Ok(false),
        }
        Ok(true)
    }
}

impl Sheet {
    fn push(&mut self, request: &Request, row: &Row, block: &mut Block) -> Result<(), Refusal> {
        let texts = row.cells.iter().map(|(_, text)| text.as_str());
        if row.size_bytes > request.limits.record_size_bytes {
            let texts = serde_json::Value::from(texts.collect::<Vec<_>>());
            block.oversized(row.number, &texts.to_string());
            return Ok(());
        }
        // A sheet has no delimiters to miscount, so a value beside the table shifts nothing.
        let known = self.headings.len();
        self.headings.extend((known..row.cells.len()).map(Heading::unnamed));
        if self.is_one_of_several {
            block.member.get_or_insert_with(|| Arc::clone(&self.name));
        }

        block.begin(row.number, Cell::MISSING);
        let mut fault = self.repeats.check(row.number, texts)?.or_else(|| {
            let message = "the row is one cell merged across the table, as a heading or a note is; \
                           remove it, or give it a column of its own";
            row.is_caption.then(|| Reason::of_row("merged_row", message.to_owned()))
        });
        let cells = row.cells.iter().map(|(kind, text)| (*kind, text.as_str()));
        let name = self.field.iter().map(|field| ((Kind::Text, &*self.name), field));
        for ((kind, text), heading) in cells.zip(&self.headings).chain(name) {
            let cell = block.store(kind, text);
            block.give(Some(&heading.name), cell);
            fault = fault.or(block.put(&heading.destination, &heading.name, cell).err());
        }
        if let Some(reason) = fault {
            block.fail(reason);
        }
        Ok(())
    }
}
