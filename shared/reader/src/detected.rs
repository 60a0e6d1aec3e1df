//! What was found out about a file.

use schemars::JsonSchema;
use std::collections::BTreeSet;
use std::fmt;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use weir_dataset::{Compression, DateOrder, Delimiter, Format, LineEnds};
use weir_value::Evidence;

use crate::block::Block;
use crate::compression;
use crate::locate::Location;
use crate::nested;
use crate::records::Blocks;

const MAX_RESCUED_NAMES: usize = 100;
const MAX_NAME_BYTES: usize = 200;

/// How a file was read, whether detected or declared. Values are spelled as under `source:`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema, Deserialize)]
#[serde(default)]
pub struct Detected {
    /// The format, such as `csv` or `parquet`.
    pub format: String,
    /// The compression, such as `gzip` or `zip`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<String>,
    /// How many members of a zip archive were read. The other fields describe the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<usize>,
    /// The first few members that were not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// The encoding of a text file, in lowercase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The characters between fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// `lf`, `crlf` or `cr`, as the header ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line_ends: Option<String>,
    /// How many lines come before the header.
    pub title_rows: u64,
    /// How many rows the header takes, if more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header_rows: Option<u64>,
    /// The sheets that were read, if there were several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sheets: Vec<String>,
    /// The sheet that was read, if there was just one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// Where in a JSON or XML document the rows are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<String>,
    /// The decimal mark, where the numbers that were looked at agree on one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<char>,
    /// `day_first` or `month_first`, where the dates that were looked at agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<String>,
    /// The declared columns that the file lacks, and that are therefore null.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
    /// The first hundred undeclared fields that had a value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rescued: Vec<String>,
}

/// What a format's reader finds on opening a file.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) format: Format,
    pub(crate) compression: Compression,
    pub(crate) delimiter: Option<Delimiter>,
    /// Whether the header is a `#Fields` line.
    pub(crate) is_log: bool,
    pub(crate) line_ends: Option<LineEnds>,
    pub(crate) has_header: bool,
    pub(crate) title_rows: u64,
    pub(crate) header_rows: u64,
    pub(crate) sheets: Vec<String>,
    /// The visible sheets that are not read.
    pub(crate) other_sheets: Vec<String>,
    /// The types that the file declares for its fields, if it does.
    pub(crate) types: Vec<DataType>,
    /// Where in a document the rows are.
    pub(crate) rows: Option<Location>,
}

impl Found {
    pub(crate) fn new(format: Format) -> Self {
        Self {
            format,
            compression: Compression::None,
            delimiter: None,
            is_log: false,
            line_ends: None,
            has_header: true,
            title_rows: 0,
            header_rows: 1,
            sheets: Vec::new(),
            other_sheets: Vec::new(),
            types: Vec::new(),
            rows: None,
        }
    }

    /// Whether those who write this format write decimal dots, as a rule.
    pub(crate) fn dot_is_usual(&self) -> bool {
        let is_local = !self.sheets.is_empty() || self.format == Format::FixedWidth;
        self.delimiter.map_or(!is_local, |delimiter| delimiter == Delimiter::COMMA)
    }
}

/// The names of the first undeclared fields.
#[derive(Default)]
pub(crate) struct Rescued {
    names: Vec<String>,
    /// Those inside nested columns, which blocks bring in any order.
    inner: BTreeSet<String>,
}

impl Rescued {
    pub(crate) fn note(&mut self, block: &Block) {
        let mut previous: &[_] = &[];
        for extras in block.records.iter().map(|record| block.extras(record)) {
            for (position, (name, _)) in extras.iter().enumerate() {
                if self.names.len() == MAX_RESCUED_NAMES {
                    return;
                }
                let repeated = previous.get(position).is_some_and(|(known, _)| known == name);
                let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
                if !repeated && !self.names.iter().any(|known| known == name) {
                    self.names.push(name.to_owned());
                }
            }
            previous = extras;
        }
    }

    pub(crate) fn note_nested(&mut self, block: &Block) {
        for found in block.nested.values().flat_map(|split| &split.rescued) {
            let mut name = nested::general(&found.path);
            name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
            if self.inner.insert(name) && self.inner.len() > MAX_RESCUED_NAMES {
                self.inner.pop_last();
            }
        }
    }
}

