//! A dataset's deliveries, a page at a time. It follows the log back, and lists nothing closed.

use std::{collections::BTreeSet, fmt, str::FromStr};

use chrono::{DateTime, Utc};
use serde::Serialize;
use weir_dataset::DatasetName;
use weir_lake::{CONCURRENT_REQUESTS, DeliveryId, Error, PassId, Result, each, keys::Step};
use weir_ledger::{Dataset, Delivery, Fate, OpenWork, Receipt, TableEntry};

use crate::{Admin, RowStatus};

/// One page looks at no more than this many commits.
const MOST_COMMITS: u64 = 256;

/// Where a page of deliveries begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bookmark {
    /// The commit; one past the newest stands for the deliveries that are still open.
    version: u64,
    /// How many of its deliveries were on earlier pages.
    skip: usize,
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.version, self.skip)
    }
}

impl FromStr for Bookmark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |(version, skip): (&str, &str)| {
            Some(Self { version: version.parse().ok()?, skip: skip.parse().ok()? })
        };
        text.split_once('-').and_then(parse).ok_or_else(|| {
            Error::Invalid(format!("{text:?} names no page; give the `next` of an earlier one"))
        })
    }
}

/// Some deliveries, newest first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Deliveries {
    /// The deliveries.
    pub deliveries: Vec<DeliveryStatus>,
    /// The [`Bookmark`] of the next page, if there may be one.
    pub next: Option<String>,
}

/// Where one delivery stands in the table in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DeliveryStatus {
    /// Its id.
    pub id: DeliveryId,
    /// Its name.
    pub file: String,
    /// When it landed.
    pub landed_at: DateTime<Utc>,
    /// The size of its files together.
    pub size_bytes: u64,
    /// `pending`, `held`, `loaded`, `refused`, `repeat` or `withdrawn`.
    pub state: &'static str,
    /// Why it was refused.
    pub refusal: Option<String>,
    /// What became of its rows.
    pub rows: RowStatus,
}

impl DeliveryStatus {
    /// `work` must have been listed before `receipts` were read, or a pass could be in neither.
    pub(crate) async fn of(
        dataset: &Dataset,
        table: TableEntry,
        delivery: &Delivery,
        work: &OpenWork,
        receipts: &[Receipt],
    ) -> Result<Self> {
        let (mut rows, mut refusal) = (RowStatus::default(), None);
        let state = if let Some(Receipt { outcome, .. }) = receipts.last() {
            rows.counts = outcome.account.rows;
            match &outcome.account.fate {
                Fate::Loaded => "loaded",
                Fate::Refused(why) => {
                    refusal = Some(why.message.clone());
                    "refused"
                }
                Fate::Repeat { .. } => "repeat",
                Fate::Withdrawn => "withdrawn",
                Fate::Deferred => "pending",
            }
        } else {
            let load = PassId::first(delivery.id, table.no);
            rows.pending = dataset.staged(load).await?.map_or(0, |it| it.account.rows.received);
            rows.counts.received = rows.pending;
            if work.reached(load) == Some(Step::Held) { "held" } else { "pending" }
        };
        Ok(Self {
            id: delivery.id,
            file: delivery.source().to_owned(),
            landed_at: delivery.landed_at,
            size_bytes: delivery.size_bytes(),
            state,
            refusal,
            rows,
        })
    }
}

impl Admin {
    /// At most `limit` deliveries from `from` on: those that are open, and then the latest loaded.
    pub async fn deliveries(
        &self,
        name: &DatasetName,
        from: Option<Bookmark>,
        limit: usize,
    ) -> Result<Deliveries> {
        let dataset = self.datasets.get(name);
        let table = dataset.table(None).await?;
        let (delta, work) = (dataset.delta(table), dataset.open_work().await?);
        let open = delta.latest().await?.version + 1;
        let from =
            from.filter(|it| it.version <= open).unwrap_or(Bookmark { version: open, skip: 0 });
        let loads = async |version: u64| {
            if version == open {
                return uncommitted(&dataset, table, &work).await;
            }
            let commit = delta.log.commit_of(version).await?;
            let loads = commit.operation.split('+').any(|operation| operation == "load");
            Ok(if loads { commit.note.deliveries } else { Vec::new() })
        };

        let oldest = from.version.saturating_sub(MOST_COMMITS);
        let versions: Vec<u64> = (oldest + 1..=from.version).rev().collect();
        let mut next = (oldest > 0).then_some(Bookmark { version: oldest, skip: 0 });
        let (mut ids, mut seen) = (Vec::new(), BTreeSet::new());
        'full: for versions in versions.chunks(CONCURRENT_REQUESTS) {
            for (&version, found) in versions.iter().zip(each(versions, |it| loads(*it)).await?) {
                let shown = if version == from.version { from.skip } else { 0 };
                for (skip, id) in found.into_iter().rev().enumerate().skip(shown) {
                    if ids.len() == limit {
                        next = Some(Bookmark { version, skip });
                        break 'full;
                    }
                    ids.extend(seen.insert(id).then_some(id));
                }
            }
        }
        let deliveries = statuses(&dataset, table, &work, ids).await?;
        Ok(Deliveries { deliveries, next: next.map(|next| next.to_string()) })
    }

    /// The latest `limit` deliveries that the path `file` names.
    pub async fn deliveries_named(
        &self,
        name: &DatasetName,
        file: &str,
        limit: usize,
    ) -> Result<Deliveries> {
        let dataset = self.datasets.get(name);
        let (table, work) = (dataset.table(None).await?, dataset.open_work().await?);
        let found = crate::file_path::deliveries_at(&dataset, file).await?;
        let ids = found.iter().rev().take(limit).map(|delivery| delivery.id).collect();
        Ok(Deliveries { deliveries: statuses(&dataset, table, &work, ids).await?, next: None })
    }
}

/// The deliveries whose load is open and has no receipt, oldest first.
async fn uncommitted(
    dataset: &Dataset,
    table: TableEntry,
    work: &OpenWork,
) -> Result<Vec<DeliveryId>> {
    let is_load = |pass: &PassId| pass.table == table.no && pass.n == 0;
    let steps = [Step::Cleared, Step::Validated, Step::Opened, Step::Held];
    let loads = steps.into_iter().flat_map(|step| work.at_step(step)).filter(is_load);
    let open = each(loads, |load| async move {
        let is_committed =
            work.reached(load) == Some(Step::Cleared) && dataset.receipt(load).await?.is_some();
        Ok((!is_committed).then_some(load.delivery))
    });
    Ok(open.await?.into_iter().flatten().collect())
}

async fn statuses(
    dataset: &Dataset,
    table: TableEntry,
    work: &OpenWork,
    ids: Vec<DeliveryId>,
) -> Result<Vec<DeliveryStatus>> {
    each(ids, |id| async move {
        let (delivery, receipts) =
            futures::try_join!(dataset.delivery(id), dataset.receipts(id, table.no))?;
        DeliveryStatus::of(dataset, table, &delivery, work, &receipts).await
    })
    .await
}
