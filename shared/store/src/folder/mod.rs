//! A local folder as a store.
//!
//! A delivery is many small objects, so each request for one is a single trip to a blocking thread,
//! with as few system calls as will do. What is rare is left to `object_store`.

mod parts;
mod read;
mod write;

use std::{
    fmt, io,
    ops::Range,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    local::LocalFileSystem, path::Path,
};

use self::{parts::Parts, write::Writer};
use crate::{CONCURRENT_REQUESTS, tasks::ThreadPool};

/// How many files one trip lists, and how many it deletes.
const LISTED_AT_ONCE: usize = 1_000;
const DELETED_AT_ONCE: usize = 32;

/// The threads that read, and those that write. Writers mostly wait for the disk, which serves many
/// as quickly as one. They do nothing else, since each thread that works on rows grows a heap.
static READING: Threads = Threads(LazyLock::new(|| ThreadPool::new(4)));
static WRITING: Threads = Threads(LazyLock::new(|| ThreadPool::new(24)));

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    root: PathBuf,
    files: LocalFileSystem,
    writer: Arc<Writer>,
}

impl Folder {
    /// The folder at `root`, which must be canonical.
    pub(crate) fn at(root: PathBuf) -> Result<Self> {
        let files = LocalFileSystem::new_with_prefix(&root)?.with_fsync(true);
        Ok(Self { root, files, writer: Arc::default() })
    }

    pub(crate) fn path(&self, key: &Path) -> PathBuf {
        self.root.join(key.as_ref())
    }

    /// Compares content under a lock: a file's ETag can stay the same across a quick rewrite.
    pub(crate) async fn swap(&self, key: &Path, expected: Bytes, bytes: Bytes) -> Result<bool> {
        let path = self.path(key);
        WRITING
            .trip(move || {
                write::swap(&path, &expected, &bytes).map_err(|cause| failure(&path, cause))
            })
            .await
    }
}

struct Threads(LazyLock<ThreadPool>);

impl Threads {
    async fn trip<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let outcome = self.0.run(work).await;
        outcome.map_err(|cause| Error::Generic { store: "folder", source: cause.into() })?
    }
}

fn written() -> PutResult {
    PutResult { e_tag: None, version: None, extensions: Default::default() }
}

fn failure(path: &std::path::Path, cause: io::Error) -> Error {
    let path = path.display().to_string();
    match cause.kind() {
        io::ErrorKind::NotFound => Error::NotFound { path, source: cause.into() },
        io::ErrorKind::AlreadyExists => Error::AlreadyExists { path, source: cause.into() },
        _ => Error::Generic { store: "folder", source: cause.into() },
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Folder {
    async fn put_opts(&self, key: &Path, body: PutPayload, how: PutOptions) -> Result<PutResult> {
        if matches!(how.mode, PutMode::Update(_)) {
            return self.files.put_opts(key, body, how).await;
        }
        // This refuses a name that listings would hide.
        let (path, writer) = (self.files.path_to_filesystem(key)?, self.writer.clone());
        let replaces = how.mode == PutMode::Overwrite;
        WRITING
            .trip(move || writer.put(&path, &body, replaces).map_err(|cause| failure(&path, cause)))
            .await?;
        Ok(written())
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Parts::new(self.writer.clone(), self.files.path_to_filesystem(key)?)))
    }

    async fn get_opts(&self, key: &Path, how: GetOptions) -> Result<GetResult> {
        let (path, key) = (self.path(key), key.clone());
        READING.trip(move || read::get(path, key, &how)).await
    }

    async fn get_ranges(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (path, ranges) = (self.path(key), ranges.to_vec());
        let read = move || read::ranges(&path, ranges).map_err(|cause| failure(&path, cause));
        READING.trip(read).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let root = self.root.clone();
        let delete_all = move |keys: Vec<Result<Path>>| {
            let root = root.clone();
            let delete = move |key: Result<Path>| {
                let key = key?;
                write::delete(&root, &key)
                    .map_err(|cause| failure(key.as_ref().as_ref(), cause))?;
                Ok(key)
            };
            WRITING.trip(move || Ok(stream::iter(keys.into_iter().map(delete).collect::<Vec<_>>())))
        };
        let trips = keys.ready_chunks(DELETED_AT_ONCE).map(delete_all);
        trips.buffered(CONCURRENT_REQUESTS).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let objects =
            read::below(self.root.clone(), self.path(&prefix.cloned().unwrap_or_default()));
        let pages = stream::try_unfold(Some(objects), |rest| async {
            let Some(mut objects) = rest else { return Ok(None) };
            READING
                .trip(move || {
                    let page: Vec<_> = objects.by_ref().take(LISTED_AT_ONCE).collect();
                    let rest = (page.len() == LISTED_AT_ONCE).then_some(objects);
                    Ok(Some((stream::iter(page), rest)))
                })
                .await
        });
        pages.try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, how).await
    }
}
