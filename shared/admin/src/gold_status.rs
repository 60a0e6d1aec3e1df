//! What a status says of a gold dataset.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use weir_dataset::DatasetName;
use weir_lake::{Result, RunId};
use weir_ledger::{Candidate, CandidateState, Dataset, DeltaVersion, SourceVersion, TableEntry};

use crate::corrections::gold::{GoldTable, rows, running_since};

/// Where a gold dataset stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GoldStatus {
    /// How many rows the table in force has.
    pub rows: u64,
    /// The version of each source that its last published run read.
    pub sources: BTreeMap<DatasetName, SourceVersion>,
    /// When the run began that is under way, if it has taken over a second.
    pub running_since: Option<DateTime<Utc>>,
    /// The run that waits for approval, or failed.
    pub candidate: Option<Candidate>,
    /// The table that it is for, which need not be the one in force.
    pub candidate_schema_v: Option<u32>,
    /// The run that is approved, and not yet published.
    pub approved: Option<RunId>,
    /// Whether a rollback has stopped its refreshes.
    pub paused: bool,
    /// The version that a rollback has yet to restore.
    pub restoring: Option<u64>,
    /// The version that a rollback could not restore, as it expired first.
    pub lapsed: Option<u64>,
}

impl GoldStatus {
    pub(crate) async fn of(dataset: &Dataset) -> Result<Self> {
        let all = GoldTable::all(dataset).await?;
        let GoldTable { version, steering, .. } = &all[0];
        let basis = version.commit.note.lineage.basis.clone();
        let approved = all.iter().find_map(|table| table.steering.approved);
        let held = GoldTable::holding(&all, None)
            .filter(|(_, held)| Some(held.run) != approved && !steering.paused);
        Ok(Self {
            rows: rows(version),
            sources: basis.map(|basis| basis.sources).unwrap_or_default(),
            running_since: running_since(dataset, &all).await?,
            candidate: held.map(|(_, candidate)| candidate.clone()),
            candidate_schema_v: held.map(|(held_by, _)| held_by.table.schema_v),
            approved,
            paused: steering.paused,
            restoring: steering.rollback.map(|rollback| rollback.version),
            lapsed: steering.lapsed,
        })
    }
}

/// Why a gold table that is not in force does not follow its sources, if it does not.
pub(crate) async fn standstill(
    dataset: &Dataset,
    table: TableEntry,
    version: &DeltaVersion,
) -> Result<Option<String>> {
    let (name, schema_v) = (&dataset.name, table.schema_v);
    let steering = dataset.steering(table, version).await?;
    let held = dataset.candidate(table, version).await?;
    let why = match held.filter(|held| Some(held.run) != steering.approved) {
        _ if steering.paused => format!("a rollback has paused it until `weir resume {name}`"),
        Some(held) if steering.rejected.contains(&held.run) => "its last run was rejected".into(),
        Some(Candidate { state: CandidateState::Waiting, run, .. }) => {
            format!("its run waits for `weir approve {name} --run {run}`")
        }
        Some(_) => "its last run failed".into(),
        None => return Ok(None),
    };
    let retire = format!("if nobody needs it, run `weir retire {name} --schema-v {schema_v}`");
    Ok(Some(format!("stands still, as {why}; {retire}")))
}
