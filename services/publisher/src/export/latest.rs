//! `_LATEST.json`: which table is current, for readers who do not read the journal.

use weir_commit::Latest;
use weir_ledger::Dataset;
use weir_store::Result;

/// Has it name the current table and a recent version of that, and says whether it did not.
pub(crate) async fn export(dataset: &Dataset) -> Result<bool> {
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
    let ticket = dataset.store().get(key).await?;
    let seen: Option<Latest> = ticket.as_ref().map(|seen| seen.record(key)).transpose()?;
    if seen.as_ref() == Some(&later(seen.clone())) {
        return Ok(false);
    }
    dataset
        .store()
        .update_from(key, ticket, |now| std::future::ready(Ok(later(now))))
        .await
        .map(|_| true)
}
