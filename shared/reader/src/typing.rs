//! Turns one column of a block into an Arrow array. Nothing here has state or does I/O.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, NullBufferBuilder, PrimitiveArray, StringBuilder,
};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use weir_dataset::{Column, ColumnType, Definition, arrow_type};
use weir_value::{Convention, Currencies, Currency, Evidence, Failure, Parser};

use crate::block::{Block, Cell, Kind};
use crate::request::identifying;
use crate::verbatim::verbatim;
use crate::workbook::split_amount;
use crate::{csv, json};

/// From here on, floats are further apart than whole numbers.
const FLOAT64_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
const FLOAT32_EXACT: f64 = (1_u64 << f32::MANTISSA_DIGITS) as f64;

/// Why a cell is not a value. The message is written to follow the cell's text.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Flaw {
    #[error(transparent)]
    Value(#[from] Failure),
    #[error("is not text that UTF-8 can hold; correct it, or encode it, as base64 for instance")]
    NotText,
    #[error(
        "is a formula that has no value; \
         correct it and save the workbook from a spreadsheet program, or list this in `nulls`"
    )]
    SheetError,
    #[error(
        "is a float too large to be sure of its last digits; \
         store it as text or as an integer, or use a float64 column"
    )]
    Inexact,
    #[error("is not an array; write it in JSON, as [1, 2]")]
    NotArray,
    #[error("is not an object; write it in JSON, as {{\"a\": 1}}")]
    NotObject,
    #[error("is a second value for the same name; remove one")]
    Twice,
}

impl Flaw {
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Value(failure) => failure.code(),
            Self::NotText => "encoding",
            Self::SheetError => "sheet_error",
            Self::Inexact => "inexact_float",
            Self::NotArray => "not_array",
            Self::NotObject => "not_object",
            Self::Twice => "duplicate_key",
        }
    }
}

/// A column's values, with a null for each cell in `flaws`.
pub(crate) struct Typed {
    pub(crate) array: ArrayRef,
    pub(crate) flaws: Vec<(usize, Flaw)>,
}

/// Reads the cells of one column.
#[derive(Clone, Debug)]
pub(crate) struct Typer {
    pub(crate) column_type: ColumnType,
    nulls: Vec<String>,
    /// For text.
    parser: Parser,
    /// For numbers, whose decimal mark is never in doubt.
    numbers: Parser,
    /// For dates and times that the file holds as such, whatever `format` says about text.
    moments: Parser,
}

impl Typer {
    /// For whole cells. Those of a nested column are JSON.
    pub(crate) fn of(definition: &Definition, column: &Column) -> Self {
        let whole =
            if column.column_type.is_nested() { ColumnType::Json } else { column.column_type };
        Self::of_leaf(definition, column, whole)
    }

    /// For the cells of a flat column, or of one leaf of a nested one.
    pub(crate) fn of_leaf(definition: &Definition, column: &Column, leaf: ColumnType) -> Self {
        let source = &definition.source;
        let mut nulls = [&source.nulls[..], &column.nulls].concat();
        // There the splitter knows null, and any `\N` that it hands on was written as `\\N`.
        if source.quote.is_none() && source.escape == Some(b'\\') {
            nulls.retain(|null| null != csv::NULL);
        }
        let cuts_timestamps = leaf == ColumnType::Timestamp
            && !identifying(definition).contains(column.name.as_str());
        Self::new(leaf, Parser { cuts_timestamps, ..definition.parser(column, leaf) }, nulls)
    }

    pub(crate) fn new(column_type: ColumnType, parser: Parser, nulls: Vec<String>) -> Self {
        let convention = Convention { decimal: Convention::DOT.decimal, ..parser.convention };
        Self {
            column_type,
            nulls,
            numbers: Parser { convention, ..parser.clone() },
            moments: Parser { format: None, epoch: None, ..parser.clone() },
            parser,
        }
    }

    pub(crate) fn is_null_word(&self, word: &str) -> bool {
        self.nulls.iter().any(|null| null == word)
    }

    pub(crate) fn check_json(&self, text: &str) -> Result<(), Flaw> {
        Ok(self.parser.json(text.as_bytes()).map(drop)?)
    }

    /// Takes in what the column shows about its convention.
    pub(crate) fn settle(&mut self, evidence: Evidence, dot_is_usual: bool) {
        self.parser.convention = evidence.settle(self.parser.convention, dot_is_usual);
    }

