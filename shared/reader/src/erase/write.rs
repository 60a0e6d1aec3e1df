//! Writes a cleaned file.

use std::{borrow::Cow, io, ops::Range, sync::Arc};

use weir_dataset::Format;

use super::{
    Finding,
    find::is_a_row,
    format::{Erased, Field, Line, Syntax, Table, split},
};
use crate::{
    Input, ReadError,
    block::{Block, Cell, Given, Kind},
    input::Pages,
    json,
    records::Blocks,
    request::{Heading, Request},
};

/// Bronze is seldom read, but an erasure waits for this.
const ZSTD_LEVEL: i32 = 1;
/// About how much is given at a time.
const PIECE_BYTES: usize = 4 << 20;

/// A cleaned file, a piece at a time.
pub struct Cleaning {
    /// `None` if nothing of the file is kept.
    blocks: Option<Blocks>,
    finding: Finding,
    table: Option<Table>,
    /// The lines that are not given yet.
    lines: String,
}

/// Some lines of a cleaned file. Any thread can compress them, while the next are written.
pub struct Piece(String);

impl Piece {
    /// Its bytes in the file.
    pub fn compressed(self) -> io::Result<Vec<u8>> {
        zstd::bulk::compress(self.0.as_bytes(), ZSTD_LEVEL)
    }
}

/// The file in which [`find`](super::find) made `finding`, without the rows of that.
pub fn clean(input: Arc<dyn Input>, finding: Finding) -> Result<Cleaning, ReadError> {
    let request = finding.reading.as_ref().map(|reading| reading.request(input.origin()));
    let blocks = request.map(|request| {
        Blocks::open(Pages::new(input), Arc::new(Request { keeps_fields: true, ..request }))
    });
    let lines = serde_json::to_string(&finding.head).map_err(io::Error::from)? + "\n";
    let mut cleaning = Cleaning { blocks: blocks.transpose()?, finding, table: None, lines };
    // A file of no rows still has its header.
    cleaning.write(None)?;
    Ok(cleaning)
}

impl Iterator for Cleaning {
    type Item = Result<Piece, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.lines.len() < PIECE_BYTES {
            let Some(block) = self.blocks.as_mut().and_then(Iterator::next) else {
                self.blocks = None;
                break;
            };
            if let Err(error) = block.and_then(|block| Ok(self.write(Some(&block))?)) {
                (self.blocks, self.lines) = Default::default();
                return Some(Err(error));
            }
        }
        (!self.lines.is_empty()).then(|| Ok(Piece(std::mem::take(&mut self.lines))))
    }
}

impl Cleaning {
    /// Writes the table that the file has come to, if that is new, and then the rows of `block`.
    fn write(&mut self, block: Option<&Block>) -> io::Result<()> {
        let Some(blocks) = &self.blocks else { return Ok(()) };
        let (mut table, out) = (table_of(blocks, block), &mut self.lines);
        if is_a_row(&blocks.headings, &self.finding.sought) {
            for (place, _) in
                blocks.headings.iter().enumerate().filter(|(_, it)| it.is_undeclared())
            {
                table.names[place] = Heading::unnamed(place).name.to_string();
            }
        }
        table.member = table.member.map(|it| self.finding.sought.redacted(&it).unwrap_or(it));
        if self.table.as_ref() != Some(&table) {
            push(&Line { table: Some(table.clone()), ..Line::default() }, out)?;
        }
        let (syntax, mut fields) = (&self.table.insert(table).syntax, Vec::new());
        for (block, index) in
            block.iter().flat_map(|it| (0..it.records.len()).map(move |at| (it, at)))
        {
            let record = &block.records[index];
            let line = Some(record.line);
            if let Some(erased) = self.finding.erased(block, record.row) {
                let erased = Some(if erased { Erased::RowWithoutKey } else { Erased::Row });
                push(&Line { line, erased, ..Line::default() }, out)?;
            } else if says_it_all(block, index, syntax, &mut fields) {
                out.extend(["[", &record.line.to_string(), ","]);
                json::value::write(Kind::Text, block.raw(record.text), out);
                out.push_str("]\n");
            } else {
                push(&in_full(block, index), out)?;
            }
        }
        Ok(())
    }
}

fn push(line: &Line, out: &mut String) -> io::Result<()> {
    out.extend([&serde_json::to_string(line)?, "\n"]);
    Ok(())
}

fn table_of(blocks: &Blocks, block: Option<&Block>) -> Table {
    if let Some(cleaned) = &blocks.cleaned {
        return cleaned.table.clone();
    }
    let delimiter = blocks.found.delimiter.and_then(|it| it.as_str().parse().ok());
    Table {
        names: blocks.headings.iter().map(|heading| heading.name.to_string()).collect(),
        has_header: blocks.found.has_header && blocks.found.format != Format::FixedWidth,
        member: block.and_then(|block| block.member.as_deref()).map(str::to_owned),
        syntax: match blocks.found.format {
            Format::Json | Format::Jsonl => Syntax::Json,
            Format::Xml => Syntax::Elements,
            _ => delimiter.filter(char::is_ascii).map_or(Syntax::Listed, Syntax::Delimited),
        },
    }
}

/// Whether the text of the record at `index` gives its fields again. `fields` is room to work in.
fn says_it_all(
    block: &Block,
    index: usize,
    syntax: &Syntax,
    fields: &mut Vec<Range<usize>>,
) -> bool {
    let (record, Given { cells, .. }) = (&block.records[index], &block.given[index]);
    match syntax {
        _ if record.fault.is_some() => false,
        Syntax::Json => true,
        Syntax::Delimited(delimiter) => {
            split(block.raw(record.text), *delimiter, fields);
            let is_same = |(cell, field): (&Cell, &Range<usize>)| match field.is_empty() {
                true => cell.kind == Kind::Missing,
                false => cell.range() == Cell::of_text(field.clone()).within(record.text).range(),
            };
            cells.len() == block.headings.len()
                && cells.len() <= fields.len()
                && cells.iter().zip(&*fields).all(is_same)
        }
        Syntax::Listed | Syntax::Elements => false,
    }
}

fn in_full(block: &Block, index: usize) -> Line<'_> {
    let (record, Given { cells, names }) = (&block.records[index], &block.given[index]);
    let field = |cell: &Cell| {
        let (Range { start, end }, text) = (cell.range(), Cow::from(block.raw(*cell)));
        let from = block.decoded.partition_point(|part| part.range().start < start);
        let parts = block.decoded[from..].iter().take_while(|part| part.range().end <= end);
        let parts = parts.filter(|part| part.length() > 0 || cell.length() == 0);
        let parts =
            parts.map(|part| (part.kind, part.range().start - start, part.range().end - start));
        match (cell.kind, Vec::from_iter(parts)) {
            (Kind::Missing, _) if text.is_empty() => Field::Missing,
            (Kind::Text, parts) if parts.is_empty() => Field::Text(text),
            (kind, parts) => Field::Typed(kind, text, parts),
        }
    };
    let is_split = block.is_split(index);
    Line {
        line: Some(record.line),
        text: (record.text.kind != Kind::Missing).then(|| block.raw(record.text).into()),
        names: names.iter().filter(|_| is_split).map(|name| Cow::from(&**name)).collect(),
        fields: is_split.then(|| cells.iter().map(field).collect()),
        fault: record.fault.as_deref().cloned(),
        ..Line::default()
    }
}
