//! Rows that have been split, and can be validated on any thread and in any order.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use weir_dataset::{Column, Definition};
use weir_value::{Currency, CurrencyCounts, Evidence};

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
            let Known { validate, evidence, .. } = &mut *lock(&file_rules.known);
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
    /// For each, the currency of most amounts, once that is known.
    currencies: Vec<Option<Currency>>,
    /// Whether any row that was [gathered](FileRules::gather) has an amount in a currency.
    has_amounts: bool,
}

impl FileRules {
    pub(crate) fn new(blocks: &Blocks, definition: Arc<Definition>) -> Self {
        let validate = Arc::new(RowValidator::new(definition, &blocks.request.origin.source));
        let mut evidence = vec![Evidence::default(); validate.leaves()];
        for (name, shown) in blocks.cleaned.iter().flat_map(|cleaned| &cleaned.head.evidence) {
            let leaves = &mut evidence[validate.leaves_of(name)];
            leaves.iter_mut().zip(shown).for_each(|(leaf, shown)| *leaf = *shown);
        }
        let mut currencies = vec![None; evidence.len()];
        for (name, found) in blocks.cleaned.iter().flat_map(|cleaned| &cleaned.head.currencies) {
            let leaves = currencies[validate.leaves_of(name)].iter_mut().zip(found);
            leaves.for_each(|(leaf, found)| *leaf = found.as_ref().and_then(|it| it.parse().ok()));
        }
        Self {
            pages: blocks.pages.apart(),
            request: Arc::clone(&blocks.request),
            known: Mutex::new(Known { validate, evidence, currencies, has_amounts: false }),
            rescued: Mutex::default(),
        }
    }

    /// What all the columns show.
    pub(crate) fn evidence(&self) -> Evidence {
        let mut evidence = Evidence::default();
        lock(&self.known).evidence.iter().for_each(|column| evidence |= *column);
        evidence
    }

    /// Takes in what all the rows of `block` show.
    pub(crate) fn gather(&self, mut block: Block) {
        let Known { validate, evidence, has_amounts, .. } = &mut *lock(&self.known);
        validate.split(&mut block);
        validate.gather(&block, usize::MAX, evidence);
        let mut counts = vec![CurrencyCounts::default(); evidence.len()];
        validate.count_currencies(&block, &mut counts);
        *has_amounts |= counts.iter().any(|it| it.most_common().is_some());
    }

    /// The currency of each leaf of a column, if the rows that were gathered may have decided any.
    pub(crate) fn currencies_by_column(
        &self,
    ) -> Result<BTreeMap<String, Vec<Option<String>>>, ReadError> {
        if lock(&self.known).has_amounts {
            self.settle()?;
        }
        let Known { validate, currencies, .. } = &*lock(&self.known);
        let found = self.request.columns.iter().map(|column| {
            let leaves = currencies[validate.leaves_of(&column.name)].iter();
            (column.name.clone(), Vec::from_iter(leaves.map(|it| it.map(|it| it.to_string()))))
        });
        Ok(found.filter(|(_, leaves)| leaves.iter().any(Option::is_some)).collect())
    }

    /// What each leaf of a column shows, for the columns that show anything.
    pub(crate) fn evidence_by_column(&self) -> BTreeMap<String, Vec<Evidence>> {
        let Known { validate, evidence, .. } = &*lock(&self.known);
        let shown =
            |it: &Column| (it.name.clone(), evidence[validate.leaves_of(&it.name)].to_vec());
        let shown = self.request.columns.iter().map(shown);
        shown.filter(|(_, leaves)| leaves.iter().any(|it| *it != Evidence::default())).collect()
    }

    /// Scans the whole file for what each column shows about its decimal mark, date order or
    /// currency.
    ///
    /// Rows validated without this stay right: they held no doubtful value that it could change,
    /// and a column takes a convention only if none of its cells shows the other.
    fn settle(&self) -> Result<(), ReadError> {
        let Known { validate, evidence, currencies, .. } = &mut *lock(&self.known);
        if validate.is_settled() {
            return Ok(());
        }
        let blocks = Blocks::open(self.pages.apart(), Arc::clone(&self.request))?;
        let dot_is_usual = blocks.dot_is_usual();
        let mut counts = vec![CurrencyCounts::default(); evidence.len()];
        for block in blocks {
            let mut block = block?;
            validate.split(&mut block);
            validate.gather(&block, usize::MAX, evidence);
            validate.count_currencies(&block, &mut counts);
        }
        for (currency, counts) in currencies.iter_mut().zip(counts) {
            *currency = currency.or(counts.most_common());
        }
        Arc::make_mut(validate).settle(evidence, currencies, dot_is_usual);
        Ok(())
    }
}
