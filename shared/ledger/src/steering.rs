//! What people asked of a gold dataset, and what of that is still to be done.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weir_lake::{Result, RunId, TableNo};

use crate::{Act, Dataset, DeltaVersion, TableEntry, gold::is_open};

/// One entry of a gold dataset's audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoldDecision {
    /// Who made it.
    #[serde(flatten)]
    pub act: Act,
    /// What is to be done.
    #[serde(flatten)]
    pub action: GoldAction,
}

weir_lake::records!(GoldDecision);

/// What a [`GoldDecision`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum GoldAction {
    /// Publish exactly this run.
    Approve {
        /// The table that it is for.
        table: TableNo,
        /// The run.
        run: RunId,
    },
    /// Never publish this run.
    Reject {
        /// The run.
        run: RunId,
    },
    /// Run the whole query again.
    Refresh,
    /// Stop the run that is under way.
    Cancel,
    /// Restore a version, and pause.
    Rollback {
        /// The table whose version that is.
        table: TableNo,
        /// The version.
        version: u64,
    },
    /// End the pause, and run the whole query again.
    Resume,
}

impl GoldAction {
    /// The command that records it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Approve { .. } => "approve",
            Self::Reject { .. } => "reject",
            Self::Refresh => "refresh",
            Self::Cancel => "cancel",
            Self::Rollback { .. } => "rollback",
            Self::Resume => "resume",
        }
    }
}

/// A return of a gold table to the files of an earlier version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    /// That version.
    pub version: u64,
    /// The decision that asked for it.
    pub decision: u64,
}

/// What the decisions so far come to, for one version of one gold table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Steering {
    /// How many decisions there are.
    pub decisions: u64,
    /// Whether a rollback has stopped the refreshes.
    pub paused: bool,
    /// The last decision that asked for a full run; 0 if none has.
    pub request: u64,
    /// The rollback that is yet to be committed.
    pub rollback: Option<Restore>,
    /// The version that the last rollback could not restore, as it expired first.
    pub lapsed: Option<u64>,
    /// The approved run that is yet to be committed.
    pub approved: Option<RunId>,
    /// The runs that were turned down.
    pub rejected: BTreeSet<RunId>,
}

impl Dataset {
    /// What people have asked of `table` that `version` does not show yet.
    pub async fn steering(&self, table: TableEntry, version: &DeltaVersion) -> Result<Steering> {
        let mut steering = Steering::default();
        for (n, decision) in self.gold_decisions.after(0).await? {
            steering.decisions = n;
            match decision.action {
                GoldAction::Approve { table: no, run } if no == table.no => {
                    steering.approved = Some(run);
                }
                GoldAction::Rollback { table: no, version } if no == table.no => {
                    steering.rollback = Some(Restore { version, decision: n });
                    (steering.paused, steering.approved) = (true, None);
                }
                GoldAction::Reject { run } => steering.rejected.extend([run]),
                GoldAction::Refresh => steering.request = n,
                GoldAction::Resume => (steering.paused, steering.request) = (false, n),
                GoldAction::Approve { .. } | GoldAction::Rollback { .. } | GoldAction::Cancel => {}
            }
        }
        // Committing a run closes it, so neither of these is ever done twice.
        steering.approved.take_if(|run| !is_open(*run, version));
        steering
            .rollback
            .take_if(|restore| restore.decision <= version.commit.note.lineage.rollback);
        let lapsed = steering.rollback.take_if(|restore| restore.version < version.horizon());
        steering.lapsed = lapsed.filter(|_| steering.paused).map(|restore| restore.version);
        Ok(steering)
    }
}
