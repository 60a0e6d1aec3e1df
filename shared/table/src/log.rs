//! A table's log: finding its versions, and adding one.

use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use parking_lot::{Mutex, MutexGuard};
use serde::{Serialize, de::DeserializeOwned};
use weir_store::{
    Created, Error, Path, Result, RunId, Store, Watermark, computing, each, keys::TableKeys,
};

use crate::{
    Commit, Snapshot,
    checkpoint::{self, LastCheckpoint},
    foreign,
};

/// Every version that is a multiple of this gets a checkpoint.
const CHECKPOINT_EVERY: u64 = 10;

/// What a table's writer notes on each commit.
pub trait Note: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// That of a next version in which the writer does nothing.
    fn carried_on(&self) -> Self;
}

impl Note for Option<RunId> {
    fn carried_on(&self) -> Self {
        None
    }
}

/// A Delta table.
///
/// Commit entries are never deleted, so the newest version is found by reading on from the last one
/// seen until an entry is absent. Nothing here lists the log.
#[derive(Debug)]
pub struct Table<N> {
    store: Store,
    keys: TableKeys,
    seen: Mutex<Option<Arc<Snapshot<N>>>>,
    /// Held while reading versions that were announced, so that tasks share the requests.
    catching_up: tokio::sync::Mutex<()>,
    /// How far the log is said to go.
    pub watermark: Watermark,
}

impl<N: Note> Table<N> {
    /// The table at `root`, which need not exist yet.
    pub fn at(store: Store, root: Path) -> Self {
        Self {
            store,
            keys: TableKeys::at(root),
            seen: Mutex::default(),
            catching_up: tokio::sync::Mutex::default(),
            watermark: Watermark::default(),
        }
    }

    /// Its keys.
    pub fn keys(&self) -> &TableKeys {
        &self.keys
    }

    /// The address that other engines read it at.
    pub fn uri(&self) -> String {
        self.store.url_of(self.keys.root())
    }

