//! Rows that have been split, and can be validated on any thread and in any order.

use std::sync::Arc;

use parking_lot::Mutex;
use weir_dataset::Definition;
use weir_value::{CurrencyCounts, Evidence};

use crate::{
    Chunk, ReadError, Refusal,
    block::Block,
    detected::Rescued,
    input::{Pages, lock},
    records::Blocks,
    reject::quote,
    request::Request,
    validate::RowValidator,
};

/// How many rows are looked at only to report a file's decimal mark and date order.
const GLANCE_ROWS: usize = 20;

/// Some consecutive rows of a file, as [`Reader::split`](crate::Reader::split) gives them.
pub struct Unvalidated {
    pub(crate) block: Block,
    pub(crate) file_rules: Arc<FileRules>,
}

impl Unvalidated {
    /// Types and checks the rows. A value that reads two ways makes this scan the whole file, once.
    pub fn validate(self) -> Result<Chunk, ReadError> {
        let Self { mut block, file_rules } = self;
        let validate = Arc::clone(&lock(&file_rules.known).validate);
        validate.split(&mut block);
        lock(&file_rules.rescued).note_nested(&block);
        if block.records.first().is_some_and(|record| record.row == 1) {
            let Known { validate, evidence } = &mut *lock(&file_rules.known);
            validate.gather(&block, GLANCE_ROWS, evidence);
        }
        loop {
            let validate = Arc::clone(&lock(&file_rules.known).validate);
            match validate.read(&block) {
                Some(typed) => {
                    let member = block.member.clone();
                    let mut chunk = validate.validate(block, typed).map_err(Refusal::internal)?;
                    member.inspect(|member| name_member(&mut chunk, member));
                    return Ok(chunk);
                }
                None => file_rules.settle()?,
            }
        }
    }
}

/// Says in which member of an archive each reject's line is.
fn name_member(chunk: &mut Chunk, member: &str) {
    for reason in chunk.rejects.iter_mut().flat_map(|reject| &mut reject.reasons) {
        reason.message = format!("in {}, {}", quote(member), reason.message);
    }
}

/// What all the rows of one file are validated against.
pub(crate) struct FileRules {
    pages: Pages,
    request: Arc<Request>,
    known: Mutex<Known>,
    /// The undeclared fields of the rows so far.
    pub(crate) rescued: Mutex<Rescued>,
}

struct Known {
    validate: Arc<RowValidator>,
    /// For each column, what the rows looked at so far show.
    evidence: Vec<Evidence>,
}

impl FileRules {
    pub(crate) fn new(blocks: &Blocks, definition: Arc<Definition>) -> Self {
        let validate = Arc::new(RowValidator::new(definition, &blocks.request.origin.source));
        let evidence = vec![Evidence::default(); validate.leaves()];
        Self {
            pages: blocks.pages.apart(),
            request: Arc::clone(&blocks.request),
            known: Mutex::new(Known { validate, evidence }),
            rescued: Mutex::default(),
        }
    }

    /// What all the columns show.
    pub(crate) fn evidence(&self) -> Evidence {
        let mut evidence = Evidence::default();
        lock(&self.known).evidence.iter().for_each(|column| evidence |= *column);
        evidence
    }

    /// Scans the whole file for what each column shows about its decimal mark, date order or
    /// currency.
    ///
    /// Rows validated without this stay right: they held no doubtful value that it could change,
    /// and a column takes a convention only if none of its cells shows the other.
    fn settle(&self) -> Result<(), ReadError> {
        let Known { validate, evidence } = &mut *lock(&self.known);
        if validate.is_settled() {
            return Ok(());
        }
        let blocks = Blocks::open(self.pages.apart(), Arc::clone(&self.request))?;
        let dot_is_usual = blocks.found.dot_is_usual();
        let mut currencies = vec![CurrencyCounts::default(); evidence.len()];
        for block in blocks {
            let mut block = block?;
            validate.split(&mut block);
            validate.gather(&block, usize::MAX, evidence);
            validate.count_currencies(&block, &mut currencies);
        }
        Arc::make_mut(validate).settle(evidence, &currencies, dot_is_usual);
        Ok(())
    }
}
