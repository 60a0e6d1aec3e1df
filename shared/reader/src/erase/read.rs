//! Reads a cleaned file, under any definition.

use std::{
    borrow::Cow,
    collections::HashMap,
    io::{BufRead, BufReader},
    ops::Range,
    sync::Arc,
};

use super::format::{Erased, Field, Head, Line, Syntax, Table, split};
use crate::{
    Reason, Refusal,
    block::{Block, Cell, Kind, Routes},
    input::{Cursor, Pages},
    json::Keys,
    request::{Heading, Request},
};

const BUFFER_BYTES: usize = 256 << 10;

/// The blocks of a cleaned file.
pub(crate) struct Cleaned {
    lines: BufReader<zstd::Decoder<'static, Cursor>>,
    request: Arc<Request>,
    pub(crate) head: Head,
    /// That of the last block.
    pub(crate) table: Table,
    next_table: Option<Table>,
    headings: Arc<[Heading]>,
    routes: Routes,
    /// Where the fields go of the rows that name their own.
    by_name: HashMap<String, Heading>,
    keys: Keys,
    fields: Vec<Range<usize>>,
}

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Refusal::damaged("cleaned file", cause)
}

impl Cleaned {
    pub(crate) fn open(pages: &Pages, request: &Arc<Request>) -> Result<Self, Refusal> {
        let decoder = zstd::Decoder::with_buffer(pages.cursor(0)).map_err(damaged)?;
        let mut lines = BufReader::with_capacity(BUFFER_BYTES, decoder);
        let mut first = (&mut lines).lines().map(|line| line.map_err(damaged));
        let mut next = || first.next().unwrap_or_else(|| Err(damaged("it ends early")));
        let head: Head = serde_json::from_str(&next()?).map_err(damaged)?;
        head.refusal.clone().map_or(Ok(()), Err)?;
        let Line { table, .. } = serde_json::from_str(&next()?).map_err(damaged)?;
        let (by_name, keys, fields, headings) = Default::default();
        let mut cleaned = Self {
            lines,
            request: Arc::clone(request),
            head,
            table: Table::default(),
            next_table: table,
            headings,
            routes: Routes::new(request, &[], 0),
            by_name,
            keys,
            fields,
        };
        cleaned.begin_table().map(|()| cleaned)
    }

    pub(crate) fn headings(&self) -> Arc<[Heading]> {
        Arc::clone(&self.headings)
    }

    fn begin_table(&mut self) -> Result<(), Refusal> {
        let Some(table) = self.next_table.take() else { return Ok(()) };
        let headings = self.request.headings(&table.names);
        if table.has_header && !headings.is_empty() {
            self.request.check(&headings)?;
        }
        self.routes = Routes::new(&self.request, &headings, headings.len());
        self.by_name = headings.iter().map(|it| (it.name.to_string(), it.clone())).collect();
        (self.table, self.headings) = (table, headings.into());
        Ok(())
    }

    /// The next block, whose first record is `next_row`.
    pub(crate) fn next_block(&mut self, next_row: u64) -> Result<Option<Block>, Refusal> {
        let mut text = String::new();
        loop {
            self.begin_table()?;
            let mut block = Block::new(&self.request, &self.headings, next_row);
            block.member = self.table.member.as_deref().map(Arc::from);
            while !block.is_full() && self.next_table.is_none() {
                text.clear();
                if self.lines.read_line(&mut text).map_err(damaged)? == 0 {
                    break;
                } else if text.starts_with('[') {
                    let Short(line, text) = serde_json::from_str(&text).map_err(damaged)?;
                    self.push_text(&mut block, line, &text);
                } else {
                    self.push(&mut block, serde_json::from_str(&text).map_err(damaged)?);
                }
            }
            if !block.records.is_empty() {
                return Ok(Some(block));
            } else if self.next_table.is_none() && self.head.was_accepted {
                return Ok(None);
            } else if self.next_table.is_none() {
                return self.keys.check(&self.request).map(|()| None);
            }
        }
    }

    fn push_text(&mut self, block: &mut Block, line: u64, text: &str) {
        let Syntax::Delimited(delimiter) = self.table.syntax else {
            return self.keys.push_text(&self.request, block, line, text);
        };
        split(text, delimiter, &mut self.fields);
        let (text, fields) = (block.store(Kind::Text, text), &self.fields);
        let cell = |_, field: usize| {
            fields.get(field).map_or(Cell::MISSING, |it| Cell::of_text(it.clone()).within(text))
        };
        block.push_rows(line, [text].into_iter(), cell, &self.routes);
    }

    fn push(&mut self, block: &mut Block, row: Line) {
        let Line { table, line, erased, text, names, fields, fault } = row;
        let Some(line) = line else { return self.next_table = table };
        if let Some(erased) = erased {
            block.broken(line, "", Reason::of_row("erased", "it was erased".to_owned()));
            let row = block.records.last().map_or(0, |record| record.row);
            block.erased.insert(row, erased == Erased::RowWithoutKey);
            return;
        }
        let text = text.map_or(Cell::MISSING, |text| block.store(Kind::Text, &text));
        let cells = Vec::from_iter(fields.iter().flatten().map(|field| store(block, field)));
        block.begin(line, text);
        match (self.put(block, names, cells), fault) {
            (Err(reason), _) => block.fail(reason),
            (_, fault) => block.records.last_mut().into_iter().for_each(|record| {
                record.fault = fault.clone().map(Box::new);
            }),
        }
    }

    fn put(
        &mut self,
        block: &mut Block,
        names: Vec<Cow<str>>,
        cells: Vec<Cell>,
    ) -> Result<(), Reason> {
        if matches!(self.table.syntax, Syntax::Elements | Syntax::Json) && !cells.is_empty() {
            let fields = Vec::from_iter(names.into_iter().zip(cells));
            return self.keys.put(&self.request, block, &fields, |cell| Ok(*cell));
        }
        let mut fault = None;
        for (place, cell) in cells.into_iter().enumerate() {
            let heading = match names.get(place) {
                Some(name) => &*(self.by_name.entry(name.to_string()))
                    .or_insert_with(|| self.request.headings(&[name]).remove(0)),
                None => &self.headings[place],
            };
            block.give(names.get(place).map(|_| &heading.name), cell);
            fault = fault.or(block.put(&heading.destination, &heading.name, cell).err());
        }
        fault.map_or(Ok(()), Err)
    }
}

/// A row whose text says it all.
#[derive(serde::Deserialize)]
struct Short<'a>(u64, #[serde(borrow)] Cow<'a, str>);

fn store(block: &mut Block, field: &Field) -> Cell {
    match field {
        Field::Missing => Cell::MISSING,
        Field::Text(text) => block.store(Kind::Text, text),
        Field::Typed(kind, text, parts) => {
            let cell = block.store(*kind, text);
            if block.keeps_decoded() {
                let part =
                    |(kind, start, end): &(_, _, _)| Cell::new(*kind, *start..*end).within(cell);
                block.decoded.extend(parts.iter().map(part));
            }
            cell
        }
    }
}
