//! Notices when a run that is under way is no longer wanted.

use std::time::Duration;

use weir_journal::{Action, GoldAction};
use weir_store::{Result, each};

use crate::turn::Turn;

/// Most runs are over before the first look.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Why a run is to stop.
pub(crate) enum Stop {
    /// Its table now needs something else: a new query, a rollback, or nothing.
    Outdated,
    /// This person cancelled it.
    Cancelled(String),
}

/// Waits for a reason to stop the run that began after this many `decisions`.
pub(crate) async fn reason(turn: &Turn<'_>, decisions: u64) -> Stop {
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        match look(turn, decisions).await {
            Ok(Some(stop)) => return stop,
            Ok(None) => {}
            Err(error) => tracing::warn!(%error, "cannot tell whether a run is still wanted"),
        }
    }
}

async fn look(turn: &Turn<'_>, decisions: u64) -> Result<Option<Stop>> {
    let Turn { dataset, table, definition, gold, .. } = *turn;
    let catalog = dataset.journal.catalog().await?;
    let Some(now) = catalog.live().find(|now| now.no == table.no) else {
        return Ok(Some(Stop::Outdated));
    };
    let now = dataset.journal.definition(now.definition).await?;
    if !now.computes_as(definition)
        || now.gold.as_ref().is_some_and(|it| it.timeout != gold.timeout)
    {
        return Ok(Some(Stop::Outdated));
    }
    // Not a refresh: one that is asked for more often than the run takes would never let it end.
    let since = each(decisions + 1..=dataset.journal.cached().await?.decision_count(), |n| {
        dataset.journal.decision(n)
    })
    .await?;
    Ok(since.into_iter().find_map(|(_, decision)| match decision.action {
        Action::Gold(GoldAction::Cancel) => Some(Stop::Cancelled(decision.act.by.clone())),
        Action::Gold(GoldAction::Rollback { table: no, .. }) if no == table.no => {
            Some(Stop::Outdated)
        }
        _ => None,
    }))
}
