//! Time travel.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use weir_commit::DeltaVersion;
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_store::{Error, Result};

use crate::Pins;

/// Which version of a table to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum When {
    /// The newest.
    #[default]
    Now,
    /// The one with this number.
    Version(u64),
    /// The one that was newest at this time.
    AsOf(DateTime<Utc>),
}

impl When {
    /// That version of `table`, pinned if there are `pins`.
    pub(crate) async fn open(
        self,
        dataset: &Arc<Dataset>,
        table: TableEntry,
        pins: Option<&Pins>,
    ) -> Result<Arc<DeltaVersion>> {
        let delta = dataset.delta(table);
        let newest = delta.latest().await?;
        let (name, oldest) = (&dataset.name, newest.oldest_retained());
        let version = match self {
            Self::Now => newest.version,
            Self::Version(version) => version,
            Self::AsOf(time) => version_at(dataset, table, newest.version, time).await?,
        };
        if version > newest.version {
            return Err(Error::Invalid(format!(
                "version {version} of {name} does not exist; its versions are {oldest} to {}",
                newest.version
            )));
        }
        if version < oldest {
            // It can take no new pin, but one from before it expired has kept its files.
            let is_kept = dataset.pins().await?.iter().any(|pin| {
                (pin.table, pin.version) == (table.no, version)
                    && !pin.has_expired(dataset.lake.now())
            });
            if !is_kept {
                return Err(Error::Invalid(format!(
                    "version {version} of {name} has expired; the oldest that remains is version \
                     {oldest}, of {}",
                    delta.log.commit_of(oldest).await?.at.to_rfc3339()
                )));
            }
        } else if let Some(pins) = pins {
            pins.pin(dataset, table, version).await?;
        }
        Ok(if version == newest.version {
            newest
        } else {
            delta.log.version(version).await?.into()
        })
    }
}

async fn version_at(
    dataset: &Dataset,
    table: TableEntry,
    newest: u64,
    time: DateTime<Utc>,
) -> Result<u64> {
    let log = &dataset.delta(table).log;
    // Versions below `low` were committed by then, and those from `high` on were not.
    let (mut low, mut high) = (0, newest + 1);
    while low < high {
        let middle = low.midpoint(high);
        if log.commit_of(middle).await?.at <= time { low = middle + 1 } else { high = middle }
    }
    match low.checked_sub(1) {
        Some(version) => Ok(version),
        None => Err(Error::Invalid(format!(
            "schema_v {} of {} did not exist at {}; it began at {}",
            table.schema_v,
            dataset.name,
            time.to_rfc3339(),
            log.commit_of(0).await?.at.to_rfc3339()
        ))),
    }
}
