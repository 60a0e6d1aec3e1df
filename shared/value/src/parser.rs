//! The entry point: one method for each type.

use crate::time::{self, Moment};
use crate::{
    BinaryEncoding, ColumnType, Convention, DateFormat, EpochUnit, Evidence, Failure, TimeZone,
    binary, json, number,
};

/// Reads the cells of one column.
///
/// Cells are UTF-8 bytes and may have spaces around them. Nulls are the caller's business: an
/// empty cell fails like any other text that is not a value. Short plain numbers and ISO 8601 times
/// are read in one pass without allocating; other spellings are tried only after that fails.
#[derive(Clone, Debug)]
pub struct Parser {
    /// What is known about the column's decimal mark and date order.
    pub convention: Convention,
    /// The zone of timestamps that have no offset.
    pub timezone: TimeZone,
    /// The only spelling that dates and timestamps may have.
    pub format: Option<DateFormat>,
    /// Reads a number in a date or timestamp column as a count of this unit since 1970.
    pub epoch: Option<EpochUnit>,
    /// How text spells bytes.
    pub encoding: Option<BinaryEncoding>,
    /// Whether a timestamp is cut to the microsecond. Otherwise one with finer digits fails.
    pub cuts_timestamps: bool,
    /// How deep JSON may nest.
    pub json_depth: usize,
}

impl Default for Parser {
    fn default() -> Self {
        Self {
            convention: Convention::default(),
            timezone: TimeZone::UTC,
            format: None,
            epoch: None,
            encoding: None,
            cuts_timestamps: false,
            json_depth: Self::DEFAULT_JSON_DEPTH,
        }
    }
}

impl Parser {
    /// How deep JSON may nest unless a dataset says otherwise.
    pub const DEFAULT_JSON_DEPTH: usize = 128;

    /// Reads base64, or hexadecimal digits.
    pub fn binary(&self, cell: &[u8]) -> Result<Vec<u8>, Failure> {
        binary::read(cell, self.encoding)
    }

    /// Reads true/false, yes/no, y/n, t/f or 1/0, in any case.
    pub fn bool(&self, cell: &[u8]) -> Result<bool, Failure> {
        let word = match cell {
            b"true" => return Ok(true),
            b"false" => return Ok(false),
            _ => text(cell).ok_or(Failure::NotBool)?,
        };
        let is_one_of = |words: [&str; 4]| words.iter().any(|w| word.eq_ignore_ascii_case(w));
        if is_one_of(["true", "yes", "y", "t"]) {
            return Ok(true);
        }
        if is_one_of(["false", "no", "n", "f"]) {
            return Ok(false);
        }
        // Data frames write a column of flags that has gaps as `1.0` and `0.0`.
        match word {
            "1" | "1.0" => Ok(true),
            "0" | "0.0" => Ok(false),
            _ => Err(Failure::NotBool),
        }
    }

    /// Reads a 32-bit integer.
    #[inline]
    pub fn int32(&self, cell: &[u8]) -> Result<i32, Failure> {
        number::exact(cell, self.convention, ColumnType::Int32, 0, |n| n.try_into().ok())
    }

    /// Reads a 64-bit integer.
    #[inline]
    pub fn int64(&self, cell: &[u8]) -> Result<i64, Failure> {
        number::exact(cell, self.convention, ColumnType::Int64, 0, |n| n.try_into().ok())
    }

    /// Reads a decimal, as a count of its smallest unit: `1.5` at scale 2 is 150.
    #[inline]
    pub fn decimal(&self, cell: &[u8], precision: u8, scale: u8) -> Result<i128, Failure> {
        let target = ColumnType::Decimal { precision, scale };
        number::exact(cell, self.convention, target, scale, |units| {
            number::has_at_most(units, precision).then_some(units)
        })
    }

    /// Reads a float, if it gives back every digit that was written. `NaN` and `Infinity` count.
    #[inline]
    pub fn float64(&self, cell: &[u8]) -> Result<f64, Failure> {
        number::float(cell, self.convention)
    }

    /// Reads a date, as days since 1970-01-01.
    #[inline]
    pub fn date(&self, cell: &[u8]) -> Result<i32, Failure> {
        match self.iso(cell) {
            Some(moment) => moment.to_date(),
            None => self.moment(cell, Failure::NotDate)?.to_date(),
        }
    }

