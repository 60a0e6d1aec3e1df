//! The buckets of a lake in a cloud: its own, and one for each zone that is kept elsewhere.

use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use futures::{
    StreamExt, TryStreamExt, future,
    stream::{self, BoxStream},
};
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, client::HttpClient, path::Path,
    prefix::PrefixStore,
};
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    BoxError,
    cloud::{self, Settings},
    removal::Client,
    transport::{AsStored, Connector},
};

/// The most keys that any cloud deletes in one request.
const DELETE_BATCH: usize = 1_000;

/// A bucket, or a prefix in one.
pub(crate) struct Bucket {
    pub(crate) url: Url,
    /// Set once it has been seen to honour preconditions.
    pub(crate) proven: OnceCell<()>,
    pub(crate) client: Client,
    pub(crate) http: HttpClient,
    prefix: Path,
    objects: PrefixStore<Arc<dyn ObjectStore>>,
}

impl Bucket {
    pub(crate) fn open(address: &str, settings: &Settings) -> Result<Arc<Self>, BoxError> {
        let url = Url::parse(address)?;
        let connector = Connector::default();
        let (client, prefix) =
            (cloud::client(&url, settings, connector.clone())?, Path::from_url_path(url.path())?);
        let http = connector.0.lock().take().ok_or("its client has no transport")?;
        let objects: Arc<dyn ObjectStore> = match &client {
            Client::S3(client) => client.clone(),
            Client::Gcs(client, _) => client.clone(),
            Client::Azure(client, _) => client.clone(),
        };
        let objects = PrefixStore::new(objects, prefix.clone());
        Ok(Arc::new(Self { url, proven: OnceCell::new(), client, http, prefix, objects }))
    }

    /// What the bucket itself calls `key`.
    pub(crate) fn whole_key(&self, key: &Path) -> Path {
        self.prefix.parts().chain(key.parts()).collect()
    }
}

/// Sends each request to the bucket of its key's zone. A key is spelled the same in any of them.
#[derive(Clone)]
pub(crate) struct Buckets {
    pub(crate) home: Arc<Bucket>,
    /// By the zone's folder.
    pub(crate) moved: Arc<BTreeMap<Path, Arc<Bucket>>>,
}

impl Buckets {
    /// The zone of `key`, if that is kept elsewhere, and its bucket.
    pub(crate) fn moved_zone(&self, key: &Path) -> Option<(&Path, &Arc<Bucket>)> {
        self.moved.iter().find(|(zone, _)| key.prefix_matches(zone))
    }

    /// The zones that are kept elsewhere, in words.
    pub(crate) fn moved_names(&self) -> String {
        let moved: Vec<&str> = self.moved.keys().map(AsRef::as_ref).collect();
        if moved.is_empty() { "none".to_owned() } else { moved.join(", ") }
    }

    pub(crate) fn of(&self, key: &Path) -> &Arc<Bucket> {
        self.moved_zone(key).map_or(&self.home, |(_, bucket)| bucket)
    }

    pub(crate) fn key_in(&self, name: &str, key: &Path) -> Option<Path> {
        let all = self.moved.values().chain([&self.home]);
        all.filter(|bucket| cloud::bucket_name(&bucket.url) == name).find_map(|bucket| {
            let key = key.prefix_match(&bucket.prefix)?.collect();
            Arc::ptr_eq(self.of(&key), bucket).then_some(key)
        })
    }

    fn delete(&self, keys: &[Path]) -> BoxStream<'static, Result<Path>> {
        let runs = keys.chunk_by(|a, b| Arc::ptr_eq(self.of(a), self.of(b)));
        let replies = runs.map(|run| {
            let keys: Vec<_> = run.iter().cloned().map(Ok).collect();
            self.of(&run[0]).objects.delete_stream(stream::iter(keys).boxed())
        });
        stream::iter(replies.collect::<Vec<_>>()).flatten().boxed()
    }
}

/// A client's own `Debug` may show its credentials.
impl fmt::Debug for Buckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Buckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.home.url, f)
    }
}

#[async_trait]
impl ObjectStore for Buckets {
    async fn put_opts(&self, key: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.of(key).objects.put_opts(key, bytes, how).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.of(key).objects.put_multipart_opts(key, how).await
    }

    async fn get_opts(&self, key: &Path, mut how: GetOptions) -> Result<GetResult> {
        let bucket = self.of(key);
        if bucket.url.scheme() == "gs" {
            how.extensions.insert(AsStored);
        }
        bucket.objects.get_opts(key, how).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let buckets = self.clone();
        let batches = keys.try_chunks(DELETE_BATCH).map_err(|failure| failure.1);
        batches.map_ok(move |batch| buckets.delete(&batch)).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        if let Some(prefix) = prefix.filter(|prefix| !prefix.as_ref().is_empty()) {
            return self.of(prefix).objects.list(Some(prefix));
        }
        let buckets = self.clone();
        let at_home = self.home.objects.list(None).try_filter(move |object| {
            future::ready(buckets.moved_zone(&object.location).is_none())
        });
        let moved = self.moved.iter().map(|(zone, bucket)| bucket.objects.list(Some(zone)));
        at_home.chain(stream::iter(moved.collect::<Vec<_>>()).flatten()).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        if let Some(prefix) = prefix.filter(|prefix| !prefix.as_ref().is_empty()) {
            return self.of(prefix).objects.list_with_delimiter(Some(prefix)).await;
        }
        let mut listed = self.home.objects.list_with_delimiter(None).await?;
        listed.common_prefixes.retain(|zone| !self.moved.contains_key(zone));
        listed.common_prefixes.extend(self.moved.keys().cloned());
        Ok(listed)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        if !Arc::ptr_eq(self.of(from), self.of(to)) {
            let source = format!("{from} and {to} are in different buckets").into();
            return Err(object_store::Error::NotSupported { source });
        }
        self.of(from).objects.copy_opts(from, to, how).await
    }
}
