//! Recognises a file's format, and gathers its records into blocks.

use std::collections::VecDeque;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use weir_dataset::{Compression, Format};

use crate::block::Block;
use crate::detected::Found;
use crate::input::Pages;
use crate::request::{Heading, Request};
use crate::text::{TextFile, inflate};
use crate::{ReadError, Refusal, csv, json, parquet, xlsx};

/// A format's part in reading.
pub(crate) trait Records: Send {
    /// Adds one record or more to `block`, or returns false at the end of the file.
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal>;
}

/// A file whose header has been read.
pub(crate) struct Opened {
    pub(crate) records: Box<dyn Records>,
    /// Empty for JSON, where each record names its own fields.
    pub(crate) headings: Arc<[Heading]>,
    pub(crate) found: Found,
}

/// All the records of a file, but for its footer.
pub(crate) struct Blocks {
    pub(crate) pages: Pages,
    pub(crate) request: Arc<Request>,
    pub(crate) headings: Arc<[Heading]>,
    pub(crate) found: Found,
    pub(crate) text: Option<TextFile>,
    /// Gone after the end of the file, or an error.
    records: Option<Box<dyn Records>>,
    next_row: u64,
    last_line: u64,
    last_size: (usize, usize),
    /// Blocks that may yet turn out to hold the footer.
    held: VecDeque<Block>,
}

impl Blocks {
    pub(crate) fn open(pages: Pages, request: Arc<Request>) -> Result<Self, ReadError> {
        let (opened, text) = pages.blame(guarded(|| open(&pages, &request)))?;
        let Opened { records, headings, found } = opened;
        let (records, held) = (Some(records), VecDeque::new());
        Ok(Self {
            pages,
            request,
            headings,
            found,
            text,
            records,
            next_row: 1,
            last_line: 0,
            last_size: (0, 0),
            held,
        })
    }

    fn advance(&mut self) -> Result<Option<Block>, ReadError> {
        let footer_lines = match self.found.format {
            Format::Json | Format::Parquet => 0,
            _ => self.request.source.footer_lines as u64,
        };
        loop {
            let body_end = self.last_line.saturating_sub(footer_lines);
            let in_body = |block: &mut Block| block.records.iter().all(|r| r.line <= body_end);
            if let Some(block) = self.held.pop_front_if(in_body) {
                return Ok(Some(block));
            }
            let Some(records) = &mut self.records else {
                let mut block = self.held.pop_front();
                self.held.clear();
                block.iter_mut().for_each(|block| block.retain(|record| record.line <= body_end));
                return Ok(block.filter(|block| !block.records.is_empty()));
            };
            let mut block = Block::new(&self.request, &self.headings, self.next_row);
            block.reserve(self.last_size);
            let more = self.pages.blame(guarded(|| {
                while records.push_next(&mut block)? {
                    if block.is_full() {
                        return Ok(true);
                    }
                }
                Ok(false)
            }))?;
            if !more {
                self.records = None;
            }
            if let Some(last) = block.records.last() {
                (self.next_row, self.last_line) = (last.row + 1, last.line);
                self.last_size = block.size();
                self.held.push_back(block);
            }
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.records.is_none() && self.held.is_empty()
    }

    /// Ends the iteration.
    pub(crate) fn close(&mut self) {
        self.records = None;
        self.held.clear();
    }
}

impl Iterator for Blocks {
    type Item = Result<Block, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| self.close()).transpose()
    }
}

/// Decoders of binary formats do panic on some damaged files, and that must cost only the file.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Refusal::damaged("file", "its decoder gave up")))
}

fn open(pages: &Pages, request: &Arc<Request>) -> Result<(Opened, Option<TextFile>), Refusal> {
    let source = &request.source;
    let mut head = Vec::new();
    pages.cursor(0).take(16).read_to_end(&mut head).map_err(|e| Refusal::damaged("file", e))?;
    match source.format.map_or_else(|| binary_format(&head), |format| Ok(Some(format)))? {
        Some(Format::Parquet) => return Ok((parquet::open(request, pages)?, None)),
        Some(Format::Xlsx) => return Ok((xlsx::open(request, pages)?, None)),
        _ => {}
    }

    let compression = source.compression.unwrap_or_else(|| inflate::compression(&head));
    let (file, head) = TextFile::new(pages, compression, request)?;
    if binary_format(&head)?.is_some() || inflate::compression(&head) != Compression::None {
        return Err(Refusal::unsupported("not text, as it is or once decompressed"));
    }
    let sample = file.sample()?;
    // Where no header is due, no bytes is the ordinary way to write no rows.
    let may_be_empty = source.format == Some(Format::Jsonl) || !source.header;
    if sample.whole && sample.text.trim().is_empty() && !may_be_empty {
        return Err(Refusal::new(
            "empty",
            "the file is empty, without even a header; send it again",
        ));
    }
    if source.format.is_none() && is_markup(&sample.text) {
        return Err(Refusal::unsupported("HTML or XML"));
    }
    let is_json = match source.format {
        Some(format) => matches!(format, Format::Json | Format::Jsonl),
        None => json::is_json(&sample),
    };
    let mut opened = if is_json { json::open } else { csv::open }(request, &file, &sample)?;
    opened.found.compression = compression;
    Ok((opened, Some(file)))
}

/// Whether text is a page, as when a download failed, or an export that only calls itself a workbook.
fn is_markup(text: &str) -> bool {
    let text = text.trim_start();
    let opens =
        |tag: &str| text.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
    ["<?xml", "<!doctype", "<html", "<table"].into_iter().any(opens)
}

/// The format that a file's first bytes announce, if it is not text.
fn binary_format(head: &[u8]) -> Result<Option<Format>, Refusal> {
    let unsupported = match head {
        // A header may well start with these letters, but not go on with a control character.
        [b'P', b'A', b'R', b'1', next, ..]
            if next.is_ascii_control() && !next.is_ascii_whitespace() =>
        {
            return Ok(Some(Format::Parquet));
        }
        [b'P', b'K', 3, 4, ..] => return Ok(Some(Format::Xlsx)),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "an old .xls workbook, or one with a password",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "compressed with bzip2",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
        [b'%', b'P', b'D', b'F', b'-', ..] => "a PDF",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "in UTF-32",
        _ => return Ok(None),
    };
    Err(Refusal::unsupported(unsupported))
}
