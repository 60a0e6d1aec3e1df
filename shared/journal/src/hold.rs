//! Why deliveries wait for a person.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_store::{DeliveryId, JobId};

use crate::TableEntry;

/// Why a delivery waits for a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema, Deserialize)]
#[serde(tag = "held_by", rename_all = "snake_case")]
pub enum Hold {
    /// The dataset asks for approval of every delivery.
    Approval,
    /// Rows broke a rule that holds.
    Rule {
        /// The rule's name.
        rule: String,
        /// How many.
        rows: u64,
    },
    /// It failed an assertion.
    Assertion {
        /// The name of each that it failed, joined by "and".
        assertion: String,
        /// Whether their queries gave an error, and no answer.
        has_error: bool,
    },
    /// The circuit breaker is open.
    Breaker,
    /// It is a snapshot that would leave too little of the table.
    Shrink {
        /// How many rows the table had.
        rows_before: u64,
        /// How many it would leave.
        rows_after: u64,
    },
    /// Its header lacks columns whose stored values it would make null.
    LostColumn {
        /// Those columns.
        columns: Vec<String>,
        /// How many values.
        values: u64,
    },
    /// It cannot be compared with the table before an earlier file has replaced its namesake. Weir
    /// ends this hold by itself.
    Queued,
    /// A replay would divide it into other rows than those that a decision names.
    Renumbered,
    /// Its validation keeps failing, and not for what is in it. The error may quote the file, so
    /// it goes to the validator's log and not to the journal.
    Failed,
}

impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Approval => f.write_str("it waits for approval"),
            Self::Rule { rule, rows } => {
                write!(f, "the rule {rule} holds it for {rows} of its rows")
            }
            Self::Assertion { assertion, has_error: false } => {
                write!(f, "it fails the assertion {assertion}")
            }
            Self::Assertion { assertion, .. } => {
                write!(f, "the assertion {assertion} gives an error on it")
            }
            Self::Renumbered => f.write_str(
                "it would now be divided into other rows than those that were fixed, deleted or \
                 condemned",
            ),
            Self::Failed => {
                f.write_str("its validation keeps failing, as the validator's log tells")
            }
            Self::Queued => f.write_str("it waits for an earlier file to replace its namesake"),
            Self::Breaker => f.write_str("the circuit breaker is open"),
            Self::Shrink { rows_before, rows_after: 0 } => {
                write!(
                    f,
                    "it would leave none of the table's rows, of which there were {rows_before}"
                )
            }
            Self::Shrink { rows_before, rows_after } => {
                write!(f, "it would leave only {rows_after} of the table's {rows_before} rows")
            }
            Self::LostColumn { columns, values } => write!(
                f,
                "its header lacks {}, so that {values} of the stored values would become null",
                columns.join(" and ")
            ),
        }
    }
}

impl Hold {
    /// What a person can do about it on `delivery` of `dataset`, as the end of a sentence.
    pub fn way_out(&self, dataset: &weir_dataset::DatasetName, delivery: DeliveryId) -> String {
        let name = format!("{dataset} --delivery {delivery}");
        match self {
            Self::Breaker | Self::Queued => String::new(),
            Self::Renumbered => format!(
                "; declare `source` settings that divide it as before and run `weir approve \
                 {name}`, or hand in a corrected file with `weir retract --replace-with`"
            ),
            Self::Failed => format!("; `weir approve {name}` tries again"),
            _ => format!("; `weir approve {name}` or `weir reject {name}`"),
        }
    }

    /// Whether it says only that one table cannot read the delivery, and nothing against its rows.
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::Renumbered | Self::Failed)
    }
}

/// A delivery that its job left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The delivery.
    pub delivery: DeliveryId,
    /// Why.
    pub hold: Hold,
    /// How many rows it has.
    pub rows: u64,
    /// How many of those would be rejected.
    pub rejected: u64,
    /// Whether a decision had withdrawn or loaded it already, so that nobody is asked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_moot: bool,
}

/// The deliveries that one job left out. A later decision loads or withdraws each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holds {
    /// The job.
    pub job: JobId,
    /// The `schema_v` of its table. A rebuild of that leaves out the same.
    pub schema_v: u32,
    /// If that table was current: the catalog revision of the job's entry. Each `schema_v` that
    /// began after it leaves out the same.
    pub leads_after: Option<u32>,
    /// The deliveries.
    pub held: Vec<Held>,
}

impl Holds {
    /// Those that `table` leaves out.
    pub fn of(&self, table: TableEntry) -> impl Iterator<Item = &Held> {
        let is_own = self.schema_v == table.schema_v;
        let follows = self.leads_after.is_some_and(|revision| revision < table.born);
        self.held.iter().filter(move |held| is_own || (follows && !held.hold.is_fault()))
    }
}

/// One opening of the circuit breaker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema, Deserialize)]
pub struct Trip {
    /// Which opening it is, from 1.
    pub number: u64,
    /// When.
    pub at: DateTime<Utc>,
    /// The reason that too many rows failed for.
    pub reason: String,
    /// How many did.
    pub rejected: u64,
    /// How many rows came in the same window.
    pub received: u64,
    /// How many decisions had been made by then.
    pub decisions: u64,
}
