//! The old versions that a versioned bucket keeps of what was deleted or overwritten.

use std::time::Duration;

use chrono::{DateTime, Utc};
use http::{Method, Request};
use object_store::{
    aws::AmazonS3,
    client::{HttpClient, HttpRequestBody},
    path::Path,
    signer::{SignedUrlOptions, Signer},
};
use serde::Deserialize;
use url::Url;

use crate::{BoxError, Error, Lake, Result, removal::Client};

const SIGNATURE_LIFE: Duration = Duration::from_mins(5);

/// A page of S3's listing of versions.
#[derive(Deserialize)]
pub(crate) struct Page {
    #[serde(rename = "$value", default)]
    items: Vec<Listed>,
}

#[derive(Deserialize)]
enum Listed {
    Version(Version),
    IsTruncated(bool),
    NextKeyMarker(String),
    NextVersionIdMarker(String),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Version {
    pub(crate) key: String,
    pub(crate) version_id: String,
    is_latest: bool,
    last_modified: DateTime<Utc>,
}

/// The address of a request that `object_store` does not make itself.
pub(crate) async fn signed(
    s3: &AmazonS3,
    method: Method,
    key: &Path,
    query: &[(&str, &str)],
) -> Result<Url, BoxError> {
    let options = SignedUrlOptions::default().with_query(query.iter().copied());
    Ok(s3.signed_url_opts(method, key, SIGNATURE_LIFE, &options).await?)
}

impl Page {
    pub(crate) async fn of(
        s3: &AmazonS3,
        http: &HttpClient,
        query: &[(&str, &str)],
    ) -> Result<Self, BoxError> {
        let query = [&[("versions", "")], query].concat();
        let url = signed(s3, Method::GET, &Path::default(), &query).await?;
        let reply =
            http.execute(Request::get(url.as_str()).body(HttpRequestBody::empty())?).await?;
        if !reply.status().is_success() {
            return Err(format!("the store answered {}", reply.status()).into());
        }
        Ok(quick_xml::de::from_reader(&*reply.into_body().bytes().await?)?)
    }

    pub(crate) fn versions(&self) -> impl Iterator<Item = &Version> {
        self.items
            .iter()
            .filter_map(|it| if let Listed::Version(it) = it { Some(it) } else { None })
    }

    /// The query for the next page, if there is one.
    fn next(&self) -> Option<Vec<(&'static str, String)>> {
        let markers = self.items.iter().filter_map(|item| match item {
            Listed::NextKeyMarker(key) => Some(("key-marker", key.clone())),
            Listed::NextVersionIdMarker(id) => Some(("version-id-marker", id.clone())),
            _ => None,
        });
        let has_more = self.items.iter().any(|item| matches!(item, Listed::IsTruncated(true)));
        has_more.then(|| markers.collect())
    }
}

impl Lake {
    /// How many old versions there are below `folder` that were written by the time `until`, if the
    /// store lets that be seen.
    pub async fn old_versions(&self, folder: &Path, until: DateTime<Utc>) -> Result<Option<u64>> {
        let store = self.store();
        let Some(bucket) = store.buckets().map(|buckets| buckets.of(folder)) else {
            return Ok(Some(0));
        };
        let Client::S3(s3) = &bucket.client else {
            // Azure names a version only where it keeps them. Google Cloud Storage always does.
            let Some(first) = store.list(folder).await?.into_iter().next() else {
                return Ok(Some(0));
            };
            let seen = store.head(&first.location).await?;
            return Ok(seen.is_some_and(|it| it.version.is_none()).then_some(0));
        };
        let (prefix, mut markers) = (format!("{}/", bucket.whole_key(folder)), Vec::new());
        let mut count = 0;
        loop {
            let from = markers.iter().map(|(name, value): &(_, String)| (*name, value.as_str()));
            let query = Vec::from_iter(from.chain([("prefix", prefix.as_str())]));
            let page = Page::of(s3, &bucket.http, &query).await.map_err(|cause| {
                Error::unavailable(
                    format!("cannot list versions in {}", store.url_of(folder)),
                    cause,
                )
            })?;
            count +=
                page.versions().filter(|it| !it.is_latest && it.last_modified <= until).count();
            match page.next() {
                Some(next) => markers = next,
                None => return Ok(Some(count as u64)),
            }
        }
    }
}
