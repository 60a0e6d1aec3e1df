//! Recognises the row of totals that ends a report. Loaded, it would double every sum.

use crate::block::{Block, Record};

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

/// The field and the text of the label, if the row has such a label and after it only numbers.
pub(super) fn label<'b>(block: &'b Block, record: &Record) -> Option<(&'b str, &'b str)> {
    let cells = block.extras(record).iter().map(|(name, cell)| (&**name, block.raw(*cell)));
    let mut filled = cells.filter(|(_, text)| !text.trim().is_empty());
    let (name, label) = filled.next()?;
    let word = label.trim().trim_end_matches(':').to_lowercase();
    let is_total = LABELS.contains(&word.as_str())
        && record.row > 1
        && filled.all(|(_, text)| text.contains(|c: char| c.is_ascii_digit()));
    is_total.then_some((name, label))
}
