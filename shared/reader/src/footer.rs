//! Keeps the lines that end a report out of the table, and drops none that could be a row.

use std::collections::VecDeque;
use std::sync::Arc;

use weir_dataset::Format;
use weir_value::{Failure, Parser};

use crate::Reason;
use crate::block::{Block, Kind};
use crate::header::{is_period, is_value};
use crate::request::{Request, needed};
use crate::typing::Flaw;
use crate::workbook::SHEET_FIELD;

/// The code of a last row that holds totals.
pub(crate) const TOTALS_ROW: &str = "totals_row";

/// In lowercase.
const LABELS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "insgesamt",
    "totaal",
    "totale",
    "total général",
    "total general",
];

/// Holds blocks back for as long as they may turn out to end their table.
pub(crate) struct Footer {
    request: Arc<Request>,
    /// How many lines it has. If nobody says, only a row of totals is taken for one.
    lines: Option<u64>,
    held: VecDeque<Block>,
    /// How many of those are free to go.
    ready: usize,
}

impl Footer {
    pub(crate) fn new(request: &Arc<Request>, format: Format) -> Self {
        let declared = request.source.footer_lines.map(|lines| lines as u64);
        let lines = match format {
            Format::Csv | Format::Tsv | Format::FixedWidth => declared,
            Format::Xlsx | Format::Xlsb | Format::Xls | Format::Ods => declared,
            Format::Jsonl => declared.or(Some(0)),
            _ => Some(0),
        };
        Self { request: Arc::clone(request), lines, held: VecDeque::new(), ready: 0 }
    }

    pub(crate) fn push(&mut self, block: Block) {
        let Some(last) = block.records.last() else { return };
        let (last_line, is_totals) = (last.line, self.lines.is_none() && totals(&block).is_some());
        self.held.push_back(block);
        let Some(lines) = self.lines else {
            self.ready = self.held.len() - usize::from(is_totals);
            return;
        };
        let in_body =
            |block: &Block| block.records.last().is_none_or(|it| it.line + lines <= last_line);
        self.ready += self.held.range(self.ready..).take_while(|block| in_body(block)).count();
    }

    /// Deals with the footer of the table that has just ended, and says how many lines it dropped.
    pub(crate) fn end_table(&mut self) -> u64 {
        let last_line = self.held.back().and_then(|it| it.records.last()).map_or(0, |it| it.line);
        let mut dropped = 0;
        for block in self.held.range_mut(self.ready..) {
            let Some(lines) = self.lines else {
                let message =
                    "the last row looks like totals; set `source.footer_lines` to 0 if it is data";
                let reason = Reason::of_row(TOTALS_ROW, message.to_owned());
                block
                    .records
                    .last_mut()
                    .into_iter()
                    .for_each(|it| it.fault = Some(reason.clone().into()));
                continue;
            };
            let mut next_row = block.records[0].row - dropped;
            let mut gone = Vec::new();
            for index in block.records.partition_point(|it| it.line + lines <= last_line)
                ..block.records.len()
            {
                if reads_as_row(&self.request, block, index) {
                    let message = "the line is where the footer should be, but reads as a row; \
                                   if the footer is missing, see that the file is whole and lower \
                                   `source.footer_lines`";
                    block.records[index].fault =
                        Some(Reason::of_row("footer", message.into()).into());
                } else {
                    gone.push(block.records[index].row);
                }
            }
            dropped += gone.len() as u64;
            block.retain(|record| gone.binary_search(&record.row).is_err());
            for record in &mut block.records {
                (record.row, next_row) = (next_row, next_row + 1);
            }
        }
        self.held.retain(|block| !block.records.is_empty());
        self.ready = self.held.len();
        dropped
    }

    pub(crate) fn pop(&mut self) -> Option<Block> {
        self.ready = self.ready.checked_sub(1)?;
        self.held.pop_front()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.held.clear();
        self.ready = 0;
    }
}

/// Whether a record has the values that a row must have, and in their types. It may also have one
/// bad value among several good numbers or dates, as a row does far more often than a footer.
fn reads_as_row(request: &Request, block: &Block, index: usize) -> bool {
    let (mut filled, mut typed, mut bad) = (0, 0, 0);
    for (place, column) in request.wanted() {
        let (typer, cell) = (&request.typers[place], block.columns[place][index]);
        let read = typer.read(block, &[cell]);
        match read.flaws[..] {
            [] if read.array.is_null(0) && needed(column) => return false,
            [] if read.array.is_null(0) => continue,
            [] | [(_, Flaw::Value(Failure::Ambiguous(_)))] => {
                typed +=
                    usize::from(column.column_type.is_number() || column.column_type.is_temporal());
            }
            _ if filled == 0 => return false,
            _ => bad += 1,
        }
        filled += 1;
    }
    filled > 0 && bad <= typed.min(1)
}

/// The field and the text of the label, if a block's last row has a label such as `Total`, and
/// after it only numbers. Loaded, that row would double every sum.
pub(crate) fn totals(block: &Block) -> Option<(&str, &str)> {
    let index = block.records.len().checked_sub(1).filter(|it| block.records[*it].row > 1)?;
    let fields = block.fields(index).filter(|(name, _)| *name != SHEET_FIELD);
    let mut filled = fields.filter(|(_, cell)| !block.raw(*cell).trim().is_empty());
    let (name, label) = filled.next().map(|(name, cell)| (name, block.raw(cell)))?;
    let word = label.trim().trim_end_matches(':').to_lowercase();
    if !LABELS.contains(&word.as_str()) {
        return None;
    }
    // A merged label is there more than once.
    let mut others = filled.filter(|(_, cell)| block.raw(*cell) != label).peekable();
    let is_total = others.peek().is_some()
        && others.all(|(_, cell)| {
            let text = block.raw(cell);
            let is_date = is_value(text)
                && is_period(text)
                && Parser::default().float64(text.as_bytes()).is_err();
            cell.kind == Kind::SheetError || text.contains(|c: char| c.is_ascii_digit()) && !is_date
        });
    is_total.then_some((name, label))
}
