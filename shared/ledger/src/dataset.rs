//! The way in to a dataset's records, and what a process remembers of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::broadcast::Sender;
use weir_dataset::{DatasetName, Definition};
use weir_lake::{
    DeliveryId, Lake, PassId, Result, Store, TableNo,
    keys::{self, Keys},
};

use crate::{
    Amendment, Arrival, Copying, Decision, DeltaTable, GoldDecision, Journal, Quarantine, Revision,
    turns::Turns,
};

/// How many copies may have begun that no validator has heard of yet.
const COPIES: usize = 16;

/// A process remembers at most this many arrivals of a dataset, and this many receipts.
pub(crate) const REMEMBERED: usize = 50_000;

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The datasets of a lake. Clones share what they have read.
#[derive(Clone, Debug)]
pub struct Datasets {
    lake: Lake,
    opened: Arc<Mutex<BTreeMap<DatasetName, Arc<Dataset>>>>,
    pub(crate) copies: Sender<Arc<Copying>>,
}

impl Datasets {
    /// The datasets of `lake`.
    pub fn new(lake: Lake) -> Self {
        Self { lake, opened: Arc::default(), copies: Sender::new(COPIES) }
    }

    /// The lake they are in.
    pub fn lake(&self) -> &Lake {
        &self.lake
    }

    /// The names of those that are registered.
    pub async fn names(&self) -> Result<Vec<DatasetName>> {
        let folder = keys::catalogs();
        let revisions = self.lake.store().list(&folder).await?;
        let names = revisions
            .iter()
            .filter_map(|object| Some(keys::dataset_below(&folder, &object.location)?.0));
        Ok(names.collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// The dataset `name`, registered or not.
    pub fn get(&self, name: &DatasetName) -> Arc<Dataset> {
        let open = || Arc::new(Dataset::new(self.lake.clone(), name.clone(), self.copies.clone()));
        locked(&self.opened).entry(name.clone()).or_insert_with(open).clone()
    }
}

/// One dataset's records.
///
/// Only what can never change is remembered between calls, so no worker acts on a stale copy.
#[derive(Debug)]
pub struct Dataset {
    /// Its name.
    pub name: DatasetName,
    /// The lake it is in.
    pub lake: Lake,
    /// Its keys.
    pub keys: Keys,
    /// Every revision of its catalog entry.
    pub revisions: Journal<Revision>,
    /// Every decision on its rows.
    pub decisions: Journal<Decision>,
    /// Every decision on its runs, if it is a gold dataset.
    pub gold_decisions: Journal<GoldDecision>,
    /// Its two tables of rows set aside.
    pub quarantine: Quarantine,
    pub(crate) definitions: Mutex<BTreeMap<u32, Arc<Definition>>>,
    pub(crate) amendments: Mutex<BTreeMap<u64, Arc<[Amendment]>>>,
    pub(crate) arrivals: Mutex<BTreeMap<DeliveryId, Arrival>>,
    pub(crate) recorded: Mutex<HashSet<DeliveryId>>,
    pub(crate) closings: Mutex<HashMap<PassId, u64>>,
    pub(crate) tables: Mutex<BTreeMap<TableNo, Arc<DeltaTable>>>,
    pub(crate) turns: Turns,
    pub(crate) copies: Sender<Arc<Copying>>,
}

impl Dataset {
    fn new(lake: Lake, name: DatasetName, copies: Sender<Arc<Copying>>) -> Self {
        let (keys, store) = (Keys::of(&name), lake.store());
        Self {
            revisions: Journal::new(store.clone(), keys.catalog()),
            decisions: Journal::new(store.clone(), keys.decisions()),
            gold_decisions: Journal::new(store.clone(), keys.gold_decisions()),
            quarantine: Quarantine::new(store, &keys),
            definitions: Mutex::default(),
            amendments: Mutex::default(),
            arrivals: Mutex::default(),
            recorded: Mutex::default(),
            closings: Mutex::default(),
            tables: Mutex::default(),
            turns: Turns::default(),
            copies,
            name,
            keys,
            lake,
        }
    }

    /// The lake's store.
    pub fn store(&self) -> &Store {
        self.lake.store()
    }
}
