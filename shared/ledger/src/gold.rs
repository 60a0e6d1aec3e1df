//! What a gold table was computed from, and the run that waits beside it.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_dataset::{Approval, DatasetName};
use weir_lake::{Lease, Path, Result, RunId};
use weir_table::Partition;

use crate::{Dataset, DeltaVersion, TableEntry};

/// What planning a gold dataset's query found when it was applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Planned {
    /// The query's columns, each with its type as a dataset file spells it.
    pub columns: Vec<(String, String)>,
    /// The datasets that the query and the assertions read.
    pub sources: BTreeSet<DatasetName>,
}

/// The version of a source that a run read. A later one compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceVersion {
    /// See [`Latest::epoch`](crate::Latest::epoch).
    pub epoch: u64,
    /// The version of the table that was in force.
    pub version: u64,
    /// That table.
    pub schema_v: u32,
}

/// All that decides a gold run's rows, and when it was begun.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    /// The catalog revision that holds the query.
    pub definition: u32,
    /// The version of each source.
    pub sources: BTreeMap<DatasetName, SourceVersion>,
    /// The last [`GoldDecision`](crate::GoldDecision) that asked for a full run; 0 if none has.
    pub request: u64,
    /// When it was begun.
    pub at: DateTime<Utc>,
    /// When any of those sources had last had new data, if one had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_at: Option<DateTime<Utc>>,
}

impl Basis {
    /// Whether any of its inputs is older than `other`'s.
    pub fn is_behind(&self, other: &Self) -> bool {
        self.definition < other.definition
            || self.request < other.request
            || self
                .sources
                .iter()
                .any(|(name, ours)| other.sources.get(name).is_some_and(|theirs| ours < theirs))
    }
}

/// A run of a gold dataset's query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refresh {
    /// What it read.
    pub basis: Basis,
    /// The partitions that it replaces, each by some of its values; `None` for the whole table.
    pub partitions: Option<BTreeSet<Partition>>,
    /// Why it is partial, or full.
    pub why: String,
    /// How many of its rows broke each rule that only warns.
    pub warnings: BTreeMap<String, u64>,
}

impl Refresh {
    /// Whether the files of `partition` give way to the run's.
    ///
    /// A run names partitions and not files, so that one which waits for approval is still good
    /// after the table has been compacted.
    pub fn replaces(&self, partition: &Partition) -> bool {
        let Some(replaced) = &self.partitions else { return true };
        replaced.first().is_some_and(|first| {
            let mut values = partition.clone();
            values.retain(|column, _| first.contains_key(column));
            replaced.contains(&values)
        })
    }
}

/// Where a gold table stands. Each commit carries it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// The last version, up to this one, that refreshed or restored the table; 0 if none has.
    pub version: u64,
    /// What the last refresh read. No later one may be behind it, even after a rollback.
    pub basis: Option<Basis>,
    /// The last decision to roll back that was carried out; 0 if none was.
    pub rollback: u64,
}

impl Lineage {
    /// Whether nothing was ever computed, as on every silver table.
    pub fn is_empty(&self) -> bool {
        self.version == 0
    }
}

/// Whether a gold run may still be committed on top of `table`.
pub(crate) fn is_open(run: RunId, table: &DeltaVersion) -> bool {
    run.read_version >= table.commit.note.lineage.version.max(table.fence())
}

/// The newest gold run that was not proposed. A table has one at most.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    /// The run.
    pub run: RunId,
    /// What it read.
    pub basis: Basis,
    /// What holds it.
    #[serde(flatten)]
    pub state: CandidateState,
}

weir_lake::records!(Candidate);

/// What holds a [`Candidate`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum CandidateState {
    /// It passed its checks, and waits for approval.
    Waiting,
    /// Its rows fail checks.
    Failed {
        /// A line for each, which holds no row values.
        checks: Vec<String>,
    },
    /// Its query gave an error or was stopped, so it has no rows.
    Broken {
        /// The error. It may quote a row, so it must not be logged.
        cause: String,
    },
}

/// What the janitor must leave of a gold table, besides what it leaves of any table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holds {
    /// The runs that are held or approved, which the fence may not pass.
    pub runs: BTreeSet<RunId>,
    /// Whether a rollback has yet to read an old version.
    pub rolls_back: bool,
}

impl Dataset {
    /// The lease of the worker that is running a gold table's query.
    pub fn run_lease(&self, table: TableEntry) -> Path {
        self.keys.lease(&format!("run.{}", table.no))
    }

    /// When the run began that is under way for a gold table, if it has taken over a second.
    pub async fn running_since(&self, table: TableEntry) -> Result<Option<DateTime<Utc>>> {
        let lease: Option<Lease> = self.store().read(&self.run_lease(table)).await?;
        Ok(lease.filter(|lease| lease.is_live(self.lake.now())).map(|lease| lease.taken_at))
    }

    /// The run that is held beside `version` of a gold table, unless it has been overtaken.
    pub async fn candidate(
        &self,
        table: TableEntry,
        version: &DeltaVersion,
    ) -> Result<Option<Candidate>> {
        let stored: Option<Candidate> = self.store().read(&self.keys.candidate(table.no)).await?;
        let is_manual = self.definition(table.definition).await?.approval == Approval::Manual;
        Ok(stored.filter(|candidate| {
            is_open(candidate.run, version)
                && (is_manual || candidate.state != CandidateState::Waiting)
        }))
    }

    /// Makes `candidate` the table's, unless a newer one is there.
    pub async fn hold(&self, table: TableEntry, candidate: &Candidate) -> Result<()> {
        let version = self.delta(table).latest().await?;
        let newer = |now: Option<Candidate>| {
            let stays = now.filter(|now| {
                let (ours, theirs) = (&candidate.basis, &now.basis);
                // Of two replicas' equal runs the first stays, as someone may be looking at it.
                is_open(now.run, &version) && (ours.is_behind(theirs) || !theirs.is_behind(ours))
            });
            std::future::ready(Ok(stays.unwrap_or_else(|| candidate.clone())))
        };
        self.store().update(&self.keys.candidate(table.no), newer).await.map(drop)
    }

    /// What keeps a table's fence and horizon back. Nothing does on a silver table.
    pub async fn gold_holds(&self, table: TableEntry) -> Result<Holds> {
        if !table.is_gold() {
            return Ok(Holds::default());
        }
        let version = self.delta(table).latest().await?;
        // The candidate first: a run that was approved and then replaced is in the decisions by now.
        let candidate = self.candidate(table, &version).await?.map(|candidate| candidate.run);
        let steering = self.steering(table, &version).await?;
        let runs = candidate.into_iter().chain(steering.approved).collect();
        Ok(Holds { runs, rolls_back: steering.rollback.is_some() })
    }
}
