//! The commit protocol. A commit is the only record of what came of the journal.
//!
//! Its [`DeltaNote`] holds the [`Applied`] set and the running totals. The [`Manifest`] of its run
//! names the files, and has an [`Outcome`] for each delivery.
//! [`check`] says when a run is declined.

mod absence;
mod applied;
mod files;
mod gold;
mod history;
mod manifest;
mod published;
mod rules;
pub mod superseded_files;
mod table;
mod tally;
mod window;

pub use crate::{
    absence::{Absence, Absences, Brought, absent, absent_from_headers},
    applied::{Applied, Applies, Freed, JobProgress, Partial},
    files::{RunNote, files_of},
    gold::{
        Basis, Lineage, PendingRun, PendingRunState, Refresh, Restore, SourceVersion, is_open,
        way_to_waive,
    },
    history::{Committed, History},
    manifest::{Came, Manifest, Operation, OperationKind, Outcome, Purpose},
    rules::{Decline, check},
    table::{DeltaNote, DeltaTable, DeltaVersion, Latest, NewData},
    tally::{Account, Fate, FileCounts, RowCounts, State, Tally},
    window::Window,
};
