//! Leases keep two workers from doing the same long work. Nothing is wrong if both do.

use std::{convert::Infallible, time::Duration};

use chrono::{DateTime, Utc};
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::{Created, Lake, Result};

/// How long a killed worker's lease keeps others away.
const TERM: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(5);

/// Below this much data, a lease costs more requests than a repeat of the work.
const WORTH_A_LEASE_BYTES: u64 = 8 << 20;

/// Small work that takes this long is worth showing.
const LONG: Duration = Duration::from_secs(1);

/// How soon to look again at work that another worker holds.
pub const LEASE_PAUSE: Duration = Duration::from_secs(2);

/// A worker's notice that it is at some long work.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lease {
    holder: u64,
    /// When the work began.
    pub taken_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

crate::records!(Lease);

impl Lease {
    /// Whether it still keeps others away.
    pub fn is_live(&self, now: DateTime<Utc>) -> bool {
        // A lease that ends far ahead came from a wrong clock, and would never let anyone in.
        (now..now + 2 * TERM).contains(&self.expires_at)
    }
}

impl Lake {
    /// Does `work` on `size_bytes` of data, unless another worker holds the lease at `key`.
    pub async fn leased<T>(
        &self,
        key: &Path,
        size_bytes: u64,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        if size_bytes < self.threshold(WORTH_A_LEASE_BYTES) {
            return work.await.map(Some);
        }
        Box::pin(self.leased_if_long(key, size_bytes, work)).await
    }

    /// As [`Self::leased`], but work on little data also takes the lease once it turns out long, so
    /// that people can see it.
    pub async fn leased_if_long<T>(
        &self,
        key: &Path,
        size_bytes: u64,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let (holder, taken_at) = (self.random(), self.now());
        let lease = || Lease { holder, taken_at, expires_at: self.now() + TERM };
        let mut is_taken = size_bytes >= self.threshold(WORTH_A_LEASE_BYTES);
        if is_taken && let Created::Lost(other) = self.store().put_if_absent(key, &lease()).await? {
            if other.is_live(self.now()) {
                return Ok(None);
            }
            self.store().write(key, &lease()).await?;
        }
        let renew = async {
            loop {
                tokio::time::sleep(if is_taken { RENEW_EVERY } else { LONG }).await;
                is_taken = true;
                if let Err(error) = self.store().write(key, &lease()).await {
                    tracing::warn!(%error, "cannot renew a lease");
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            never = renew => { let never: Infallible = never; match never {} }
        };
        if is_taken && let Err(error) = self.store().delete(vec![key.clone()]).await {
            tracing::warn!(%error, "cannot release a lease");
        }
        outcome.map(Some)
    }
}
