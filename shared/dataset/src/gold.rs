//! What only a gold dataset has.

use std::time::Duration;

use schemars::JsonSchema;

use crate::Calendar;

/// How a gold dataset is computed from others.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
pub struct Gold {
    /// One SELECT over other datasets. It makes this a gold dataset, which declares no columns.
    pub sql: String,
    /// The least time between two runs of the query, such as `1h`.
    #[schemars(with = "Option<String>")]
    pub refresh: Option<Duration>,
    /// When the query runs, in place of whenever a source changes.
    pub schedule: Option<Calendar>,
    /// The longest that the query, or an assertion, may take; `1h` by default.
    #[schemars(with = "Option<String>")]
    pub timeout: Duration,
    /// Whether to keep a copy as plain Parquet under `current/`.
    #[schemars(with = "Option<bool>")]
    pub current: bool,
}

impl Gold {
    /// How long a query may take unless it is told otherwise.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3_600);
}
