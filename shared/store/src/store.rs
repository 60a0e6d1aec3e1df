//! Reads and writes, with the two conditional writes that all coordination rests on.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{
    GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, path::Path,
};
use url::Url;

use crate::{
    Error, Requests, Result, Upload, buckets::Buckets, counted::Counter, error::explained,
    folder::Folder, keys,
};

/// How many requests one step makes at a time.
pub const CONCURRENT_REQUESTS: usize = 16;

/// How often a conditional write is tried while it fails and leaves no trace.
const WRITE_ATTEMPTS: usize = 3;

/// The outcome of a create-if-absent. Losing is ordinary.
#[derive(Debug, PartialEq, Eq)]
pub enum Created<T> {
    /// The object holds what was offered.
    Won,
    /// The object holds this instead.
    Lost(T),
}

/// An object as it was read: the ticket for a compare-and-swap.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Its content.
    pub bytes: Bytes,
    version: UpdateVersion,
}

/// A bucket or a folder.
#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    counter: Counter,
    conflicts: Arc<AtomicU64>,
    url: Url,
    folder: Option<Folder>,
    buckets: Option<Buckets>,
}

impl Store {
    /// A store over `objects`, which other engines reach at `url`.
    pub fn new(objects: Arc<dyn ObjectStore>, url: Url) -> Self {
        let counter = Counter::default();
        let (objects, conflicts) = (counter.wrap(objects), Arc::default());
        Self { objects, counter, conflicts, url, folder: None, buckets: None }
    }

    /// The requests that this store and its clones have made.
    pub fn requests(&self) -> Requests {
        self.counter.total()
    }

    /// How many of their conditional writes another writer has won.
    pub fn conflicts(&self) -> u64 {
        self.conflicts.load(Ordering::Relaxed)
    }

    fn count_conflict(&self, is_lost: bool) {
        self.conflicts.fetch_add(is_lost.into(), Ordering::Relaxed);
    }

    pub(crate) fn with_folder(self, folder: Folder) -> Self {
        Self { folder: Some(folder), ..self }
    }

    pub(crate) fn with_buckets(self, buckets: Buckets) -> Self {
        Self { buckets: Some(buckets), ..self }
    }

    pub(crate) fn buckets(&self) -> Option<&Buckets> {
        self.buckets.as_ref()
    }

    /// The client underneath.
    pub fn objects(&self) -> &Arc<dyn ObjectStore> {
        &self.objects
    }

    /// Where the lake is.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The address at which other engines find `key`.
    pub fn url_of(&self, key: &Path) -> String {
        let url = self.buckets().map_or(&self.url, |buckets| &buckets.of(key).url);
        format!("{}/{key}", url.as_str().trim_end_matches('/'))
    }

    /// Where `key` is on this machine, if the lake is a folder.
    pub fn local_path(&self, key: &Path) -> Option<std::path::PathBuf> {
        self.folder.as_ref().map(|folder| folder.path(key))
    }

