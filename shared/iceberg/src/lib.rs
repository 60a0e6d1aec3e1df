//! Iceberg metadata, in version 2 of its format, over the Parquet files of a Delta table.
//!
//! A snapshot has the number of its Delta version. `plan` divides that version's files among
//! manifests, `avro` writes those and their list, and [`State`] gives the metadata file.

mod avro;
mod hint;
mod plan;
mod schema;
mod state;
mod value;

pub use crate::{
    avro::manifests_in,
    hint::{exported, metadata_uri, point_at, uri},
    plan::{Export, plan},
    state::State,
};
