//! Single values of a column's type.

use std::fmt;

use datafusion::common::ScalarValue;
use weir_value::{ColumnType, Failure, Parser};

/// A value from a dataset file. It displays as it was written.
#[derive(Clone, Debug)]
pub struct Literal {
    /// The value as it was written.
    pub text: String,
    /// The value in its column's Arrow type.
    pub value: ScalarValue,
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Reads `text` as a value of `column_type`, exactly or not at all.
pub(crate) fn scalar(
    parser: &Parser,
    column_type: ColumnType,
    text: &str,
) -> Result<ScalarValue, Failure> {
    let cell = text.as_bytes();
    Ok(match column_type {
        ColumnType::String => text.into(),
        ColumnType::Json => parser.json(cell)?.into(),
        ColumnType::Bool => parser.bool(cell)?.into(),
        ColumnType::Int32 => parser.int32(cell)?.into(),
        ColumnType::Int64 => parser.int64(cell)?.into(),
        ColumnType::Float64 => parser.float64(cell)?.into(),
        ColumnType::Decimal { precision, scale } => {
            let units = parser.decimal(cell, precision, scale)?;
            ScalarValue::Decimal128(Some(units), precision, scale.cast_signed())
        }
        ColumnType::Date => ScalarValue::Date32(Some(parser.date(cell)?)),
        ColumnType::Timestamp => {
            ScalarValue::TimestampMicrosecond(Some(parser.timestamp(cell)?), Some("UTC".into()))
        }
        ColumnType::Binary => ScalarValue::Binary(Some(parser.binary(cell)?)),
        ColumnType::Nested(_) => return Err(Failure::OutOfRange(column_type)),
    })
}
