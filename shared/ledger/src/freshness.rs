//! How long ago a table last had new data, against its target.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_lake::Result;

use crate::{Dataset, DeltaTable, DeltaVersion, TableEntry};

/// How long ago a table last had new data, against its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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

/// When a table last had new data. Each commit carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewData {
    /// See [`Freshness::version`].
    pub version: u64,
    /// See [`Freshness::updated_at`].
    pub at: DateTime<Utc>,
}

impl DeltaTable {
    /// When the table last had new data, as of `version`.
    pub async fn new_data(&self, version: &DeltaVersion) -> Result<NewData> {
        let note = &version.commit.note;
        if let Some(noted) = note.new_data {
            return Ok(noted);
        }
        let changed = note.rows_version.max(note.lineage.version);
        let at = match changed == version.version {
            true => version.commit.at,
            false => self.log.commit_of(changed).await?.at,
        };
        Ok(NewData { version: changed, at })
    }
}

impl Dataset {
    /// How fresh `table` is, whose newest version is `newest`.
    pub async fn freshness(&self, table: TableEntry, newest: &DeltaVersion) -> Result<Freshness> {
        let NewData { version, at: updated_at } = self.delta(table).new_data(newest).await?;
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
