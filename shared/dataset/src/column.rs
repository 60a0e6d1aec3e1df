//! A declared column and its constraints.

use std::fmt;
use std::ops::Range;

use regex::Regex;
use schemars::JsonSchema;
use weir_value::{BinaryEncoding, ColumnType, Currencies, DateFormat, EpochUnit};

use crate::json_schema::{OneOf, Scalar, column_type};
use crate::sql::Expression;
use crate::{DatasetName, Literal};

/// A column of the table.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Column {
    /// Its name in the table, without spaces or any of `,;{}()=`.
    #[schemars(with = "Scalar")]
    pub name: String,
    /// Its type.
    #[schemars(rename = "type", schema_with = "column_type")]
    pub column_type: ColumnType,
    /// Whether every row must have a value. Always true for a column of the key.
    #[schemars(with = "Option<bool>")]
    pub required: bool,
    /// The only values it may have.
    #[schemars(with = "Option<Vec<Scalar>>")]
    pub allowed: Option<Vec<Literal>>,
    /// The least value it may have.
    #[schemars(with = "Option<Scalar>")]
    pub min: Option<Literal>,
    /// The greatest value it may have.
    #[schemars(with = "Option<Scalar>")]
    pub max: Option<Literal>,
    /// A regular expression that the whole of a string must match.
    #[schemars(with = "Option<String>")]
    pub pattern: Option<Pattern>,
    /// The column of another dataset that must have its value, such as `shop.stores.store_id`.
    #[schemars(with = "Option<String>")]
    pub references: Option<Reference>,
    /// The only spelling of a date or timestamp, such as `%d/%m/%Y`.
    #[schemars(with = "Option<String>")]
    pub format: Option<DateFormat>,
    /// The unit of a date or timestamp that is written as a count since 1970.
    #[schemars(with = "Option<OneOf<EpochUnit>>")]
    pub epoch: Option<EpochUnit>,
    /// The only currency that amounts may be written with, such as `EUR` or `$`, or `any`. By default
    /// it is that of most amounts in the file.
    #[schemars(with = "Option<String>")]
    pub currency: Option<Currencies>,
    /// How text spells the bytes of a binary value. By default it is base64, unless it begins `\x`.
    #[schemars(with = "Option<OneOf<BinaryEncoding>>")]
    pub encoding: Option<BinaryEncoding>,
    /// Where it lies in fixed-width text, from 1: `5-12`, `5`, or `5-` for the rest of the line.
    #[schemars(with = "Option<Scalar>")]
    pub position: Option<Range<usize>>,
    /// Texts that mean no value in this column, besides those in `source.nulls`.
    #[schemars(with = "Option<Vec<Option<Scalar>>>")]
    pub nulls: Vec<String>,
    /// Other names that files use for it.
    #[schemars(with = "Option<Vec<Scalar>>")]
    pub aliases: Vec<String>,
    /// The name that it had until now. Its values stay, and files may go on using that name.
    #[schemars(with = "Option<Scalar>")]
    pub renamed_from: Option<String>,
    /// The steps to a nested JSON field, such as `customer.address.city` or `items[0].sku`.
    /// Each step is a key, or a position in an array.
    #[schemars(with = "Option<String>")]
    pub path: Option<Vec<String>>,
    /// SQL that computes it from other columns and `_source`. Its own name stands for the file's value.
    #[schemars(with = "Option<String>")]
    pub expr: Option<Expression>,
    /// With `true`, its values stay out of statistics and partitions, and a console viewer sees
    /// null. With `hash`, the table has a keyed hash in place of each.
    #[schemars(schema_with = "personal", default)]
    pub personal: Personal,
    /// What it means.
    pub description: Option<String>,
}

/// Whether a column is about a person.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Personal {
    /// It is not.
    #[default]
    No,
    /// It is, and the table has its values.
    Yes,
    /// It is, and the table has a keyed hash of each value.
    Hash,
}

fn personal(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"enum": [true, false, "hash"]})
}

impl Column {
    /// A column with no settings.
    pub fn plain(name: &str, column_type: ColumnType) -> Self {
        Self {
            name: name.to_owned(),
            column_type,
            required: false,
            allowed: None,
            min: None,
            max: None,
            pattern: None,
            references: None,
            format: None,
            epoch: None,
            currency: None,
            encoding: None,
            position: None,
            nulls: Vec::new(),
            aliases: Vec::new(),
            renamed_from: None,
            path: None,
            expr: None,
            personal: Personal::No,
            description: None,
        }
    }

    /// Whether its value is looked for in files, which it is unless `expr` has no use for it.
    pub fn in_file(&self) -> bool {
        self.expr.as_ref().is_none_or(|expr| expr.columns().contains(&self.name))
    }

    /// Whether its `expr` reads the name of the file.
    pub fn reads_source(&self) -> bool {
        self.expr.iter().flat_map(Expression::columns).any(|name| name == crate::system::SOURCE)
    }
}

/// A column of a dataset. It displays as it is written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// The dataset.
    pub dataset: DatasetName,
    /// The column's name, or one that it has had.
    pub column: String,
}

impl Reference {
    /// Whether values of this type can be looked up.
    pub fn suits(column_type: ColumnType) -> bool {
        !matches!(column_type, ColumnType::Float64 | ColumnType::Json | ColumnType::Nested(_))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once('.').filter(|(_, column)| !column.is_empty());
        let reference = parts.and_then(|(dataset, column)| {
            Some(Self { dataset: dataset.parse().ok()?, column: column.to_owned() })
        });
        reference
            .ok_or_else(|| format!("{text:?} names no column; write it like shop.stores.store_id"))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.dataset, self.column)
    }
}

/// A regular expression that must match a whole value. It displays as it was written.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    anchored: Regex,
}

impl Pattern {
    pub(crate) fn new(text: &str) -> Result<Self, regex::Error> {
        // On its own first, or `a)|(b` would pair up with the brackets added below.
        Regex::new(text)?;
        Ok(Self { text: text.to_owned(), anchored: Regex::new(&format!(r"\A(?:{text})\z"))? })
    }

    /// Whether all of `value` matches.
    pub fn is_match(&self, value: &str) -> bool {
        self.anchored.is_match(value)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The form in which a file's field names are compared with column names and aliases.
///
/// Two names match when their keys are equal: case and surrounding spaces are ignored, and a
/// space, an underscore and a hyphen are the same.
pub fn header_key(name: &str) -> String {
    if name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return name.to_owned();
    }
    let words: Vec<_> = name.split_whitespace().collect();
    words.join("_").replace('-', "_").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_match_whatever_their_case_and_spacing() {
        for header in ["units_in", " Units In ", "UNITS-IN", "Units\u{a0}in", "units\r\nin"] {
            assert_eq!(header_key(header), "units_in", "{header:?}");
        }
        assert_eq!(header_key("FLÄCHE"), header_key("fläche"));
        assert_ne!(header_key("units_in"), header_key("unit_sin"));
    }

    #[test]
    fn a_pattern_matches_only_the_whole_value() {
        let pattern = Pattern::new("a|ab").unwrap();
        assert!(pattern.is_match("a") && pattern.is_match("ab"));
        assert!(!pattern.is_match("abc") && !pattern.is_match("ca") && !pattern.is_match("a\n"));
        assert!(Pattern::new("a)|(b").is_err());
    }
}
