//! Who may do what to the keys of a lake, in the words of each cloud.
//!
//! `grants.rs` is the one table. The other modules only translate it.

mod aws;
mod azure;
mod gcp;
mod grants;
mod places;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

pub use crate::policy::{aws::Aws, grants::Role};

/// The ages at which a zone's objects move to a colder class that is still read at once.
const SILVER_COLD_DAYS: u32 = 90;
const QUARANTINE_COLD_DAYS: u32 = 5 * 365;

/// Far longer than any upload takes.
const ABANDONED_UPLOAD_DAYS: u32 = 7;

/// How long a versioned bucket keeps what was deleted or overwritten in the folders that Weir
/// itself deletes from. Without an end, it would keep deleted and purged rows for ever.
const OLD_VERSION_DAYS: u32 = 30;
const DELETED_FROM: [&str; 7] =
    ["staging", "silver", "gold", "quarantine", "control/leases", "control/pins", "control/usage"];

/// All that one cloud is to be told, as documents that its own tools take.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Policies {
    /// What this cloud cannot express, and what the documents leave to you.
    pub notes: &'static [&'static str],
    /// The grants, by the name of the role. One that needs nothing in this cloud is left out.
    pub roles: BTreeMap<&'static str, Value>,
    /// The lifecycle rules, by the name of the bucket.
    pub lifecycle: BTreeMap<String, Value>,
}

/// The document of each role that has one.
fn by_role(document: impl Fn(Role) -> Option<Value>) -> BTreeMap<&'static str, Value> {
    Role::ALL.into_iter().filter_map(|role| Some((role.name(), document(role)?))).collect()
}
