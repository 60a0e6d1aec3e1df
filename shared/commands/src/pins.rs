//! Keeps versions for named holders.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use weir_dataset::DatasetName;
use weir_journal::Catalog;
use weir_ledger::Pin;
use weir_store::{Error, Result};

use crate::Commands;

/// A version that is kept for someone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pinned {
    /// The table, unless it has been retired.
    pub schema_v: Option<u32>,
    /// The version.
    pub version: u64,
    /// Who needs it.
    pub holder: String,
    /// When it is given up; never, if there is no time.
    pub expires_at: Option<DateTime<Utc>>,
}

impl Pinned {
    fn of(pin: Pin, catalog: &Catalog) -> Self {
        let Pin { table, version, holder, expires_at, .. } = pin;
        Self {
            schema_v: catalog.numbered(table).map(|it| it.schema_v),
            version,
            holder,
            expires_at,
        }
    }
}

impl Commands {
    /// Keeps a version of the current table, by default the newest, for a `term` or for good.
    ///
    /// If `holder` has pinned that version already, this sets when that pin ends.
    pub async fn pin(
        &self,
        name: &DatasetName,
        version: Option<u64>,
        holder: &str,
        term: Option<Duration>,
    ) -> Result<Pinned> {
        let dataset = self.datasets.get(name);
        let catalog = dataset.journal.catalog().await?;
        let (table, now) = (catalog.current()?, dataset.lake.now());
        let version = match version {
            Some(version) => version,
            None => dataset.delta(table).latest().await?.version,
        };
        let end = |term| {
            let end = TimeDelta::from_std(term).ok().and_then(|term| now.checked_add_signed(term));
            end.ok_or_else(|| {
                Error::Invalid("that time is too long; leave it out to pin for good".into())
            })
        };
        let expires_at = term.map(end).transpose()?;
        let held = dataset.pins().await?.into_iter().find(|pin| {
            (pin.table, pin.version, &*pin.holder) == (table.no, version, holder)
                && !pin.has_expired(now)
        });
        let pin = match held {
            // In place, as a version that only this pin has kept can take no new one.
            Some(pin) => {
                let pin = Pin { expires_at, ..pin };
                dataset.store().write(&dataset.pin_key(&pin), &pin).await?;
                pin
            }
            None => dataset.pin(table, version, holder.to_owned(), expires_at).await?,
        };
        Ok(Pinned::of(pin, &catalog))
    }

    /// Gives up `holder`'s pins, or only those on one version, and says which they were.
    pub async fn unpin(
        &self,
        name: &DatasetName,
        version: Option<u64>,
        holder: &str,
    ) -> Result<Vec<Pinned>> {
        let dataset = self.datasets.get(name);
        let (catalog, mut released) = (dataset.journal.catalog().await?, Vec::new());
        for pin in dataset.pins().await? {
            if pin.holder == holder && version.is_none_or(|version| version == pin.version) {
                dataset.unpin(&pin).await?;
                released.push(Pinned::of(pin, &catalog));
            }
        }
        Ok(released)
    }

    /// The pins on a dataset that have not ended, oldest version first.
    pub async fn pins(&self, name: &DatasetName) -> Result<Vec<Pinned>> {
        let dataset = self.datasets.get(name);
        let (catalog, mut pins) = (dataset.journal.catalog().await?, dataset.pins().await?);
        pins.retain(|pin| !pin.has_expired(dataset.lake.now()));
        pins.sort_by_key(|pin| (pin.table, pin.version, pin.holder.clone()));
        Ok(pins.into_iter().map(|pin| Pinned::of(pin, &catalog)).collect())
    }
}
