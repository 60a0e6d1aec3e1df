//! From a block of split records to typed rows and rejects. A validator does no I/O and is not
//! changed by its work, so blocks may be validated in any order, or at once.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, StringArray,
    StringBuilder,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{self, filter_record_batch, nullif};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use weir_dataset::sql::Expression;
use weir_dataset::{Column, Definition, Otherwise, Rule, system};
use weir_value::{Currency, CurrencyCounts, Evidence, Failure};

use crate::block::{Block, Cell};
use crate::nested::{Found, Split};
use crate::reject::quote;
use crate::request::needed_to_delete;
use crate::typing::{Flaw, Typed, Typer};
use crate::unchanged::Unchanged;
use crate::{Original, Reason, Reject, calendar, constraint, origin};

/// The values inside a row give it no more reasons once it has this many.
const MOST_REASONS: usize = 20;

/// Some consecutive rows of a file, validated.
#[derive(Debug)]
pub struct Chunk {
    /// All of them, in [`Definition::row_schema`]. A value that could not be read is null.
    pub rows: RecordBatch,
    /// Which of them are accepted.
    pub is_accepted: BooleanBuffer,
    /// The others, in the same order.
    pub rejects: Vec<Reject>,
    /// For each rule that warns or holds, how many accepted rows broke it, if any did.
    pub warnings: BTreeMap<String, u64>,
    pub(crate) block: Block,
}

impl Chunk {
    /// A copy of just the accepted rows.
    pub(crate) fn accepted(&self) -> Result<RecordBatch, ArrowError> {
        filter_record_batch(&self.rows, &self.is_accepted.clone().into())
    }

    /// The place of each reject that only stands for an erased row, and whether that had no key.
    pub fn erased(&self) -> impl Iterator<Item = (usize, bool)> {
        let Block { records, erased, .. } = &self.block;
        let records = records.iter().enumerate().take_while(|_| !erased.is_empty());
        records.filter_map(|(place, record)| Some((place, *erased.get(&record.row)?)))
    }

    /// The row at this place in [`Chunk::rows`], as the file has it.
    pub fn original(&self, place: usize) -> Original {
        self.block.original(place)
    }
}

#[derive(Clone)]
pub(crate) struct RowValidator {
    definition: Arc<Definition>,
    schema: SchemaRef,
    /// One for each flat column, and for each leaf of a nested one.
    typers: Vec<Typer>,
    /// For the whole cells of each nested column, by its place.
    nested: Vec<(usize, Typer)>,
    /// The name of the file, if an `expr` reads it.
    source: Option<String>,
    /// Whether the typers know what the whole file shows about each column.
    settled: bool,
}

/// What is wrong with the rows of a block, by their positions in it.
#[derive(Default)]
struct Findings {
    reasons: BTreeMap<usize, Vec<Reason>>,
    /// Values that are null only because they could not be read or are unchanged, by column and row.
    unreadable: HashSet<(usize, usize)>,
}

impl Findings {
    fn add(&mut self, row: usize, reason: Reason) {
        self.reasons.entry(row).or_default().push(reason);
    }
}

impl RowValidator {
    pub(crate) fn new(definition: Arc<Definition>, source: &str) -> Self {
        let source = definition.columns.iter().any(Column::reads_source).then(|| source.to_owned());
        let (mut typers, mut nested) = (Vec::new(), Vec::new());
        for (place, column) in definition.columns.iter().enumerate() {
            let leaves = column.column_type.leaves().into_iter();
            typers.extend(leaves.map(|leaf| Typer::of_leaf(&definition, column, leaf)));
            if column.column_type.is_nested() {
                nested.push((place, Typer::of(&definition, column)));
            }
        }
        Self { schema: definition.row_schema(), definition, typers, nested, source, settled: false }
    }

    /// How many columns of cells it types.
    pub(crate) fn leaves(&self) -> usize {
        self.typers.len()
    }

    /// Which of those are of the column that files call `name`.
    pub(crate) fn leaves_of(&self, name: &str) -> Range<usize> {
        let Some(place) = self.definition.column_for(name) else { return 0..0 };
        let mut counts = self.definition.columns.iter().map(|it| it.column_type.leaves().len());
        let start = counts.by_ref().take(place).sum();
        start..start + counts.next().unwrap_or(0)
    }

    /// Finds a block's unchanged cells and takes its nested columns apart. This comes before all else.
    pub(crate) fn split(&self, block: &mut Block) {
        if self.definition.write.keeps_values() {
            block.unchanged = Unchanged::take(block, &self.definition);
        }
        for (place, whole) in &self.nested {
            let split = Split::of(block, *place, &self.definition.columns[*place], whole);
            block.nested.insert(*place, split);
        }
    }

