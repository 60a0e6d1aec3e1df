//! Reads typed values from text, exactly or not at all.
//!
//! A [`Parser`] reads the cells of one column. It never rounds, cuts, wraps or guesses: a value
//! that would lose digits is a [`Failure`], and so is one that reads two ways. The one exception
//! must be asked for: [`Parser::cuts_timestamps`].
//!
//! A caller starts with the [`Convention`] that the dataset declares. Only if a cell then fails
//! with [`Failure::Ambiguous`] does it pay for a look at the whole column: it adds up each cell's
//! [`Parser::evidence`], calls [`Evidence::settle`], and reads the column under the result.

mod binary;
mod column_type;
mod convention;
mod failure;
mod json;
mod number;
mod parser;
mod time;

pub use binary::BinaryEncoding;
pub use column_type::{ColumnType, Nested, UnknownType};
pub use convention::{Convention, DateOrder, DecimalMark, Evidence};
pub use failure::{Ambiguity, Failure};
pub use number::{Currencies, Currency, CurrencyCounts, UnknownCurrency};
pub use parser::Parser;
pub use time::{DATE_RANGE, DateFormat, EpochUnit, InvalidFormat, TIMESTAMP_RANGE, TimeZone};

/// Settings that make a property test try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..Default::default()
    }
}
