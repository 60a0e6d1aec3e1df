//! Gathers a file's records into blocks.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::archive::{self, Archive};
use crate::block::Block;
use crate::content::Content;
use crate::detected::Found;
use crate::erase::Cleaned;
use crate::footer::Footer;
use crate::input::Pages;
use crate::request::{Heading, Request};
use crate::text::TextFile;
use crate::{ReadError, Refusal, dispatch, dms};

/// A format's part in reading.
pub(crate) trait Records: Send {
    /// Adds one record or more to `block`, or returns false at the end of the file.
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal>;
}

/// A file whose header has been read.
pub(crate) struct Opened {
    pub(crate) records: Box<dyn Records>,
    /// Empty for JSON and XML, where each record names its own fields.
    pub(crate) headings: Arc<[Heading]>,
    pub(crate) found: Found,
}

impl Opened {
    fn without_rows() -> Self {
        struct Nothing;
        impl Records for Nothing {
            fn push_next(&mut self, _: &mut Block) -> Result<bool, Refusal> {
                Ok(false)
            }
        }
        // The one format in which no bytes are no rows.
        let found = Found::new(weir_dataset::Format::Jsonl);
        Self { records: Box::new(Nothing), headings: Arc::default(), found }
    }
}

/// All the records of a file, but for its footer. Of an archive, it describes the current member.
pub(crate) struct Blocks {
    pub(crate) pages: Pages,
    pub(crate) request: Arc<Request>,
    pub(crate) headings: Arc<[Heading]>,
    pub(crate) found: Found,
    pub(crate) text: Option<TextFile>,
    pub(crate) archive: Option<Archive>,
    /// What gives the blocks, if the file is one that an erasure has cleaned.
    pub(crate) cleaned: Option<Box<Cleaned>>,
    /// The columns that nothing so far has named.
    pub(crate) absent: Vec<usize>,
    /// The last row that was given.
    pub(crate) rows: u64,
    /// Gone after the end of the file, or an error.
    records: Option<Box<dyn Records>>,
    next_row: u64,
    last_size: (usize, usize),
    footer: Footer,
}

impl Blocks {
    pub(crate) fn open(pages: Pages, request: Arc<Request>) -> Result<Self, ReadError> {
        let (mut archive, mut cleaned) = (None, None);
        if request.source.changes == Some(weir_dataset::Feed::Dms) {
            dms::check(&request)?;
        }
        let (opened, text) = pages.blame(guarded(|| {
            if pages.is_cleaned() {
                let headings =
                    cleaned.insert(Box::new(Cleaned::open(&pages, &request)?)).headings();
                return Ok((Opened { headings, ..Opened::without_rows() }, None));
            }
            let content = Content::of_file(&pages, request.limits.decompression_ratio);
            let head = content.head()?;
            if archive::is_zip(&head) {
                archive = Archive::open(&pages, &request)?;
            }
            match &mut archive {
                Some(archive) => open_member(archive, &request),
                None => dispatch::open(content, head, &request).or_else(|refusal| {
                    let is_empty_part = refusal.code == "empty" && request.origin.is_part;
                    if is_empty_part { Ok((Opened::without_rows(), None)) } else { Err(refusal) }
                }),
            }
        }))?;
        let Opened { records, headings, found } = opened;
        let (records, footer) = (Some(records), Footer::new(&request, found.format));
        let mut blocks = Self {
            absent: request
                .wanted()
                .map(|(index, _)| index)
                .filter(|it| !request.folders.contains_key(it) && !request.keeps_missing)
                .collect(),
            archive,
            cleaned,
            rows: 0,
            pages,
            request,
            headings,
            found,
            text,
            records,
            next_row: 1,
            last_size: (0, 0),
            footer,
        };
        blocks.note_headings();
        Ok(blocks)
    }

    fn note_headings(&mut self) {
        let lacking = self.request.absent(&self.headings);
        let lacking: HashSet<_> = lacking.iter().map(|column| &column.name).collect();
        self.absent.retain(|index| lacking.contains(&self.request.columns[*index].name));
    }