    /// Takes in the currency of most of the column's amounts, unless one was declared.
    pub(crate) fn settle_currency(&mut self, currency: Option<Currency>) {
        for Parser { convention, .. } in [&mut self.parser, &mut self.numbers] {
            if convention.currencies == Currencies::Unknown {
                convention.currencies = currency.map_or(Currencies::Any, Currencies::Only);
            }
        }
    }

    /// The currency that a cell is written with, if the column's is still to be found.
    pub(crate) fn currency(&self, block: &Block, cell: Cell) -> Option<Currency> {
        let is_sought = self.parser.convention.currencies == Currencies::Unknown;
        Currency::of_amount(&is_sought.then(|| self.value(block, cell))?.ok()??)
    }

    /// What a cell shows about the column's convention.
    pub(crate) fn evidence(&self, block: &Block, cell: Cell) -> Evidence {
        let is_text = matches!(cell.kind, Kind::Text | Kind::JsonString);
        match is_text.then(|| self.value(block, cell)) {
            Some(Ok(Some(text))) => self.parser.evidence(self.column_type, text.as_bytes()),
            _ => Evidence::default(),
        }
    }

    pub(crate) fn read(&self, block: &Block, cells: &[Cell]) -> Typed {
        match self.column_type {
            ColumnType::String | ColumnType::Json | ColumnType::Nested(_) => {
                self.strings(block, cells)
            }
            ColumnType::Binary => self.binary(block, cells),
            ColumnType::Bool => {
                let (values, mut nulls, flaws) =
                    self.parse(block, cells, |p, _, text| p.bool(text));
                Typed { array: Arc::new(BooleanArray::new(values.into(), nulls.finish())), flaws }
            }
            ColumnType::Int32 => self.array::<Int32Type>(block, cells, |p, _, text| p.int32(text)),
            ColumnType::Int64 => self.array::<Int64Type>(block, cells, |p, _, text| p.int64(text)),
            ColumnType::Float64 => self.array::<Float64Type>(block, cells, |parser, kind, text| {
                let value = parser.float64(text)?;
                Ok(if kind == Kind::Float32 { f64::from(value as f32) } else { value })
            }),
            ColumnType::Decimal { precision, scale } => {
                self.array::<Decimal128Type>(block, cells, |p, _, text| {
                    p.decimal(text, precision, scale)
                })
            }
            ColumnType::Date => self.array::<Date32Type>(block, cells, |p, _, text| p.date(text)),
            ColumnType::Timestamp => {
                self.array::<TimestampMicrosecondType>(block, cells, |p, _, text| p.timestamp(text))
            }
        }
    }