    /// How much room its disk has, if the lake is a folder.
    pub fn free_bytes(&self) -> Option<u64> {
        let disk = rustix::fs::statvfs(self.local_path(&keys::control())?).ok()?;
        // Some file systems count no blocks at all.
        (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Names a failed request.
    pub fn failure(&self, verb: &str, key: &Path, cause: object_store::Error) -> Error {
        let what = format!("cannot {verb} {}", self.url_of(key));
        match cause {
            // Waiting would not fix it.
            object_store::Error::InvalidPath { source } => Error::Invalid(format!(
                "{what}: a name there cannot be an object key ({source}); rename or remove it"
            )),
            cause => Error::unavailable(what, explained(&cause)),
        }
    }

    fn found<T>(&self, key: &Path, reply: object_store::Result<T>) -> Result<Option<T>> {
        match reply {
            Ok(value) => Ok(Some(value)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.failure("read", key, cause)),
        }
    }

    /// The object's size and version, if it exists.
    pub async fn head(&self, key: &Path) -> Result<Option<ObjectMeta>> {
        self.found(key, self.objects.head(key).await)
    }

    /// The whole object, if it exists.
    pub async fn get(&self, key: &Path) -> Result<Option<Seen>> {
        let read = async {
            let reply = self.objects.get(key).await?;
            let version = UpdateVersion {
                e_tag: reply.meta.e_tag.clone(),
                version: reply.meta.version.clone(),
            };
            Ok(Seen { bytes: reply.bytes().await?, version })
        };
        self.found(key, read.await)
    }

    /// Parts of an object that must exist.
    pub async fn ranges(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.found(key, self.objects.get_ranges(key, ranges).await)?
            .ok_or_else(|| Error::Missing { key: key.clone() })
    }

    /// A part of an object that must exist, and be long enough to have all of it.
    pub async fn exact_range(&self, key: &Path, range: Range<u64>) -> Result<Bytes> {
        match self.ranges(key, std::slice::from_ref(&range)).await.map(|mut parts| parts.remove(0))
        {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            // A store reports a range past the end as it would any failure.
            Err(error) if self.head(key).await?.is_none_or(|object| object.size >= range.end) => {
                Err(error)
            }
            _ => Err(Error::damaged(key, "it is shorter than it was written")),
        }
    }

    /// A part of exactly the object that `meta` describes; `None` once it is changed or gone.
    pub async fn range_of(&self, meta: &ObjectMeta, range: Range<u64>) -> Result<Option<Bytes>> {
        let options = GetOptions {
            if_match: meta.e_tag.clone(),
            range: Some(range.into()),
            ..Default::default()
        };
        match async { self.objects.get_opts(&meta.location, options).await?.bytes().await }.await {
            Err(object_store::Error::Precondition { .. }) => Ok(None),
            reply => self.found(&meta.location, reply),
        }
    }

    /// Every object below `prefix`, in key order.
    pub async fn list(&self, prefix: &Path) -> Result<Vec<ObjectMeta>> {
        let mut objects = self.list_with_stand_ins(prefix).await?;
        objects.retain(|object| keys::stands_in_for(&object.location).is_none());
        Ok(objects)
    }

    /// Every object below `prefix`, and a [stand-in](keys::stands_in_for) for each whose name
    /// cannot be a key.
    pub async fn list_with_stand_ins(&self, prefix: &Path) -> Result<Vec<ObjectMeta>> {
        let listed = self.objects.list(Some(prefix)).try_collect::<Vec<_>>().await;
        let mut objects = listed.map_err(|cause| self.failure("list", prefix, cause))?;
        objects.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(objects)
    }

    /// Whether more than `count` objects lie below `prefix`. It lists no further than it must.
    pub async fn has_more_than(&self, prefix: &Path, count: usize) -> Result<bool> {
        let listed = self.objects.list(Some(prefix)).take(count + 1).try_collect::<Vec<_>>().await;
        Ok(listed.map_err(|cause| self.failure("list", prefix, cause))?.len() > count)
    }

    /// The folders and the objects directly below `prefix`, with any stand-ins.
    pub async fn children(&self, prefix: &Path) -> Result<(Vec<Path>, Vec<ObjectMeta>)> {
        let listed = self.objects.list_with_delimiter(Some(prefix)).await;
        let mut listed = listed.map_err(|cause| self.failure("list", prefix, cause))?;
        listed.common_prefixes.sort_unstable();
        Ok((listed.common_prefixes, listed.objects))
    }

    /// Writes without a condition. For hints and marks only, where any writer's value will do.
    pub async fn put(&self, key: &Path, bytes: Bytes) -> Result<()> {
        self.objects
            .put(key, bytes.into())
            .await
            .map(drop)
            .map_err(|cause| self.failure("write", key, cause))
    }

    /// Begins an object of any size, under a key that nobody else writes.
    pub fn upload(&self, key: Path) -> Upload {
        Upload::new(self.clone(), key)
    }

    /// Creates the object unless it exists.
    pub async fn create(&self, key: &Path, bytes: Bytes) -> Result<Created<Bytes>> {
        self.guard(key).await?;
        let created = self.create_unguarded(key, bytes).await?;
        self.count_conflict(created != Created::Won);
        Ok(created)
    }

    pub(crate) async fn create_unguarded(
        &self,
        key: &Path,
        bytes: Bytes,
    ) -> Result<Created<Bytes>> {
        let mut attempts = 1;
        loop {
            let Err(cause) =
                self.objects.put_opts(key, bytes.clone().into(), PutMode::Create.into()).await
            else {
                return Ok(Created::Won);
            };
            // No error says who won: a client that retries can lose to its own first request.
            match self.get(key).await? {
                Some(seen) if seen.bytes == bytes => return Ok(Created::Won),
                Some(seen) => return Ok(Created::Lost(seen.bytes)),
                None if attempts == WRITE_ATTEMPTS => return Err(self.failure("write", key, cause)),
                None => attempts += 1,
            }
        }
    }

    /// Replaces the object if it is still as `seen`, and gives the next ticket if it now holds
    /// `bytes`.
    pub async fn swap(&self, key: &Path, seen: &Seen, bytes: Bytes) -> Result<Option<Seen>> {
        let swapped = self.replace(key, seen, bytes).await?;
        self.count_conflict(swapped.is_none());
        Ok(swapped)
    }

    async fn replace(&self, key: &Path, seen: &Seen, bytes: Bytes) -> Result<Option<Seen>> {
        if let Some(folder) = &self.folder {
            let swapped = folder.swap(key, seen.bytes.clone(), bytes.clone()).await;
            let is_swapped = swapped.map_err(|cause| self.failure("write", key, cause))?;
            // A folder compares the bytes, and has no use for the version.
            return Ok(is_swapped.then(|| Seen { bytes, ..seen.clone() }));
        }
        self.guard(key).await?;
        let mode = PutMode::Update(seen.version.clone());
        let cause = match self.objects.put_opts(key, bytes.clone().into(), mode.into()).await {
            Ok(reply) => return Ok(Some(Seen { bytes, version: reply.into() })),
            Err(cause) => cause,
        };
        match self.get(key).await? {
            Some(now) if now.bytes == bytes => Ok(Some(now)),
            Some(now) if now.version == seen.version => Err(self.failure("write", key, cause)),
            _ => Ok(None),
        }
    }

    /// Has the store copy an object within one zone, to a key that nobody else writes.
    pub async fn copy_within(&self, from: &Path, to: &Path) -> Result<()> {
        self.objects.copy(from, to).await.map_err(|cause| match cause {
            object_store::Error::NotFound { .. } => Error::Missing { key: from.clone() },
            cause => self.failure("copy", from, cause),
        })
    }

    /// Deletes objects. One that is already gone is no error.
    pub async fn delete(&self, keys: Vec<Path>) -> Result<()> {
        let Some(first) = keys.first().cloned() else { return Ok(()) };
        let mut replies = self.objects.delete_stream(stream::iter(keys).map(Ok).boxed());
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(cause) => return Err(self.failure("delete", &first, cause)),
            }
        }
        Ok(())
    }
}