    /// Whether it has a version 0.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.store.head(&self.keys.commit(0)).await?.is_some())
    }

    /// The commit that made `version`, which must exist.
    pub async fn commit_of(&self, version: u64) -> Result<Commit<N>> {
        if let Some(newest) = self.cached().filter(|newest| newest.version == version) {
            return Ok(Commit::clone(&newest.commit));
        }
        self.entry(version).await?.ok_or_else(|| Error::Missing { key: self.keys.commit(version) })
    }

    async fn entry(&self, version: u64) -> Result<Option<Commit<N>>> {
        let key = self.keys.commit(version);
        let Some(seen) = self.store.get(&key).await? else { return Ok(None) };
        Ok(Some(match (Commit::decode(&key, &seen.bytes)?, version.checked_sub(1)) {
            (Ok(ours), _) => ours,
            (Err(actions), Some(before)) => {
                Box::pin(self.commit_of(before)).await?.followed_by(actions)
            }
            (Err(_), None) => return Err(Error::damaged(&key, "another engine began this table")),
        }))
    }

    /// The newest version.
    pub async fn latest(&self) -> Result<Arc<Snapshot<N>>> {
        self.read_up_to(u64::MAX).await
    }

    /// The newest version that this process has heard of, which often takes no request.
    pub async fn recent(&self) -> Result<Arc<Snapshot<N>>> {
        let limit = self.watermark.limit();
        let is_behind = limit < u64::MAX && self.cached().is_some_and(|it| it.version < limit);
        let _alone = if is_behind { Some(self.catching_up.lock().await) } else { None };
        self.read_up_to(limit).await
    }

    /// The newest version that this process has read.
    pub fn cached(&self) -> Option<Arc<Snapshot<N>>> {
        self.seen().clone()
    }

    async fn read_up_to(&self, limit: u64) -> Result<Arc<Snapshot<N>>> {
        let ended = self.watermark.reading();
        let (mut snapshot, limit) = match self.cached() {
            Some(snapshot) => (snapshot, limit),
            None => {
                (Arc::new(self.checkpoint_up_to(self.last_checkpoint().await?).await?), u64::MAX)
            }
        };
        while snapshot.version < limit
            && let Some(commit) = self.entry(snapshot.version + 1).await?
        {
            Arc::make_mut(&mut snapshot).advance(commit);
        }
        self.remember(&snapshot);
        if snapshot.version < limit {
            ended(snapshot.version);
        }
        Ok(snapshot)
    }

    /// An earlier version, which must exist.
    pub async fn version(&self, version: u64) -> Result<Snapshot<N>> {
        let mut snapshot = self.checkpoint_up_to(version).await?;
        for commit in
            each(snapshot.version + 1..=version, |version| self.commit_of(version)).await?
        {
            snapshot.advance(commit);
        }
        Ok(snapshot)
    }

    /// Creates version 0, unless the table exists.
    pub async fn begin(&self, commit: &Commit<N>) -> Result<()> {
        self.store
            .create(&self.keys.commit(0), commit.encode(0).map_err(Error::internal)?)
            .await
            .map(drop)
    }

    /// Creates the version after `read`. `None` means that another writer did so first.
    pub async fn commit(
        &self,
        read: &Snapshot<N>,
        commit: Commit<N>,
    ) -> Result<Option<Arc<Snapshot<N>>>> {
        match read.divergence.rows_since {
            // Unless somebody has repaired it since.
            Some(since) if self.latest().await?.version == read.version => {
                return Err(Error::Invalid(self.complaint(since)));
            }
            Some(_) => return Ok(None),
            None if !read.divergence.is_empty() => {
                return self.repair(read, commit.at).await.map(|_| None);
            }
            None => {}
        }
        let entry = commit.encode(read.version + 1).map_err(Error::internal)?;
        self.create(read, commit, entry).await
    }

    /// What to say of a table whose rows another engine changed in `version`.
    pub fn complaint(&self, version: u64) -> String {
        format!(
            "another engine changed the rows of {} in version {version}, so Weir commits nothing \
             more there; `weir audit --repair` undoes that",
            self.uri()
        )
    }

    /// Undoes what other engines have done up to `read`, and says whether no commit came first.
    pub async fn repair(&self, read: &Snapshot<N>, at: DateTime<Utc>) -> Result<bool> {
        let commit = Commit::new(at, foreign::REPAIR, read.commit.note.carried_on());
        let mut entry = commit.encode(read.version + 1).map_err(Error::internal)?.to_vec();
        read.undoing(at).iter().for_each(|action| entry.extend(format!("{action}\n").bytes()));
        Ok(self.create(read, commit, entry.into()).await?.is_some())
    }

    async fn create(
        &self,
        read: &Snapshot<N>,
        commit: Commit<N>,
        entry: Bytes,
    ) -> Result<Option<Arc<Snapshot<N>>>> {
        let version = read.version + 1;
        if self.store.create(&self.keys.commit(version), entry).await? != Created::Won {
            return Ok(None);
        }
        let mut snapshot = read.clone();
        snapshot.advance(commit);
        let snapshot = Arc::new(snapshot);
        self.remember(&snapshot);
        // A checkpoint only saves reading, and the next one makes up for one that is missed.
        if version.is_multiple_of(CHECKPOINT_EVERY)
            && let Err(error) = self.checkpoint(snapshot.clone()).await
        {
            tracing::warn!(%error, version, "cannot write a checkpoint");
        }
        Ok(Some(snapshot))
    }

    async fn checkpoint(&self, snapshot: Arc<Snapshot<N>>) -> Result<()> {
        let (parquet, last) =
            computing(move || checkpoint::encode(&snapshot).map_err(Error::Internal)).await?;
        // The file first: a reader that follows the hint must find it.
        self.store.put(&self.keys.checkpoint(last.version), parquet).await?;
        self.store
            .put(
                &self.keys.last_checkpoint(),
                serde_json::to_vec(&last).map_err(Error::internal)?.into(),
            )
            .await
    }

    /// What the checkpoint of `version` holds, if there is one.
    pub async fn checkpointed(&self, version: u64) -> Result<Option<Snapshot<N>>> {
        let key = self.keys.checkpoint(version);
        let Some(parquet) = self.store.get(&key).await? else { return Ok(None) };
        let commit = self.commit_of(version).await?;
        if !commit.foreign.is_empty() || !version.is_multiple_of(CHECKPOINT_EVERY) {
            // It is another engine's, and may have that engine's files.
            return Ok(None);
        }
        let actions = computing(move || Ok(checkpoint::decode(parquet.bytes).ok())).await?;
        let snapshot = actions.and_then(|actions| Snapshot::restore(version, commit, actions));
        snapshot.map(Some).ok_or_else(|| Error::damaged(&key, "it cannot be read as a checkpoint"))
    }

    /// Writes the last checkpoint up to `version` afresh from what comes before it, and
    /// hints at it.
    pub async fn rewrite_checkpoint(&self, version: u64) -> Result<()> {
        let version = version - version % CHECKPOINT_EVERY;
        if version == 0 {
            return self.store.delete(vec![self.keys.last_checkpoint()]).await;
        }
        let mut snapshot = self.version(version - 1).await?;
        snapshot.advance(self.commit_of(version).await?);
        self.checkpoint(Arc::new(snapshot)).await
    }

    /// Writes the entry of `version` again without the bounds of `columns`.
    /// It names the same files.
    pub async fn drop_bounds(&self, version: u64, columns: &[&str]) -> Result<()> {
        let mut commit = self.commit_of(version).await?;
        let dropped = commit.adds.iter_mut().map(|file| usize::from(file.drop_bounds(columns)));
        if dropped.sum::<usize>() == 0 {
            return Ok(());
        }
        let entry = commit.encode(version).map_err(Error::internal)?;
        self.store.put(&self.keys.commit(version), entry).await
    }

    /// The version that `_last_checkpoint` names; 0 if that is absent or cannot be read.
    pub async fn last_checkpoint(&self) -> Result<u64> {
        let hint = self.store.get(&self.keys.last_checkpoint()).await?;
        Ok(hint
            .and_then(|hint| serde_json::from_slice(&hint.bytes).ok())
            .map_or(0, |last: LastCheckpoint| last.version))
    }

    /// The newest readable checkpoint at or before `version`, or else version 0.
    async fn checkpoint_up_to(&self, version: u64) -> Result<Snapshot<N>> {
        for version in (1..=version / CHECKPOINT_EVERY).rev().map(|n| n * CHECKPOINT_EVERY) {
            match self.checkpointed(version).await {
                Ok(Some(snapshot)) => return Ok(snapshot),
                Ok(None) => {}
                Err(Error::Damaged { key, .. }) if key == self.keys.checkpoint(version) => {
                    tracing::warn!(%key, "passing over a damaged checkpoint");
                }
                Err(error) => return Err(error),
            }
        }
        Snapshot::begin(self.commit_of(0).await?)
            .ok_or_else(|| Error::damaged(&self.keys.commit(0), "it has no metadata"))
    }

    fn remember(&self, snapshot: &Arc<Snapshot<N>>) {
        let mut seen = self.seen();
        if seen.as_ref().is_none_or(|seen| seen.version < snapshot.version) {
            *seen = Some(snapshot.clone());
        }
    }

    fn seen(&self) -> MutexGuard<'_, Option<Arc<Snapshot<N>>>> {
        self.seen.lock()
    }
}
