//! The one bucket, bus and clock that simulated processes share, and the dice that harm them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use object_store::{memory::InMemory, path::Path};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::Instant;
use weir_bus::{Bus, Topic};
use weir_ledger::Datasets;
use weir_store::{Lake, Secret, Store};

use super::store::{Line, Wire};

/// How likely each fault is, for one request or message.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Odds {
    pub(super) crash: f64,
    pub(super) pause: f64,
    pub(super) lost_reply: f64,
    pub(super) error: f64,
    /// That the store turns every request down for some seconds.
    pub(super) throttle: f64,
    /// That a message is lost; and also that it is repeated, and that it is late.
    pub(super) message: f64,
}

/// What befalls a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// It fails, and changes nothing.
    Error,
    /// It takes effect, and fails.
    LostReply,
    PauseBefore(Duration),
    PauseAfter(Duration),
    CrashBefore,
    CrashAfter,
}

/// Picks the fault for a request, by its number, verb and key.
pub(super) type Script = Box<dyn FnMut(u64, &str, &Path) -> Option<Fault> + Send>;

pub(super) struct World {
    pub(super) objects: InMemory,
    pub(super) bus: Arc<dyn Bus>,
    began: Instant,
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) random: StdRng,
    pub(super) odds: Odds,
    pub(super) hashes_etags: bool,
    pub(super) shrinkage: u64,
    pub(super) clears_landing: bool,
    /// Whether an erasure has begun, which no pin outlasts.
    pub(super) has_erased: bool,
    /// The hash of each object in landing.
    pub(super) hashes: BTreeMap<Path, String>,
    pub(super) script: Option<Script>,
    /// How many requests workers have made.
    pub(super) requests: u64,
    /// A hash of all those requests and their times, to tell whether two runs were the same.
    pub(super) trace: blake3::Hasher,
    /// When each object was last written, by the bucket's own clock.
    pub(super) written: BTreeMap<Path, DateTime<Utc>>,
    pub(super) subscriptions: BTreeSet<(&'static str, Topic)>,
    /// The versions that the broker has taken a `Published` for, by their table's id.
    pub(super) announced: BTreeSet<(String, u64)>,
    /// The promises that were seen broken.
    pub(super) broken: Vec<String>,
    throttled_until: Instant,
}

impl World {
    /// A world with no faults yet. The runtime's clock must be paused.
    pub(super) fn new(seed: u64) -> Arc<Self> {
        weir_store::compute_on_this_thread();
        let began = Instant::now();
        let state = State {
            random: StdRng::seed_from_u64(seed),
            odds: Odds::default(),
            hashes_etags: false,
            shrinkage: 1,
            clears_landing: false,
            has_erased: false,
            hashes: BTreeMap::new(),
            script: None,
            requests: 0,
            trace: blake3::Hasher::new(),
            written: BTreeMap::new(),
            subscriptions: BTreeSet::new(),
            announced: BTreeSet::new(),
            broken: Vec::new(),
            throttled_until: began,
        };
        Arc::new(Self {
            objects: InMemory::new(),
            bus: weir_bus::in_process(),
            began,
            state: Mutex::new(state),
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn now(&self) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::days(20_000) + self.began.elapsed()
    }

    pub(super) fn chance(&self, odds: f64) -> bool {
        self.state().random.random_bool(odds)
    }

    /// Some time below `millis`.
    pub(super) fn up_to(&self, millis: u64) -> Duration {
        Duration::from_millis(self.state().random.random_range(0..millis))
    }

    /// The datasets as a new process sees them, whose clock is off by `skew`.
    ///
    /// Without a `line` its requests take no time and never fail.
    pub(super) fn process(self: &Arc<Self>, line: Option<Arc<Line>>, skew: TimeDelta) -> Datasets {
        self.over(Wire { world: self.clone(), line, erases: false }, skew)
    }

    /// The datasets as `weir erase` sees them, which alone may delete bronze and write over records.
    pub(super) fn eraser(self: &Arc<Self>, line: Arc<Line>) -> Datasets {
        self.over(Wire { world: self.clone(), line: Some(line), erases: true }, TimeDelta::zero())
    }

    fn over(self: &Arc<Self>, wire: Wire, skew: TimeDelta) -> Datasets {
        let store = Store::new(Arc::new(wire), "memory:///".parse().unwrap());
        let (world, seed) = (self.clone(), self.state().random.random());
        let lake = Lake::with(store, Arc::new(move || world.now() + skew), seed);
        let lake = lake.with_secret(Secret::new("the secret of a simulation").ok());
        Datasets::new(lake.with_thresholds_divided(self.state().shrinkage))
    }

    /// Counts a worker's request, and says what befalls it.
    pub(super) fn fault(&self, verb: &str, key: &Path) -> Option<Fault> {
        let state = &mut *self.state();
        state.requests += 1;
        state.trace.update(format!("{:?} {verb} {key}\n", self.began.elapsed()).as_bytes());
        if let Some(script) = &mut state.script {
            return script(state.requests, verb, key);
        }
        // Faults at a write are the telling ones, and most requests are reads.
        let weight = if matches!(verb, "put" | "delete") { 8.0 } else { 1.0 };
        let (odds, random) = (state.odds, &mut state.random);
        let (pause, before) =
            (Duration::from_millis(random.random_range(1..90_000)), random.random_bool(0.5));
        if random.random_bool(odds.throttle) {
            state.throttled_until = Instant::now() + pause / 20;
        }
        if Instant::now() < state.throttled_until {
            return Some(Fault::Error);
        }
        let faults = [
            (odds.error, Fault::Error),
            (odds.lost_reply, Fault::LostReply),
            (odds.pause, if before { Fault::PauseBefore(pause) } else { Fault::PauseAfter(pause) }),
            (odds.crash, if before { Fault::CrashBefore } else { Fault::CrashAfter }),
        ];
        faults
            .into_iter()
            .find(|(odds, _)| random.random_bool(odds * weight))
            .map(|(_, fault)| fault)
    }

    /// The keys below `prefix`.
    pub(super) fn keys(&self, prefix: &str) -> Vec<Path> {
        self.state()
            .written
            .keys()
            .filter(|key| key.as_ref().starts_with(prefix))
            .cloned()
            .collect()
    }
}
