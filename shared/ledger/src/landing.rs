//! What lies in a dataset's landing.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, Utc};
use weir_dataset::{Definition, WriteMode};
use weir_journal::{
    Fold,
    layout::{self, MARKER, Tables},
};
use weir_store::{ArrivalId, ObjectMeta, Path, PutId, Result, each, keys};

use crate::Dataset;

/// The endings that tools give a file while they are still writing it.
const TEMPORARY_ENDINGS: [&str; 12] = [
    ".tmp",
    ".temp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".download",
    ".swp",
    ".uploading",
    "._copying_",
    "_$folder$",
    "~",
];

/// What a listing of landing shows.
#[derive(Debug, Default)]
pub struct Landing {
    /// Every file, taken or not, oldest first.
    pub files: Vec<Landed>,
    /// Every `_SUCCESS`, oldest first.
    pub markers: Vec<Landed>,
    /// The folders that hold a table's log.
    pub tables: Tables,
    /// Why others there cannot be taken, if any has a name that cannot be a key.
    pub unlistable: Option<String>,
}

impl Landing {
    /// The same without what `definition` has no use for, and why any files are left out.
    pub fn under(mut self, definition: &Definition, folder: &Path) -> (Self, Option<String>) {
        if definition.source.manifest || definition.source.wait_for_marker == Some(false) {
            self.markers.clear();
        }
        // A manifest names the very files that are meant.
        if definition.source.manifest {
            return (self, None);
        }
        self.files.retain(|file| !self.tables.hold(&file.name));
        let complaint = self.tables.complaint(folder.as_ref());
        (self, complaint)
    }

    /// What to tell a person of `names` that cannot be keys, if there are any.
    pub fn complaint(names: &[String]) -> Option<String> {
        let (first, others) = names.split_first()?;
        let others =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        Some(format!(
            "{first:?}{others} cannot be loaded, as a name must be UTF-8 and have no `//`, no `.` or \
             `..` folder and no control character; rename or remove it"
        ))
    }
}

/// A file in landing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landed {
    /// Names this arrival: its key, ETag and size.
    pub id: ArrivalId,
    /// Its name below the dataset's folder.
    pub name: String,
    /// What the store says of it.
    pub object: ObjectMeta,
}

impl Landed {
    /// Whether `name` is hidden, temporary or in such a folder, and so never taken.
    pub fn is_ignored(name: &str) -> bool {
        let ignored = |part: &str| {
            let lowercase = part.trim_end_matches('/').to_ascii_lowercase();
            part.starts_with('.')
                || part.starts_with('_') && !(part.contains('=') && part.ends_with('/'))
                || part.starts_with("~$")
                || TEMPORARY_ENDINGS.iter().any(|end| lowercase.ends_with(end))
        };
        keys::is_unfinished(name) || name.split_inclusive('/').any(ignored)
    }

    /// Whether `name` is that of a marker, in a folder that is not ignored.
    pub fn is_marker(name: &str) -> bool {
        let (folder, last) = layout::split(name);
        last == MARKER && !Self::is_ignored(folder)
    }

    /// The folder that `weir put` made for it, if it did.
    pub fn put(&self) -> Option<PutId> {
        keys::split_put(&self.name).0
    }

    /// Its name as its producer knows it.
    pub fn source(&self) -> &str {
        keys::split_put(&self.name).1
    }

    /// Sorts files into the order in which they landed.
    pub fn rank(&self) -> (DateTime<Utc>, &str) {
        (self.object.last_modified, &self.name)
    }

    /// Whether `definition` takes it only once a marker has closed it.
    pub fn waits_for_marker(&self, definition: &Definition) -> bool {
        let is_snapshot = definition.write.mode == WriteMode::Snapshot;
        let by_default = || {
            self.put().is_some_and(PutId::is_whole)
                || is_snapshot && layout::Part::named(&self.name).is_some()
        };
        !definition.source.manifest && definition.source.wait_for_marker.unwrap_or_else(by_default)
    }

