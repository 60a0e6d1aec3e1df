//! From the address of a lake to a store.

use std::{sync::Arc, time::Duration};

use object_store::{
    RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    prefix::PrefixStore,
};
use url::Url;

use crate::{Error, Result, Store, folder::Folder, keys};

/// Workers retry for as long as it takes, and say so. The client only rides out a hiccup.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(10), ..Default::default() }
}

/// What to do about a lake folder that does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfAbsent {
    /// Make it.
    Create,
    /// Report it: most likely the address is mistyped.
    Fail,
}

impl Store {
    /// Opens a folder, a `file://` URL or an `s3://` URL.
    ///
    /// `settings` are environment variables, of which the cloud's usual ones are read.
    pub fn connect(
        address: &str,
        settings: impl IntoIterator<Item = (String, String)>,
        if_absent: IfAbsent,
    ) -> Result<Self> {
        if !address.contains("://") {
            return folder(address.as_ref(), if_absent);
        }
        let invalid = |why: &dyn std::fmt::Display| {
            Error::Invalid(format!(
                "cannot use the lake address ({why}); give a folder or s3://bucket/prefix"
            ))
        };
        let url = Url::parse(address).map_err(|why| invalid(&why))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid(&"credentials belong in the environment"));
        }
        match url.scheme() {
            "file" => folder(
                &url.to_file_path().map_err(|()| invalid(&"it is not an absolute path"))?,
                if_absent,
            ),
            "s3" => s3(url, settings).map_err(|why| invalid(&why)),
            other => Err(invalid(&format_args!("{other}:// is not supported"))),
        }
    }

    /// The key in this lake that `key` in `bucket` is, if it is in this lake.
    pub fn key_in(&self, bucket: &str, key: &str) -> Option<object_store::path::Path> {
        let prefix = object_store::path::Path::from_url_path(self.url().path()).ok()?;
        let key = keys::parse(key).ok()?;
        let rest = key.prefix_match(&prefix)?.collect();
        (self.url().host_str() == Some(bucket)).then_some(rest)
    }
}

fn folder(path: &std::path::Path, if_absent: IfAbsent) -> Result<Store> {
    if if_absent == IfAbsent::Fail && !path.exists() {
        return Err(Error::Invalid(format!(
            "there is no lake at {}; check --lake, or begin one there with `weir apply`",
            path.display()
        )));
    }
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!(
            "cannot use {} as a lake ({cause}); name a folder that you may write",
            path.display()
        ))
    };
    let root = std::fs::create_dir_all(path)
        .and_then(|()| path.canonicalize())
        .map_err(|cause| unusable(&cause))?;
    let objects =
        LocalFileSystem::new_with_prefix(&root).map_err(|cause| unusable(&cause))?.with_fsync(true);
    let url = Url::from_directory_path(&root).map_err(|()| unusable(&"it has no URL"))?;
    Ok(Store::new(Arc::new(objects), url).with_folder(Folder { root }))
}

fn s3(
    url: Url,
    settings: impl IntoIterator<Item = (String, String)>,
) -> object_store::Result<Store> {
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(url.host_str().unwrap_or_default())
        .with_retry(retries());
    for (name, value) in settings.into_iter().filter(|(name, _)| name.starts_with("AWS_")) {
        let Ok(setting) = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>() else { continue };
        // Whoever spells out an http:// endpoint has already said that they want one.
        if name.starts_with("AWS_ENDPOINT") && value.starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
        builder = builder.with_config(setting, value);
    }
    let prefix = object_store::path::Path::from_url_path(url.path())?;
    Ok(Store::new(Arc::new(PrefixStore::new(builder.build()?, prefix)), url))
}