    /// Adds what the first `rows` of a block show to each column's evidence.
    pub(crate) fn gather(&self, block: &Block, rows: usize, evidence: &mut [Evidence]) {
        for ((typer, cells), evidence) in self.typers.iter().zip(block.leaves()).zip(evidence) {
            if typer.column_type.is_number() || typer.column_type.is_temporal() {
                cells.iter().take(rows).for_each(|cell| *evidence |= typer.evidence(block, *cell));
            }
        }
    }

    /// Adds a block's amounts to each column's counts.
    pub(crate) fn count_currencies(&self, block: &Block, counts: &mut [CurrencyCounts]) {
        for ((typer, cells), counts) in self.typers.iter().zip(block.leaves()).zip(counts) {
            cells
                .iter()
                .filter_map(|cell| typer.currency(block, *cell))
                .for_each(|it| counts.add(it));
        }
    }

    /// Takes in what the whole file shows about each column.
    pub(crate) fn settle(
        &mut self,
        evidence: &[Evidence],
        currencies: &[Option<Currency>],
        dot_is_usual: bool,
    ) {
        for ((typer, evidence), currency) in self.typers.iter_mut().zip(evidence).zip(currencies) {
            typer.settle(*evidence, dot_is_usual);
            typer.settle_currency(*currency);
        }
        self.settled = true;
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.settled
    }

    /// Reads a block's values, or gives `None` if one of them must wait for
    /// [`RowValidator::settle`].
    pub(crate) fn read(&self, block: &Block) -> Option<Vec<Typed>> {
        let read = |(typer, cells): (&Typer, &[Cell])| {
            let mut typed = typer.read(block, cells);
            (self.settled || dismiss_doubts(typer, block, cells, &mut typed)).then_some(typed)
        };
        self.typers.iter().zip(block.leaves()).map(read).collect()
    }

