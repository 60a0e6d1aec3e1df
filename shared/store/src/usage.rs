//! The requests that workers have made lately, kept in the lake for `weir cost`.

use std::{convert::Infallible, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::{Lake, Path, Requests, Result, each, keys};

const STORE_EVERY: Duration = Duration::from_mins(30);
/// A worker that is stopping does not wait long for a store that is down.
const LAST_WRITE: Duration = Duration::from_secs(2);
/// A worker begins a new record this often, so that old counts can be dropped.
const RECORD_SPAN: TimeDelta = TimeDelta::days(1);
const KEPT: TimeDelta = TimeDelta::days(30);

/// The requests that were made over some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// When counting began.
    pub since: DateTime<Utc>,
    /// When it ended.
    pub until: DateTime<Utc>,
    /// The counts.
    #[serde(flatten)]
    pub requests: Requests,
}

crate::records!(Usage);

/// One record, which only its worker writes.
struct Page {
    key: Path,
    since: DateTime<Utc>,
    earlier: Requests,
}

impl Lake {
    /// Does `work`, and meanwhile keeps count in the lake of this process's requests.
    pub async fn recording_usage<T>(&self, work: impl Future<Output = T>) -> T {
        let mut page = self.fresh_page(Requests::default());
        let record = async {
            loop {
                tokio::time::sleep(STORE_EVERY).await;
                if let Err(error) = self.turn(&mut page).await {
                    tracing::debug!(%error, "cannot store the count of requests");
                }
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            never = record => { let never: Infallible = never; match never {} }
        };
        if !matches!(tokio::time::timeout(LAST_WRITE, self.turn(&mut page)).await, Ok(Ok(()))) {
            tracing::debug!("cannot store the last count of requests");
        }
        outcome
    }

    fn fresh_page(&self, earlier: Requests) -> Page {
        Page { key: keys::numbered(&keys::usage(), self.random()), since: self.now(), earlier }
    }

    async fn turn(&self, page: &mut Page) -> Result<()> {
        let (total, until) = (self.store().requests(), self.now());
        let requests = total.zip(page.earlier, u64::saturating_sub);
        self.store().write(&page.key, &Usage { since: page.since, until, requests }).await?;
        if until - page.since >= RECORD_SPAN {
            *page = self.fresh_page(total);
            self.store().delete(self.usage_records(|age| age > KEPT).await?).await?;
        }
        Ok(())
    }

    async fn usage_records(&self, wanted: impl Fn(TimeDelta) -> bool) -> Result<Vec<Path>> {
        let mut listed = self.store().list(&keys::usage()).await?;
        listed.retain(|object| {
            keys::record_name::<u64>(&object.location).is_some()
                && wanted(self.now() - object.last_modified)
        });
        Ok(listed.into_iter().map(|object| object.location).collect())
    }

    /// What all workers have counted in the last 30 days, if any has.
    pub async fn usage(&self) -> Result<Option<Usage>> {
        let records = self.usage_records(|age| age <= KEPT).await?;
        let records = each(&records, |key| self.store().read::<Usage>(key)).await?;
        Ok(records.into_iter().flatten().reduce(|a, b| Usage {
            since: a.since.min(b.since),
            until: a.until.max(b.until),
            requests: a.requests.zip(b.requests, u64::saturating_add),
        }))
    }
}