    /// The next block of the file, or of any member that is left.
    fn next_block(&mut self) -> Result<Option<Block>, ReadError> {
        loop {
            let block = self.advance();
            let mut block = match (block, &self.archive) {
                (Err(ReadError::Refused(refusal)), Some(archive)) => Err(archive.blame(refusal))?,
                (block, _) => block?,
            };
            if let Some(block) = &mut block {
                self.rows = block.records.last().map_or(self.rows, |record| record.row);
                self.absent.retain(|column| !self.headings.is_empty() || !block.names(*column));
                if let Some(archive) = self.archive.as_mut().filter(|archive| archive.members > 1) {
                    archive.compare(block).map_err(|refusal| archive.blame(refusal))?;
                    block.member = Some(Arc::clone(&archive.current));
                }
                block.fill_from_folders(0..block.records.len());
            }
            let Some(archive) = self.archive.as_mut().filter(|it| block.is_none() && it.has_more())
            else {
                return Ok(block);
            };
            let opened = self.pages.blame(guarded(|| open_member(archive, &self.request)));
            let (Opened { records, headings, found }, text) = opened?;
            self.footer = Footer::new(&self.request, found.format);
            (self.records, self.headings, self.found) = (Some(records), headings, found);
            (self.text, self.next_row) = (text, self.rows + 1);
            self.note_headings();
        }
    }

    /// Whether its headings are the file's own.
    pub(crate) fn has_header(&self) -> bool {
        self.cleaned.as_ref().map_or(self.found.has_header, |it| it.table.has_header)
    }

    /// See [`Found::dot_is_usual`].
    pub(crate) fn dot_is_usual(&self) -> bool {
        self.cleaned.as_ref().map_or_else(|| self.found.dot_is_usual(), |it| it.head.dot_is_usual)
    }

    fn advance(&mut self) -> Result<Option<Block>, ReadError> {
        if let Some(cleaned) = self.cleaned.as_mut().filter(|_| self.records.is_some()) {
            let block = self.pages.blame(guarded(|| cleaned.next_block(self.rows + 1)))?;
            self.records.take_if(|_| block.is_none());
            if !Arc::ptr_eq(&self.headings, &cleaned.headings()) {
                self.headings = cleaned.headings();
                self.note_headings();
            }
            return Ok(block);
        }
        loop {
            if let Some(block) = self.footer.pop() {
                return Ok(Some(block));
            }
            let Some(records) = &mut self.records else { return Ok(None) };
            let mut block = Block::new(&self.request, &self.headings, self.next_row);
            block.reserve(self.last_size);
            let more = self.pages.blame(guarded(|| {
                while records.push_next(&mut block)? {
                    if block.is_full() || block.ends_table {
                        return Ok(true);
                    }
                }
                Ok(false)
            }))?;
            if !more {
                self.records = None;
            }
            if let Some(last) = block.records.last() {
                (self.next_row, self.last_size) = (last.row + 1, block.size());
            }
            let ends_table = !more || block.ends_table;
            self.footer.push(block);
            if ends_table {
                self.next_row -= self.footer.end_table();
            }
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.records.is_none()
            && self.footer.is_empty()
            && !self.archive.as_ref().is_some_and(Archive::has_more)
    }

    /// Ends the iteration.
    pub(crate) fn close(&mut self) {
        self.records = None;
        self.footer.clear();
        self.archive.iter_mut().for_each(Archive::close);
    }
}

impl Iterator for Blocks {
    type Item = Result<Block, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().inspect_err(|_| self.close()).transpose()
    }
}

fn open_member(
    archive: &mut Archive,
    request: &Arc<Request>,
) -> Result<(Opened, Option<TextFile>), Refusal> {
    let opened = archive.next_member(request).and_then(|content| {
        let head = content.head()?;
        dispatch::open(content, head, request)
    });
    opened.map_err(|refusal| archive.blame(refusal))
}

/// Decoders of binary formats do panic on some damaged files, and that must cost only the file.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Refusal::damaged("file", "its decoder gave up")))
}
