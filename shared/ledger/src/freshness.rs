//! How long ago a table last had new data, against its target.

use chrono::{DateTime, Utc};
use serde::Serialize;
use weir_lake::Result;

use crate::{Dataset, DeltaVersion, TableEntry};

/// How long ago a table last had new data, against its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Freshness {
    /// The last version that changed its rows or refreshed it; 0 if none has.
    pub version: u64,
    /// When that version was committed.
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
        let note = &newest.commit.note;
        let version = note.rows_version.max(note.lineage.version);
        let updated_at = if version == newest.version {
            newest.commit.at
        } else {
            self.delta(table).log.commit_of(version).await?.at
        };
        let age = (self.lake.now() - updated_at).to_std().unwrap_or_default();
        let target = self.definition(table.definition).await?.freshness;
        Ok(Freshness {
            version,
            updated_at,
            age_seconds: age.as_secs(),
            target_seconds: target.map(|target| target.as_secs()),
            stale: target.is_some_and(|target| age > target),
        })
    }
}
