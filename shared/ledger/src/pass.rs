//! Passes, and what each step records of one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use weir_lake::{
    PassId, Result,
    keys::{Entry, Step},
    record::Record,
};
use weir_reader::{Detected, Division, Refusal};
use weir_table::{DataFile, Partition};

use crate::{Account, Arrival, Dataset, Delivery, TableEntry};

/// The unit of work: one delivery, one table, one definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    /// Its id.
    pub id: PassId,
    /// What it does.
    #[serde(flatten)]
    pub kind: PassKind,
    /// The catalog revision that holds the definition it is pinned to.
    pub definition: u32,
    /// The decision that it carries out; for a load, the last one made before its delivery came.
    /// It heeds every decision up to this one.
    pub decision: u64,
    /// How many passes of its decision must be committed together, if it cannot go alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub together: Option<usize>,
}

/// What a [`Pass`] does. Where it concerns only some rows, its decision names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PassKind {
    /// Judges every row for the first time.
    Load,
    /// Judges quarantined rows again, perhaps with amended values.
    Retry,
    /// Judges repeats and conflicts again, because rows that they clashed with have gone.
    Reseat,
    /// Judges the rows afresh from bronze.
    Replace,
    /// Takes the delivery back.
    Withdraw,
    /// Puts every row back as it was after an earlier pass.
    Restore {
        /// The number of that pass.
        as_after: u32,
    },
    /// Condemns, revives or purges rows.
    Review,
    /// Removes rows from the table.
    Delete,
}

impl PassKind {
    /// The word for it in the log.
    pub fn operation(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Retry => "retry",
            Self::Reseat => "reseat",
            Self::Replace => "replace",
            Self::Withdraw => "withdraw",
            Self::Restore { .. } => "restore",
            Self::Review => "review",
            Self::Delete => "delete",
        }
    }
}

/// Which of its delivery's earlier rows a pass displaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// None: there are none, or they all stay.
    Nothing,
    /// Those for which it staged a row, a mark or a verdict.
    Rows,
    /// All.
    Delivery,
}

/// What the validator made of a pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    /// Where the delivery will stand, before keys are compared.
    pub account: Account,
    /// Which earlier rows give way.
    pub scope: Scope,
    /// The accepted rows, in the table's columns.
    pub rows: Vec<DataFile>,
    /// The partitions that they belong to.
    pub partitions: BTreeSet<Partition>,
    /// The [marks](crate::reserve::Mark).
    pub marks: Vec<DataFile>,
    /// A [verdict](crate::Verdict) for each row that is set aside, or no longer is.
    pub verdicts: Vec<DataFile>,
    /// The text of rows that seem to repeat a key, as verdicts that lack a reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quotes: Vec<DataFile>,
    /// How many rows were rejected for each reason.
    pub reasons: BTreeMap<String, u64>,
    /// How many accepted rows broke each rule that only warns or holds.
    pub warnings: BTreeMap<String, u64>,
    /// What was detected in each file.
    pub detected: BTreeMap<String, Detected>,
    /// How each file was divided into rows, if the pass read all of them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub divisions: BTreeMap<String, Division>,
    /// Whether it [pinned](crate::ReadSettings::pinned) what an earlier pass had detected.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pinned: bool,
    /// Why the pass changes nothing, if its definition cannot read a delivery that is loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<Refusal>,
}

impl Staged {
    /// A result with no rows.
    pub fn bare(account: Account, scope: Scope) -> Self {
        Self {
            account,
            scope,
            rows: Vec::new(),
            partitions: BTreeSet::new(),
            marks: Vec::new(),
            verdicts: Vec::new(),
            quotes: Vec::new(),
            reasons: BTreeMap::new(),
            warnings: BTreeMap::new(),
            detected: BTreeMap::new(),
            divisions: BTreeMap::new(),
            is_pinned: false,
            passed_over: None,
        }
    }
}

/// Why the gate stopped a pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Approval => f.write_str("it waits for approval"),
            Self::Rule { rule, rows } => {
                write!(f, "the rule {rule} holds it for {rows} of its rows")
            }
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

/// The gate's note that it stopped a pass. It is void once the pass is cleared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// Why.
    #[serde(flatten)]
    pub hold: Hold,
}

weir_lake::records!(Held);

/// A step's record of a pass. It repeats what came before, so that the next step reads one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dossier<S = Staged> {
    /// The pass.
    pub pass: Pass,
    /// Its delivery.
    pub delivery: Arc<Delivery>,
    /// Nothing when it is opened; then what was staged; and once it is cleared, what to commit.
    pub staged: S,
}

weir_lake::records!(Dossier<()>, Dossier<Staged>);

impl Dataset {
    /// Opens a pass, unless one with its id is open.
    pub async fn open_pass(&self, pass: &Pass) -> Result<()> {
        let delivery = self.delivery(pass.id.delivery).await?;
        let key = self.keys.entry(Entry::Pass(pass.id, Step::Opened));
        self.store()
            .offer(&key, &Dossier { pass: pass.clone(), delivery, staged: () })
            .await
            .map(drop)
    }

    /// The pass that loads `delivery` into `table`. Every worker would make the same one.
    pub async fn load_of(&self, delivery: &Delivery, table: TableEntry) -> Result<Pass> {
        Ok(Pass {
            id: PassId::first(delivery.id, table.no),
            kind: PassKind::Load,
            definition: self.definition_then(table, delivery.catalog).await?,
            decision: delivery.decisions,
            together: None,
        })
    }

    /// Opens that pass.
    pub async fn open_load(&self, delivery: &Delivery, table: TableEntry) -> Result<PassId> {
        let pass = self.load_of(delivery, table).await?;
        self.open_pass(&pass).await.map(|()| pass.id)
    }

    /// What `step` recorded of the pass `id`, if that is open and has come so far.
    pub async fn dossier<S>(&self, id: PassId, step: Step) -> Result<Option<Dossier<S>>>
    where
        Dossier<S>: Record,
    {
        let dossier = self.store().read(&self.keys.entry(Entry::Pass(id, step))).await?;
        Ok(dossier.inspect(|Dossier::<S> { delivery, .. }| {
            self.remember(delivery.id, Arrival::Delivery(delivery.clone()));
        }))
    }

    /// The pass `id`, if it is open.
    pub async fn pass(&self, id: PassId) -> Result<Option<Pass>> {
        Ok(self.dossier::<()>(id, Step::Opened).await?.map(|dossier| dossier.pass))
    }

    /// What was staged for the pass `id`, if it is open and validated.
    pub async fn staged(&self, id: PassId) -> Result<Option<Staged>> {
        Ok(self.dossier(id, Step::Validated).await?.map(|dossier| dossier.staged))
    }
}
