//! Rows that have been split, and can be judged on any thread and in any order.

use std::sync::{Arc, Mutex};

use weir_dataset::Definition;
use weir_value::{CurrencyCounts, Evidence};

use crate::block::Block;
use crate::input::{Pages, lock};
use crate::judge::Judge;
use crate::records::Blocks;
use crate::reject::quote;
use crate::request::Request;
use crate::{Chunk, ReadError, Refusal};

/// How many rows are looked at only to report a file's decimal mark and date order.
const GLANCE_ROWS: usize = 20;

/// Some consecutive rows of a file, as [`Reader::split`](crate::Reader::split) gives them.
pub struct Unjudged {
    pub(crate) block: Block,
    pub(crate) court: Arc<Court>,
}

impl Unjudged {
    /// Types and checks the rows. A value that reads two ways makes this scan the whole file, once.
    pub fn judge(self) -> Result<Chunk, ReadError> {
        let Self { block, court } = self;
        if block.records.first().is_some_and(|record| record.row == 1) {
            let Known { judge, evidence } = &mut *lock(&court.known);
            judge.gather(&block, GLANCE_ROWS, evidence);
        }
        loop {
            let judge = Arc::clone(&lock(&court.known).judge);
            match judge.read(&block) {
                Some(typed) => {
                    let member = block.member.clone();
                    let mut chunk = judge.judge(block, typed).map_err(Refusal::internal)?;
                    member.inspect(|member| name_member(&mut chunk, member));
                    return Ok(chunk);
                }
                None => court.settle()?,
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

/// What all the rows of one file are judged by.
pub(crate) struct Court {
    pages: Pages,
    request: Arc<Request>,
    known: Mutex<Known>,
}

struct Known {
    judge: Arc<Judge>,
    /// For each column, what the rows looked at so far show.
    evidence: Vec<Evidence>,
}

impl Court {
    pub(crate) fn new(blocks: &Blocks, definition: Arc<Definition>) -> Self {
        let evidence = vec![Evidence::default(); definition.columns.len()];
        Self {
            pages: blocks.pages.apart(),
            request: Arc::clone(&blocks.request),
            known: Mutex::new(Known {
                judge: Arc::new(Judge::new(definition, &blocks.request.origin.source)),
                evidence,
            }),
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
    /// Rows judged without this stay right: they held no doubtful value that it could change, and a
    /// column takes a convention only if none of its cells shows the other.
    fn settle(&self) -> Result<(), ReadError> {
        let Known { judge, evidence } = &mut *lock(&self.known);
        if judge.is_settled() {
            return Ok(());
        }
        let blocks = Blocks::open(self.pages.apart(), Arc::clone(&self.request))?;
        let dot_is_usual = blocks.found.dot_is_usual();
        let mut currencies = vec![CurrencyCounts::default(); evidence.len()];
        for block in blocks {
            let block = block?;
            judge.gather(&block, usize::MAX, evidence);
            judge.count_currencies(&block, &mut currencies);
        }
        Arc::make_mut(judge).settle(evidence, &currencies, dot_is_usual);
        Ok(())
    }
}