    /// Reads a timestamp, as microseconds since 1970-01-01 UTC.
    #[inline]
    pub fn timestamp(&self, cell: &[u8]) -> Result<i64, Failure> {
        match self.iso(cell) {
            Some(moment) => moment.to_timestamp(self.timezone, self.cuts_timestamps),
            None => self
                .moment(cell, Failure::NotTimestamp)?
                .to_timestamp(self.timezone, self.cuts_timestamps),
        }
    }

    /// Checks that the cell is one JSON value, and returns it without the spaces around it.
    pub fn json<'a>(&self, cell: &'a [u8]) -> Result<&'a str, Failure> {
        json::check(text(cell).ok_or(Failure::NotJson)?, self.json_depth)
    }

    /// What this cell shows about the convention of a column of the given type.
    ///
    /// Only a cell that can be read in exactly one way shows anything. The parser's own
    /// convention plays no part.
    pub fn evidence(&self, column_type: ColumnType, cell: &[u8]) -> Evidence {
        let shown = text(cell).and_then(|text| {
            if column_type.is_number() {
                number::evidence(text).map(Evidence::from)
            } else if column_type.is_temporal() && self.format.is_none() {
                time::evidence(text).map(Evidence::from)
            } else {
                None
            }
        });
        shown.unwrap_or_default()
    }

    #[inline(always)]
    fn iso(&self, cell: &[u8]) -> Option<Moment> {
        if self.format.is_none() { time::iso(cell) } else { None }
    }

    fn moment(&self, cell: &[u8], unreadable: Failure) -> Result<Moment, Failure> {
        let text = text(cell).ok_or(unreadable)?;
        if let Some(format) = &self.format {
            return format.read(text);
        }
        self.epoch
            .and_then(|unit| unit.read(text, self.convention, self.timezone))
            .or_else(|| time::spelled(text, self.convention.date_order))
            .unwrap_or(Err(unreadable))
    }
}

/// The cell without the spaces around it, no-break spaces included.
pub(crate) fn text(cell: &[u8]) -> Option<&str> {
    str::from_utf8(cell).ok().map(str::trim)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn bools_are_read_in_any_case_and_nothing_else_is_one() {
        let read = |text: &str| Parser::default().bool(text.as_bytes());
        for text in ["true", "TRUE", " Yes ", "y", "T", "1", "1.0"] {
            assert_eq!(read(text), Ok(true), "{text}");
        }
        for text in ["false", "False", "NO", "n", "f\u{a0}", "0", "0.0"] {
            assert_eq!(read(text), Ok(false), "{text}");
        }
        for text in ["", "2", "-1", "tru", "null", "1.000"] {
            assert_eq!(read(text), Err(Failure::NotBool), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_cell_panics_or_leaves_the_range_of_its_type(
            cell in prop_oneof![
                any::<Vec<u8>>(),
                "[-+0-9.,eE ()$€−'\u{a0}]{0,45}".prop_map(String::into_bytes),
                "[0-9]{1,4}[-/.é][0-9]{1,2}[-/.][0-9]{1,4}[T ]?[0-9:.+Zapmé−]{0,20}"
                    .prop_map(String::into_bytes),
            ],
        ) {
            let zoned = Parser { timezone: "Pacific/Apia".parse().unwrap(), ..Parser::default() };
            let epoch = Parser { epoch: Some(EpochUnit::Seconds), ..zoned.clone() };
            let format = Parser { format: "%d/%m/%Y %H:%M%z".parse().ok(), ..zoned.clone() };
            for parser in [zoned, epoch, format] {
                _ = (parser.bool(&cell), parser.json(&cell), parser.float64(&cell));
                _ = [ColumnType::Int64, ColumnType::Date].map(|t| parser.evidence(t, &cell));
                let units = parser.decimal(&cell, 38, 19).unwrap_or(0);
                prop_assert!(units.unsigned_abs() < 10u128.pow(38));
                prop_assert!(time::DATE_RANGE.contains(&parser.date(&cell).unwrap_or(0)));
                prop_assert!(time::TIMESTAMP_RANGE.contains(&parser.timestamp(&cell).unwrap_or(0)));
            }
        }
    }
}
