//! Decisions on a gold dataset: approve, reject, refresh, cancel, roll back and resume.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use weir_dataset::DatasetName;
use weir_lake::{Error, Result, RunId, each};
use weir_ledger::{
    Candidate, CandidateState, Dataset, DeltaVersion, GoldAction, GoldDecision, Steering,
    TableEntry,
};

use super::{Effect, Waiting};
use crate::{Admin, Asker};

/// One live table of a gold dataset, as it stands.
pub(crate) struct GoldTable {
    pub(crate) table: TableEntry,
    pub(crate) version: Arc<DeltaVersion>,
    pub(crate) steering: Steering,
    /// Its held run, unless that was rejected.
    pub(crate) candidate: Option<Candidate>,
}

impl GoldTable {
    /// Every live table, the one in force first.
    pub(crate) async fn all(dataset: &Dataset) -> Result<Vec<Self>> {
        let catalog = dataset.catalog().await?;
        if !catalog.is_gold() {
            return Err(Error::Invalid(format!(
                "{} is loaded from files, and this is for datasets that a query computes",
                dataset.name
            )));
        }
        let in_force = dataset.in_force(&catalog).await?;
        let mut all = Vec::new();
        for table in [in_force].into_iter().chain(catalog.live().filter(|it| *it != in_force)) {
            let version = dataset.delta(table).latest().await?;
            let steering = dataset.steering(table, &version).await?;
            let candidate = dataset.candidate(table, &version).await?;
            let candidate = candidate.filter(|it| !steering.rejected.contains(&it.run));
            all.push(Self { table, version, steering, candidate });
        }
        Ok(all)
    }

    /// The first of `all` that holds `run`, or any run.
    pub(crate) fn holding(all: &[Self], run: Option<RunId>) -> Option<(&Self, &Candidate)> {
        let mut held = all.iter().filter_map(|it| Some((it, it.candidate.as_ref()?)));
        held.find(|(_, candidate)| run.is_none_or(|run| run == candidate.run))
    }

    fn require_running(&self, name: &DatasetName) -> Result<()> {
        if self.steering.paused {
            return Err(Error::Invalid(format!(
                "{name} was rolled back, and is paused until `weir resume {name}`"
            )));
        }
        Ok(())
    }
}

impl Admin {
    pub(super) async fn is_gold(&self, name: &DatasetName) -> Result<bool> {
        Ok(self.datasets.get(name).catalog().await?.is_gold())
    }

    /// Answers the run that is held, if `what` means it.
    pub(super) async fn answer_run(
        &self,
        name: &DatasetName,
        what: &Waiting,
        asker: &Asker,
        approves: bool,
    ) -> Result<Effect> {
        let run = match what {
            Waiting::All => None,
            Waiting::Run(run) => Some(*run),
            Waiting::Definition => return self.steer(name, asker, async |_, _| Ok(None)).await,
            Waiting::Delivery(_) => {
                return Err(Error::Invalid(format!(
                    "{name} takes no files; name one of its runs with --run"
                )));
            }
        };
        if approves {
            self.approve_run(name, run, asker).await
        } else {
            self.reject_run(name, run, asker).await
        }
    }

    /// Publishes the run that waits. Given a `run`, it publishes exactly that one or refuses.
    async fn approve_run(
        &self,
        name: &DatasetName,
        run: Option<RunId>,
        asker: &Asker,
    ) -> Result<Effect> {
        self.steer(name, asker, async |dataset, all| {
            let Some((held_by, candidate)) = GoldTable::holding(all, run) else {
                return match run {
                    Some(run) if !is_approved(dataset, all, run).await? => Err(not_held(name, all, run)),
                    _ => Ok(None),
                };
            };
            held_by.require_running(name)?;
            let (table, run) = (held_by.table.no, candidate.run);
            match (&candidate.state, held_by.steering.approved) {
                (CandidateState::Waiting, None) => Ok(Some(GoldAction::Approve { table, run })),
                (CandidateState::Waiting, Some(approved)) if approved == run => Ok(None),
                (CandidateState::Waiting, Some(approved)) => Err(Error::Invalid(format!(
                    "run {approved} of {name} is approved and not yet published; let the services publish it first"
                ))),
                _ => Err(Error::Invalid(format!(
                    "run {run} of {name} failed, and cannot be approved; `weir status {name}` says what to mend"
                ))),
            }
        })
        .await
    }

    /// Turns down the run that is held. The next change of a source makes another.
    async fn reject_run(
        &self,
        name: &DatasetName,
        run: Option<RunId>,
        asker: &Asker,
    ) -> Result<Effect> {
        self.steer(name, asker, async |_, all| match (GoldTable::holding(all, run), run) {
            (Some((held_by, held)), _) if held_by.steering.approved == Some(held.run) => {
                Err(Error::Invalid(format!(
                    "run {} of {name} is approved already; `weir rollback` undoes it once it is published",
                    held.run
                )))
            }
            (Some((_, held)), _) => Ok(Some(GoldAction::Reject { run: held.run })),
            (None, Some(run)) if !all[0].steering.rejected.contains(&run) => Err(not_held(name, all, run)),
            (None, _) => Ok(None),
        })
        .await
    }

