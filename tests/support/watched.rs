//! A store in memory that notes every request, and can hold one up.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::{FutureExt, StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, memory::InMemory, path::Path,
};
use tokio::sync::oneshot;

/// A kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Get,
    Put,
    /// One page of a listing.
    List,
    Delete,
}

/// As many keys as a cloud store lists at a time.
const PAGE: usize = 1_000;

struct Trap {
    verb: Verb,
    text: &'static str,
    sprung: oneshot::Sender<oneshot::Sender<()>>,
}

#[derive(Default)]
struct State {
    now: DateTime<Utc>,
    written_at: BTreeMap<Path, DateTime<Utc>>,
    requests: Vec<(Verb, Path)>,
    trap: Option<Trap>,
}

/// The store, and the clock that stamps its objects. That clock moves only when told to.
#[derive(Clone, Default)]
pub(crate) struct Watched {
    objects: Arc<InMemory>,
    state: Arc<Mutex<State>>,
}

impl Watched {
    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.state.lock().unwrap().now
    }

    pub(crate) fn set_time(&self, now: DateTime<Utc>) {
        self.state.lock().unwrap().now = now;
    }

    /// The requests since this was last called.
    pub(crate) fn requests(&self) -> Vec<(Verb, Path)> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// Runs `slow` until it is about to `verb` a key with `text` in it, then all of `meanwhile`,
    /// and then the rest of `slow`.
    pub(crate) async fn interleave<A, B>(
        &self,
        slow: impl Future<Output = A>,
        (verb, text): (Verb, &'static str),
        meanwhile: impl Future<Output = B>,
    ) -> (A, B) {
        let (sprung, caught) = oneshot::channel();
        self.state.lock().unwrap().trap = Some(Trap { verb, text, sprung });
        let mut slow = Box::pin(slow);
        let release = tokio::select! {
            _ = &mut slow => panic!("there was no {verb:?} of {text}"),
            release = caught => release.unwrap(),
        };
        let second = Box::pin(meanwhile).await;
        release.send(()).unwrap();
        (slow.await, second)
    }

    async fn request(&self, verb: Verb, key: &Path) {
        let trap = {
            let mut state = self.state.lock().unwrap();
            state.requests.push((verb, key.clone()));
            state.trap.take_if(|trap| trap.verb == verb && key.as_ref().contains(trap.text))
        };
        if let Some(trap) = trap {
            let (release, released) = oneshot::channel();
            trap.sprung.send(release).unwrap();
            released.await.unwrap();
        }
    }

    fn stamped(&self, object: ObjectMeta) -> ObjectMeta {
        let state = self.state.lock().unwrap();
        let last_modified = state.written_at.get(&object.location).copied().unwrap_or(state.now);
        ObjectMeta { last_modified, ..object }
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a watched store")
    }
}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for Watched {
    async fn put_opts(&self, key: &Path, body: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.request(Verb::Put, key).await;
        let reply = self.objects.put_opts(key, body, how).await?;
        let now = self.now();
        self.state.lock().unwrap().written_at.insert(key.clone(), now);
        Ok(reply)
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.request(Verb::Put, key).await;
        self.objects.put_multipart_opts(key, how).await
    }

    async fn get_opts(&self, key: &Path, how: GetOptions) -> Result<GetResult> {
        self.request(Verb::Get, key).await;
        let reply = self.objects.get_opts(key, how).await?;
        Ok(GetResult { meta: self.stamped(reply.meta.clone()), ..reply })
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        self.objects.delete_stream(
            keys.and_then(move |key| {
                let this = this.clone();
                async move { this.request(Verb::Delete, &key).map(|()| Ok(key.clone())).await }
            })
            .boxed(),
        )
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = async move {
            this.request(Verb::List, &prefix).await;
            this.objects.list(Some(&prefix)).enumerate().map(move |(place, object)| {
                if place > 0 && place % PAGE == 0 {
                    this.state.lock().unwrap().requests.push((Verb::List, prefix.clone()));
                }
                Ok(this.stamped(object?))
            })
        };
        listing.flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.request(Verb::List, &prefix.cloned().unwrap_or_default()).await;
        self.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.request(Verb::Put, to).await;
        self.objects.copy_opts(from, to, how).await
    }
}
