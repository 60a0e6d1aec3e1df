//! The files in landing that `retention.landing` lets go or that have erased rows, and their removal.

use std::collections::BTreeSet;

use weir_journal::{Arrival, Entry, Fold};
use weir_ledger::{Dataset, Landed};
use weir_store::{Error, ObjectMeta, Result, each};

use super::{Garbage, Reason, survey::ago};

/// This many removals share an entry of the journal.
const BATCH: usize = 512;

/// The landed files that can go.
#[derive(Default)]
pub(crate) struct Removable {
    files: Vec<Landed>,
    /// Why others that are old enough must stay.
    pub(crate) kept: Option<String>,
}

impl Removable {
    /// Looks at a dataset. This changes nothing.
    pub(crate) async fn of(dataset: &Dataset) -> Result<Self> {
        let (journal, mut removable) = (&dataset.journal, Self::default());
        let definition =
            journal.definition(journal.catalog().await?.promoted()?.definition).await?;
        let retention = &definition.retention;
        let (before, fold) =
            (ago(dataset.lake.now(), retention.landing), &*journal.cached().await?);
        if retention.landing.is_none() && fold.last_erasure() == 0 {
            return Ok(removable);
        }
        let landing = dataset.landing().await?;
        let mut erased = BTreeSet::new();
        if fold.last_erasure() > 0 {
            let files = dataset.landed_with_erased_rows(&landing.files).await?;
            erased.extend(files.into_iter().map(|file| file.name));
        }
        let (mut old, erased) = ([landing.files, landing.markers].concat(), &erased);
        old.retain(|file| file.object.last_modified <= before || erased.contains(&file.name));
        let due = each(&old, |file| async move {
            let last = journal.last_arrival(fold, &file.name).await?;
            let Some(id) = last.filter(|last| last.id == file.id).and_then(|last| last.delivery)
            else {
                return Ok(None);
            };
            // The parts of a refused manifest are needed again when one of them is corrected.
            let delivery = journal.delivery(id).await?;
            let stays = delivery.ingested_at > before || delivery.refusal.is_some();
            if stays && !erased.contains(&file.name) {
                return Ok(None);
            }
            dataset.store().head(&file.object.location).await
        })
        .await?;
        for (file, object) in old.into_iter().zip(due) {
            match object {
                None => {}
                Some(object)
                    if retention.unique_names
                        || file.put().is_some()
                        || dataset.lake.can_remove_unchanged(&object) =>
                {
                    removable.files.push(file)
                }
                Some(_) => {
                    removable.kept = Some(format!(
                        "{} stays in landing, as the store could not tell it from a newer file of \
                         that name; turn on versioning, or set `retention.unique_names` if no \
                         name is ever used twice",
                        file.name
                    ))
                }
            }
        }
        Ok(removable)
    }

    pub(crate) fn garbage(&self) -> Vec<Garbage> {
        self.files.iter().map(|file| Garbage::of(&file.object, Reason::Landed)).collect()
    }

    /// Removes those that are still as they came and whole in bronze, and gives them.
    pub(crate) async fn remove(&self, dataset: &Dataset) -> Result<Vec<Garbage>> {
        let (lake, mut removed) = (&dataset.lake, Vec::new());
        if lake.store().local_path(&dataset.keys.landing()).is_some() {
            for object in lake.store().list(&dataset.keys.landing()).await? {
                lake.finish_removal(&object.location).await?;
            }
        }
        for files in self.files.chunks(BATCH) {
            let remove = |(last, object): (Arrival, ObjectMeta)| async move {
                let is_gone = match lake.can_remove_unchanged(&object) {
                    true => lake.remove_unchanged(&object).await?,
                    false => {
                        lake.store().delete(vec![object.location.clone()]).await.map(|()| true)?
                    }
                };
                Ok(is_gone.then(|| (last.removed(), object)))
            };
            // The journal first, landing second, as an ingestor does.
            let then = &*dataset.journal.latest().await?;
            let found = each(files, |file| unchanged(dataset, then, file)).await?;
            let mut found: Vec<_> = found.into_iter().flatten().collect();
            // An ingestor that was paused with other bytes of such a name must then look again.
            // Without this entry it could record them last, and the file that followed would be gone.
            let confirmed = record(dataset, then.end, &mut found).await?;
            let mut gone: Vec<_> = each(found, remove).await?.into_iter().flatten().collect();
            removed.extend(gone.iter().map(|(_, object)| Garbage::of(object, Reason::Landed)));
            // The same bytes are new if they land again. A marker's last arrival says what it closed.
            gone.retain(|(arrival, _)| !Landed::is_marker(&arrival.name));
            record(dataset, confirmed, &mut gone).await?;
        }
        Ok(removed)
    }
}

/// Appends the arrivals of `found`, and gives the journal's end. It first drops those whose name an
/// entry after `since` has.
async fn record(
    dataset: &Dataset,
    since: u64,
    found: &mut Vec<(Arrival, ObjectMeta)>,
) -> Result<u64> {
    let journal = &dataset.journal;
    loop {
        let fold = journal.recent().await?;
        let names: Vec<_> =
            found.iter().map(|(arrival, _)| (arrival.name.as_str(), arrival.id)).collect();
        let mut seen = journal.last_seen(&fold, &names).await?.into_iter();
        found.retain(|_| seen.next().is_some_and(|(entry, _)| entry <= since));
        let arrivals = found.iter().map(|(arrival, _)| arrival.clone()).collect();
        let entry = Entry::Deliveries { deliveries: Vec::new(), arrivals };
        if found.is_empty() {
            return Ok(fold.end);
        } else if journal.append(&fold, entry).await? {
            return Ok(fold.end + 1);
        }
    }
}

/// The arrival of `file` and its object, if it is still the last and its copy in bronze is whole.
async fn unchanged(
    dataset: &Dataset,
    fold: &Fold,
    file: &Landed,
) -> Result<Option<(Arrival, ObjectMeta)>> {
    let last =
        dataset.journal.last_arrival(fold, &file.name).await?.filter(|last| last.id == file.id);
    let Some((id, last)) = last.and_then(|last| Some((last.delivery?, last))) else {
        return Ok(None);
    };
    let delivery = dataset.journal.as_kept(&*dataset.journal.delivery(id).await?).await?;
    let copies = delivery.files.iter().map(|file| (&file.stored, file.kept()));
    let mut copies = delivery.manifest.iter().map(|it| (it, it)).chain(copies);
    let Some((_, copy)) = copies.find(|(came, _)| Some(&came.blake3) == last.blake3.as_ref())
    else {
        return Ok(None);
    };
    match dataset.verify_bronze(copy).await {
        // The file in landing may be all that is left of it.
        Err(error @ (Error::Damaged { .. } | Error::Missing { .. })) => {
            tracing::warn!(%error, "keeping a file in landing, as its copy in bronze is not whole");
            return Ok(None);
        }
        verified => verified?,
    }
    let is_same = |now: &ObjectMeta| {
        let [now_tag, then_tag] =
            [now, &file.object].map(|it| it.e_tag.as_deref().map(|tag| tag.trim_matches('"')));
        now_tag == then_tag && now.size == file.object.size
    };
    Ok(dataset
        .store()
        .head(&file.object.location)
        .await?
        .filter(is_same)
        .map(|object| (last, object)))
}