    fn strings(&self, block: &Block, cells: &[Cell]) -> Typed {
        if self.column_type == ColumnType::String
            && self.nulls.is_empty()
            && let Some(array) = verbatim(block, cells)
        {
            return Typed { array: Arc::new(array), flaws: Vec::new() };
        }
        let bytes = cells.iter().map(|cell| cell.range().len()).sum();
        let mut builder = StringBuilder::with_capacity(cells.len(), bytes);
        let mut flaws = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            let appended = self.value(block, *cell).and_then(|value| {
                match value {
                    None => builder.append_null(),
                    Some(text) if self.column_type == ColumnType::String => {
                        builder.append_value(text)
                    }
                    Some(text) if cell.kind == Kind::Text => {
                        builder.append_value(self.parser.json(text.as_bytes())?);
                    }
                    Some(_) => {
                        let mut text = String::new();
                        json::value::write(cell.kind, block.raw(*cell), &mut text);
                        builder.append_value(self.parser.json(text.as_bytes())?);
                    }
                }
                Ok(())
            });
            if let Err(flaw) = appended {
                flaws.push((index, flaw));
                builder.append_null();
            }
        }
        Typed { array: Arc::new(builder.finish()), flaws }
    }

    fn binary(&self, block: &Block, cells: &[Cell]) -> Typed {
        let bytes = |cell: Cell| -> Result<_, Flaw> {
            Ok(match cell.kind {
                Kind::Binary => hex::decode(block.raw(cell)).ok(),
                _ if block.decoded_at(cell) == Some(Kind::Bytes) => {
                    block.text(cell).map(|text| text.into_owned().into_bytes())
                }
                Kind::JsonString if cell.length() == 2 => Some(Vec::new()),
                _ => self
                    .value(block, cell)?
                    .map(|it| self.parser.binary(it.as_bytes()))
                    .transpose()?,
            })
        };
        let mut flaws = Vec::new();
        let values = cells.iter().enumerate().map(|(index, cell)| {
            bytes(*cell).map_err(|flaw| flaws.push((index, flaw))).ok().flatten()
        });
        Typed { array: Arc::new(BinaryArray::from_iter(values)), flaws }
    }

    fn array<T: ArrowPrimitiveType>(
        &self,
        block: &Block,
        cells: &[Cell],
        parse: impl Fn(&Parser, Kind, &[u8]) -> Result<T::Native, Failure>,
    ) -> Typed {
        let (values, mut nulls, flaws) = self.parse(block, cells, parse);
        let array = PrimitiveArray::<T>::new(values.into(), nulls.finish());
        Typed { array: Arc::new(array.with_data_type(arrow_type(self.column_type))), flaws }
    }

    fn parse<T: Default>(
        &self,
        block: &Block,
        cells: &[Cell],
        parse: impl Fn(&Parser, Kind, &[u8]) -> Result<T, Failure>,
    ) -> (Vec<T>, NullBufferBuilder, Vec<(usize, Flaw)>) {
        let mut values = Vec::with_capacity(cells.len());
        let mut nulls = NullBufferBuilder::new(cells.len());
        let mut flaws = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            // Text that is a value, and cannot be a word for null, needs none of the care below.
            if cell.kind == Kind::Text
                && self.nulls.is_empty()
                && let Ok(value) = parse(&self.parser, cell.kind, &block.bytes()[cell.range()])
            {
                nulls.append_non_null();
                values.push(value);
                continue;
            }
            let parser = match cell.kind {
                Kind::Text | Kind::JsonString => &self.parser,
                Kind::Moment => &self.moments,
                _ => &self.numbers,
            };
            let value = self.value(block, *cell).and_then(|text| {
                Ok(text.map(|text| parse(parser, cell.kind, text.as_bytes())).transpose()?)
            });
            let value = value.unwrap_or_else(|flaw| {
                flaws.push((index, flaw));
                None
            });
            nulls.append(value.is_some());
            values.push(value.unwrap_or_default());
        }
        (values, nulls, flaws)
    }

    /// The text to read a cell's value from, or `None` if it is null.
    #[inline]
    pub(crate) fn value<'a>(
        &self,
        block: &'a Block,
        cell: Cell,
    ) -> Result<Option<Cow<'a, str>>, Flaw> {
        if cell.kind == Kind::Missing {
            return Ok(None);
        }
        let text = block.text(cell).ok_or(Flaw::NotText)?;
        let is_string = self.column_type == ColumnType::String
            || self.column_type == ColumnType::Json && cell.kind == Kind::JsonString;
        let word = if is_string { &text } else { text.trim() };
        if word.is_empty() && !is_string || self.is_null_word(word) {
            return Ok(None);
        }
        match cell.kind {
            Kind::Binary => Err(Flaw::NotText),
            Kind::SheetError => Err(Flaw::SheetError),
            Kind::FarMoment if self.column_type.is_temporal() => {
                Err(Failure::YearOutOfRange.into())
            }
            Kind::Float32 | Kind::Float64 | Kind::SheetNumber => {
                self.float(cell.kind, text).map(Some)
            }
            Kind::SheetAmount => {
                let (number, currency) = split_amount(block.raw(cell));
                let number = self.float(Kind::SheetNumber, number.into())?;
                Ok(Some(match self.column_type.is_number() {
                    true => format!("{number} {currency}").into(),
                    false => number,
                }))
            }
            Kind::SheetCode if !is_string => {
                Ok(Some(text.chars().filter(char::is_ascii_digit).collect::<String>().into()))
            }
            _ => Ok(Some(text)),
        }
    }

    /// The number that a binary float stands for in this column.
    fn float<'a>(&self, kind: Kind, text: Cow<'a, str>) -> Result<Cow<'a, str>, Flaw> {
        let is_exact = match self.column_type {
            ColumnType::Float64 | ColumnType::Json => false,
            // A long account number in a sheet has lost its end, whatever it is read as.
            ColumnType::String => kind == Kind::SheetNumber,
            _ => true,
        };
        let Some(value) = is_exact.then(|| text.parse::<f64>().ok()).flatten() else {
            return Ok(text);
        };
        let bound = if kind == Kind::Float32 { FLOAT32_EXACT } else { FLOAT64_EXACT };
        if value.is_finite() && value.abs() >= bound {
            return Err(Flaw::Inexact);
        }
        // A spreadsheet works to 15 digits, so its 0.30000000000000004 is 0.3. In a large number
        // those further digits could be cents, and are left alone.
        if kind == Kind::SheetNumber
            && value.abs() < 1e9
            && text.len() > 16
            && let Ok(shown) = format!("{value:.14e}").parse::<f64>()
        {
            return Ok(shown.to_string().into());
        }
        Ok(text)
    }
}
