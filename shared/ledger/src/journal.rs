//! Append-only sequences of records.

use std::{
    collections::BTreeMap,
    ops::RangeInclusive,
    sync::{Arc, Mutex},
};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_lake::{Created, Error, Path, Result, Store, each, keys, record::Record};

use crate::dataset::locked;

/// Who did something, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Act {
    /// The person's name, or the service's.
    pub by: String,
    /// The time by their clock.
    pub at: DateTime<Utc>,
    /// The reason they gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// Records numbered from 1 with no gaps. They never change, so each is read at most once.
#[derive(Debug)]
pub struct Journal<T> {
    store: Store,
    folder: Path,
    seen: Mutex<Option<BTreeMap<u64, Arc<T>>>>,
}

impl<T: Record> Journal<T> {
    pub(crate) fn new(store: Store, folder: Path) -> Self {
        Self { store, folder, seen: Mutex::default() }
    }

    /// The number of the newest record that this process has read, if it has looked.
    pub(crate) fn newest_seen(&self) -> Option<u64> {
        locked(&self.seen).as_ref().map(|seen| seen.keys().next_back().copied().unwrap_or(0))
    }

    /// The number of the newest record; 0 if there is none.
    pub async fn newest(&self) -> Result<u64> {
        let mut newest = match self.newest_seen() {
            Some(newest) => newest,
            None => {
                let listed = self.store.list(&self.folder).await?;
                let newest = listed
                    .iter()
                    .filter_map(|object| keys::record_name(&object.location))
                    .max()
                    .unwrap_or(0);
                if newest > 0 {
                    self.get(newest).await?;
                }
                locked(&self.seen).get_or_insert_default();
                return Ok(newest);
            }
        };
        while self.find(newest + 1).await?.is_some() {
            newest += 1;
        }
        Ok(newest)
    }

    /// Record `n`, which must exist.
    pub async fn get(&self, n: u64) -> Result<Arc<T>> {
        self.find(n).await?.ok_or_else(|| Error::Missing { key: keys::numbered(&self.folder, n) })
    }

    /// The records with these numbers, which must exist.
    pub async fn range(&self, numbers: RangeInclusive<u64>) -> Result<Vec<(u64, Arc<T>)>> {
        each(numbers, |n| async move { Ok((n, self.get(n).await?)) }).await
    }

    /// Every record after `n`.
    pub async fn after(&self, n: u64) -> Result<Vec<(u64, Arc<T>)>> {
        self.range(n + 1..=self.newest().await?).await
    }

    /// Adds `record` after number `newest`. False means that another record got there first, so
    /// whatever `record` was worked out from must be looked at again.
    pub async fn append(&self, newest: u64, record: &T) -> Result<bool> {
        Ok(matches!(
            self.store.offer(&keys::numbered(&self.folder, newest + 1), record).await?,
            Created::Won
        ))
    }

    async fn find(&self, n: u64) -> Result<Option<Arc<T>>> {
        if let Some(record) = locked(&self.seen).as_ref().and_then(|seen| seen.get(&n)) {
            return Ok(Some(record.clone()));
        }
        let record = self.store.read::<T>(&keys::numbered(&self.folder, n)).await?.map(Arc::new);
        locked(&self.seen).get_or_insert_default().extend(record.clone().map(|record| (n, record)));
        Ok(record)
    }
}
