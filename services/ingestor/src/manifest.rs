//! Producers' manifests: which parts each names, and whether they are all there and whole.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use serde::Deserialize;
use weir_ledger::{Dataset, Landed};
use weir_reader::Refusal;
use weir_store::{ArrivalId, Result, keys};

use crate::{
    bundle::{Bundle, Contents, Part},
    look::{Digests, Look},
};

const ENDING: &str = ".manifest.json";
const MANIFEST_BYTES: u64 = 8 << 20;

#[derive(Debug, Deserialize)]
struct Manifest {
    as_of: Option<String>,
    files: Vec<Promise>,
}

#[derive(Debug, Deserialize)]
struct Promise {
    name: String,
    size: u64,
    sha256: Option<String>,
    md5: Option<String>,
    rows: Option<u64>,
}

/// The deliveries that the `new` arrivals complete, given all that has `landed`.
pub(crate) async fn bundles(
    look: &Look<'_>,
    landed: &[Landed],
    new: &[&Landed],
) -> Result<Vec<Bundle>> {
    let new: HashSet<ArrivalId> = new.iter().map(|file| file.id).collect();
    let (manifests, parts): (Vec<&Landed>, Vec<&Landed>) =
        landed.iter().partition(|file| file.name.ends_with(ENDING));
    let any_new_part = parts.iter().any(|part| new.contains(&part.id));
    let Look { dataset, digests, .. } = *look;
    let mut search = Search { dataset, parts: HashMap::new(), new: &new, digests };
    for part in parts {
        search.parts.entry(keys::split_put(&part.name).1).or_default().push(part);
    }
    let (fresh, old): (Vec<&Landed>, Vec<&Landed>) =
        manifests.into_iter().partition(|manifest| new.contains(&manifest.id));
    let mut bundles = Vec::new();
    for manifest in fresh {
        let contents = search.contents(manifest).await?;
        bundles.extend(
            contents
                .map(|contents| Bundle { head: manifest.clone(), contents: Some(contents.into()) }),
        );
    }
    // A refused manifest gets another go only when a part that no other names makes it whole. The
    // newest goes first, or a delivery that was sent three times would load twice.
    for manifest in old.into_iter().rev().filter(|_| any_new_part) {
        if !was_refused(look, manifest).await? {
            continue;
        }
        let Some(contents) = search.contents(manifest).await? else { continue };
        let taken: HashSet<_> =
            bundles.iter().flat_map(Bundle::files).map(|file| file.id).collect();
        let repairs =
            |part: &Part| new.contains(&part.landed.id) && !taken.contains(&part.landed.id);
        if contents.refusal.is_none() && contents.parts.iter().any(repairs) {
            bundles.push(Bundle { head: manifest.clone(), contents: Some(contents.into()) });
        }
    }
    Ok(bundles)
}

async fn was_refused(look: &Look<'_>, manifest: &Landed) -> Result<bool> {
    let journal = &look.dataset.journal;
    let last = journal.last_arrival(look.fold, &manifest.name).await?;
    let Some(id) = last.and_then(|last| last.delivery) else { return Ok(false) };
    Ok(journal.delivery(id).await?.refusal.is_some())
}

struct Search<'a> {
    dataset: &'a Dataset,
    /// By their producer's name for them, oldest first.
    parts: HashMap<&'a str, Vec<&'a Landed>>,
    new: &'a HashSet<ArrivalId>,
    digests: &'a Digests,
}

