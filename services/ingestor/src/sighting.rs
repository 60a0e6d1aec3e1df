//! The last bytes that were seen under each name in landing, which tell a copy from a new file.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_lake::{DeliveryId, Result, each};
use weir_ledger::{Dataset, Delivery};

/// The last arrival under one name in landing, and any before it that are not yet recorded.
#[derive(Default, Serialize, Deserialize)]
struct Arrivals {
    recent: Vec<Sighting>,
}

weir_lake::records!(Arrivals);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub(crate) id: DeliveryId,
    pub(crate) hash: String,
    /// The arrival that this one only repeats under a new ETag.
    pub(crate) copy_of: Option<DeliveryId>,
    /// For a marker or one of its parts: the time up to which that marker has closed its folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) at: Option<DateTime<Utc>>,
}

impl Sighting {
    /// The arrival that first brought these bytes.
    pub(crate) fn original(&self) -> DeliveryId {
        self.copy_of.unwrap_or(self.id)
    }
}

pub(crate) async fn last(dataset: &Dataset, name: &str) -> Result<Option<Sighting>> {
    let arrivals = dataset.store().read::<Arrivals>(&dataset.keys.arrivals(name)).await?;
    Ok(arrivals.and_then(|mut arrivals| arrivals.recent.pop()))
}

/// Notes a marker or one of its parts, unless a later one is noted.
pub(crate) async fn note(dataset: &Dataset, name: &str, sighting: Sighting) -> Result<()> {
    let sighting = &sighting;
    let add = |arrivals: Option<Arrivals>| async move {
        let Arrivals { mut recent } = arrivals.unwrap_or_default();
        if recent.iter().all(|seen| seen.at <= sighting.at) {
            recent.retain(|seen| seen.at.is_none());
            recent.push(sighting.clone());
        }
        Ok(Arrivals { recent })
    };
    dataset.store().update_from(&dataset.keys.arrivals(name), None, add).await.map(drop)
}

/// Notes a delivery, and gives the last arrival under the same name if that had the same bytes.
pub(crate) async fn copy_of(dataset: &Dataset, delivery: &Delivery) -> Result<Option<DeliveryId>> {
    let add = |arrivals: Option<Arrivals>| async move {
        let Arrivals { mut recent } = arrivals.unwrap_or_default();
        // A worker that was paused must not make an old arrival the last one again.
        let known = recent.iter().any(|seen| seen.id == delivery.id);
        if known || (!recent.is_empty() && dataset.arrival(delivery.id).await?.is_some()) {
            return Ok(Arrivals { recent });
        }
        let copy_of =
            recent.last().filter(|last| last.hash == delivery.hash).map(Sighting::original);
        let mut records = each(&recent, |seen| dataset.arrival(seen.id)).await?.into_iter();
        recent.retain(|_| records.next().flatten().is_none());
        recent.push(Sighting { id: delivery.id, hash: delivery.hash.clone(), copy_of, at: None });
        Ok(Arrivals { recent })
    };
    // Most names are new.
    let key = dataset.keys.arrivals(&delivery.name);
    let arrivals = dataset.store().update_from(&key, None, add).await?;
    Ok(arrivals.recent.iter().find(|seen| seen.id == delivery.id).and_then(|seen| seen.copy_of))
}