    /// Markers are empty, so only the time tells that one was written again.
    fn marker(folder: &Path, object: &ObjectMeta) -> Option<Self> {
        let name = keys::below(folder, &object.location).filter(|name| Self::is_marker(name))?;
        let id = ArrivalId::of(name, &format!("{:?} {}", object.e_tag, object.last_modified));
        Some(Self { id, name: name.to_owned(), object: object.clone() })
    }

    fn of(folder: &Path, object: ObjectMeta) -> Option<Self> {
        let name = keys::below(folder, &object.location)
            .filter(|name| !Self::is_ignored(name))?
            .to_owned();
        // A listing and a HEAD may quote the same ETag differently.
        let etag = object.e_tag.as_deref().unwrap_or_default().trim_matches('"');
        Some(Self { id: ArrivalId::of(&name, &format!("{etag} {}", object.size)), name, object })
    }
}

fn in_landing_order(mut landed: Vec<Landed>) -> Vec<Landed> {
    landed.sort_by(|a, b| a.rank().cmp(&b.rank()));
    landed
}

impl Dataset {
    /// Everything in landing, taken or not, oldest first.
    pub async fn landed(&self) -> Result<Vec<Landed>> {
        Ok(self.landing().await?.files)
    }

    /// Lists its landing.
    pub async fn landing(&self) -> Result<Landing> {
        let folder = self.keys.landing();
        let (mut listed, mut unusable) = (Vec::new(), Vec::new());
        let is_hidden = |part: &str| !matches!(part, "." | "..") && Landed::is_ignored(part);
        for object in self.store().list_with_stand_ins(&folder).await? {
            match keys::stands_in_for(&object.location) {
                None => listed.push(object),
                Some(name) if object.size == 0 || name.split('/').skip(3).any(is_hidden) => {}
                Some(name) => unusable.push(name),
            }
        }
        unusable.sort();
        let markers = listed.iter().filter_map(|object| Landed::marker(&folder, object)).collect();
        let tables =
            Tables::among(listed.iter().filter_map(|it| keys::below(&folder, &it.location)));
        // Some tools mark a folder with an empty object, which lists under the folder's own name.
        let folders: HashSet<Path> = listed
            .iter()
            .flat_map(|object| std::iter::successors(object.location.parent(), Path::parent))
            .collect();
        let files = listed
            .into_iter()
            .filter(|object| object.size > 0 || !folders.contains(&object.location));
        let mut landed: Vec<_> = files.filter_map(|object| Landed::of(&folder, object)).collect();
        let empty: Vec<_> = landed.iter().filter(|file| file.object.size == 0).cloned().collect();
        if !empty.is_empty() {
            for file in self.unrecorded(&*self.journal.recent().await?, &empty).await? {
                // The marker of a folder that is still empty: nothing answers to the name
                // it lists under.
                if self.store().head(&file.object.location).await?.is_none() {
                    landed.retain(|other| other.id != file.id);
                }
            }
        }
        Ok(Landing {
            files: in_landing_order(landed),
            markers: in_landing_order(markers),
            tables,
            unlistable: Landing::complaint(&unusable),
        })
    }

    /// What is in landing at these keys, oldest first.
    pub async fn landed_at(&self, keys: &BTreeSet<Path>) -> Result<Vec<Landed>> {
        let folder = self.keys.landing();
        let found = each(keys, |key| self.store().head(key)).await?;
        Ok(in_landing_order(
            found.into_iter().flatten().filter_map(|object| Landed::of(&folder, object)).collect(),
        ))
    }

    /// Those of `landed` that are not the last arrival under their name in `fold`.
    pub async fn unrecorded(&self, fold: &Fold, landed: &[Landed]) -> Result<Vec<Landed>> {
        let objects: Vec<_> = landed.iter().map(|file| (file.name.as_str(), file.id)).collect();
        let seen = self.journal.last_seen(fold, &objects).await?;
        Ok(landed
            .iter()
            .zip(seen)
            .filter(|(_, (_, is_same))| !is_same)
            .map(|(file, _)| file.clone())
            .collect())
    }
}