    /// Runs the whole query again, whatever `refresh` says. Its sources are left as they are.
    pub async fn refresh(&self, name: &DatasetName, asker: &Asker) -> Result<Effect> {
        self.steer(name, asker, async |_, all| {
            all[0].require_running(name).map(|()| Some(GoldAction::Refresh))
        })
        .await
    }

    /// Stops the run that is under way, if there is one. The next change of a source makes another.
    pub async fn cancel(&self, name: &DatasetName, asker: &Asker) -> Result<Effect> {
        // A dry run is not played through, as that would run the very query that is to be stopped.
        let admin = Self { casting: None, ..self.clone() };
        let decide = async |dataset: &Dataset, all: &[GoldTable]| {
            Ok(running_since(dataset, all).await?.map(|_| GoldAction::Cancel))
        };
        admin.steer(name, asker, decide).await
    }

    /// Gives the table in force the rows of `version` again, and pauses its refreshes.
    pub(super) async fn rollback_gold(
        &self,
        name: &DatasetName,
        table: TableEntry,
        version: u64,
        asker: &Asker,
    ) -> Result<Effect> {
        let rollback = GoldAction::Rollback { table: table.no, version };
        self.steer(name, asker, async |dataset, all| {
            let last = all[0].steering.decisions;
            let is_repeat = last > 0 && dataset.gold_decisions.get(last).await?.action == rollback;
            Ok((!is_repeat).then_some(rollback))
        })
        .await
    }

    /// Ends the pause that a rollback began.
    pub(super) async fn resume_gold(&self, name: &DatasetName, asker: &Asker) -> Result<Effect> {
        self.steer(name, asker, async |_, all| {
            Ok(all.iter().any(|it| it.steering.paused).then_some(GoldAction::Resume))
        })
        .await
    }

    /// Records or rehearses the decision that `decide` makes of the dataset, if it makes one.
    async fn steer(
        &self,
        name: &DatasetName,
        asker: &Asker,
        decide: impl AsyncFn(&Dataset, &[GoldTable]) -> Result<Option<GoldAction>>,
    ) -> Result<Effect> {
        let venue = self.venue(name, asker).await?;
        let (admin, asker) = (&venue.admin, &venue.asker);
        let dataset = admin.datasets.get(name);
        loop {
            let all = GoldTable::all(&dataset).await?;
            let (action, newest) = (decide(&dataset, &all).await?, all[0].steering.decisions);
            let mut effect = Effect {
                dataset: name.clone(),
                changes: action.is_some(),
                decision: None,
                rows: None,
                files: Vec::new(),
                forecast: None,
                notes: action.iter().map(|action| note(name, *action)).collect(),
            };
            if let Some(action) = action.filter(|_| !asker.dry_run) {
                let record = GoldDecision { act: admin.act(asker), action };
                if !dataset.gold_decisions.append(newest, &record).await? {
                    continue;
                }
                effect.decision = Some(newest + 1);
                admin.decided(&dataset).await;
            }
            return venue.report(effect).await;
        }
    }
}

fn note(name: &DatasetName, action: GoldAction) -> String {
    match action {
        GoldAction::Approve { run, .. } => format!("run {run} is to be published"),
        GoldAction::Reject { run } => format!("run {run} is never to be published"),
        GoldAction::Cancel => {
            format!("it runs again when a source or its query changes, or on `weir refresh {name}`")
        }
        GoldAction::Refresh | GoldAction::Resume => "the whole query is to run again".into(),
        GoldAction::Rollback { version, .. } => {
            format!("the rows of version {version} stay until `weir resume {name}`")
        }
    }
}

/// When the oldest run began that is under way for one of `all`.
pub(crate) async fn running_since(
    dataset: &Dataset,
    all: &[GoldTable],
) -> Result<Option<DateTime<Utc>>> {
    let tables = Vec::from_iter(all.iter().map(|it| it.table));
    Ok(each(tables, |table| dataset.running_since(table)).await?.into_iter().flatten().min())
}

/// How many rows a version has.
pub(crate) fn rows(version: &DeltaVersion) -> u64 {
    version.files.values().map(|file| file.stats().num_records).sum()
}

/// Whether `run` is published, or about to be.
async fn is_approved(dataset: &Dataset, all: &[GoldTable], run: RunId) -> Result<bool> {
    for GoldTable { table, version, steering, .. } in all {
        let success = dataset.delta(*table).log.keys().success(run);
        if [steering.approved, version.commit.note.run].contains(&Some(run))
            || dataset.store().head(&success).await?.is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn not_held(name: &DatasetName, all: &[GoldTable], run: RunId) -> Error {
    Error::Invalid(match GoldTable::holding(all, None) {
        Some((_, held)) => format!(
            "run {run} is not the one that {name} holds, which is now {}; look at that with `weir diff {name}`",
            held.run
        ),
        None => {
            format!("{name} holds no run {run}, nor any other; `weir refresh {name}` makes one")
        }
    })
}
