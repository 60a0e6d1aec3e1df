//! How long ago a table last had new data, against its target.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use weir_commit::{DeltaVersion, NewData};
use weir_journal::TableEntry;
use weir_store::Result;

use crate::Dataset;

/// How long ago a table last had new data, against its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Freshness {
    /// The last version that brought new data; 0 if none has. A correction brings none.
    pub version: u64,
    /// When that data came.
    pub updated_at: DateTime<Utc>,
    /// How long ago that was.
    pub age_seconds: u64,
    /// How often new data is expected.
    pub target_seconds: Option<u64>,
    /// Whether it is overdue.
    pub stale: bool,
}

impl Dataset {
    /// How fresh `table` is, whose newest version is `newest`.
    pub async fn freshness(&self, table: TableEntry, newest: &DeltaVersion) -> Result<Freshness> {
        let NewData { version, at: updated_at } = newest.commit.note.new_data;
        let age = (self.lake.now() - updated_at).to_std().unwrap_or_default();
        let target = self.journal.definition(table.definition).await?.freshness;
        Ok(Freshness {
            version,
            updated_at,
            age_seconds: age.as_secs(),
            target_seconds: target.map(|target| target.as_secs()),
            stale: target.is_some_and(|target| age > target),
        })
    }
}
