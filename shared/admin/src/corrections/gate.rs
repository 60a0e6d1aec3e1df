//! Answers what waits at the gate: approves, rejects and resumes.

use weir_dataset::DatasetName;
use weir_lake::{
    Error, Result, RunId, each,
    keys::{Entry, Step},
};
use weir_ledger::{Action, Held, Hold, Revision, RevisionKind};

use super::{Draft, Effect, Situation, Which, only_one};
use crate::{Admin, Asker, apply};

/// Which of the things that wait for a person is meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// Every held delivery or the held gold run, and a changed definition.
    All,
    /// One held delivery.
    Delivery(Which),
    /// Exactly this run of a gold dataset.
    Run(RunId),
    /// The changed definition.
    Definition,
}

impl Admin {
    /// Lets held deliveries or a gold run through, and puts a changed definition into effect.
    pub async fn approve(
        &self,
        name: &DatasetName,
        what: &Waiting,
        asker: &Asker,
    ) -> Result<Effect> {
        self.answer(name, what, asker, Action::Approve).await
    }

    /// Withdraws held deliveries or a gold run, and turns a changed definition down.
    pub async fn reject(
        &self,
        name: &DatasetName,
        what: &Waiting,
        asker: &Asker,
    ) -> Result<Effect> {
        self.answer(name, what, asker, Action::Reject).await
    }

    /// Closes the circuit breaker, so that the deliveries it holds go on; or ends the pause of gold.
    pub async fn resume(&self, name: &DatasetName, asker: &Asker) -> Result<Effect> {
        if self.is_gold(name).await? {
            return self.resume_gold(name, asker).await;
        }
        self.decide(name, None, asker, async |situation| {
            let Some(trip) = situation.dataset.open_breaker().await? else {
                return Ok(Draft::nothing("the circuit breaker is closed"));
            };
            Ok(Draft {
                action: Some(Action::Resume { trip: trip.number }),
                ..held(situation, &Waiting::All, |hold| *hold == Hold::Breaker).await?
            })
        })
        .await
    }

    async fn answer(
        &self,
        name: &DatasetName,
        what: &Waiting,
        asker: &Asker,
        action: Action,
    ) -> Result<Effect> {
        let venue = self.venue(name, asker).await?;
        venue.report(venue.admin.record_answer(name, what, &venue.asker, action).await?).await
    }

    async fn record_answer(
        &self,
        name: &DatasetName,
        what: &Waiting,
        asker: &Asker,
        action: Action,
    ) -> Result<Effect> {
        let approves = action == Action::Approve;
        let mut effect = if self.is_gold(name).await? {
            self.answer_run(name, what, asker, approves).await?
        } else {
            self.record(name, None, asker, async |situation| {
                let mut draft =
                    held(situation, what, |hold| !approves || *hold != Hold::Breaker).await?;
                draft.action = (!draft.deliveries.is_empty()).then(|| action.clone());
                if situation.dataset.open_breaker().await?.is_some() {
                    draft
                        .notes
                        .push(format!("the circuit breaker stays open until `weir resume {name}`"));
                }
                Ok(draft)
            })
            .await?
        };
        if matches!(what, Waiting::All | Waiting::Definition)
            && let Some(changes) = self.answer_definition(name, asker, approves).await?
        {
            effect.changes = true;
            effect.notes.push(format!("it covers the changed definition: {}", changes.join("; ")));
        }
        if !effect.changes {
            effect.notes.insert(0, "nothing of that kind waits for a person".into());
        }
        Ok(effect)
    }

    /// Answers the definition that waits, if one does, and gives what that changes.
    async fn answer_definition(
        &self,
        name: &DatasetName,
        asker: &Asker,
        approves: bool,
    ) -> Result<Option<Vec<String>>> {
        let dataset = self.datasets.get(name);
        self.revise(&dataset, asker, async |catalog| {
            let Some(waiting) = catalog.entry.waiting else { return Ok(None) };
            let (definition, act) = (dataset.definition(waiting).await?, self.act(asker));
            // The table that it is for may have been retired since, which only stops an approval.
            let changes =
                apply::compare(&dataset, catalog, &definition).await.map(|(changes, _)| changes);
            Ok(Some(if approves {
                (
                    apply::in_effect(
                        &dataset,
                        catalog,
                        act,
                        RevisionKind::Approve,
                        definition.schema_v,
                        waiting,
                    )
                    .await?,
                    changes?,
                )
            } else {
                (
                    Revision {
                        waiting: None,
                        ..catalog.next(act, RevisionKind::Reject, definition.schema_v)
                    },
                    changes.unwrap_or_default(),
                )
            }))
        })
        .await
    }
}

/// The deliveries that are held in a way that `wanted` picks, and that nobody has answered.
async fn held(
    situation: &Situation,
    what: &Waiting,
    wanted: impl Fn(&Hold) -> bool,
) -> Result<Draft> {
    let dataset = &situation.dataset;
    let mut passes = dataset.open_work().await?.at_step(Step::Held);
    passes.retain(|pass| situation.catalog.numbered(pass.table).is_some());
    let holds = each(&passes, |pass| async move {
        dataset.store().read::<Held>(&dataset.keys.entry(Entry::Pass(*pass, Step::Held))).await
    })
    .await?;
    let mut holds = holds.into_iter();
    passes.retain(|pass| {
        let standing = situation.standing(pass.delivery);
        let is_answered =
            |hold: &Hold| standing.withdrawn || (standing.approved && *hold != Hold::Breaker);
        holds.next().flatten().is_some_and(|Held { hold }| wanted(&hold) && !is_answered(&hold))
    });
    match what {
        Waiting::All => {}
        Waiting::Definition => passes.clear(),
        Waiting::Run(_) => {
            return Err(Error::Invalid(format!(
                "{} is loaded from files, and holds no runs; name a file with --file",
                dataset.name
            )));
        }
        Waiting::Delivery(which) => {
            let mut meant = situation.candidates(which).await?;
            meant.retain(|delivery| passes.iter().any(|pass| pass.delivery == delivery.id));
            let meant = if meant.is_empty() { None } else { Some(only_one(meant)?.id) };
            passes.retain(|pass| Some(pass.delivery) == meant);
        }
    }

    Ok(Draft { deliveries: passes.iter().map(|pass| pass.delivery).collect(), ..Draft::default() })
}
