//! The state of a dataset's circuit breaker, which all replicas share.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_lake::{DeliveryId, Result};

use crate::{Action, Dataset};

/// What the breaker has counted, and whether it is open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BreakerState {
    /// Rises with every change. Some stores take equal bytes for the same version.
    pub changes: u64,
    /// How often it has opened.
    pub trips: u64,
    /// Why it is open, if it is.
    pub open: Option<Trip>,
    /// The rows received in each slice of the window, by the slice's start.
    pub received: BTreeMap<DateTime<Utc>, u64>,
    /// The rows rejected in each slice of the window, by reason.
    pub rejected: BTreeMap<DateTime<Utc>, BTreeMap<String, u64>>,
    /// The deliveries at the gate that are in these counts, so that none is counted twice.
    pub counted: BTreeSet<DeliveryId>,
}

weir_lake::records!(BreakerState);

/// One opening of the breaker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trip {
    /// Which opening it is, from 1.
    pub number: u64,
    /// When.
    pub at: DateTime<Utc>,
    /// The reason that too many rows failed for.
    pub reason: String,
    /// How many did.
    pub rejected: u64,
    /// How many rows came in the same window.
    pub received: u64,
    /// How many decisions had been made. Only a later one can close it.
    pub decisions: u64,
}

impl Dataset {
    /// Whether a person has closed the breaker since `trip`, whether or not the gate knows yet.
    pub async fn is_resumed(&self, trip: &Trip) -> Result<bool> {
        let later = self.decisions.after(trip.decisions).await?;
        Ok(later
            .iter()
            .any(|(_, decision)| decision.action == Action::Resume { trip: trip.number }))
    }

    /// Why the breaker is open, if it is.
    pub async fn open_breaker(&self) -> Result<Option<Trip>> {
        match self
            .store()
            .read::<BreakerState>(&self.keys.breaker())
            .await?
            .and_then(|state| state.open)
        {
            Some(trip) if !self.is_resumed(&trip).await? => Ok(Some(trip)),
            _ => Ok(None),
        }
    }
}
