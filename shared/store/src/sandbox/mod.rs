//! A private copy of some datasets, in which anything can be done and the lake is never written.
//!
//! It is mostly a list of keys. Objects that never change are read from the lake when they are
//! needed, so only open work and what is written in the sandbox take room, in a temporary folder.

mod overlay;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc};

use object_store::ObjectMeta;
use weir_dataset::DatasetName;

use self::overlay::Overlay;
use crate::{
    Error, Lake, Path, Result, Store, each,
    keys::{self, InTable, Keys},
};

/// How often the datasets are listed in the hope of a moment at which they stand still.
const ATTEMPTS: usize = 20;

/// Some datasets as they stood at one moment, whatever the lake does afterwards.
///
/// It has no other dataset, nothing in landing, and nobody's leases or pins.
#[derive(Debug)]
pub struct Sandbox {
    real: Lake,
    overlay: Overlay,
}

impl Sandbox {
    /// The datasets `names` of `lake`, as they are now.
    pub async fn of(lake: &Lake, names: &BTreeSet<DatasetName>) -> Result<Self> {
        let (store, overlay) = (lake.store(), Overlay::new(lake)?);
        let datasets: Vec<Keys> = names.iter().map(Keys::of).collect();
        let mut listed = list(store, &datasets).await?;
        // A listing takes time, and could hold a commit without its entry. Two that agree cannot.
        for _ in 0..ATTEMPTS {
            let fleeting = datasets.iter().flat_map(|keys| fleeting(keys, &listed));
            each(fleeting.collect::<Vec<_>>(), |object| overlay.preserve(object)).await?;
            let earlier = std::mem::replace(&mut listed, list(store, &datasets).await?);
            if records(&earlier).eq(records(&listed)) {
                overlay.show_only(listed);
                return Ok(Self { real: lake.clone(), overlay });
            }
        }
        let names: Vec<String> = names.iter().map(ToString::to_string).collect();
        Err(Error::Invalid(format!(
            "{} changed each of the {ATTEMPTS} times it was listed; try again when it is quieter",
            names.join(" or ")
        )))
    }

    /// The sandbox, as a lake.
    pub fn lake(&self) -> Lake {
        let store = Store::new(Arc::new(self.overlay.clone()), self.real.store().url().clone());
        Lake { store, ..self.real.clone() }
    }

    /// Another sandbox, which begins as this one is now and then goes its own way.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self { real: self.real.clone(), overlay: self.overlay.fork() }
    }

    /// Takes in the objects that only `fork` has, so that one query can read the data
    /// files of both.
    pub fn absorb(&self, fork: &Self) {
        self.overlay.absorb(&fork.overlay);
    }
}

/// All that `datasets` have, but for bronze, landing, leases and pins.
async fn list(store: &Store, datasets: &[Keys]) -> Result<Vec<ObjectMeta>> {
    let zones = keys::zones().into_iter();
    let (mut parents, mut of_the_lake) = store.children(&keys::control()).await?;
    of_the_lake.retain(|object| object.location == keys::secret());
    parents.extend(zones.filter(|zone| !keys::is_kept(zone) && *zone != keys::control()));
    let mut folders = Vec::new();
    for keys in datasets {
        let own = parents.iter().map(|parent| keys.within(parent));
        folders.extend(own.filter(|folder| ![keys.leases(), keys.pins()].contains(folder)));
    }
    Ok([each(&folders, |folder| store.list(folder)).await?.concat(), of_the_lake].concat())
}

/// Data files come and go all through a long run, and mean nothing until a record names them.
fn records(listed: &[ObjectMeta]) -> impl Iterator<Item = &ObjectMeta> {
    listed.iter().filter(|object| matches!(object.location.extension(), None | Some("json")))
}

/// The objects that the lake's own workers may overwrite or delete at any moment.
fn fleeting<'l>(keys: &Keys, listed: &'l [ObjectMeta]) -> Vec<&'l ObjectMeta> {
    let pointers = [keys.latest(), keys.gold_latest(), keys.checkpoint()];
    let is_checkpoint_hint = |key: &Path| {
        let table = key.parent().and_then(|log| log.parent()).map(keys::TableKeys::at);
        table.is_some_and(|table| table.parse(key) == Some(InTable::LastCheckpoint))
    };
    let is_fleeting = |key: &Path| {
        pointers.contains(key) || is_checkpoint_hint(key) || keys.parse_staged(key).is_some()
    };
    listed.iter().filter(|object| is_fleeting(&object.location)).collect()
}
