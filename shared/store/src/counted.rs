//! Counts requests by the kinds that clouds charge for.

use std::{fmt, ops::Range, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, OBJECT_STORE_COALESCE_DEFAULT,
    ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart, path::Path,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// As many keys as a cloud store lists at a time.
const PAGE: usize = 1_000;

/// Numbers of requests. A client's own retries are not among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requests {
    /// GET and HEAD.
    pub reads: u64,
    /// PUT, COPY and each step of an upload in parts.
    pub writes: u64,
    /// Pages of listings.
    pub lists: u64,
    /// Objects deleted.
    pub deletes: u64,
}

impl Requests {
    /// Combines each of these numbers with its like in `other`.
    pub(crate) fn zip(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            reads: with(self.reads, other.reads),
            writes: with(self.writes, other.writes),
            lists: with(self.lists, other.lists),
            deletes: with(self.deletes, other.deletes),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Counter(Arc<Mutex<Requests>>);

impl Counter {
    pub(crate) fn wrap(&self, inner: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        Arc::new(Counted { inner, counter: self.clone() })
    }

    pub(crate) fn total(&self) -> Requests {
        *self.0.lock()
    }

    fn add(&self, count: impl FnOnce(&mut Requests)) {
        count(&mut self.0.lock());
    }
}

#[derive(Debug)]
struct Counted<T> {
    inner: T,
    counter: Counter,
}

impl<T: fmt::Display> fmt::Display for Counted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Counted<Arc<dyn ObjectStore>> {
    async fn put_opts(&self, key: &Path, body: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.counter.add(|made| made.writes += 1);
        self.inner.put_opts(key, body, how).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.counter.add(|made| made.writes += 1);
        let inner = self.inner.put_multipart_opts(key, how).await?;
        Ok(Box::new(Counted { inner, counter: self.counter.clone() }))
    }

    async fn get_opts(&self, key: &Path, how: GetOptions) -> Result<GetResult> {
        self.counter.add(|made| made.reads += 1);
        self.inner.get_opts(key, how).await
    }

    async fn get_ranges(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        // The client makes one request of ranges that lie close together.
        let is_gap =
            |pair: &&[Range<u64>]| pair[1].start > pair[0].end + OBJECT_STORE_COALESCE_DEFAULT;
        let requests = 1 + ranges.windows(2).filter(is_gap).count() as u64;
        self.counter.add(|made| made.reads += requests);
        self.inner.get_ranges(key, ranges).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let counter = self.counter.clone();
        self.inner
            .delete_stream(keys.inspect(move |_| counter.add(|made| made.deletes += 1)).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let counter = self.counter.clone();
        counter.add(|made| made.lists += 1);
        let count_pages = move |(place, object)| {
            if place > 0 && place % PAGE == 0 {
                counter.add(|made| made.lists += 1);
            }
            object
        };
        self.inner.list(prefix).enumerate().map(count_pages).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.counter.add(|made| made.lists += 1);
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.counter.add(|made| made.writes += 1);
        self.inner.copy_opts(from, to, how).await
    }
}

#[async_trait]
impl MultipartUpload for Counted<Box<dyn MultipartUpload>> {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.counter.add(|made| made.writes += 1);
        self.inner.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.counter.add(|made| made.writes += 1);
        self.inner.complete().await
    }

    async fn abort(&mut self) -> Result<()> {
        self.inner.abort().await
    }
}
