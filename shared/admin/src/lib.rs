//! What people ask of a Weir lake: the library behind its commands.
//!
//! Nothing here changes a row. A request to do so is recorded, and the services carry it out.

mod apply;
mod approvals;
mod backlog;
mod check;
mod corrections;
pub mod cost;
mod deliveries;
mod describe;
mod diff;
mod doctor;
mod draft;
mod events;
mod excerpt;
mod file_path;
mod glue;
mod gold_status;
mod history;
mod journey;
mod lineage;
mod load;
mod local;
mod outline;
mod overview;
mod pins;
mod put;
mod rehearsal;
mod rejects;
mod status;
mod tables;
mod trace;
mod untaken;
mod upkeep;
mod vitals;
mod volume;

use std::sync::Arc;

use weir_bus::{Bus, Event};
use weir_ledger::{Act, Dataset, Datasets};
use weir_proto::Decided;

pub use crate::{
    apply::{Applied, ApplyError, ApplyOutcome, DatasetFile},
    approvals::{Approvals, HeldDelivery, ProposedDefinition},
    backlog::{Backlog, GivenUp, Queue},
    check::{Checked, CheckedFile},
    corrections::{Effect, Waiting, Which},
    deliveries::{Bookmark, Deliveries, DeliveryStatus},
    describe::{ColumnDescription, Description, Recipe},
    diff::{Diff, DiffRow},
    doctor::{Diagnosis, Health, Symptom},
    draft::{Batch, Draft, DraftError},
    excerpt::{Excerpt, ExcerptColumn},
    glue::{Glue, GlueEntry, GlueOutcome},
    gold_status::GoldStatus,
    history::{AuditEntry, GoldRun, History, Version},
    journey::{DeliveredFile, Journey, Stop},
    load::{FileFate, Load, Loaded, LoadedFile, RejectCount},
    local::Local,
    outline::{Check, Rules, Sources, Storage},
    overview::{Overview, Unclaimed},
    pins::Pinned,
    put::Put,
    rehearsal::{Cast, Casting, FateChange, Forecast, TableForecast},
    rejects::{Filter, ReasonCount, Reject, RejectGroup, RejectPage, Rejects},
    status::{FileStatus, HeldFile, RefusedFile, RowStatus, Status, TableStatus},
    tables::TableChange,
    trace::{DeliveryTrace, KeyTrace, PassTrace, RowTrace},
    upkeep::{Collected, Compacted},
    vitals::Vitals,
    volume::{Period, Volume},
};

/// A lake, as the people who run it see it.
#[derive(Clone)]
pub struct Admin {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    casting: Option<Casting>,
}

/// Who asks for a change, and why.
#[derive(Clone, Debug)]
pub struct Asker {
    /// Their name, for the audit trail.
    pub by: String,
    /// Their reason, for the audit trail.
    pub reason: Option<String>,
    /// Record nothing. With [`Admin::with_rehearsals`], find out exactly what would change.
    pub dry_run: bool,
}

impl Admin {
    /// Administers `datasets`, and wakes the services over `bus`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { datasets, bus, casting: None }
    }

    /// The lake's datasets.
    pub fn datasets(&self) -> &Datasets {
        &self.datasets
    }

    fn act(&self, asker: &Asker) -> Act {
        Act { by: asker.by.clone(), at: self.datasets.lake().now(), reason: asker.reason.clone() }
    }

    /// The change is in the bucket by now, so a broker that is down only delays it until a sweep.
    async fn wake(&self, event: impl Into<Event>) {
        if let Err(error) = self.bus.publish(event.into()).await {
            tracing::warn!(%error, "the services were not woken, and will find this at their next sweep");
        }
    }

    async fn decided(&self, dataset: &Dataset) {
        self.wake(Decided { dataset: dataset.name.to_string() }).await;
    }
}
