//! `_SUCCESS` markers: which files each one closes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::TryStreamExt;
use weir_dataset::{Definition, SameName, WriteMode};
use weir_lake::{DeliveryId, Path, PutId, Result, each, keys};
use weir_ledger::{Arrival, Dataset, Landed, Landing, layout};

use crate::{
    arrival::{Bundle, Contents, Part},
    copy::pieces,
    sighting::{self, Sighting},
};

/// The deliveries that the `new` files and the new `markers` make, in their order.
pub(crate) async fn bundles(
    dataset: &Dataset,
    definition: &Definition,
    landing: &Landing,
    new: &[Landed],
    markers: &[Landed],
) -> Result<Vec<Bundle>> {
    let is_new: HashSet<DeliveryId> = new.iter().map(|file| file.id).collect();
    let (mut bundles, mut taken) = (Vec::new(), HashSet::new());
    let mut below = below(definition, landing, markers);
    for marker in markers {
        let files = below.remove(&marker.id).unwrap_or_default();
        let closing = Closing { dataset, definition, marker, files: &files, is_new: &is_new };
        let mut contents = closing.contents().await?;
        let sources: HashSet<&str> = contents.parts.iter().map(|part| &*part.name).collect();
        let is_sent_again = |file: &&Landed| {
            closing.replaces()
                && file.put().is_some_and(|put| !put.is_whole() && Some(put) < marker.put())
                && file.waits_for_marker(definition)
                && sources.contains(file.source())
                && !landing.markers.iter().any(|other| other.put() == file.put())
        };
        let earlier: Vec<_> = new.iter().filter(is_sent_again).map(|file| file.id).collect();
        contents.superseded.extend(earlier);
        taken.extend(files.iter().filter(|file| closes(marker, file)).map(|file| file.id));
        bundles.push(Bundle { id: marker.id, head: marker.clone(), contents: Some(contents) });
    }
    let is_lone = |file: &&Landed| !taken.contains(&file.id) && !file.waits_for_marker(definition);
    bundles.extend(new.iter().filter(is_lone).cloned().map(Bundle::lone));
    bundles.sort_by(|a, b| a.head.rank().cmp(&b.head.rank()));
    Ok(bundles)
}

/// The files below each of the `new` markers, and below no marker that is nearer to them.
fn below<'l>(
    definition: &Definition,
    landing: &'l Landing,
    new: &[Landed],
) -> HashMap<DeliveryId, Vec<&'l Landed>> {
    let mut below = HashMap::<_, Vec<_>>::new();
    if new.is_empty() {
        return below;
    }
    // What `weir put` lands as a whole is one folder, whatever the paths in it.
    let whole = |file: &Landed| file.put().filter(|put| put.is_whole());
    let mut markers = HashMap::<(Option<PutId>, &str), Vec<&Landed>>::new();
    for marker in &landing.markers {
        let folder = if whole(marker).is_some() { "" } else { layout::split(marker.source()).0 };
        markers.entry((whole(marker), folder)).or_default().push(marker);
    }
    let new: HashSet<DeliveryId> = new.iter().map(|marker| marker.id).collect();
    // A file that is taken alone one day must be so every day, to take the place of its namesake.
    let replaces = definition.write.same_name == SameName::Replace;
    for file in landing.files.iter().filter(|file| !replaces || file.waits_for_marker(definition)) {
        let may_close = |marker: &&&Landed| marker.put().is_some() || file.put().is_none();
        let nearest = layout::folders(file.source())
            .filter_map(|folder| markers.get(&(whole(file), folder)))
            .find(|markers| markers.iter().any(|marker| may_close(&marker)));
        let mut fresh =
            nearest.into_iter().flatten().filter(may_close).filter(|it| new.contains(&it.id));
        let first = fresh.clone().find(|marker| closes(marker, file));
        if let Some(marker) = first.or_else(|| fresh.next_back()) {
            below.entry(marker.id).or_default().push(file);
        }
    }
    below
}

fn closes(marker: &Landed, file: &Landed) -> bool {
    file.object.last_modified <= marker.object.last_modified
        || file.put().is_some_and(PutId::is_whole)
}

/// A new marker, and the files below it.
struct Closing<'a> {
    dataset: &'a Dataset,
    definition: &'a Definition,
    marker: &'a Landed,
    files: &'a [&'a Landed],
    is_new: &'a HashSet<DeliveryId>,
}

