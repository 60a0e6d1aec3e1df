//! Under `same_name: replace`, has the last version of a name that is let through stand alone.

use std::sync::Arc;

use weir_commit::Fate;
use weir_journal::{Act, Action, Decision, Delivery, Fold};
use weir_ledger::Job;
use weir_proto::Decided;
use weir_store::{JobId, Result, keys::Step};
use weir_worker::wake;

use crate::{
    approval::Approval,
    ruling::{self, Release},
};

/// Records the decision that `delivery` calls for, if any, and says how it is then let through.
pub(crate) async fn record(
    approval: &Approval<'_>,
    job: &Job,
    delivery: &Delivery,
) -> Result<Release> {
    let Approval { dataset, table, .. } = *approval;
    let journal = &dataset.journal;
    loop {
        let fold = journal.latest().await?;
        let decided = journal.decided(&fold, delivery.id).await?;
        let mut others = journal.namesakes(&fold, delivery.source(), job.id.entry + 1).await?;
        others.retain(|other| {
            other.id != delivery.id && (other.entry < job.id.entry || job.is_decision())
        });
        if let Some(release) =
            ruling::settled(&decided, !others.is_empty() || !delivery.replaces.is_empty())
        {
            return Ok(release);
        }
        // Two ingestors may have recorded two versions in the wrong order.
        let is_newer = |other: &Arc<Delivery>| {
            (other.landed_at, other.entry) > (delivery.landed_at, delivery.entry)
        };
        let (newer, older): (Vec<_>, Vec<_>) = others.into_iter().partition(is_newer);
        let (action, why, ids) = if any_is_loaded(approval, &fold, &newer).await? {
            (Action::Reject, "newer bytes had come", vec![delivery.id])
        } else if older.is_empty() {
            return Ok(Release::AsStaged);
        } else {
            let ids = older.iter().rev().map(|old| old.id).chain([delivery.id]).collect();
            (Action::Retract { replacement: Some(delivery.id) }, "new bytes came", ids)
        };
        let reason = Some(format!("{why} under the name {}", delivery.source()));
        let act = Act { by: "weir".into(), at: dataset.lake.now(), reason };
        if journal.decide(&Decision::new(&fold, act, table.no, action).about(ids), None).await? {
            wake(approval.bus, Decided { dataset: dataset.name.to_string() }).await;
        }
    }
}

/// Whether the table has, or is about to have, the rows of any of `deliveries`.
async fn any_is_loaded(
    approval: &Approval<'_>,
    fold: &Fold,
    deliveries: &[Arc<Delivery>],
) -> Result<bool> {
    let Approval { dataset, table, .. } = *approval;
    for delivery in deliveries {
        // Staging first, the table second: a job that has left the one is then in the other.
        let job = JobId { table: table.no, entry: delivery.entry, part: 0 };
        let approved = dataset.staging.result(job, Step::Approved).await?;
        let staged = approved
            .iter()
            .flat_map(|it| &it.staged)
            .find(|it| it.operation.delivery == delivery.id);
        let history = dataset.delta(table).history(delivery.id).await?;
        let account = history.account().or(staged.map(|staged| &staged.account));
        if account.is_some_and(|it| it.fate == Fate::Loaded)
            || dataset.journal.decided(fold, delivery.id).await?.replacing
        {
            return Ok(true);
        }
    }
    Ok(false)
}
