//! Expires the versions that had erased rows, pinned or not, and removes the tables that have ended.

use std::collections::BTreeSet;

use weir_commit::{Manifest, Purpose, files_of};
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_reader::Sought;
use weir_store::{
    Path, Result,
    keys::{self, InTable, TableKeys},
};

use crate::{Eraser, gold::Downstream, records, search, target::Target};

/// It gives up on a table after proposing to expire its versions this often.
const ATTEMPTS: usize = 5;

/// Tells the versions of a dataset's tables that have none of the rows.
#[derive(Clone, Copy)]
pub(crate) enum Since<'a> {
    /// They have applied this entry.
    Entry(u64),
    /// They were computed again.
    Run(&'a Downstream),
}

impl Since<'_> {
    pub(crate) async fn has(
        self,
        dataset: &Dataset,
        table: TableEntry,
        version: u64,
    ) -> Result<bool> {
        match self {
            Self::Entry(entry) => Ok(dataset
                .delta(table)
                .log
                .commit_of(version)
                .await?
                .note
                .applied
                .entries
                .contains(entry)),
            Self::Run(gold) => gold.is_clean(table, version).await,
        }
    }

    /// The oldest retained version of `table`, if no version or run with the rows can be used any more.
    pub(crate) async fn oldest(self, dataset: &Dataset, table: TableEntry) -> Result<Option<u64>> {
        let newest = dataset.delta(table).latest().await?;
        let oldest = newest.oldest_retained();
        let is_clean = self.has(dataset, table, oldest.min(newest.fence())).await?
            && self.has(dataset, table, newest.version).await?;
        Ok(is_clean.then_some(oldest))
    }
}

impl Eraser<'_> {
    pub(crate) async fn expire_silver(&self, target: &Target) -> Result<()> {
        let (dataset, erasures) = (&*target.dataset, target.erasures().await?);
        let Some((entry, _)) = erasures.last else { return Ok(()) };
        Box::pin(self.expire(dataset, Since::Entry(entry), &target.sought)).await?;
        for root in ended(dataset).await? {
            if search::table_has(target, &erasures.rows, &root).await? {
                remove(dataset, &root, &target.sought).await?;
            }
        }
        Box::pin(clear_ended(dataset, &target.sought)).await
    }

    pub(crate) async fn expire_gold(&self, gold: &Downstream) -> Result<()> {
        let dataset = &*gold.dataset;
        Box::pin(self.expire(dataset, Since::Run(gold), &gold.sought)).await?;
        for root in ended_gold(gold).await? {
            remove(dataset, &root, &gold.sought).await?;
        }
        Box::pin(clear_ended(dataset, &gold.sought)).await
    }

    async fn expire(&self, dataset: &Dataset, since: Since<'_>, sought: &Sought) -> Result<()> {
        let mut expired = Vec::new();
        for table in Vec::from_iter(dataset.journal.catalog().await?.live()) {
            let Some(oldest) = Box::pin(self.raise(dataset, table, since)).await? else { continue };
            for pin in dataset.pins().await? {
                if pin.table == table.no && pin.version < oldest {
                    dataset.unpin(&pin).await?;
                }
            }
            expired.push((table, oldest));
        }
        // What cannot be deleted is found by the search, and named then.
        self.workers.publish(dataset).await?;
        if let Err(error) = self.workers.collect(dataset).await {
            tracing::warn!(%error, dataset = %dataset.name, "cannot delete all that has expired");
        }
        for (table, oldest) in expired {
            Box::pin(records::redact_table(dataset, table, oldest, sought)).await?;
        }
        Ok(())
    }

    /// Raises the fence and the oldest retained version past the rows, and gives that version.
    async fn raise(
        &self,
        dataset: &Dataset,
        table: TableEntry,
        since: Since<'_>,
    ) -> Result<Option<u64>> {
        let delta = dataset.delta(table);
        for _ in 0..ATTEMPTS {
            let read = delta.latest().await?;
            if since.oldest(dataset, table).await?.is_some()
                || !since.has(dataset, table, read.version).await?
            {
                break;
            }
            let purpose = Purpose::Expire { fence: read.version, oldest_retained: read.version };
            let entry = TableEntry { definition: read.commit.note.definition, ..table };
            let definition = dataset.journal.definition(entry.definition).await?;
            let run = Manifest::new(
                dataset.lake.fresh_run(read.version),
                entry,
                &definition,
                purpose,
                (),
            )?;
            dataset.staging.propose(&delta, &run).await?;
            self.workers.publish(dataset).await?;
        }
        since.oldest(dataset, table).await
    }
}