    /// Applies expressions, constraints and rules to what [`RowValidator::read`] made of `block`.
    pub(crate) fn validate(
        &self,
        mut block: Block,
        typed: Vec<Typed>,
    ) -> Result<Chunk, ArrowError> {
        let columns = &self.definition.columns;
        let mut findings = Findings::default();
        let mut arrays = self.assemble(&block, typed, &mut findings)?;
        for (row, reason) in block.unchanged.spread(&self.definition) {
            findings.add(row, reason);
        }
        for (row, columns) in &block.unchanged.0 {
            findings.unreadable.extend(columns.iter().map(|column| (*column, *row)));
        }
        self.compute(&block, &mut arrays, &mut findings)?;
        for (index, (column, array)) in columns.iter().zip(&arrays).enumerate() {
            for (row, reason) in constraint::check(column, array)? {
                if !findings.unreadable.contains(&(index, row)) {
                    findings.add(row, reason);
                }
            }
        }
        let warned = self.apply_rules(&arrays, &mut findings)?;
        for (row, record) in block.records.iter().enumerate() {
            if let Some(fault) = &record.fault {
                findings.reasons.insert(row, vec![Reason::clone(fault)]);
            }
        }

        arrays.extend(self.partitions(&arrays)?);
        let numbers = block.records.iter().map(|record| record.row.cast_signed());
        arrays.extend([Arc::new(Int64Array::from_iter_values(numbers)), rescued(&block)]);
        if self.definition.write.keeps_values() {
            arrays.push(block.unchanged.names(&self.definition, block.records.len()));
        }
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), arrays)?;
        Ok(divide(block, batch, findings.reasons, warned))
    }

    /// Makes each column of its `leaves`, and notes the values that could not be read.
    fn assemble(
        &self,
        block: &Block,
        leaves: Vec<Typed>,
        findings: &mut Findings,
    ) -> Result<Vec<ArrayRef>, ArrowError> {
        let (mut leaves, mut arrays) = (leaves.into_iter(), Vec::new());
        for (index, Column { name, column_type, .. }) in self.definition.columns.iter().enumerate()
        {
            let mut note = |Found { row, path, cell }: &Found, flaw: Flaw| {
                let text = block.text(*cell).unwrap_or_else(|| block.raw(*cell).into());
                let message = format!("{} {flaw}", quote(&text));
                let message = if path.is_empty() { message } else { format!("{path}: {message}") };
                if findings
                    .reasons
                    .get(row)
                    .is_none_or(|it| it.len() < MOST_REASONS || path.is_empty())
                {
                    findings.add(*row, Reason::of_column(flaw.code(), name, message));
                }
                findings.unreadable.insert((index, *row));
            };
            let Some(split) = block.nested.get(&index) else {
                for Typed { array, flaws } in leaves.by_ref().take(1) {
                    let found =
                        |row| Found { row, path: String::new(), cell: block.columns[index][row] };
                    flaws.into_iter().for_each(|(row, flaw)| note(&found(row), flaw));
                    arrays.push(array);
                }
                continue;
            };
            split.flaws.iter().for_each(|(found, flaw)| note(found, *flaw));
            let mut values = Vec::new();
            for (leaf, typed) in leaves.by_ref().take(column_type.leaves().len()).enumerate() {
                for (place, flaw) in typed.flaws {
                    split.locate(name, leaf, place).inspect(|found| note(found, flaw));
                }
                values.push(typed.array);
            }
            arrays.push(split.assemble(self.schema.field(index).data_type(), values)?);
        }
        Ok(arrays)
    }

    /// Replaces each column that has an `expr` with its result.
    fn compute(
        &self,
        block: &Block,
        arrays: &mut [ArrayRef],
        findings: &mut Findings,
    ) -> Result<(), ArrowError> {
        for (index, column) in self.definition.columns.iter().enumerate() {
            let Some(expr) = &column.expr else { continue };
            let result = expr.evaluate(&self.declared(arrays)?)?;
            // A value computed from one that could not be read is no value, whatever SQL says.
            let mut void = self.unsound(expr, findings, block.records.len());
            void.iter_mut().zip(&block.records).for_each(|(void, r)| *void |= r.fault.is_some());
            for (row, cause) in result.errors {
                if !std::mem::replace(&mut void[row], true) {
                    let message = format!("`{expr}` fails on this row: {cause}");
                    findings.add(row, Reason::of_column("expr", &column.name, message));
                }
            }
            findings
                .unreadable
                .extend((0..void.len()).filter(|row| void[*row]).map(|row| (index, row)));
            arrays[index] = nullif(&result.values, &BooleanArray::from(void))?;
        }
        Ok(())
    }

    /// Returns the rows that broke each rule that only warns.
    fn apply_rules(
        &self,
        arrays: &[ArrayRef],
        findings: &mut Findings,
    ) -> Result<Vec<(&str, Vec<usize>)>, ArrowError> {
        let batch = self.declared(arrays)?;
        let mut warned = Vec::new();
        let needed = needed_to_delete(&self.definition);
        let deletes = self.find_deletes(&batch, &needed, findings)?;
        for rule in self.definition.checks() {
            // A closed period is closed to deletes too.
            let is_declared = |rule: &Rule| self.definition.rules.contains(rule);
            let spares_deletes = !deletes.is_empty()
                && is_declared(rule)
                && rule.check.columns().iter().any(|name| !needed.contains(name.as_str()));
            let result = rule.check.evaluate(&batch)?;
            let mut unsound = self.unsound(&rule.check, findings, batch.num_rows());
            deletes.iter().filter(|_| spares_deletes).for_each(|row| unsound[*row] = true);
            let failed = constraint::rows_where(&compute::not(result.values.as_boolean())?);
            let failed = failed.into_iter().map(|row| (row, None));
            let errors = result.errors.into_iter().map(|(row, cause)| (row, Some(cause)));
            let broken = failed.chain(errors).filter(|(row, _)| !unsound[*row]);
            if rule.otherwise != Otherwise::Quarantine {
                warned.push((rule.name.as_str(), broken.map(|(row, _)| row).collect()));
                continue;
            }
            for (row, cause) in broken {
                let message = match cause {
                    None => format!("`{}` is false", rule.check),
                    Some(cause) => format!("`{}` fails on this row: {cause}", rule.check),
                };
                let column =
                    (rule.check.columns().len() == 1).then(|| rule.check.columns()[0].clone());
                findings.add(row, Reason { column, ..Reason::of_row(&rule.name, message) });
            }
        }
        Ok(warned)
    }

    /// The rows that delete their keys. What is wrong with their other columns is forgotten.
    fn find_deletes(
        &self,
        batch: &RecordBatch,
        needed: &HashSet<&str>,
        findings: &mut Findings,
    ) -> Result<Vec<usize>, ArrowError> {
        let Some(condition) = &self.definition.write.delete_when else { return Ok(Vec::new()) };
        let unsound = self.unsound(condition, findings, batch.num_rows());
        let result = condition.evaluate(batch)?;
        let mut deletes = constraint::rows_where(result.values.as_boolean());
        deletes.retain(|row| !unsound[*row]);
        for row in &deletes {
            let Some(reasons) = findings.reasons.get_mut(row) else { continue };
            reasons.retain(|reason| reason.column.as_deref().is_none_or(|it| needed.contains(it)));
            if reasons.is_empty() {
                findings.reasons.remove(row);
            }
        }
        // A row of which nobody can say whether it deletes its key must not be applied.
        for (row, cause) in result.errors.into_iter().filter(|(row, _)| !unsound[*row]) {
            let message = format!("`{condition}` fails on this row: {cause}");
            findings.add(row, Reason::of_row("delete_when", message));
        }
        Ok(deletes)
    }

    fn declared(&self, arrays: &[ArrayRef]) -> Result<RecordBatch, ArrowError> {
        let schema = self.schema.project(&(0..arrays.len()).collect::<Vec<_>>())?;
        let (mut fields, mut arrays) = (schema.fields().to_vec(), arrays.to_vec());
        if let Some(source) = &self.source {
            fields.push(Field::new(system::SOURCE, DataType::Utf8, false).into());
            arrays.push(origin::repeated(source, arrays[0].len()));
        }
        RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)
    }

    /// For each row, whether `sql` reads a value of it that could not be read.
    fn unsound(&self, sql: &Expression, findings: &Findings, rows: usize) -> Vec<bool> {
        let mut unsound = vec![false; rows];
        for (column, row) in &findings.unreadable {
            unsound[*row] |= sql.columns().contains(&self.definition.columns[*column].name);
        }
        unsound
    }

    fn partitions(&self, arrays: &[ArrayRef]) -> Result<Vec<ArrayRef>, ArrowError> {
        let zone = self.definition.source.timezone;
        let mut derived = Vec::new();
        for partition in &self.definition.partition_by {
            let Some(part) = partition.part else { continue };
            let array = &arrays[self.schema.index_of(&partition.column)?];
            derived.push(calendar::part_of(array, part, zone)?);
        }
        Ok(derived)
    }
}

