//! A dry run: what would become of a file's rows.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use serde::{Deserialize, Serialize};
use weir_dataset::Definition;

use crate::{Detected, Input, ReadError, Reader, Refusal, Reject};

const MAX_EXAMPLES: usize = 3;
const EXAMPLE_BYTES: usize = 500;

/// What loading a file would do. Repeats and conflicts of a `key` need a lake, and are not sought.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Why the file would be refused. Nothing else is then reported but what was detected.
    pub refusal: Option<Refusal>,
    /// How the file was read, unless it could not be opened.
    pub detected: Option<Detected>,
    /// The rows that would load.
    pub accepted: u64,
    /// The rows that would be quarantined.
    pub rejected: u64,
    /// Whether the share of rejected rows is above `quarantine.alert_share`.
    pub above_alert_share: bool,
    /// The reasons for rejection, the most common first. A row may count under several.
    pub reasons: Vec<ReasonCount>,
    /// For each rule with `else: warn`, how many accepted rows broke it, if any did.
    pub warnings: BTreeMap<String, u64>,
}

/// The rows that broke one rule in one column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReasonCount {
    /// As in [`Reason::rule`](crate::Reason::rule).
    pub rule: String,
    /// The column, if the rule is about just one.
    pub column: Option<String>,
    /// How many rows broke it.
    pub rows: u64,
    /// The first few.
    pub examples: Vec<Example>,
}

/// A rejected row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    /// The line on which it starts.
    pub line: u64,
    /// What is wrong with it.
    pub message: String,
    /// The start of its text.
    pub text: String,
}

impl Report {
    /// Whether the file is neither refused nor above the alert share.
    pub fn passes(&self) -> bool {
        self.refusal.is_none() && !self.above_alert_share
    }

    fn count(&mut self, Reject { original, reasons }: Reject) {
        self.rejected += 1;
        for reason in reasons {
            let same =
                |count: &ReasonCount| count.rule == reason.rule && count.column == reason.column;
            let index = self.reasons.iter().position(same).unwrap_or(self.reasons.len());
            if index == self.reasons.len() {
                let (rule, column) = (reason.rule, reason.column);
                self.reasons.push(ReasonCount { rule, column, rows: 0, examples: Vec::new() });
            }
            let count = &mut self.reasons[index];
            count.rows += 1;
            if count.examples.len() < MAX_EXAMPLES {
                let text = original.text[..original.text.floor_char_boundary(EXAMPLE_BYTES)].into();
                count.examples.push(Example { line: original.line, message: reason.message, text });
            }
        }
    }
}

/// Reads a whole file and keeps only the counts. The error is the input's own.
pub fn check(definition: Arc<Definition>, input: Arc<dyn Input>) -> io::Result<Report> {
    let mut detected = None;
    let outcome = Reader::open(input, Arc::clone(&definition)).and_then(|mut reader| {
        let report = tally(&definition, &mut reader);
        detected = Some(reader.detected());
        report
    });
    match outcome {
        Ok(report) => Ok(Report { detected, ..report }),
        Err(ReadError::Refused(refusal)) => {
            Ok(Report { detected, refusal: Some(refusal), ..Report::default() })
        }
        Err(ReadError::Input(error)) => Err(error),
    }
}

fn tally(definition: &Definition, reader: &mut Reader) -> Result<Report, ReadError> {
    let mut report = Report::default();
    let mut partitions = HashSet::new();
    for chunk in reader {
        let chunk = chunk?;
        let accepted = chunk.accepted().map_err(Refusal::internal)?;
        report.accepted += accepted.num_rows() as u64;
        chunk.rejects.into_iter().for_each(|reject| report.count(reject));
        for (rule, rows) in chunk.warnings {
            *report.warnings.entry(rule).or_default() += rows;
        }
        note_partitions(definition, &accepted, &mut partitions).map_err(Refusal::internal)?;
        if partitions.len() > definition.limits.partitions {
            return Err(Refusal::too_many_partitions(definition.limits.partitions).into());
        }
    }
    report.reasons.sort_by_key(|count| std::cmp::Reverse(count.rows));
    report.above_alert_share =
        definition.quarantine.is_alarming(report.rejected, report.accepted + report.rejected);
    Ok(report)
}

fn note_partitions(
    definition: &Definition,
    rows: &RecordBatch,
    seen: &mut HashSet<Vec<u8>>,
) -> Result<(), ArrowError> {
    let names = definition.partition_columns();
    let columns: Vec<_> =
        names.iter().filter_map(|name| rows.column_by_name(name).cloned()).collect();
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    for row in &RowConverter::new(fields.collect())?.convert_columns(&columns)? {
        if !seen.contains(row.as_ref()) {
            seen.insert(row.as_ref().to_vec());
        }
    }
    Ok(())
}