impl Detected {
    pub(crate) fn new(blocks: &Blocks, evidence: Evidence, rescued: &Rescued) -> Self {
        let Blocks { found, request, headings, text, archive, .. } = blocks;
        let format = match found.format {
            Format::Csv => "csv",
            Format::Tsv => "tsv",
            Format::FixedWidth => "fixed_width",
            Format::Jsonl => "jsonl",
            Format::Json => "json",
            Format::Parquet => "parquet",
            Format::Xml => "xml",
            Format::Avro => "avro",
            Format::Xlsx => "xlsx",
            Format::Xlsb => "xlsb",
            Format::Xls => "xls",
            Format::Ods => "ods",
        };
        let compression = if archive.is_some() { Compression::Zip } else { found.compression };
        let line_ends = found.line_ends.map(|ends| match ends {
            LineEnds::Lf => "lf",
            LineEnds::CrLf => "crlf",
            LineEnds::Cr => "cr",
        });
        let date_order =
            request.source.date_order.or(evidence.date_order()).map(|order| match order {
                DateOrder::DayFirst => "day_first",
                DateOrder::MonthFirst => "month_first",
            });
        // Without a header or a row, a file says nothing of its columns.
        let absent = blocks.absent.iter().filter(|_| !headings.is_empty() || blocks.rows > 0);
        let detected = Self {
            format: format.to_owned(),
            compression: compression::name(compression).map(str::to_owned),
            members: archive.as_ref().map(|archive| archive.members),
            skipped: archive.as_ref().map(|archive| archive.skipped.clone()).unwrap_or_default(),
            encoding: text.as_ref().map(|text| text.encoding().name().to_lowercase()),
            delimiter: found.delimiter.map(|delimiter| delimiter.as_str().to_owned()),
            line_ends: line_ends.map(str::to_owned),
            title_rows: found.title_rows,
            header_rows: Some(found.header_rows).filter(|rows| *rows > 1),
            sheets: if found.sheets.len() > 1 { found.sheets.clone() } else { Vec::new() },
            sheet: found.sheets.first().filter(|_| found.sheets.len() == 1).cloned(),
            rows: found.rows.as_ref().map(|rows| rows.spelled.clone()),
            decimal: request.source.decimal.or(evidence.decimal()).map(|mark| mark.as_char()),
            date_order: date_order.map(str::to_owned),
            absent: absent.map(|column| request.columns[*column].name.clone()).collect(),
            rescued: rescued.names.iter().chain(&rescued.inner).cloned().collect(),
        };
        let Some(cleaned) = &blocks.cleaned else { return detected };
        let Self { decimal, date_order, absent, rescued, .. } = detected;
        Self { decimal, date_order, absent, rescued, ..cleaned.head.detected.clone() }
    }
}

/// One line, such as `csv, gzip, utf-8, delimiter ';', crlf, 2 title rows`, without the columns.
impl fmt::Display for Detected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.title_rows == 1 { "" } else { "s" };
        let parts = [
            Some(self.format.clone()),
            self.compression.clone(),
            self.members.filter(|members| *members > 1).map(|members| format!("{members} members")),
            (!self.skipped.is_empty()).then(|| format!("without {}", self.skipped.join(" and "))),
            self.encoding.clone(),
            self.sheet.as_ref().map(|sheet| format!("sheet {sheet:?}")),
            self.rows.as_ref().map(|rows| format!("rows at {rows:?}")),
            self.delimiter.as_ref().map(|it| format!("delimiter '{}'", it.escape_debug())),
            (!self.sheets.is_empty()).then(|| format!("sheets \"{}\"", self.sheets.join("\", \""))),
            self.line_ends.clone(),
            (self.title_rows > 0).then(|| format!("{} title row{plural}", self.title_rows)),
            self.header_rows.map(|rows| format!("{rows} header rows")),
            self.decimal.map(|mark| format!("decimal {mark:?}")),
            self.date_order.as_ref().map(|order| order.replace('_', " ")),
        ];
        f.pad(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
