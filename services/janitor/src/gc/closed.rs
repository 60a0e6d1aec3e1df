//! The staging of jobs that are closed.
//!
//! A job is closed when it is committed and the quarantine tables have its reject records. Until
//! then, its staging is the only typed copy of its rows, however old it is.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use weir_commit::Applied;
use weir_ledger::Dataset;
use weir_store::{
    JobId, Path, Result, TableNo,
    keys::{InStaging, Step},
};

use crate::{Garbage, Reason};

/// What a validator staged ahead of any job is never named by one, and goes after this long.
const UNCLAIMED_LIFE: TimeDelta = TimeDelta::hours(1);

/// What a dataset's closed jobs have left. Finding it costs what is open, not what is stored.
#[derive(Debug, Default)]
pub(crate) struct Closed {
    /// What can be deleted.
    pub(crate) garbage: Vec<Garbage>,
    /// Whether some job is committed, and will close once its reject records are copied.
    pub(crate) closing: bool,
    /// Keys that Weir did not write. They are left alone.
    pub(crate) strays: Vec<Path>,
}

impl Closed {
    /// Looks at a dataset. This changes nothing.
    pub(crate) async fn of(dataset: &Dataset) -> Result<Self> {
        let (mut closed, listed) =
            (Self::default(), dataset.store().list(&dataset.keys.staging()).await?);
        if listed.is_empty() {
            return Ok(closed);
        }
        let (mut committed, mut exported) = (BTreeMap::new(), BTreeMap::new());
        let Some(catalog) = dataset.journal.recent_catalog().await? else { return Ok(closed) };
        for table in catalog.live().filter(|table| !table.is_gold()) {
            let delta = dataset.delta(table);
            let newest = delta.recent().await?;
            let note = &newest.commit.note;
            let applied = match dataset.quarantine.lags_at(table.no, &newest).await? {
                None => note.applied.clone(),
                Some(0) => Applied::default(),
                Some(followed) => delta.log.commit_of(followed).await?.note.applied,
            };
            // A job's holds are in the journal before its commit.
            dataset.journal.watermark.hear(note.journal);
            exported.insert(table.no, applied);
            committed.insert(table.no, note.applied.clone());
        }
        let holds = dataset.journal.open_holds(&*dataset.journal.recent().await?).await?;
        let has = |sets: &BTreeMap<TableNo, Applied>, job: JobId| {
            sets.get(&job.table).is_some_and(|it| it.has(job))
        };
        let erased_at = super::erased_at(dataset).await?;
        for object in listed {
            let (job, reason, is_shown) = match dataset.keys.parse_staged(&object.location) {
                Some(InStaging::Result(job, step)) => {
                    (job, Reason::ClosedPass, step == Step::Validated)
                }
                Some(InStaging::Rows(job)) => (job, Reason::Staging, true),
                Some(InStaging::Other(job)) => (job, Reason::Staging, false),
                Some(InStaging::Proposal(table, _)) => {
                    closed.garbage.extend(
                        catalog.has_ended(table).then(|| Garbage::of(&object, Reason::Abandoned)),
                    );
                    continue;
                }
                None => {
                    closed.strays.push(object.location);
                    continue;
                }
            };
            // A person may look at the rows of a delivery for as long as it is held.
            let is_held = is_shown && holds.iter().any(|holds| holds.job == job);
            let is_over = match job.entry {
                0 => {
                    dataset.lake.now() - object.last_modified > UNCLAIMED_LIFE
                        || Some(object.last_modified) <= erased_at
                }
                _ => catalog.has_ended(job.table) || (has(&exported, job) && !is_held),
            };
            closed.closing |= has(&committed, job) && !has(&exported, job);
            closed.garbage.extend(is_over.then(|| Garbage::of(&object, reason)));
        }
        Ok(closed)
    }
}
