//! Decisions: what people asked to be done about a dataset's rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_lake::{DeliveryId, Result, Stored, TableNo};
use weir_table::Partition;

use crate::{Act, Dataset, RowId, RowSet, TableEntry, delete_condition};

/// Some rows, by delivery.
pub type Rows = BTreeMap<DeliveryId, RowSet>;

/// One entry of a dataset's audit trail.
///
/// It names every delivery and row that it concerns, so that it means the same whenever, and on
/// whichever table, it is carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// Who made it.
    #[serde(flatten)]
    pub act: Act,
    /// The catalog revision at the time.
    pub catalog: u32,
    /// What the person was looking at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<TableVersion>,
    /// The deliveries that it concerns, in their fixed order.
    pub deliveries: Vec<DeliveryId>,
    /// What is to be done.
    #[serde(flatten)]
    pub action: Action,
}

weir_lake::records!(Decision);

/// The version of a table in which a [`Decision`] found its rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableVersion {
    /// The table.
    pub table: TableNo,
    /// The version.
    pub version: u64,
}

/// What a [`Decision`] asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// Judge quarantined rows, and refused deliveries, again.
    Retry {
        /// The rows.
        rows: Rows,
    },
    /// Judge quarantined rows again with other values.
    Fix {
        /// The file that the values came in, if they did, in bronze.
        file: Option<Stored>,
        /// The rows; and their values, unless those are in `cells`.
        amendments: Vec<Amendment>,
        /// The same with the values, in bronze. See [`Dataset::fixes`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cells: Option<Stored>,
    },
    /// Move rows that are set aside to another state.
    Review {
        /// Which move.
        review: Review,
        /// The table in which the person saw the rows.
        schema_v: u32,
        /// The rows.
        rows: Rows,
    },
    /// Let held deliveries through.
    Approve,
    /// Withdraw held deliveries.
    Reject,
    /// Close the circuit breaker.
    Resume {
        /// The [number](crate::Trip::number) of the opening that it ends.
        trip: u64,
    },
    /// Withdraw deliveries.
    Retract {
        /// The one among them that is loaded instead, in the same commit.
        replacement: Option<DeliveryId>,
    },
    /// Put deliveries back as they were at a version.
    Rollback {
        /// The table whose version that is.
        table: TableNo,
        /// The version.
        version: u64,
        /// Where each delivery stood then. One that is not here had not come, and is withdrawn.
        rewinds: BTreeMap<DeliveryId, Rewind>,
    },
    /// Judge deliveries afresh from bronze.
    Backfill {
        /// The table to do it in.
        schema_v: u32,
        /// If not empty, only rows with these partition values.
        partition: Partition,
    },
    /// Remove rows from silver.
    Delete {
        /// The SQL condition. It also catches rows of these deliveries that are accepted later.
        condition: String,
        /// The rows that met it. They stay deleted even if their values or columns change.
        rows: Rows,
    },
}

/// New values for one row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amendment {
    /// The row's delivery.
    pub delivery: DeliveryId,
    /// Its file.
    pub source: String,
    /// Its place in the file.
    pub row: u64,
    /// The new text of the columns that change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cells: BTreeMap<String, String>,
}

/// A move of rows that are set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Review {
    /// From quarantined to condemned.
    Condemn,
    /// From condemned to quarantined.
    Revive,
    /// From condemned to purged.
    Purge,
}

/// Where a delivery stood at the version that a rollback returns to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewind {
    /// The number of its last pass.
    pub pass: u32,
    /// The last decision which that pass heeded. Later ones are void for this delivery.
    pub decision: u64,
}

impl Action {
    /// The command that records it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Retry { .. } => "retry",
            Self::Fix { .. } => "fix",
            Self::Review { review: Review::Condemn, .. } => "condemn",
            Self::Review { review: Review::Revive, .. } => "revive",
            Self::Review { review: Review::Purge, .. } => "purge",
            Self::Approve => "approve",
            Self::Reject => "reject",
            Self::Resume { .. } => "resume",
            Self::Retract { .. } => "retract",
            Self::Rollback { .. } => "rollback",
            Self::Backfill { .. } => "backfill",
            Self::Delete { .. } => "delete",
        }
    }

    /// The rows of `delivery` that it names.
    pub fn rows_of(&self, delivery: DeliveryId) -> RowSet {
        match self {
            Self::Retry { rows } | Self::Review { rows, .. } | Self::Delete { rows, .. } => {
                rows.get(&delivery).cloned().unwrap_or_default()
            }
            Self::Fix { amendments, .. } => {
                let ours = amendments.iter().filter(|amendment| amendment.delivery == delivery);
                ours.map(|it| RowId { source: it.source.clone(), row: it.row }).collect()
            }
            _ => RowSet::default(),
        }
    }
}

/// How far the decisions have been carried out on one table. It only moves forward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor {
    /// Every decision up to this one is done.
    pub decisions: u64,
    /// Whether the table has replayed all that happened before it began.
    pub built: bool,
    /// How many deliveries of the next decision are done.
    pub deliveries: usize,
}

weir_lake::records!(Cursor);

impl Dataset {
    /// The table that `decision` was made on, as the catalog had it then.
    pub async fn table_seen(&self, decision: &Decision) -> Result<TableEntry> {
        let then = self.catalog_at(decision.catalog).await?;
        let named = match (decision.seen, &decision.action) {
            (Some(seen), _) => then.numbered(seen.table),
            (None, Action::Review { schema_v, .. }) => then.with_schema_v(*schema_v),
            // The table that was promoted may not have been in force yet.
            (None, Action::Delete { condition, .. }) => {
                let mut fitting = None;
                for table in then.live().chain([then.promoted()?]) {
                    let definition = self.definition(table.definition).await?;
                    fitting =
                        delete_condition(&definition, condition).map_or(fitting, |_| Some(table));
                }
                fitting
            }
            (None, _) => None,
        };
        named.map_or_else(|| then.promoted(), Ok)
    }

    /// How far the decisions have been carried out on `table`.
    pub async fn cursor(&self, table: TableEntry) -> Result<Cursor> {
        let stored = self.store().read(&self.keys.carried_out(table.no)).await?;
        Ok(stored.unwrap_or(Cursor { built: table.is_original(), ..Cursor::default() }))
    }
}
