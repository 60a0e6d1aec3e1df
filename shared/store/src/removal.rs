//! Removes exactly the object that was seen, while a producer may be writing another
//! under its name.

use std::{fs, io, sync::Arc};

use http::{
    Method, Request, StatusCode,
    header::{AUTHORIZATION, IF_MATCH},
};
use object_store::{
    ObjectMeta,
    aws::AmazonS3,
    azure::{AzureAuthorizer, MicrosoftAzure},
    client::{HttpClient, HttpRequest, HttpRequestBody},
    gcp::GoogleCloudStorage,
    path::Path,
};
use url::Url;

use crate::{
    BoxError, Error, Lake, Result, blocking, digest, keys,
    versions::{Page, signed},
};

/// Ends the name of a local file that was moved aside to be removed.
const ASIDE: &str = ".removing";

/// A bucket's own client. `object_store` has no conditional delete, so these sign one.
pub(crate) enum Client {
    S3(Arc<AmazonS3>),
    /// With the address of its bucket.
    Gcs(Arc<GoogleCloudStorage>, Url),
    Azure(Arc<MicrosoftAzure>, Option<Container>),
}

/// An Azure container.
pub(crate) struct Container {
    pub(crate) account: String,
    pub(crate) url: Url,
}

impl Client {
    /// Deletes the version of `key` that `seen` describes, and says whether it did.
    async fn delete(
        &self,
        http: &HttpClient,
        key: &Path,
        seen: &ObjectMeta,
    ) -> Result<bool, BoxError> {
        let version = seen.version.as_deref().unwrap_or_default();
        let send = async |request: HttpRequest| {
            let reply = http.execute(request).await?;
            match reply.status() {
                StatusCode::NOT_FOUND | StatusCode::PRECONDITION_FAILED => Ok(None),
                status if status.is_success() => Ok(Some(reply.into_body().bytes().await?)),
                status => Err(BoxError::from(format!("the store answered {status}"))),
            }
        };
        let request = match self {
            Self::S3(s3) => {
                // An older version would become the present one, and be taken for a new file. Below
                // a delete marker it would not, and that marker is then listed in its place.
                let query = [("prefix", key.as_ref()), ("max-keys", "2")];
                let page = Page::of(s3, http, &query).await?;
                let versions = page.versions().filter(|it| it.key == key.as_ref());
                if !versions.map(|it| &it.version_id).eq([version]) {
                    return Ok(false);
                }
                Request::delete(
                    signed(s3, Method::DELETE, key, &[("versionId", version)]).await?.as_str(),
                )
                .body(HttpRequestBody::empty())?
            }
            Self::Gcs(gcs, bucket) => {
                let (token, mut url) = (gcs.credentials().get_credential().await?, bucket.clone());
                url.path_segments_mut().map_err(|()| "it has no path")?.push(key.as_ref());
                Request::delete(url.as_str())
                    .header(AUTHORIZATION, format!("Bearer {}", token.bearer))
                    .header("x-goog-if-generation-match", version)
                    .body(HttpRequestBody::empty())?
            }
            // Azure gives each write an ETag of its own.
            Self::Azure(azure, container) => {
                let Container { account, url } = container.as_ref().ok_or("it has no address")?;
                let (credential, mut url) =
                    (azure.credentials().get_credential().await?, url.clone());
                url.path_segments_mut().map_err(|()| "it has no path")?.extend(key.parts());
                let mut request = Request::delete(url.as_str())
                    .header(IF_MATCH, seen.e_tag.as_deref().ok_or("it has no ETag")?)
                    .body(HttpRequestBody::empty())?;
                AzureAuthorizer::new(&credential, account).try_authorize(&mut request)?;
                request
            }
        };
        Ok(send(request).await?.is_some())
    }
}

impl Lake {
    /// Whether [`Self::remove_unchanged`] can tell what a HEAD has `seen` from a later object.
    pub fn can_remove_unchanged(&self, seen: &ObjectMeta) -> bool {
        let (store, key) = (self.store(), &seen.location);
        let client = store.buckets().map(|buckets| &buckets.of(key).client);
        store.local_path(key).is_some()
            || matches!(client, Some(Client::Azure(_, Some(_))))
            || (matches!(client, Some(Client::S3(_) | Client::Gcs(..)))
                && seen.version.as_ref().is_some_and(|version| version != "null"))
    }

