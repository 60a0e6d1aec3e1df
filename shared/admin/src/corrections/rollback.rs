//! Puts a table's rows back as they were at a version, by a new commit.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use weir_dataset::{DatasetName, WriteMode};
use weir_lake::{DeliveryId, Error, Result, each};
use weir_ledger::{Action, Fate, PassKind, Receipt, Rewind};

use super::{Draft, Effect, Situation};
use crate::{Admin, Asker};

impl Admin {
    /// Restores the rows of `version`, and withdraws the deliveries that came after it.
    /// A gold table then stays as it is until [`Self::resume`].
    pub async fn rollback(
        &self,
        name: &DatasetName,
        version: u64,
        asker: &Asker,
    ) -> Result<Effect> {
        let venue = self.venue(name, asker).await?;
        venue.report(venue.admin.record_rollback(name, version, &venue.asker).await?).await
    }

    async fn record_rollback(
        &self,
        name: &DatasetName,
        version: u64,
        asker: &Asker,
    ) -> Result<Effect> {
        let dataset = self.datasets.get(name);
        let table = dataset.table(None).await?;
        // Keeps the version until the decision is recorded, which then keeps it in turn.
        let pin = dataset
            .pin_onward(
                table,
                version,
                "a rollback".into(),
                Some(dataset.lake.now() + TimeDelta::hours(1)),
            )
            .await?;
        let effect = if table.is_gold() {
            self.rollback_gold(name, table, version, asker).await
        } else {
            self.record(name, Some(table.schema_v), asker, async |situation| {
                draft(situation, version).await
            })
            .await
        };
        dataset.unpin(&pin).await?;
        effect
    }
}

async fn draft(situation: &Situation, version: u64) -> Result<Draft> {
    let (dataset, table) = (&situation.dataset, situation.table);
    let delta = dataset.delta(table);
    let now = delta.latest().await?;
    let later = each(version + 1..=now.version, |version| delta.log.commit_of(version)).await?;
    let mut touched: BTreeSet<DeliveryId> =
        later.into_iter().flat_map(|commit| commit.note.deliveries).collect();
    // What is decided and not yet carried out comes before this, and so is undone too.
    let mut about_to_be = BTreeSet::new();
    for decision in situation.pending() {
        match decision.action {
            Action::Approve | Action::Resume { .. } => {}
            Action::Retract { replacement: Some(new) } => {
                touched.insert(new);
                about_to_be.extend(&decision.deliveries);
            }
            _ => about_to_be.extend(&decision.deliveries),
        }
    }

    let (mut draft, mut rewinds) = (Draft::default(), BTreeMap::new());
    let concerned: Vec<DeliveryId> = touched.union(&about_to_be).copied().collect();
    for (&delivery, receipts) in concerned
        .iter()
        .zip(each(&concerned, |delivery| dataset.receipts(*delivery, table.no)).await?)
    {
        let rewind = rewind(&receipts, version);
        if (receipts.is_empty() && !touched.contains(&delivery))
            || is_there(situation, delivery, &receipts, rewind)
        {
            continue;
        }
        draft.deliveries.insert(delivery);
        rewinds.extend(rewind.map(|rewind| (delivery, rewind)));
    }
    if draft.deliveries.is_empty() {
        return Ok(Draft::nothing(format!(
            "the table has the rows of version {version}, or is about to"
        )));
    }

    require_versions_elsewhere(situation, &rewinds).await?;
    draft.deliveries.extend(resent(situation, &rewinds).await?);

    draft.action = Some(Action::Rollback { table: table.no, version, rewinds });
    Ok(draft)
}

/// Every other live table goes back too, by reading an old version of its own.
async fn require_versions_elsewhere(
    situation: &Situation,
    rewinds: &BTreeMap<DeliveryId, Rewind>,
) -> Result<()> {
    let dataset = &situation.dataset;
    for other in situation.catalog.live().filter(|other| other.no != situation.table.no) {
        let horizon = dataset.delta(other).latest().await?.horizon();
        for (delivery, rewind) in rewinds {
            let receipts = dataset.receipts(*delivery, other.no).await?;
            let undone = receipts
                .iter()
                .skip(1)
                .find(|receipt| receipt.outcome.pass.decision > rewind.decision);
            if undone.is_some_and(|undone| undone.version <= horizon) {
                return Err(Error::Invalid(format!(
                    "schema_v {} of {} must go back too, and its versions from then have expired; `weir retire` it first",
                    other.schema_v, dataset.name
                )));
            }
        }
    }
    Ok(())
}

/// The deliveries on their way in that have the bytes of one which is about to count again.
async fn resent(
    situation: &Situation,
    rewinds: &BTreeMap<DeliveryId, Rewind>,
) -> Result<Vec<DeliveryId>> {
    let dataset = &situation.dataset;
    let returning =
        rewinds.keys().copied().filter(|delivery| situation.standing(*delivery).withdrawn);
    let returning = dataset.deliveries(returning.collect::<Vec<_>>()).await?;
    let hashes: BTreeSet<String> =
        returning.iter().flat_map(|delivery| delivery.claims()).collect();
    let mut resent = Vec::new();
    if situation.definition.write.mode == WriteMode::Append && !hashes.is_empty() {
        for pass in dataset
            .open_work()
            .await?
            .passes
            .into_keys()
            .filter(|pass| pass.table == situation.table.no && pass.n == 0)
        {
            if dataset.delivery(pass.delivery).await?.claims().iter().any(|it| hashes.contains(it))
                && dataset.receipt(pass).await?.is_none()
            {
                resent.push(pass.delivery);
            }
        }
    }
    Ok(resent)
}

/// Where a delivery stood at `version`, or `None` if it is to be withdrawn.
fn rewind(receipts: &[Receipt], version: u64) -> Option<Rewind> {
    let then = &receipts.iter().rfind(|receipt| receipt.version <= version)?.outcome;
    let had_no_rows = match then.account.fate {
        Fate::Deferred | Fate::Withdrawn => true,
        Fate::Refused(_) => receipts.last()?.outcome.account.rows.received > 0,
        _ => false,
    };
    (!had_no_rows).then_some(Rewind { pass: then.pass.id.n, decision: then.pass.decision })
}

/// Whether earlier decisions already leave a delivery where `rewind` would put it.
fn is_there(
    situation: &Situation,
    delivery: DeliveryId,
    receipts: &[Receipt],
    rewind: Option<Rewind>,
) -> bool {
    let Some(rewind) = rewind else { return situation.standing(delivery).withdrawn };
    let Some((n, last)) =
        situation.decisions.iter().rfind(|(_, decision)| decision.deliveries.contains(&delivery))
    else {
        return false;
    };
    let reseated_since = receipts.last().is_some_and(|receipt| {
        receipt.outcome.pass.kind == PassKind::Reseat && receipt.outcome.pass.decision >= *n
    });
    matches!(&last.action, Action::Rollback { table, rewinds, .. } if *table == situation.table.no && rewinds.get(&delivery) == Some(&rewind))
        && !reseated_since
}
