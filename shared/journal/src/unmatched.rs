//! Which rows named a value that their reference lacked. A replay cannot look that up again, as the
//! reference has changed since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_store::DeliveryId;

use crate::RowSet;

/// Rows whose value was not in its reference, by column.
pub type Unmatched = BTreeMap<String, RowSet>;

/// What one job found when it looked up the values of one delivery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    /// The entry that the job was for.
    pub entry: u64,
    /// The delivery.
    pub delivery: DeliveryId,
    /// The rows that failed. All others passed.
    pub unmatched: Unmatched,
}
