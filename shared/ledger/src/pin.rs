//! Pins: a reader's notice that it needs the files of a version.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_journal::TableEntry;
use weir_store::{Error, Path, Result, TableNo, each, keys};

use crate::Dataset;

/// Keeps one version of a table readable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    /// Random, so that each holder has a key of its own and never releases another's pin.
    pub id: u64,
    /// The table.
    pub table: TableNo,
    /// The version.
    pub version: u64,
    /// Who needs it.
    pub holder: String,
    /// When the holder gives it up, unless it renews it; never, if there is none.
    pub expires_at: Option<DateTime<Utc>>,
    /// Whether it also keeps every later version, and those of the dataset's other tables.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub onward: bool,
}

weir_store::records!(Pin);

impl Pin {
    /// Whether its holder has given it up by `now`.
    pub fn has_expired(&self, now: DateTime<Utc>) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

impl Dataset {
    /// Pins a version, or says that it has expired.
    pub async fn pin(
        &self,
        table: TableEntry,
        version: u64,
        holder: String,
        expires_at: Option<DateTime<Utc>>,
    ) -> Result<Pin> {
        let id = self.lake.random() >> 11;
        self.place(table, Pin { id, table: table.no, version, holder, expires_at, onward: false })
            .await
    }

    /// As [`pin`](Self::pin), for a rollback: see [`Pin::onward`].
    pub async fn pin_onward(
        &self,
        table: TableEntry,
        version: u64,
        holder: String,
        expires_at: Option<DateTime<Utc>>,
    ) -> Result<Pin> {
        let id = self.lake.random() >> 11;
        self.place(table, Pin { id, table: table.no, version, holder, expires_at, onward: true })
            .await
    }

    async fn place(&self, table: TableEntry, pin: Pin) -> Result<Pin> {
        // The pin first, the oldest retained version second. The janitor does the reverse, so
        // whichever is slower sees the other; swapped, raising that version between these lines
        // would take the files.
        self.store().write(&self.pin_key(&pin), &pin).await?;
        let latest = self.delta(table).latest().await?;
        let (version, oldest, newest) = (pin.version, latest.oldest_retained(), latest.version);
        if (oldest..=newest).contains(&version) {
            return Ok(pin);
        }
        self.unpin(&pin).await?;
        let why = if version > newest { "does not exist" } else { "has expired" };
        Err(Error::Invalid(format!(
            "version {version} of {} {why}; its versions are {oldest} to {newest}",
            self.name
        )))
    }

    /// Gives a pin up.
    pub async fn unpin(&self, pin: &Pin) -> Result<()> {
        self.store().delete(vec![self.pin_key(pin)]).await
    }

    /// Every pin on the dataset's tables, expired or not.
    pub async fn pins(&self) -> Result<Vec<Pin>> {
        let listed = self.store().list(&self.keys.pins()).await?;
        let keys = listed
            .iter()
            .map(|object| &object.location)
            .filter(|key| keys::record_name::<u64>(key).is_some());
        Ok(each(keys.collect::<Vec<_>>(), |key| self.store().read(key))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Where a pin is kept.
    pub fn pin_key(&self, pin: &Pin) -> Path {
        keys::numbered(&self.keys.pins(), pin.id)
    }
}
