//! The entries of a journal.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_store::{ArrivalId, DeliveryId, RunId, TableNo, digest};

use crate::{Action, Arrival, Decision, Delivery, Holds, Lookup, Trip, layout};

/// One thing that was asked of a dataset, or that a replay could not work out again.
///
/// What a person wrote is in a record of its own, under a prefix that only people and the
/// quarantine service may write to. An entry that points at no such record has no effect on a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum Entry {
    /// A batch of files that were taken from landing.
    Deliveries {
        /// Those to load, in the order in which they take keys.
        deliveries: Vec<Arc<Delivery>>,
        /// Every object that was looked at, whether or not it brought anything new.
        arrivals: Vec<Arrival>,
    },
    /// The next revision of the catalog.
    Definition {
        /// Names its record.
        record: u64,
    },
    /// The next revision of the catalog, by which `new_columns: add` gives fields their columns.
    /// It needs no record, as it can change nothing else.
    NewColumns {
        /// The table that gets them.
        schema_v: u32,
        /// The fields.
        fields: Vec<String>,
        /// When they were noticed.
        at: DateTime<Utc>,
    },
    /// The next decision.
    Decision {
        /// Names its record.
        record: u64,
        /// The deliveries whose [`DeliveryDecisions`](crate::DeliveryDecisions) it may change.
        deliveries: Vec<DeliveryId>,
        /// Whether it ends their holds.
        ends_holds: bool,
        /// The opening of the circuit breaker that it ends.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resumes: Option<u64>,
        /// Whether it is one of the [`Erasures`](crate::Erasures).
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        erases: bool,
        /// The one `schema_v` that it concerns, if it leaves the others alone.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        only: Option<u32>,
        /// The file that a person handed in with it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        handed_in: Option<Arc<Delivery>>,
    },
    /// Some deliveries of a job wait for a person.
    Holds(Arc<Holds>),
    /// What the jobs of a run found in the tables that their columns refer to.
    Lookups {
        /// The table whose jobs those are.
        schema_v: u32,
        /// One for each delivery of each job.
        lookups: Vec<Lookup>,
    },
    /// The circuit breaker opens.
    Trip(Trip),
    /// A gold run waits for approval, or has failed. It takes the place of any before it.
    PendingRun {
        /// Its table.
        table: TableNo,
        /// The run, whose manifest says more.
        run: RunId,
    },
    /// Another table becomes current.
    Current(Current),
}
weir_store::records!(Entry);

/// The table that readers should use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Current {
    /// Rises each time another table becomes current.
    pub epoch: u64,
    /// That table.
    pub table: TableNo,
    /// Its `schema_v`.
    pub schema_v: u32,
}

/// What the journal can be searched by.
pub(crate) enum Key<'a> {
    Delivery(DeliveryId),
    /// The deliveries whose state a decision changes.
    Decided(DeliveryId),
    /// The lookups for the jobs of an entry.
    Lookup(u64),
    /// A name in landing.
    Name(&'a str),
    Arrival(ArrivalId),
    /// One of [`Delivery::hashes`].
    Content(&'a str),
    /// [`Delivery::source`].
    Source(&'a str),
    /// The last segment of the name of a delivery, or of one of its files.
    BaseName(&'a str),
}

impl Key<'_> {
    pub(crate) fn hash(&self) -> u64 {
        digest(&match self {
            Self::Delivery(id) => id.to_string(),
            Self::Decided(id) => format!("decided {id}"),
            Self::Lookup(entry) => format!("lookup {entry}"),
            Self::Name(name) => format!("name {name}"),
            Self::Arrival(id) => format!("arrival {id}"),
            Self::Content(hash) => format!("content {hash}"),
            Self::Source(source) => format!("source {source}"),
            Self::BaseName(name) => format!("base {name}"),
        })
    }
}

impl Entry {
    /// The entry that points at `decision`, whose record is named `record`.
    pub fn of_decision(record: u64, decision: &Decision, handed_in: Option<Arc<Delivery>>) -> Self {
        let action = &decision.action;
        Self::Decision {
            record,
            deliveries: if action.is_lasting() { decision.deliveries.clone() } else { Vec::new() },
            ends_holds: action.ends_holds(),
            resumes: if let Action::Resume { trip } = action { Some(*trip) } else { None },
            erases: matches!(
                action,
                Action::Erase(_) | Action::EraseRows { .. } | Action::Lift { .. }
            ),
            only: if let Action::Backfill { schema_v, .. } = action {
                Some(*schema_v)
            } else {
                None
            },
            handed_in,
        }
    }

    /// The deliveries that it brings.
    pub fn deliveries(&self) -> &[Arc<Delivery>] {
        match self {
            Self::Deliveries { deliveries, .. } => deliveries,
            Self::Decision { handed_in, .. } => handed_in.as_slice(),
            _ => &[],
        }
    }

    /// The objects in landing that it tells of.
    pub fn arrivals(&self) -> &[Arrival] {
        if let Self::Deliveries { arrivals, .. } = self { arrivals } else { &[] }
    }

    /// The hash of each [`Key`] that finds it.
    pub(crate) fn keys(&self) -> Vec<u64> {
        let mut keys = Vec::new();
        for delivery in self.deliveries() {
            let files =
                delivery.files.iter().map(|file| Key::BaseName(layout::split(&file.source).1));
            let own = [
                Key::Delivery(delivery.id),
                Key::Source(delivery.source()),
                Key::BaseName(delivery.base_name()),
            ];
            keys.extend(files.chain(own).map(|key| key.hash()));
            if delivery.repeat_of.is_none() && delivery.refusal.is_none() {
                keys.extend(delivery.hashes().iter().map(|hash| Key::Content(hash).hash()));
            }
        }
        for arrival in self.arrivals() {
            keys.extend([Key::Name(&arrival.name).hash(), Key::Arrival(arrival.id).hash()]);
        }
        if let Self::Decision { deliveries, .. } = self {
            keys.extend(deliveries.iter().map(|id| Key::Decided(*id).hash()));
        } else if let Self::Lookups { lookups, .. } = self {
            keys.extend(lookups.iter().map(|it| Key::Lookup(it.entry).hash()));
            keys.dedup();
        }
        keys
    }
}
