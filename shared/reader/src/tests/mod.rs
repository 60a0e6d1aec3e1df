//! Tests of the whole reader, from bytes to rows.

mod archive;
mod avro;
mod cases;
mod cleaning;
mod compression;
mod csv;
mod documents;
mod files;
mod infer;
mod json;
mod layouts;
mod limits;
mod nested;
mod parquet;
mod properties;
mod validate;
mod workbook;
mod wrappers;
mod xml;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use weir_dataset::Definition;

use crate::input::Pages;
use crate::{Detected, Input, ReadError, Reader, Refusal, Reject};

/// Most tests need no more than this.
const STOCK: &str = "columns: [{name: id, type: int64, required: true}, \
                     {name: item, type: string}, {name: qty, type: int32}]";

fn definition(yaml: &str) -> Arc<Definition> {
    Arc::new(Definition::parse(&format!("name: t\n{yaml}")).unwrap())
}

/// A dataset of an `id` and one more column, `v`.
fn with_column(settings: &str) -> String {
    format!("columns: [{{name: id, type: int64, required: true}}, {{name: v, {settings}}}]")
}

fn input(bytes: impl AsRef<[u8]>) -> Arc<dyn Input> {
    Arc::new(Bytes::copy_from_slice(bytes.as_ref()))
}

/// All that a reader gave. A row is its columns before `_row`, joined by `|`, with `~` for null.
#[derive(Debug, Default, PartialEq)]
struct Loaded {
    rows: Vec<String>,
    numbers: Vec<u64>,
    rescued: Vec<String>,
    rejects: Vec<Reject>,
    rejected: Vec<String>,
    warnings: Vec<(String, u64)>,
    detected: Detected,
}

impl Loaded {
    fn from(mut reader: Reader) -> Result<Self, ReadError> {
        let mut loaded = Self::default();
        for chunk in &mut reader {
            let chunk = chunk?;
            let (rows, is_rejected) = (chunk.accepted().unwrap(), !&chunk.is_accepted);
            let rejected = arrow::compute::filter_record_batch(&chunk.rows, &is_rejected.into());
            let rejected = rejected.unwrap();
            assert_eq!(rejected.num_rows(), chunk.rejects.len());
            let declared = chunk.rows.num_columns() - 2;
            let numbers = texts(&rows, declared..declared + 1);
            loaded.rows.extend(texts(&rows, 0..declared));
            loaded.numbers.extend(numbers.iter().map(|row| row.parse::<u64>().unwrap()));
            loaded.rescued.extend(texts(&rows, declared + 1..declared + 2));
            loaded.rejected.extend(texts(&rejected, 0..declared));
            loaded.rejects.extend(chunk.rejects);
            loaded.warnings.extend(chunk.warnings);
        }
        Ok(Self { detected: reader.detected(), ..loaded })
    }

    /// Each reject as its line and its rules, such as `3 required min`.
    fn faults(&self) -> Vec<String> {
        let fault = |reject: &Reject| {
            let rules: Vec<_> = reject.reasons.iter().map(|reason| reason.rule.as_str()).collect();
            format!("{} {}", reject.original.line, rules.join(" "))
        };
        self.rejects.iter().map(fault).collect()
    }

    #[track_caller]
    fn is(self, rows: &[&str], faults: &[&str]) -> Self {
        assert_eq!(self.rows, rows, "{:#?}", self.rejects);
        assert_eq!(self.faults(), faults, "{:#?}", self.rejects);
        self
    }
}

fn texts(batch: &RecordBatch, columns: std::ops::Range<usize>) -> Vec<String> {
    let options = FormatOptions::new().with_null("~");
    let formatter = |array| ArrayFormatter::try_new(array, &options).unwrap();
    let columns: Vec<_> = batch.columns()[columns].iter().map(|c| formatter(c.as_ref())).collect();
    let row = |row| columns.iter().map(|c| c.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(row).collect()
}

/// Reads a file that arrives `page_bytes` at a time.
fn read_in(
    definition: &Arc<Definition>,
    bytes: &[u8],
    page_bytes: usize,
) -> Result<Loaded, Refusal> {
    let reader = Reader::from_pages(Pages::sized(input(bytes), page_bytes), Arc::clone(definition));
    reader.and_then(Loaded::from).map_err(|error| match error {
        ReadError::Refused(refusal) => refusal,
        ReadError::Input(error) => panic!("bytes in memory failed: {error}"),
    })
}

/// Reads a file, and checks that small pieces of it give the same outcome as large ones,
/// and that an erasure would leave its other rows as they are.
#[track_caller]
fn try_read(yaml: &str, bytes: impl AsRef<[u8]>) -> Result<Loaded, Refusal> {
    let (definition, bytes) = (definition(yaml), bytes.as_ref());
    let outcome = read_in(&definition, bytes, 1 << 22);
    let pieces = read_in(&definition, bytes, 1 + bytes.len() / 200);
    assert_eq!(outcome.as_ref().map_err(|r| &r.code), pieces.as_ref().map_err(|r| &r.code));
    outcome.iter().for_each(|loaded| cleaning::assert_keeps(&definition, bytes, loaded));
    outcome
}

#[track_caller]
fn read(yaml: &str, bytes: impl AsRef<[u8]>) -> Loaded {
    try_read(yaml, bytes).unwrap()
}

#[track_caller]
fn refusal(yaml: &str, bytes: impl AsRef<[u8]>) -> Refusal {
    try_read(yaml, bytes).unwrap_err()
}
