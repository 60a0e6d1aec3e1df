//! The ways in: [`Reader`] and [`originals`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_dataset::Definition;
use weir_value::Evidence;

use crate::block::Block;
use crate::detected::Rescued;
use crate::input::Pages;
use crate::judge::Judge;
use crate::records::Blocks;
use crate::request::Request;
use crate::{Chunk, Detected, Input, Original, ReadError, Refusal};

/// How many rows are looked at only to report a file's decimal mark and date order.
const GLANCE_ROWS: usize = 20;

/// Reads one file, as [`Chunk`]s that are bounded in rows and in bytes.
///
/// An error ends the iteration and may come at any point, since a file can turn out to be cut short
/// only at its end. The caller must then drop all the rows it was given.
pub struct Reader {
    rows: Selection,
    judge: Judge,
    /// For each column, what the rows looked at so far show.
    evidence: Vec<Evidence>,
    rescued: Rescued,
    definition: Arc<Definition>,
    fixes: BTreeMap<u64, BTreeMap<String, String>>,
}

impl Reader {
    /// Detects the file's format and reads its header.
    pub fn open(input: Arc<dyn Input>, definition: Arc<Definition>) -> Result<Self, ReadError> {
        Self::from_pages(Pages::new(input), definition)
    }

    pub(crate) fn from_pages(pages: Pages, definition: Arc<Definition>) -> Result<Self, ReadError> {
        let blocks = Blocks::open(pages, Arc::new(Request::new(&definition)))?;
        Ok(Self {
            rows: Selection { blocks, only: None },
            evidence: vec![Evidence::default(); definition.columns.len()],
            judge: Judge::new(Arc::clone(&definition)),
            definition,
            fixes: BTreeMap::new(),
            rescued: Rescued::default(),
        })
    }

    /// Judges only these [`Original::row`]s, to the same values as a full read would give them.
    /// Reading stops after the last.
    pub fn only(mut self, rows: BTreeSet<u64>) -> Self {
        self.rows.only = Some(rows);
        self
    }

    /// Reads these rows as if the file had this text in the columns that are named.
    pub fn amended(mut self, fixes: BTreeMap<u64, BTreeMap<String, String>>) -> Self {
        self.fixes = fixes;
        self
    }

    fn amend(&self, mut block: Block) -> Block {
        for index in 0..block.records.len() {
            if let Some(cells) = self.fixes.get(&block.records[index].row) {
                block.amend(index, cells, |name| self.definition.column_for(name));
            }
        }
        block
    }

    /// How the file is read. It is complete after the last chunk.
    pub fn detected(&self) -> Detected {
        let mut evidence = Evidence::default();
        self.evidence.iter().for_each(|column| evidence |= *column);
        Detected::new(&self.rows.blocks, evidence, &self.rescued)
    }

    fn chunk(&mut self, block: &Block) -> Result<Chunk, ReadError> {
        if block.records.first().is_some_and(|record| record.row == 1) {
            self.judge.gather(block, GLANCE_ROWS, &mut self.evidence);
        }
        self.rescued.note(block);
        let typed = loop {
            match self.judge.read(block) {
                Some(typed) => break typed,
                None => self.settle()?,
            }
        };
        Ok(self.judge.judge(block, typed).map_err(Refusal::internal)?)
    }

    /// Scans the whole file for what each column shows about its decimal mark or date order.
    ///
    /// Chunks already given stay right: they held no doubtful value that this could change, and a
    /// column takes a convention only if none of its cells shows the other.
    fn settle(&mut self) -> Result<(), ReadError> {
        for block in self.rows.blocks.reopen()? {
            self.judge.gather(&block?, usize::MAX, &mut self.evidence);
        }
        self.judge.settle(&self.evidence, self.rows.blocks.found.dot_is_usual());
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = Result<Chunk, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = self.rows.next()?.and_then(|block| self.chunk(&self.amend(block)));
        Some(chunk.inspect_err(|_| self.rows.blocks.close()))
    }
}

/// The given [`Original::row`]s as the file has them, in order. Nothing is typed or judged.
pub fn originals(
    input: Arc<dyn Input>,
    definition: Arc<Definition>,
    rows: BTreeSet<u64>,
) -> Result<impl Iterator<Item = Result<Original, ReadError>> + Send, ReadError> {
    let blocks = Blocks::open(Pages::new(input), Arc::new(Request::new(&definition)))?;
    Ok(Selection { blocks, only: Some(rows) }.flat_map(|block| match block {
        Ok(block) => (0..block.records.len()).map(|index| Ok(block.original(index))).collect(),
        Err(error) => vec![Err(error)],
    }))
}

/// A file's blocks, cut down to the rows that are wanted.
struct Selection {
    blocks: Blocks,
    /// The rows still to come, unless all are wanted.
    only: Option<BTreeSet<u64>>,
}

impl Iterator for Selection {
    type Item = Result<Block, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(only) = &mut self.only else { return self.blocks.next() };
        while !only.is_empty() {
            let mut block = match self.blocks.next()? {
                Ok(block) => block,
                Err(error) => return Some(Err(error)),
            };
            let later = only.split_off(&block.records.last().map_or(0, |record| record.row + 1));
            let here = std::mem::replace(only, later);
            block.retain(|record| here.contains(&record.row));
            if !block.records.is_empty() {
                return Some(Ok(block));
            }
        }
        None
    }
}
