//! What people asked of a gold dataset, and what of that is still to be done.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use weir_commit::{
    Basis, DeltaVersion, Manifest, PendingRun, PendingRunState, Purpose, Restore, is_open,
};
use weir_dataset::Approval;
use weir_journal::{Action, Entry, Fold, GoldAction, TableEntry};
use weir_store::{Error, Lease, Path, Result, RunId};

use crate::Dataset;

/// What the decisions so far come to, for one version of one gold table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GoldDecisions {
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

/// What the janitor must leave of a gold table, besides what it leaves of any table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GoldInUse {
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

    /// The run whose rows a `version` of a gold table has, and what that read.
    pub async fn computed_by(
        &self,
        table: TableEntry,
        mut version: u64,
    ) -> Result<Option<(RunId, Basis)>> {
        let delta = self.delta(table);
        loop {
            let last = delta.log.commit_of(version).await?.note.lineage.version;
            let Some((_, manifest)) = delta.run_of(last).await? else { return Ok(None) };
            match &manifest.purpose {
                Purpose::Refresh(refresh) => {
                    return Ok(Some((manifest.run, refresh.basis.clone())));
                }
                Purpose::Restore(restore) if restore.version < last => version = restore.version,
                _ => return Ok(None),
            }
        }
    }

    /// The run that `fold` holds beside `version` of a gold table, unless it has been overtaken.
    pub async fn pending_run(
        &self,
        fold: &Fold,
        table: TableEntry,
        version: &DeltaVersion,
    ) -> Result<Option<PendingRun>> {
        let run = fold.pending_runs.get(&table.no).filter(|run| is_open(**run, version));
        let Some(&run) = run else { return Ok(None) };
        let manifest = match self.delta(table).manifest(run).await {
            Err(Error::Missing { .. }) => return Ok(None),
            manifest => manifest?,
        };
        let (Purpose::Refresh(refresh), Some(state)) = (&manifest.purpose, manifest.held.clone())
        else {
            return Ok(None);
        };
        let is_manual =
            self.journal.definition(table.definition).await?.approval == Approval::Manual;
        let still_waits = is_manual || state != PendingRunState::Waiting;
        Ok(still_waits.then(|| PendingRun { run, basis: refresh.basis.clone(), state }))
    }

    /// Holds the run of `manifest` beside its table, unless a newer one is held there.
    pub async fn hold(&self, table: TableEntry, manifest: &Manifest, basis: &Basis) -> Result<()> {
        let (delta, run) = (self.delta(table), manifest.run);
        self.store().put_if_absent(&delta.log.keys().manifest(run), manifest).await?;
        loop {
            let (version, fold) = (delta.latest().await?, self.journal.latest().await?);
            // Of two replicas' equal runs the first stays, as someone may be looking at it.
            let stays = self
                .pending_run(&fold, table, &version)
                .await?
                .is_some_and(|held| basis.is_behind(&held.basis) || !held.basis.is_behind(basis));
            if stays
                || !is_open(run, &version)
                || self.journal.append(&fold, Entry::PendingRun { table: table.no, run }).await?
            {
                return Ok(());
            }
        }
    }

    /// What holds back a table's fence and oldest retained version. Nothing does on a silver table.
    pub async fn gold_in_use(&self, table: TableEntry) -> Result<GoldInUse> {
        if !table.is_gold() {
            return Ok(GoldInUse::default());
        }
        let version = self.delta(table).latest().await?;
        // The pending run first: a run that was approved and then replaced is in the decisions by
        // now.
        let pending_run = self.pending_run(&*self.journal.latest().await?, table, &version).await?;
        let gold_decisions = self.gold_decisions(table, &version).await?;
        let runs =
            pending_run.map(|it| it.run).into_iter().chain(gold_decisions.approved).collect();
        Ok(GoldInUse { runs, rolls_back: gold_decisions.rollback.is_some() })
    }

    /// What people have asked of `table` that `version` does not show yet.
    pub async fn gold_decisions(
        &self,
        table: TableEntry,
        version: &DeltaVersion,
    ) -> Result<GoldDecisions> {
        let mut gold_decisions = GoldDecisions::default();
        for (_, decision) in
            self.journal.decisions(&*self.journal.latest().await?, |_| true).await?
        {
            let (n, &Action::Gold(action)) = (decision.number, &decision.action) else { continue };
            gold_decisions.decisions = n;
            match action {
                GoldAction::Approve { table: no, run } if no == table.no => {
                    gold_decisions.approved = Some(run);
                }
                GoldAction::Rollback { table: no, version } if no == table.no => {
                    gold_decisions.rollback = Some(Restore { version, decision: n });
                    (gold_decisions.paused, gold_decisions.approved) = (true, None);
                }
                GoldAction::Reject { run } => gold_decisions.rejected.extend([run]),
                GoldAction::Refresh | GoldAction::Erase { .. } => gold_decisions.request = n,
                GoldAction::Resume => (gold_decisions.paused, gold_decisions.request) = (false, n),
                GoldAction::Approve { .. } | GoldAction::Rollback { .. } | GoldAction::Cancel => {}
            }
        }
        // Committing a run closes it, so neither of these is ever done twice.
        gold_decisions.approved.take_if(|run| !is_open(*run, version));
        gold_decisions
            .rollback
            .take_if(|restore| restore.decision <= version.commit.note.lineage.rollback);
        let lapsed =
            gold_decisions.rollback.take_if(|restore| restore.version < version.oldest_retained());
        gold_decisions.lapsed =
            lapsed.filter(|_| gold_decisions.paused).map(|restore| restore.version);
        Ok(gold_decisions)
    }
}