/// The data files of `table` that are still there, although they left it before version `oldest`.
pub(crate) async fn left_over(
    dataset: &Dataset,
    table: TableEntry,
    oldest: u64,
) -> Result<Vec<Path>> {
    let (delta, store, mut left) = (dataset.delta(table), dataset.store(), Vec::new());
    let (listed, newest) = (store.list(delta.log.keys().root()).await?, delta.latest().await?);
    let oldest = oldest.max(newest.oldest_retained());
    let kept = files_of(store, &delta.log, &delta.log.version(oldest).await?).await?;
    let kept =
        BTreeSet::from_iter(kept.into_iter().flat_map(|it| [keys::index_of(&it.key), it.key]));
    for object in listed.into_iter().filter(|object| !kept.contains(&object.location)) {
        if let Some(InTable::Data(run)) = delta.log.keys().parse(&object.location)
            && run.read_version < oldest.min(newest.fence())
            && delta.version_of(run, &newest).await?.is_none_or(|version| version <= oldest)
        {
            left.push(object.location);
        }
    }
    Ok(left)
}

/// The folders of the tables that were retired or lost their log, and so follow no decision.
pub(crate) async fn ended(dataset: &Dataset) -> Result<Vec<Path>> {
    let mut folders = Vec::new();
    // The listing first: a table that begins meanwhile is then in the catalog.
    for zone in ["silver", "gold"] {
        folders.extend(dataset.store().children(&dataset.keys.within(&zone.into())).await?.0);
    }
    let catalog = dataset.journal.catalog().await?;
    let is_live =
        |root: &Path| catalog.live().any(|it| dataset.delta(it).log.keys().root() == root);
    folders.retain(|root| {
        root.filename().is_some_and(|it| it.starts_with("schema_v=")) && !is_live(root)
    });
    Ok(folders)
}

/// Those of `gold` that may have been computed from the rows. A sum does not show whose it is.
pub(crate) async fn ended_gold(gold: &Downstream) -> Result<Vec<Path>> {
    let (dataset, mut folders) = (&*gold.dataset, ended(&gold.dataset).await?);
    for table in dataset.journal.catalog().await?.entry.tables.iter().filter(|it| it.retired) {
        let delta = dataset.delta(*table);
        if delta.log.exists().await? && Since::Run(gold).oldest(dataset, *table).await?.is_some() {
            folders.retain(|root| root != delta.log.keys().root());
        }
    }
    Ok(folders)
}

/// All that is to go of a table that has ended. Its commit entries keep their numbers.
pub(crate) async fn contents(dataset: &Dataset, root: &Path) -> Result<Vec<Path>> {
    let (keys, listed) = (TableKeys::at(root.clone()), dataset.store().list(root).await?);
    let goes = |key: &Path| {
        matches!(
            keys.parse(key),
            Some(
                InTable::Data(_)
                    | InTable::Iceberg(_)
                    | InTable::Checkpoint(_)
                    | InTable::LastCheckpoint
            )
        )
    };
    Ok(listed.into_iter().map(|object| object.location).filter(goes).collect())
}

async fn remove(dataset: &Dataset, root: &Path, sought: &Sought) -> Result<()> {
    // Its records first, as only its files tell that it had the rows.
    Box::pin(records::redact_ended(dataset, root, sought)).await?;
    delete(dataset, contents(dataset, root).await?).await;
    Ok(())
}

/// Clears the records of each ended table that still tell of a file with the rows, which has gone.
async fn clear_ended(dataset: &Dataset, sought: &Sought) -> Result<()> {
    for root in ended(dataset).await? {
        if !search::records_have(dataset.store(), &root, sought).await? {
            continue;
        }
        let (keys, mut going) = (TableKeys::at(root.clone()), contents(dataset, &root).await?);
        // A table that has rows stays readable: its commit entries need no checkpoint.
        if going.iter().any(|key| matches!(keys.parse(key), Some(InTable::Data(_)))) {
            delete(dataset, vec![keys.last_checkpoint()]).await;
            going.retain(|key| matches!(keys.parse(key), Some(InTable::Checkpoint(_))));
        }
        delete(dataset, going).await;
        Box::pin(records::redact_ended(dataset, &root, sought)).await?;
    }
    Ok(())
}

/// Deletes what can be deleted. The search finds the rest, such as a locked object.
pub(crate) async fn delete(dataset: &Dataset, keys: Vec<Path>) {
    if dataset.store().delete(keys.clone()).await.is_ok() {
        return;
    }
    for key in keys {
        if let Err(error) = dataset.store().delete(vec![key]).await {
            tracing::warn!(%error, "an object with erased rows stays");
        }
    }
}
