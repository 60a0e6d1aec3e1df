//! `expect`: the files that should keep coming.

use std::{fmt, time::Duration};

use schemars::JsonSchema;

use crate::{Calendar, json_schema::Scalar};

/// Data that should keep coming: for the whole dataset, or for each value of a column or a folder.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Expectation {
    /// The column of which each value should come.
    pub column: Option<String>,
    /// The level of folders in landing, from 1, of which each should get files.
    #[schemars(range(min = 1))]
    pub folder: Option<usize>,
    /// Those values or folders. By default they are all that have come so far.
    #[schemars(with = "Option<Vec<Scalar>>")]
    pub values: Vec<String>,
    /// How long each may stay away, such as `1d`. With `by`, how early it may come.
    #[schemars(with = "Option<String>")]
    pub within: Option<Duration>,
    /// When each must have come.
    pub by: Option<Calendar>,
}

impl Expectation {
    /// No more than this many values are watched.
    pub const MOST_VALUES: usize = 1_000;

    /// Names what it watches. No column has a space in its name.
    pub fn subject(&self) -> String {
        match (&self.column, self.folder) {
            (Some(column), _) => column.clone(),
            (_, Some(level)) => format!("folder {level}"),
            _ => "any file".to_owned(),
        }
    }

    /// Whether it watches `value`.
    pub fn watches(&self, value: &str) -> bool {
        self.values.is_empty() || self.values.iter().any(|it| it == value)
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.subject())?;
        if !self.values.is_empty() {
            write!(f, " {:?}", self.values)?;
        }
        if let Some(within) = self.within {
            write!(f, " within {}", humantime::format_duration(within))?;
        }
        self.by.iter().try_for_each(|by| write!(f, " by {by}"))
    }
}
