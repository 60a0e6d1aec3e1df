//! The types that a column can have.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::{LazyLock, Mutex, PoisonError};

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
    /// Bytes.
    Binary,
    /// Values of other types. Each such type is kept once, for as long as the process lives.
    Nested(&'static Nested),
}

/// A type whose values are made of others.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum Nested {
    /// Any number of values, in order.
    Array(ColumnType),
    /// Any number of values, each under a string.
    Map(ColumnType),
    /// One value for each name.
    Struct(Vec<(String, ColumnType)>),
}

impl Nested {
    /// The types directly inside it.
    pub fn inner(&self) -> Vec<ColumnType> {
        match self {
            Self::Array(item) | Self::Map(item) => vec![*item],
            Self::Struct(fields) => fields.iter().map(|(_, field)| *field).collect(),
        }
    }

    /// The column type that it is, if a table can have it.
    pub fn checked(self) -> Result<ColumnType, UnknownType> {
        static KEPT: LazyLock<Mutex<HashSet<&'static Nested>>> = LazyLock::new(Mutex::default);
        if let Self::Struct(fields) = &self {
            let is_unsafe = |c: char| c.is_whitespace() || c.is_control() || UNSAFE.contains(c);
            let mut seen = HashSet::new();
            let mut is_plain = |name: &str| {
                !name.is_empty() && !name.contains(is_unsafe) && seen.insert(name.to_lowercase())
            };
            if fields.is_empty() || !fields.iter().all(|(name, _)| is_plain(name)) {
                return Err(UnknownType::Field);
            }
        }
        if self.inner().iter().any(|inner| inner.depth() >= ColumnType::MAX_DEPTH) {
            return Err(UnknownType::TooDeep);
        }
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        let nested = kept.get(&self).copied().unwrap_or_else(|| Box::leak(Box::new(self)));
        kept.insert(nested);
        Ok(ColumnType::Nested(nested))
    }
}

/// What Delta, Hive or a dataset file cannot have in the name of a field.
const UNSAFE: &str = ",;{}()=<>:.\"'`\\";

impl ColumnType {
    /// Every type as a dataset file spells it.
    pub const NAMES: [&str; 13] = [
        "string",
        "bool",
        "int32",
        "int64",
        "float64",
        "decimal(p,s)",
        "date",
        "timestamp",
        "json",
        "binary",
        "array<T>",
        "struct<name: T>",
        "map<string, T>",
    ];

    /// How many levels a type may have. Readers of Delta and Arrow have limits of their own.
    pub const MAX_DEPTH: usize = 24;

    /// Whether this is an integer, a float or a decimal.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Float64 | Self::Decimal { .. })
    }

    /// Whether this is a date or a timestamp.
    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    /// Whether this is an array, a struct or a map.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::Nested(_))
    }

    /// The types in it that are not nested, in the order in which they are written.
    pub fn leaves(self) -> Vec<Self> {
        let Self::Nested(nested) = self else { return vec![self] };
        nested.inner().into_iter().flat_map(Self::leaves).collect()
    }

    fn depth(self) -> usize {
        let Self::Nested(nested) = self else { return 0 };
        1 + nested.inner().into_iter().map(Self::depth).max().unwrap_or(0)
    }
}

/// Why a text does not name a [`ColumnType`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownType {
    /// No type has this name.
    #[error("the types are {}", ColumnType::NAMES.join(", "))]
    Name(String),
    /// A decimal lacks a valid precision and scale.
    #[error(
        "a decimal needs a precision of 1 to {MAX_PRECISION} and a scale no larger, \
         in quotes, such as \"decimal(18,2)\""
    )]
    Decimal,
    /// A nested type is not written as one.
    #[error(
        "write a nested type in quotes, such as \"array<int64>\", \"map<string, date>\" or \
         \"struct<sku: string, qty: int32>\""
    )]
    Nested,
    /// A map has another type for its keys.
    #[error("the keys of a map are of type string")]
    MapKey,
    /// A struct has no field, or one that cannot have its name.
    #[error("a struct needs fields with distinct names, which have no spaces and none of {UNSAFE}")]
    Field,
    /// It has too many levels.
    #[error("a type may nest {} levels deep; use json for the rest", ColumnType::MAX_DEPTH)]
    TooDeep,
}

impl FromStr for ColumnType {
    type Err = UnknownType;

    fn from_str(text: &str) -> Result<Self, UnknownType> {
        parse(text, 0)
    }
}

