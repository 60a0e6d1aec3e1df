//! Merges a lake's small files, and finds what nothing in it needs.
//!
//! The services do both by themselves, and `weir compact` and `weir gc` do them on request, through
//! this crate. `docs/deletion.md` walks through the deletion protocol and its races.

mod merge;
mod note;
mod sweep;

pub use crate::{
    merge::{Effort, Merge, files_when_merged, merge_history},
    note::{RunNote, files_of},
    sweep::{Closed, Expired, Garbage, Look, Reason, Sweep},
};

use std::sync::Arc;

use weir_dataset::Definition;
use weir_lake::{Result, RunId};
use weir_ledger::Dataset;

/// A table of rows that were set aside.
type History = weir_table::Table<Option<RunId>>;

/// The definition whose settings govern the dataset as a whole.
async fn governing(dataset: &Dataset) -> Result<Arc<Definition>> {
    dataset.definition(dataset.catalog().await?.promoted()?.definition).await
}
