//! The `source` section: how a dataset's files are read.

use encoding_rs::Encoding;
use schemars::JsonSchema;
use weir_value::{DateOrder, DecimalMark, TimeZone};

use crate::json_schema::{OneOf, Scalar};
use crate::{Delimiter, Feed};

/// How files are read. What is left out is detected for each file.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Source {
    /// The file format.
    #[schemars(with = "Option<OneOf<Format>>")]
    pub format: Option<Format>,
    /// The tool that wrote the files, if they hold the changes of a database. That makes it an upsert.
    #[schemars(with = "Option<OneOf<Feed>>")]
    pub changes: Option<Feed>,
    /// The compression around it.
    #[schemars(with = "Option<OneOf<Compression>>")]
    pub compression: Option<Compression>,
    /// The members of a zip archive to read, as a pattern such as `orders*.csv`.
    #[schemars(with = "Option<String>")]
    pub members: Option<glob::Pattern>,
    /// The characters between fields, or `tab`.
    #[schemars(with = "Option<String>")]
    pub delimiter: Option<Delimiter>,
    /// The text encoding, such as `utf-8`, `utf-16le` or `windows-1252`.
    #[schemars(with = "Option<String>")]
    pub encoding: Option<&'static Encoding>,
    /// What ends a line.
    #[schemars(with = "Option<OneOf<LineEnds>>")]
    pub line_ends: Option<LineEnds>,
    /// How many lines, blank ones included, come before the header.
    pub title_rows: Option<usize>,
    /// Whether files have a header. Without one, fields are taken in the order of `columns`.
    #[schemars(with = "Option<bool>")]
    pub header: bool,
    /// The character around fields that hold delimiters: `"` by default, or `none`.
    #[schemars(with = "Option<String>")]
    pub quote: Option<u8>,
    /// A character, such as `\`, that makes the next one ordinary text.
    #[schemars(with = "Option<String>")]
    pub escape: Option<u8>,
    /// Whether a quoted value may span lines. By default it may, unless each line reads as a row.
    pub multiline: Option<bool>,
    /// How many lines at the end of a file are not rows. By default, a row of totals is rejected.
    pub footer_lines: Option<usize>,
    /// The workbook's sheet to read instead of the first, or a pattern such as `*` for several.
    #[schemars(with = "Option<Scalar>")]
    pub sheet: Option<String>,
    /// Where the rows are: a path into JSON, such as `result.items`, or the name of an XML element.
    #[schemars(with = "Option<String>")]
    pub rows: Option<Vec<String>>,
    /// The decimal mark.
    #[schemars(with = "Option<OneOf<DecimalMark>>")]
    pub decimal: Option<DecimalMark>,
    /// Whether 03/04/2026 has the day or the month first.
    #[schemars(with = "Option<OneOf<DateOrder>>")]
    pub date_order: Option<DateOrder>,
    /// Texts that mean no value, besides the empty cell.
    #[schemars(with = "Option<Vec<Option<Scalar>>>")]
    pub nulls: Vec<String>,
    /// The zone of timestamps that have no offset, and of derived partitions; UTC by default.
    #[schemars(with = "Option<String>")]
    pub timezone: TimeZone,
    /// Whether files wait for a producer's manifest, and then load together.
    #[schemars(with = "Option<bool>")]
    pub manifest: bool,
    /// Whether files wait for a `_SUCCESS` in or above their folder, and then load together. By
    /// default only part files do, in `snapshot` mode. With `false`, markers are ignored.
    pub wait_for_marker: Option<bool>,
}

impl Default for Source {
    fn default() -> Self {
        Self {
            format: None,
            changes: None,
            compression: None,
            members: None,
            delimiter: None,
            encoding: None,
            line_ends: None,
            title_rows: None,
            header: true,
            quote: Some(b'"'),
            escape: None,
            multiline: None,
            footer_lines: None,
            sheet: None,
            rows: None,
            decimal: None,
            date_order: None,
            nulls: Vec::new(),
            timezone: TimeZone::UTC,
            manifest: false,
            wait_for_marker: None,
        }
    }
}

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Delimited text.
    Csv,
    /// Delimited text whose delimiter is a tab.
    Tsv,
    /// Text with each field at its column's `position`.
    FixedWidth,
    /// One JSON object on each line.
    Jsonl,
    /// JSON in any other layout.
    Json,
    /// XML with an element for each row.
    Xml,
    /// Apache Parquet.
    Parquet,
    /// An Apache Avro container file.
    Avro,
    /// An Excel workbook.
    Xlsx,
    /// A binary Excel workbook.
    Xlsb,
    /// A workbook of Excel 95 to 2003.
    Xls,
    /// An OpenDocument spreadsheet.
    Ods,
}

/// The compression around a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Not compressed.
    None,
    /// One or more gzip members.
    Gzip,
    /// One or more Zstandard frames.
    Zstd,
    /// One or more bzip2 streams.
    Bzip2,
    /// One or more xz streams.
    Xz,
    /// Snappy, in any of its framings.
    Snappy,
    /// A zip archive of one or more files.
    Zip,
}

/// What ends a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineEnds {
    /// A line feed.
    Lf,
    /// A carriage return and a line feed.
    CrLf,
    /// A carriage return.
    Cr,
}
