//! The journal is whole, its records are there, and what is derived from it is true.

use std::sync::Arc;

use weir_journal::{Decisions, Delivery, Fold};
use weir_store::{Result, each, keys};

use crate::{
    Severity,
    report::{Auditor, Repair},
};

/// What the journal says, as far as it can be read.
#[derive(Default)]
pub(crate) struct Said {
    pub(crate) deliveries: Vec<Arc<Delivery>>,
    pub(crate) decisions: Decisions,
    pub(crate) fold: Fold,
}

/// Reads every entry and every record that one points at. `None` means that an entry is lost.
pub(crate) async fn check(auditor: &mut Auditor<'_>) -> Result<Option<Said>> {
    let (dataset, journal) = (auditor.dataset, &auditor.dataset.journal);
    // The checkpoint first, as it is written after the entries that it folds.
    let (key, mut said) = (dataset.keys.checkpoint(), Said::default());
    let stored = dataset.store().get(&key).await?.map(|seen| seen.record::<Fold>(&key).ok());
    // By a listing, as reading on would take a lost entry for the end.
    let listed = dataset.store().list(&dataset.keys.journal()).await?;
    let end = listed
        .iter()
        .filter_map(|object| keys::record_name::<u64>(&object.location))
        .max()
        .unwrap_or(0);
    let (folded, mut is_true) =
        (stored.iter().flatten().map(|fold| fold.end).max().unwrap_or(0), stored.is_none());
    for entries in Vec::from_iter(1..=end.max(folded).max(1)).chunks(256) {
        for entry in each(entries, |n| async move { Ok(journal.entry(*n).await) }).await? {
            let Some(entry) = auditor.readable(entry)? else { return Ok(None) };
            said.deliveries.extend_from_slice(entry.deliveries());
            said.fold.advance(&entry);
            is_true |=
                stored.iter().flatten().any(|fold| fold.end == said.fold.end && *fold == said.fold);
        }
    }
    if !is_true {
        auditor.derived(
            Severity::Damage,
            &key,
            "it does not hold what the journal says",
            Repair::Remove,
        );
    }
    for key in journal.wrong_segments(end).await? {
        auditor.derived(
            Severity::Damage,
            &key,
            "it does not hold what the journal says",
            Repair::Remove,
        );
    }
    for revision in 1..=said.fold.revision() {
        auditor.readable(journal.revision(revision).await)?;
    }
    for decision in
        each(1..=said.fold.decision_count(), |n| async move { Ok(journal.decision(n).await) })
            .await?
    {
        said.decisions.extend(auditor.readable(decision)?);
    }
    Ok(Some(said))
}