fn parse(text: &str, depth: usize) -> Result<ColumnType, UnknownType> {
    let text = text.trim();
    let (name, rest) = text.split_at(text.find(['<', '(']).unwrap_or(text.len()));
    let inner = |text| parse(text, depth + 1);
    let arguments = || match rest.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) {
        _ if depth >= ColumnType::MAX_DEPTH => Err(UnknownType::TooDeep),
        arguments => arguments.map(split_outside_brackets).ok_or(UnknownType::Nested),
    };
    Ok(match (name.trim_end(), rest) {
        ("string", "") => ColumnType::String,
        ("bool", "") => ColumnType::Bool,
        ("int32", "") => ColumnType::Int32,
        ("int64", "") => ColumnType::Int64,
        ("float64", "") => ColumnType::Float64,
        ("date", "") => ColumnType::Date,
        ("timestamp", "") => ColumnType::Timestamp,
        ("json", "") => ColumnType::Json,
        ("binary", "") => ColumnType::Binary,
        ("decimal", _) => decimal(rest).ok_or(UnknownType::Decimal)?,
        ("array", _) => match arguments()?[..] {
            [item] => Nested::Array(inner(item)?).checked()?,
            _ => return Err(UnknownType::Nested),
        },
        ("map", _) => match arguments()?[..] {
            [key, value] if key.trim() == "string" => Nested::Map(inner(value)?).checked()?,
            [_, _] => return Err(UnknownType::MapKey),
            _ => return Err(UnknownType::Nested),
        },
        ("struct", _) => {
            let fields = arguments()?.into_iter().map(|field| {
                let (name, field) = field.split_once(':').ok_or(UnknownType::Nested)?;
                Ok((name.trim().to_owned(), inner(field)?))
            });
            Nested::Struct(fields.collect::<Result<_, _>>()?).checked()?
        }
        _ => return Err(UnknownType::Name(text.to_owned())),
    })
}

fn split_outside_brackets(text: &str) -> Vec<&str> {
    let mut open = 0_isize;
    let is_between = |letter| {
        open += isize::from(matches!(letter, '<' | '(')) - isize::from(matches!(letter, '>' | ')'));
        letter == ',' && open == 0
    };
    text.split(is_between).collect()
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
            Self::Binary => "binary",
            Self::Nested(Nested::Array(item)) => return f.pad(&format!("array<{item}>")),
            Self::Nested(Nested::Map(value)) => return f.pad(&format!("map<string, {value}>")),
            Self::Nested(Nested::Struct(fields)) => {
                let fields =
                    Vec::from_iter(fields.iter().map(|(name, it)| format!("{name}: {it}")));
                return f.pad(&format!("struct<{}>", fields.join(", ")));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_back_from_its_name() {
        for name in ColumnType::NAMES.map(|name| name.replace("p,s", "38,0").replace("T>", "date>"))
        {
            assert_eq!(name.parse::<ColumnType>().unwrap().to_string(), name);
        }
        assert_eq!("decimal (18, 2)".parse(), Ok(ColumnType::Decimal { precision: 18, scale: 2 }));
    }

    #[test]
    fn a_decimal_needs_a_precision_and_scale_that_fit() {
        for text in ["decimal", "decimal(18", "decimal(0,0)", "decimal(39,2)", "decimal(2,3)"] {
            assert_eq!(text.parse::<ColumnType>(), Err(UnknownType::Decimal), "{text}");
        }
        assert_eq!("int".parse::<ColumnType>(), Err(UnknownType::Name("int".into())));
    }

    #[test]
    fn a_nested_type_is_read_with_any_spacing_and_its_mistakes_are_named() {
        let read = |text: &str| text.parse::<ColumnType>().map(|it| it.to_string());
        assert_eq!(
            read("array< struct<sku:string ,price : decimal(9, 2),tags:map<string,json>> >"),
            Ok("array<struct<sku: string, price: decimal(9,2), tags: map<string, json>>>".into())
        );
        let deep = |levels| format!("{}date{}", "array<".repeat(levels), ">".repeat(levels));
        assert!(read(&deep(ColumnType::MAX_DEPTH)).is_ok());
        for (text, error) in [
            (&*deep(100_000), UnknownType::TooDeep),
            ("array", UnknownType::Nested),
            ("struct<sku string>", UnknownType::Nested),
            ("array<struct<a: int>>", UnknownType::Name("int".into())),
            ("map<int64, date>", UnknownType::MapKey),
            ("struct<a: date, A: date>", UnknownType::Field),
            ("struct<unit price: date>", UnknownType::Field),
        ] {
            assert_eq!(read(text), Err(error), "{text:.50}");
        }
    }
}
