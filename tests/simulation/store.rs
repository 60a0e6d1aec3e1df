//! A process's connection to the simulated bucket. It injects faults, and watches every write.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result, path::Path,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::world::{Fault, World};

/// The life of one process. Once it is cancelled, no request of that process goes anywhere.
pub(super) type Line = CancellationToken;

#[derive(Clone)]
pub(super) struct Wire {
    pub(super) world: Arc<World>,
    pub(super) line: Option<Arc<Line>>,
    pub(super) erases: bool,
}

impl Wire {
    async fn request<T>(
        &self,
        verb: &str,
        key: &Path,
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let Some(line) = &self.line else { return request.await };
        let fault = self.world.fault(verb, key);
        let failure = || Error::Generic { store: "simulation", source: "503 slow down".into() };
        let pause = |time| async move {
            sleep(time).await;
            if line.is_cancelled() {
                std::future::pending::<()>().await;
            }
        };
        let latency = self.world.up_to(20) + Duration::from_millis(1);
        match fault {
            Some(Fault::CrashBefore) => line.cancel(),
            Some(Fault::PauseBefore(time)) => pause(time).await,
            _ => {}
        }
        pause(latency).await;
        if fault == Some(Fault::Error) {
            return Err(failure());
        }
        let reply = request.await;
        match fault {
            Some(Fault::CrashAfter) => {
                line.cancel();
                pause(latency).await;
            }
            Some(Fault::PauseAfter(time)) => pause(time).await,
            Some(Fault::LostReply) => return Err(failure()),
            _ => {}
        }
        reply
    }

    fn dated(&self, object: ObjectMeta) -> ObjectMeta {
        let state = self.world.state();
        let e_tag = state.hashes.get(&object.location).cloned().or(object.e_tag);
        ObjectMeta { last_modified: state.written[&object.location], e_tag, ..object }
    }

    async fn write(&self, key: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let overwrites =
            how.mode != PutMode::Create && self.world.state().written.contains_key(key);
        let reply = self.world.objects.put_opts(key, bytes.clone(), how).await?;
        let now = self.world.now();
        self.world.state().written.insert(key.clone(), now);
        if key.as_ref().starts_with("landing/") && self.world.state().hashes_etags {
            let hash = blake3::hash(&bytes::Bytes::from(bytes.clone())).to_string();
            self.world.state().hashes.insert(key.clone(), hash);
        }
        let redacts =
            self.erases && (is_commit(key) || key.as_ref().starts_with("control/decisions/"));
        if overwrites
            && !redacts
            && self.line.is_some()
            && (is_permanent(key) || key.as_ref().contains("/part-"))
        {
            self.world.state().broken.push(format!("{key} was overwritten"));
        }
        if is_commit(key) && !overwrites {
            self.check_commit(key, bytes.into());
        }
        Ok(reply)
    }

    /// A version is whole from the moment that it exists, and its ledger balances.
    fn check_commit(&self, key: &Path, entry: bytes::Bytes) {
        let root = key.as_ref().split_once("/_delta_log/").unwrap().0;
        let state = &mut *self.world.state();
        // A paused publisher can still write where a log was lost, but that makes no table.
        if !state.written.contains_key(&format!("{root}/_delta_log/{:020}.json", 0).into()) {
            return;
        }
        for action in serde_json::Deserializer::from_slice(&entry)
            .into_iter::<serde_json::Value>()
            .map(Result::unwrap)
        {
            if let Some(path) = action["add"]["path"].as_str()
                && !state
                    .written
                    .contains_key(&Path::from_url_path(format!("{root}/{path}")).unwrap())
            {
                state.broken.push(format!("{key} adds {path}, which is not there"));
            }
            let rows = |fate: &str| {
                action["commitInfo"]["weir"]["totals"]["rows"][fate].as_u64().unwrap_or(0)
            };
            if rows("received")
                != ["published", "quarantined", "condemned", "withdrawn"]
                    .map(rows)
                    .iter()
                    .sum::<u64>()
            {
                state.broken.push(format!("the ledger of {key} does not balance"));
            }
        }
    }

    async fn remove(&self, key: &Path) -> Result<()> {
        // What `weir put` lands has a key that is never used again.
        let is_cleaned = key.as_ref().contains("/put-") && self.world.state().has_erased;
        let may_go = key.as_ref().starts_with("landing/")
            && (is_cleaned || self.world.state().clears_landing)
            || key.as_ref().starts_with("bronze/") && self.erases;
        if self.line.is_some() && is_permanent(key) && !may_go {
            self.world.state().broken.push(format!("{key} was deleted"));
        }
        self.world.state().written.remove(key);
        self.world.objects.delete(key).await
    }
}

fn is_commit(key: &Path) -> bool {
    key.as_ref().contains("/_delta_log/") && key.extension() == Some("json")
}

fn is_permanent(key: &Path) -> bool {
    let folders =
        ["landing/", "bronze/", "control/journal/", "control/catalog/", "control/decisions/"];
    is_commit(key) || folders.iter().any(|folder| key.as_ref().starts_with(folder))
}

#[async_trait]
impl ObjectStore for Wire {
    async fn put_opts(&self, key: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.request("put", key, self.write(key, bytes, how)).await
    }

    async fn get_opts(&self, key: &Path, how: GetOptions) -> Result<GetResult> {
        let get = async {
            let mut how = how;
            let hash = self.world.state().hashes.get(key).cloned();
            if let Some(hash) = hash
                && how.if_match.take().is_some_and(|wanted| wanted != hash)
            {
                return Err(Error::Precondition {
                    path: key.to_string(),
                    source: "other bytes".into(),
                });
            }
            let reply = self.world.objects.get_opts(key, how).await?;
            Ok(GetResult { meta: self.dated(reply.meta), ..reply })
        };
        self.request("get", key, get).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let wire = self.clone();
        let delete = move |key: Path| {
            let wire = wire.clone();
            async move { wire.request("delete", &key, wire.remove(&key)).await.map(|()| key.clone()) }
        };
        keys.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (wire, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listed = async move {
            let list = async {
                wire.world
                    .objects
                    .list(Some(&prefix))
                    .map_ok(|object| wire.dated(object))
                    .try_collect::<Vec<_>>()
                    .await
            };
            wire.request("list", &prefix, list).await.map(|objects| stream::iter(objects).map(Ok))
        };
        listed.into_stream().try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let list = async {
            let listed = self.world.objects.list_with_delimiter(prefix).await?;
            Ok(ListResult {
                objects: listed.objects.into_iter().map(|object| self.dated(object)).collect(),
                ..listed
            })
        };
        self.request("list", &prefix.cloned().unwrap_or_default(), list).await
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        panic!("no simulated file is large enough for a multipart upload")
    }

    async fn copy_opts(&self, from: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        let copy = async {
            self.write(
                to,
                self.world.objects.get(from).await?.bytes().await?.into(),
                PutOptions::default(),
            )
            .await
            .map(drop)
        };
        self.request("put", to, copy).await
    }
}

impl fmt::Display for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the simulated bucket")
    }
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
