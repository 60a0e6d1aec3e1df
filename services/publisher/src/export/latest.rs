//! `_LATEST.json`: which table is current, for readers who do not read the journal.

use weir_commit::Latest;
use weir_ledger::Dataset;
use weir_store::{Result, Seen};

/// Has it name the current table and a recent version of that, and says whether it did not.
///
/// `ticket` is how this process left it.
pub(crate) async fn export(dataset: &Dataset, ticket: &mut Option<Seen>) -> Result<bool> {
    let Some(catalog) = dataset.journal.recent_catalog().await? else { return Ok(false) };
    // Readers are not sent to a table that is being rebuilt.
    let Some(table) = catalog.numbered(catalog.pointer.table) else { return Ok(false) };
    let delta = dataset.delta(table);
    let (key, ours) =
        (delta.pointer_key(), delta.pointer(catalog.pointer.epoch, delta.recent().await?.version));
    // A publisher that was paused must not undo what came later.
    let later = |now: Option<Latest>| {
        now.filter(|it| (it.epoch, it.version) > (ours.epoch, ours.version))
            .unwrap_or_else(|| ours.clone())
    };
    let is_behind =
        |seen: &Seen| seen.record(key).is_ok_and(|it: Latest| it != later(Some(it.clone())));
    // Where there is nothing to write, it is read all the same, in case it was lost.
    let seen = match ticket.take().filter(is_behind) {
        Some(seen) => Some(seen),
        None => dataset.store().get(key).await?,
    };
    let was_behind = seen.as_ref().is_none_or(is_behind);
    *ticket = dataset.store().update(key, seen, later).await?;
    Ok(was_behind)
}