impl Closing<'_> {
    /// Whether a delivery takes the place of the one before, so that it needs each of its parts.
    fn replaces(&self) -> bool {
        let write = &self.definition.write;
        write.mode == WriteMode::Snapshot || write.same_name == SameName::Replace
    }

    async fn contents(&self) -> Result<Contents> {
        let last = sighting::last(self.dataset, &self.marker.name).await?;
        let fresh = each(self.files, |file| self.if_fresh(file, last.as_ref())).await?;
        let fresh = self.without_copies(fresh.into_iter().flatten().collect(), last).await?;
        let (mut parts, mut superseded) = (BTreeMap::new(), Vec::new());
        for file in fresh.into_iter().filter(|file| closes(self.marker, file)) {
            // Where deliveries add up, a second file of one name waits for the next marker.
            if !self.replaces() && parts.contains_key(file.source()) {
                continue;
            }
            superseded.extend(parts.insert(file.source().to_owned(), file).map(|older| older.id));
        }
        let part = |(name, landed)| Part { name, landed, promised_rows: None };
        Ok(Contents {
            parts: parts.into_iter().map(part).collect(),
            superseded,
            ..Contents::default()
        })
    }

    /// The file as an arrival that no other delivery has, if it is one.
    async fn if_fresh(&self, file: &Landed, last: Option<&Sighting>) -> Result<Option<Landed>> {
        let (written, closed) = (file.object.last_modified, last.and_then(|last| last.at));
        if self.is_new.contains(&file.id) {
            return Ok(Some(file.clone()));
        } else if closed.is_some_and(|closed| written <= closed) {
            return Ok(None);
        }
        if self.dataset.arrival(file.id).await? == Some(Arrival::Part { of: self.marker.id }) {
            return Ok(Some(file.clone()));
        }
        // On S3, a part that is written again with the same bytes has the ETag that it had.
        let is_rewritten =
            closed.is_some() && self.replaces() && file.waits_for_marker(self.definition);
        let id = DeliveryId::of(&file.name, &format!("{} {written}", file.id));
        let is_free = is_rewritten
            && self
                .dataset
                .arrival(id)
                .await?
                .is_none_or(|it| it == Arrival::Part { of: self.marker.id });
        Ok(is_free.then(|| Landed { id, ..file.clone() }))
    }

    /// Records the files that only have a new ETag, as in a lake that was copied, and gives the rest.
    ///
    /// A copy is made in any order, so this goes for files that are newer than the marker too.
    async fn without_copies(
        &self,
        fresh: Vec<Landed>,
        last: Option<Sighting>,
    ) -> Result<Vec<Landed>> {
        let originals = each(&fresh, |file| self.original(file)).await?;
        if self.replaces() {
            let Some(last) = last.filter(|_| originals.iter().all(Option::is_some)) else {
                return Ok(fresh);
            };
            let sources: HashSet<&str> = self.files.iter().map(|file| file.source()).collect();
            let before = self.dataset.delivery(last.id).await?;
            if !before.files.iter().all(|file| sources.contains(&*file.source)) {
                return Ok(fresh);
            }
            // First, or a file that is recorded below would pass for one that was written again.
            let at = fresh.iter().map(|file| file.object.last_modified).max().max(last.at);
            sighting::note(self.dataset, &self.marker.name, Sighting { at, ..last }).await?;
        }
        let copies = fresh.iter().zip(&originals).filter_map(|(file, of)| Some((file.id, (*of)?)));
        let copies: Vec<_> = copies.collect();
        each(copies, |(id, of)| self.dataset.record_arrival(id, Arrival::Copy { of })).await?;
        Ok(fresh
            .into_iter()
            .zip(originals)
            .filter_map(|(file, of)| of.is_none().then_some(file))
            .collect())
    }

    /// The last arrival under the file's name, if it had the same bytes.
    async fn original(&self, file: &Landed) -> Result<Option<DeliveryId>> {
        let last = sighting::last(self.dataset, &file.name).await?;
        let Some(last) = last.filter(|last| last.id != file.id) else { return Ok(None) };
        let _room = self.dataset.lake.memory().for_copy(file.object.size).await;
        let mut hash = Box::<blake3::Hasher>::default();
        let mut pieces = std::pin::pin!(pieces(&self.dataset.lake, file));
        while let Some(piece) = pieces.try_next().await? {
            let Some(bytes) = piece else { return Ok(None) };
            hash.update(&bytes);
        }
        Ok((hash.finalize().to_hex().as_str() == last.hash).then(|| last.original()))
    }
}

/// Whether only a listing can tell what to do with the files at `hinted`.
pub(crate) async fn needs_listing(dataset: &Dataset, hinted: &BTreeSet<Path>) -> Result<bool> {
    let (folder, mut logs) = (dataset.keys.landing(), HashSet::new());
    for name in hinted.iter().filter_map(|key| keys::below(&folder, key)) {
        if Landed::is_marker(name) {
            return Ok(true);
        } else if keys::split_put(name).0.is_none() {
            logs.extend(layout::Tables::logs_above(name));
        }
    }
    let logs = logs.iter().map(|log| keys::join(&folder, log)).collect::<Result<Vec<_>>>()?;
    Ok(each(&logs, |log| dataset.store().has_more_than(log, 0)).await?.contains(&true))
}