impl Search<'_> {
    /// What a manifest comes to, or `None` while a part is still to come.
    async fn contents(&self, file: &Landed) -> Result<Option<Contents>> {
        let parsed = match file.object.size {
            0 => Err("it is empty".to_owned()),
            1..=MANIFEST_BYTES => {
                match self.dataset.store().range_of(&file.object, 0..file.object.size).await? {
                    Some(json) => parse(&json),
                    None => return Ok(None),
                }
            }
            _ => Err(format!("it is larger than {MANIFEST_BYTES} bytes")),
        };
        let (as_of, promises) = match parsed {
            Ok(parsed) => parsed,
            Err(why) => {
                let shape = r#"{"files": [{"name": …, "size": …, "sha256": …}]}"#;
                let refusal = Refusal::new(
                    "manifest",
                    format!("the manifest cannot be used ({why}); send it again as {shape}"),
                );
                return Ok(Some(Contents { refusal: Some(refusal), ..Contents::default() }));
            }
        };
        let mut contents = Contents { as_of, ..Contents::default() };
        for promise in promises {
            let Some((landed, fault)) = self.part(file, &promise).await? else { return Ok(None) };
            let refusal = |fault| {
                Refusal::new(
                    "manifest",
                    format!(
                        "{} {fault}; send that part again, or a corrected manifest",
                        promise.name
                    ),
                )
            };
            contents.refusal = contents.refusal.or(fault.map(refusal));
            contents.parts.push(Part {
                name: promise.name,
                landed: landed.clone(),
                promised_rows: promise.rows,
            });
        }
        Ok(Some(contents))
    }

    /// The file that keeps `promise`; or else a new one of its name, with what is wrong with it.
    ///
    /// A file that an earlier delivery used is never blamed, as its successor may be on the way.
    async fn part(
        &self,
        manifest: &Landed,
        promise: &Promise,
    ) -> Result<Option<(&Landed, Option<String>)>> {
        // Beside the manifest; and `weir put` gives each file a folder of its own,
        // which is ignored.
        let folder = keys::split_put(&manifest.name)
            .1
            .rsplit_once('/')
            .map(|(folder, _)| format!("{folder}/"));
        let name = folder.unwrap_or_default() + &promise.name;
        let mut candidates = self.parts.get(name.as_str()).cloned().unwrap_or_default();
        candidates.reverse();
        candidates.sort_by_key(|part| !self.new.contains(&part.id));
        let mut faulty = None;
        for part in candidates {
            let fault = if part.object.size == promise.size {
                let Some([sha256, md5]) = self.digests.promised(&self.dataset.lake, part).await?
                else {
                    return Ok(None);
                };
                let differs = |promised: &Option<String>, found: &str| {
                    promised.as_ref().is_some_and(|hex| !hex.eq_ignore_ascii_case(found))
                };
                (differs(&promise.sha256, &sha256) || differs(&promise.md5, &md5))
                    .then(|| "does not have the checksum that the manifest gives".to_owned())
            } else {
                Some(format!(
                    "has {} bytes, but the manifest says {}",
                    part.object.size, promise.size
                ))
            };
            match fault {
                None => return Ok(Some((part, None))),
                Some(fault) if self.new.contains(&part.id) => {
                    faulty = faulty.or(Some((part, Some(fault))))
                }
                Some(_) => {}
            }
        }
        Ok(faulty)
    }
}

fn parse(json: &[u8]) -> Result<(Option<DateTime<Utc>>, Vec<Promise>), String> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let manifest: Manifest = serde_json::from_slice(json).map_err(|error| error.to_string())?;
    if manifest.files.is_empty() {
        return Err("it names no file".into());
    }
    let mut names = BTreeSet::new();
    for Promise { name, sha256, md5, .. } in &manifest.files {
        if !keys::parse(name).is_ok_and(|key| key.as_ref() == name)
            || name.is_empty()
            || Landed::is_ignored(name)
            || name.ends_with(ENDING)
        {
            return Err(format!("{name:?} is not the name of a data file in or below its folder"));
        } else if !names.insert(name) {
            return Err(format!("it names {name} twice"));
        } else if sha256.is_none() && md5.is_none() {
            return Err(format!("{name} has neither sha256 nor md5"));
        }
    }
    let as_of = manifest.as_of.map(|text| {
        let day = || text.parse::<NaiveDate>().map(|day| day.and_time(NaiveTime::MIN).and_utc());
        text.parse()
            .or_else(|_| day())
            .map_err(|_| format!("as_of {text:?} is not like 2026-03-31 or 2026-03-31T18:00:00Z"))
    });
    Ok((as_of.transpose()?, manifest.files))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn as_of_is_a_day_or_an_instant() {
        for (as_of, instant) in [
            ("2026-03-31", "2026-03-31T00:00:00Z"),
            ("2026-03-31T18:00:00+02:00", "2026-03-31T16:00:00Z"),
        ] {
            let json = format!(
                r#"{{"as_of": "{as_of}", "files": [{{"name": "a.csv", "size": 1, "md5": "00"}}]}}"#
            );
            assert_eq!(parse(json.as_bytes()).unwrap().0, Some(instant.parse().unwrap()));
        }
    }

    #[test]
    fn a_manifest_that_cannot_be_checked_says_why() {
        for (files, why) in [
            ("", "names no file"),
            (r#"{"name": "../other/a.csv", "size": 1, "md5": "00"}"#, "in or below its folder"),
            (r#"{"name": "/a.csv", "size": 1, "md5": "00"}"#, "in or below its folder"),
            (r#"{"name": "a.csv", "size": 1}"#, "neither sha256 nor md5"),
            (r#"{"name": "a.csv", "md5": "00"}"#, "missing field `size`"),
            (
                r#"{"name": "a", "size": 1, "md5": "00"}, {"name": "a", "size": 1, "md5": "00"}"#,
                "twice",
            ),
        ] {
            let error = parse(format!(r#"{{"files": [{files}]}}"#).as_bytes()).unwrap_err();
            assert!(error.contains(why), "{error}");
        }
    }
}
