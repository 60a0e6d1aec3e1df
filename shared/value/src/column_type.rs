//! The types that a column can have.

use std::fmt;
use std::str::FromStr;

/// The most digits that a decimal holds, in Arrow, Parquet and Delta alike.
const MAX_PRECISION: u8 = 38;

/// The type of a declared column. It parses from, and displays as, its name in a dataset file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    /// Text, kept exactly.
    String,
    /// True or false.
    Bool,
    /// A 32-bit integer.
    Int32,
    /// A 64-bit integer.
    Int64,
    /// A 64-bit binary float.
    Float64,
    /// An exact decimal number.
    Decimal {
        /// Digits in all, 1 to 38.
        precision: u8,
        /// Digits after the decimal mark, at most `precision`.
        scale: u8,
    },
    /// A calendar day.
    Date,
    /// An instant, to the microsecond.
    Timestamp,
    /// Text that is valid JSON.
    Json,
}

impl ColumnType {
    /// Every type as a dataset file spells it.
    pub const NAMES: [&str; 9] = [
        "string",
        "bool",
        "int32",
        "int64",
        "float64",
        "decimal(p,s)",
        "date",
        "timestamp",
        "json",
    ];

    /// Whether this is an integer, a float or a decimal.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Float64 | Self::Decimal { .. })
    }

    /// Whether this is a date or a timestamp.
    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }
}

/// Why a text does not name a [`ColumnType`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownType {
    /// No type has this name.
    #[error("the types are {}", ColumnType::NAMES.join(", "))]
    Name,
    /// A decimal lacks a valid precision and scale.
    #[error(
        "a decimal needs a precision of 1 to {MAX_PRECISION} and a scale no larger, \
         in quotes, such as \"decimal(18,2)\""
    )]
    Decimal,
}

impl FromStr for ColumnType {
    type Err = UnknownType;

    fn from_str(text: &str) -> Result<Self, UnknownType> {
        Ok(match text {
            "string" => Self::String,
            "bool" => Self::Bool,
            "int32" => Self::Int32,
            "int64" => Self::Int64,
            "float64" => Self::Float64,
            "date" => Self::Date,
            "timestamp" => Self::Timestamp,
            "json" => Self::Json,
            _ => {
                let arguments = text.strip_prefix("decimal").ok_or(UnknownType::Name)?;
                decimal(arguments).ok_or(UnknownType::Decimal)?
            }
        })
    }
}

fn decimal(arguments: &str) -> Option<ColumnType> {
    let (precision, scale) =
        arguments.trim().strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    ((1..=MAX_PRECISION).contains(&precision) && scale <= precision)
        .then_some(ColumnType::Decimal { precision, scale })
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::String => "string",
            Self::Bool => "bool",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float64 => "float64",
            Self::Decimal { precision, scale } => {
                return f.pad(&format!("decimal({precision},{scale})"));
            }
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Json => "json",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_back_from_its_name() {
        for name in ColumnType::NAMES.map(|name| name.replace("p,s", "38,0")) {
            assert_eq!(name.parse::<ColumnType>().unwrap().to_string(), name);
        }
        assert_eq!("decimal (18, 2)".parse(), Ok(ColumnType::Decimal { precision: 18, scale: 2 }));
    }

    #[test]
    fn a_decimal_needs_a_precision_and_scale_that_fit() {
        for text in ["decimal", "decimal(18", "decimal(0,0)", "decimal(39,2)", "decimal(2,3)"] {
            assert_eq!(text.parse::<ColumnType>(), Err(UnknownType::Decimal), "{text}");
        }
        assert_eq!("int".parse::<ColumnType>(), Err(UnknownType::Name));
    }
}
