//! How a table is kept small and tidy.

use std::time::Duration;

use schemars::JsonSchema;

use crate::json_schema::Scalar;

/// How long files that the newest version does not need are kept.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Retention {
    /// How long a version stays readable after the next one, such as `7d`, or `forever`.
    #[schemars(with = "Option<String>")]
    pub versions: Option<Duration>,
    /// How long a run may take before its files count as abandoned, such as `1h`.
    #[schemars(with = "Option<String>")]
    pub grace: Duration,
    /// How long a file stays in landing once it is in bronze, such as `30d`, or `forever`.
    #[schemars(with = "Option<String>")]
    pub landing: Option<Duration>,
    /// Whether producers never write to a name twice. A bucket without versions needs this for `landing`.
    #[schemars(with = "Option<bool>")]
    pub unique_names: bool,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            versions: Some(Duration::from_hours(7 * 24)),
            grace: Duration::from_hours(1),
            landing: None,
            unique_names: false,
        }
    }
}

/// How small files are merged.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Compaction {
    /// The size that merging aims at, such as `256MB`.
    #[schemars(rename = "target_size", with = "Option<Scalar>")]
    pub target_size_bytes: u64,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { target_size_bytes: 256_000_000 }
    }
}
