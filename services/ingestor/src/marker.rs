//! `_SUCCESS` markers: which files each one closes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use weir_dataset::{Definition, SameName, WriteMode};
use weir_journal::{Arrival, layout};
use weir_ledger::{Dataset, Landed, Landing};
use weir_store::{ArrivalId, Path, PutId, Result, each, keys};

use crate::{
    bundle::{Bundle, Contents, Part, arrival},
    look::{Copies, Found, Look},
};

/// The deliveries that the `new` files and the new `markers` make, in their order.
pub(crate) async fn bundles(
    look: &Look<'_>,
    landing: &Landing,
    new: &[&Landed],
    markers: &[Landed],
    copies: Copies,
) -> Result<Found> {
    let (definition, mut found, mut taken) = (look.definition, Found::default(), HashSet::new());
    let is_new: HashSet<ArrivalId> = new.iter().map(|file| file.id).collect();
    let mut below = below(definition, landing, markers);
    for marker in markers {
        let files = below.remove(&marker.id).unwrap_or_default();
        let last = look.dataset.journal.last_arrival(look.fold, &marker.name).await?;
        let closing =
            Closing { look, marker, last, files: &files, is_new: &is_new, copies: &copies };
        let (mut contents, unchanged) = closing.contents().await?;
        let sources: HashSet<&str> = contents.parts.iter().map(|part| &*part.name).collect();
        let is_sent_again = |file: &&Landed| {
            closing.replaces()
                && file.put().is_some_and(|put| !put.is_whole() && Some(put) < marker.put())
                && file.waits_for_marker(definition)
                && sources.contains(file.source())
                && !landing.markers.iter().any(|other| other.put() == file.put())
        };
        let earlier: Vec<_> = new.iter().copied().filter(is_sent_again).cloned().collect();
        contents.superseded.extend(earlier);
        taken.extend(files.iter().filter(|file| closes(marker, file)).map(|file| file.id));
        taken.extend(unchanged.iter().map(|copy| copy.id));
        if contents.parts.is_empty() {
            // A copy is made in any order, and its files must not pass for ones that
            // were written again.
            let at =
                unchanged.iter().map(|copy| copy.at).fold(marker.object.last_modified, Ord::max);
            let delivery = closing.last.and_then(|last| last.delivery);
            found.passed_over.push(Arrival { at, delivery, ..arrival(marker) });
        } else {
            found.bundles.push(Bundle { head: marker.clone(), contents: Some(contents.into()) });
        }
        found.passed_over.extend(unchanged);
    }
    for file in
        new.iter().filter(|file| !taken.contains(&file.id) && !file.waits_for_marker(definition))
    {
        match copies.get(&file.id) {
            Some(copy) => found.passed_over.push(copy.clone()),
            None => found.bundles.push(Bundle::lone(Landed::clone(file))),
        }
    }
    found.bundles.sort_by(|a, b| a.head.rank().cmp(&b.head.rank()));
    Ok(found)
}

/// The files below each of the `new` markers, and below no marker that is nearer to them.
fn below<'l>(
    definition: &Definition,
    landing: &'l Landing,
    new: &[Landed],
) -> HashMap<ArrivalId, Vec<&'l Landed>> {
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
    let new: HashSet<ArrivalId> = new.iter().map(|marker| marker.id).collect();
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
    look: &'a Look<'a>,
    marker: &'a Landed,
    /// The marker that had its name before.
    last: Option<Arrival>,
    files: &'a [&'a Landed],
    is_new: &'a HashSet<ArrivalId>,
    copies: &'a Copies,
}

impl Closing<'_> {
    /// Whether a delivery takes the place of the one before, so that it needs each of its parts.
    fn replaces(&self) -> bool {
        let write = &self.look.definition.write;
        write.mode == WriteMode::Snapshot || write.same_name == SameName::Replace
    }

    /// What it closes, and the files below it that only have a new ETag.
    async fn contents(&self) -> Result<(Contents, Vec<Arrival>)> {
        let mut fresh: Vec<&Landed> =
            self.files.iter().copied().filter(|file| self.is_fresh(file)).collect();
        let mut unchanged = Vec::new();
        if !self.replaces() || self.is_as_before(&fresh).await? {
            unchanged.extend(fresh.iter().filter_map(|file| self.copies.get(&file.id).cloned()));
            fresh.retain(|file| {
                self.is_new.contains(&file.id) && !self.copies.contains_key(&file.id)
            });
        }
        let (mut parts, mut superseded) = (BTreeMap::new(), Vec::new());
        for file in fresh.into_iter().filter(|file| closes(self.marker, file)) {
            // Where deliveries add up, a second file of one name waits for the next marker.
            if self.replaces() || !parts.contains_key(file.source()) {
                superseded.extend(parts.insert(file.source().to_owned(), file.clone()));
            }
        }
        let part = |(name, landed)| Part { name, landed, promised_rows: None };
        let parts = parts.into_iter().map(part).collect();
        Ok((Contents { parts, superseded, ..Contents::default() }, unchanged))
    }

    /// Whether no earlier marker has closed this version of `file`.
    fn is_fresh(&self, file: &Landed) -> bool {
        // On S3, a part that is written again with the same bytes has the ETag that it had.
        let is_later = self.last.as_ref().is_some_and(|last| last.at < file.object.last_modified);
        self.is_new.contains(&file.id)
            || (is_later && self.replaces() && file.waits_for_marker(self.look.definition))
    }

    /// Whether the folder holds just what the last marker closed.
    async fn is_as_before(&self, fresh: &[&Landed]) -> Result<bool> {
        let is_old =
            |file: &&Landed| !self.is_new.contains(&file.id) || self.copies.contains_key(&file.id);
        let last = self.last.as_ref().and_then(|last| last.delivery);
        let Some(last) = last.filter(|_| fresh.iter().all(is_old)) else { return Ok(false) };
        let sources: HashSet<&str> = self.files.iter().map(|file| file.source()).collect();
        let before = self.look.dataset.journal.delivery(last).await?;
        Ok(before.files.iter().all(|file| sources.contains(&*file.source)))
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