/// Tries to spare a second scan for the cells that read two ways, and says whether it could.
///
/// One cell that shows a convention rules out the other for the whole file. A doubtful value that
/// fails under the one that is left, like `10.005` among amounts in cents, is rejected whatever
/// the rest of the file shows.
fn dismiss_doubts(typer: &Typer, block: &Block, cells: &[Cell], typed: &mut Typed) -> bool {
    let is_doubt = |flaw: &Flaw| matches!(flaw, Flaw::Value(Failure::Ambiguous(_)));
    let mut doubts: Vec<_> = typed.flaws.iter_mut().filter(|(_, flaw)| is_doubt(flaw)).collect();
    if doubts.is_empty() {
        return true;
    }
    let mut shown = cells.iter().map(|cell| typer.evidence(block, *cell));
    let Some(evidence) = shown.find(|shown| *shown != Evidence::default()) else { return false };
    let mut typer = typer.clone();
    typer.settle(evidence, false);
    let doubtful: Vec<_> = doubts.iter().map(|(row, _)| cells[*row]).collect();
    let flaws = typer.read(block, &doubtful).flaws;
    if flaws.len() < doubts.len() || flaws.iter().any(|(_, flaw)| is_doubt(flaw)) {
        return false;
    }
    doubts.iter_mut().zip(flaws).for_each(|(doubt, (_, flaw))| doubt.1 = flaw);
    true
}

fn rescued(block: &Block) -> ArrayRef {
    let mut inner = BTreeMap::<usize, Vec<(Arc<str>, Cell)>>::new();
    for Found { row, path, cell } in block.nested.values().flat_map(|split| &split.rescued) {
        inner.entry(*row).or_default().push((path.as_str().into(), *cell));
    }
    if !block.has_extras() && inner.is_empty() {
        return Arc::new(StringArray::new_null(block.records.len()));
    }
    let mut builder = StringBuilder::with_capacity(block.records.len(), 0);
    let mut text = String::new();
    for (row, record) in block.records.iter().enumerate() {
        let (extras, inner) = (block.extras(record), inner.remove(&row).unwrap_or_default());
        if extras.is_empty() && inner.is_empty() {
            builder.append_null();
        } else {
            text.clear();
            block.write_object(extras.iter().chain(&inner), &mut text);
            builder.append_value(&text);
        }
    }
    Arc::new(builder.finish())
}

fn divide(
    block: Block,
    rows: RecordBatch,
    reasons: BTreeMap<usize, Vec<Reason>>,
    warned: Vec<(&str, Vec<usize>)>,
) -> Chunk {
    let mut accepted = BooleanBufferBuilder::new(rows.num_rows());
    accepted.append_n(rows.num_rows(), true);
    reasons.keys().for_each(|row| accepted.set_bit(*row, false));
    let warnings = warned.into_iter().filter_map(|(rule, rows)| {
        let count = rows.into_iter().filter(|row| accepted.get_bit(*row)).count();
        (count > 0).then(|| (rule.to_owned(), count as u64))
    });
    let reject = |(row, reasons)| Reject { original: block.original(row), reasons };
    let (warnings, rejects) = (warnings.collect(), reasons.into_iter().map(reject).collect());
    Chunk { rows, is_accepted: accepted.finish(), rejects, warnings, block }
}
