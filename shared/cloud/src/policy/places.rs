//! Where a lake's zones are in one cloud, and so what the grants come to in each bucket.

use std::collections::{BTreeMap, BTreeSet};

use url::Url;
use weir_store::{Error, Path, Result, Store, keys};

use crate::policy::grants::{Role, Verb, granted};

/// What some cloud's policies would take for a wildcard, a variable or the end of a string.
const SPECIAL: [char; 8] = ['*', '?', '$', '{', '}', '\'', '"', '\\'];

/// A bucket, and the zones that it holds.
pub(crate) struct Bucket {
    pub(crate) name: String,
    /// What comes before each zone's own folder: nothing, or a prefix that ends in `/`.
    prefixes: BTreeMap<String, String>,
    probed: Vec<String>,
}

impl Bucket {
    /// The buckets of `store` whose URLs have one of `schemes`.
    pub(crate) fn all(store: &Store, schemes: &[&str]) -> Result<Vec<Self>> {
        let moved = store.moved_zones().filter(|zone| !keys::is_kept(zone));
        let probed: Vec<String> = moved.chain([keys::control()]).map(String::from).collect();
        let mut buckets = BTreeMap::<String, BTreeMap<String, String>>::new();
        for zone in keys::zones() {
            let url = Url::parse(&store.url_of(&zone)).map_err(Error::internal)?;
            if schemes.contains(&url.scheme()) {
                let (name, prefix) = split(&url, &zone)?;
                buckets.entry(name).or_default().insert(zone.into(), prefix);
            }
        }
        if buckets.is_empty() {
            return Err(Error::Invalid(format!(
                "no part of {} is in that cloud; name its own, or give --lake {}://bucket/prefix",
                store.url(),
                schemes[0]
            )));
        }
        let bucket = |(name, prefixes)| Self { name, prefixes, probed: probed.clone() };
        Ok(buckets.into_iter().map(bucket).collect())
    }

    /// The keys here that `role` may do any of `verbs` to, with `*` for any text.
    pub(crate) fn keys(&self, role: Role, verbs: &[Verb]) -> Vec<String> {
        self.keys_that(role, verbs, |_| true)
    }

    /// Those of [`Bucket::keys`] that are `wanted`, by how they are spelled below the lake.
    pub(crate) fn keys_that(
        &self,
        role: Role,
        verbs: &[Verb],
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let placed =
            |keys: String| Some(format!("{}{keys}", self.prefixes.get(keys.split_once('/')?.0)?));
        let granted = granted(role, verbs, &self.probed).into_iter();
        granted.filter(|keys| wanted(keys)).filter_map(placed).collect()
    }

    /// A zone or a folder in one, with its prefix and ending in `/`, if that is here.
    pub(crate) fn folder(&self, folder: &str) -> Option<String> {
        Some(format!("{}{folder}/", self.prefixes.get(folder.split('/').next()?)?))
    }

    /// Prefixes that cover the lake's keys here. The empty one is the whole bucket.
    pub(crate) fn roots(&self) -> BTreeSet<&str> {
        self.prefixes.values().map(String::as_str).collect()
    }
}

/// The bucket that the URL of `zone` names, and what lies between that and the zone.
fn split(url: &Url, zone: &Path) -> Result<(String, String)> {
    let folder = Path::from_url_path(url.path()).map_err(Error::internal)?;
    let prefix = folder.as_ref().strip_suffix(zone.as_ref()).unwrap_or_default();
    // Azure's long form has the container where a user would be.
    let name = Some(url.username()).filter(|name| !name.is_empty()).or(url.host_str());
    let name = name.unwrap_or_default();
    if let Some(letter) = name.chars().chain(prefix.chars()).find(|it| SPECIAL.contains(it)) {
        return Err(Error::Invalid(format!(
            "{name}/{prefix} has {letter:?} in it, which has a meaning of its own in a policy; \
             keep the lake under a plainer prefix"
        )));
    }
    Ok((name.to_owned(), prefix.to_owned()))
}
