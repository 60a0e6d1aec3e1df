//! Reads and writes the plainest Delta tables, for Weir.
//!
//! Reader version 1, writer version 2, copy-on-write and classic checkpoints: each newer feature
//! would lose readers. Weir is its tables' only writer, so this reads only what it writes.

mod action;
mod checkpoint;
mod encode;
mod file;
mod folders;
pub mod index;
mod log;
mod loose;
mod partition;
mod picked;
pub mod plain;
mod read;
pub mod rows;
mod schema;
mod snapshot;
mod stats;
mod write;

pub use crate::{
    action::{Add, Commit, Metadata, Remove},
    file::DataFile,
    folders::{Folders, HiveFolders},
    log::{Note, Table},
    loose::Pack,
    partition::{Partition, is_in_partition, partition_name},
    read::{Part, conform, read_parts},
    snapshot::Snapshot,
    stats::Stats,
    write::FileWriter,
};