    /// Removes an object unless it has changed since it was `seen`, and says whether it did.
    pub async fn remove_unchanged(&self, seen: &ObjectMeta) -> Result<bool> {
        let (store, key) = (self.store(), &seen.location);
        let failure = |cause: BoxError| {
            Error::unavailable(format!("cannot remove {}", store.url_of(key)), cause)
        };
        if let Some(bucket) = store.buckets().map(|buckets| buckets.of(key)) {
            return bucket
                .client
                .delete(&bucket.http, &bucket.whole_key(key), seen)
                .await
                .map_err(failure);
        }
        // A rename takes whichever file has the name just then.
        // Only afterwards can that be checked.
        let (name, tag) = (key.filename().unwrap_or_default(), tag(seen));
        let aside = format!(".{name}.{:08x}.{tag}{ASIDE}", self.random() as u32);
        let aside = keys::join(&key.parent().unwrap_or_default(), &aside)?;
        let paths = store.local_path(key).zip(store.local_path(&aside));
        let (from, to) =
            paths.ok_or_else(|| Error::internal("a store that cannot remove by version"))?;
        match blocking(move || Ok(fs::rename(from, to))).await? {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(failure(cause.into())),
            Ok(()) => self.finish_removal(&aside).await,
        }
    }

    /// If `key` is a local file that was moved aside: removes it if it is the one that was meant,
    /// and says so, or else puts it back.
    pub async fn finish_removal(&self, key: &Path) -> Result<bool> {
        let named = key.filename().and_then(|name| {
            let (rest, meant) = name.strip_prefix('.')?.strip_suffix(ASIDE)?.rsplit_once('.')?;
            Some((rest.rsplit_once('.')?.0, meant))
        });
        let (Some((name, meant)), Some(aside)) = (named, self.store().local_path(key)) else {
            return Ok(false);
        };
        let Some(found) = self.store().head(key).await? else { return Ok(false) };
        let (is_meant, back) = (tag(&found) == meant, aside.with_file_name(name));
        let finish = move || {
            // If the name is taken, the producer has written over this file anyway.
            let harmless = [io::ErrorKind::AlreadyExists, io::ErrorKind::NotFound];
            let unless_harmless = |cause: io::Error| {
                if harmless.contains(&cause.kind()) { Ok(()) } else { Err(cause) }
            };
            if !is_meant {
                fs::hard_link(&aside, back).or_else(unless_harmless)?;
            }
            fs::remove_file(&aside).or_else(unless_harmless)?;
            // Only a folder that `weir put` made goes with its last file.
            // A producer may count on its own.
            let is_put = |folder: &std::path::Path| {
                folder
                    .file_name()
                    .and_then(|it| it.to_str()?.parse::<crate::PutId>().ok())
                    .is_some()
            };
            let folders =
                aside.ancestors().skip(1).take_while(|folder| folder.ancestors().any(is_put));
            _ = folders.map(fs::remove_dir).find(Result::is_err);
            Ok::<_, io::Error>(is_meant)
        };
        blocking(move || Ok(finish())).await?.map_err(|cause| {
            Error::unavailable(format!("cannot remove {}", self.store().url_of(key)), cause)
        })
    }
}

/// Stays the same when a local file is renamed, and changes when it is written.
fn tag(file: &ObjectMeta) -> String {
    format!("{:016x}", digest(file.e_tag.as_deref().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{IfAbsent, Store};

    #[tokio::test]
    async fn a_local_file_that_was_written_again_is_put_back_even_after_a_crash() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::connect(folder.path().to_str().unwrap(), [], IfAbsent::Fail).unwrap();
        let (lake, key) = (Lake::new(store.clone()), Path::from("landing/a.csv"));
        let write = async |text: &'static str| {
            store.put(&key, text.into()).await.unwrap();
            store.head(&key).await.unwrap().unwrap()
        };
        let (first, second) = (write("first").await, write("second!").await);
        assert!(!lake.remove_unchanged(&first).await.unwrap());
        assert_eq!(store.list(&keys::landing()).await.unwrap(), std::slice::from_ref(&second));

        let aside = Path::from(format!("landing/.a.csv.0.{}{ASIDE}", tag(&first)));
        fs::rename(store.local_path(&key).unwrap(), store.local_path(&aside).unwrap()).unwrap();
        assert!(!lake.finish_removal(&aside).await.unwrap());
        assert!(lake.remove_unchanged(&second).await.unwrap());
        assert_eq!(store.list(&keys::landing()).await.unwrap(), []);
    }
}
