//! Two workers merge, compact and publish a journal of a load, its retraction and another load.
//!
//! Each load is one row, named by its entry, and both have the same key. Equal runs have equal
//! files, so the workers also stand for two publishers of one run.

use stateright::Property;

use super::{Guard, Guard::*, Guarded, Protocol};

const ENTRIES: [u8; 3] = [0, RETRACTION, 2];
/// The decision, which retracts entry 0.
const RETRACTION: u8 = 1;

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Mode {
    Append,
    KeyedAppend,
    Upsert,
}

impl Mode {
    /// What `rows` become by `entries`, taken in that order.
    fn apply(self, mut rows: Vec<u8>, entries: &[u8]) -> Vec<u8> {
        for &entry in entries {
            match self {
                _ if entry == RETRACTION => rows.retain(|row| *row != 0),
                Self::KeyedAppend if !rows.is_empty() => {}
                Self::Upsert => rows = vec![rows.into_iter().fold(entry, u8::max)],
                _ => rows.push(entry),
            }
        }
        rows.sort();
        rows
    }
}

/// The version that a run read, and the entries that it applies: none, if it is a compaction.
type RunId = (usize, &'static [u8]);

#[derive(Clone, Debug, Default, Hash, PartialEq)]
struct Run {
    id: RunId,
    compares_keys: bool,
    removes: Vec<RunId>,
    /// The rows of the one file that it adds.
    adds: Vec<u8>,
}

#[derive(Default)]
struct Table {
    applied: Vec<u8>,
    files: Vec<(RunId, Vec<u8>)>,
    rows_version: usize,
}

impl Table {
    fn of(log: &[Run]) -> Self {
        let mut table = Self::default();
        for (version, run) in (1..).zip(log) {
            table.applied.extend(run.id.1);
            table.files.retain(|(file, _)| !run.removes.contains(file));
            table.files.extend((!run.adds.is_empty()).then(|| (run.id, run.adds.clone())));
            if !run.id.1.is_empty() && (!run.adds.is_empty() || !run.removes.is_empty()) {
                table.rows_version = version;
            }
        }
        table.applied.sort();
        table
    }

    fn rows(&self) -> Vec<u8> {
        let mut rows: Vec<_> = self.files.iter().flat_map(|(_, rows)| rows).copied().collect();
        rows.sort();
        rows
    }

    fn declines(&self, run: &Run, guards: &[Guard]) -> bool {
        let ((read, entries), is_live) = (run.id, |id| self.files.iter().any(|it| it.0 == id));
        guards.contains(&DeclineApplied) && entries.iter().any(|it| self.applied.contains(it))
            || guards.contains(&DeclineRemovedFile) && !run.removes.iter().copied().all(is_live)
            || guards.contains(&DeclineStaleKeys) && run.compares_keys && self.rows_version > read
    }
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
enum Worker {
    #[default]
    Idle,
    Proposed(Run),
    Checked {
        after: usize,
        run: Run,
    },
}

#[derive(Clone, Debug, Hash, PartialEq)]
pub(super) struct Commits {
    mode: Mode,
    /// The runs of the versions from 1 on.
    log: Vec<Run>,
    /// How many of those are only in a checkpoint, so that their numbers are free.
    freed: usize,
    workers: [Worker; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    /// Any jobs may be the ones that are approved.
    Merge(usize, &'static [u8]),
    Compact(usize),
    Publish(usize),
    Crash(usize),
    TrimLog,
    LoseLog,
}

impl Commits {
    fn merge(&self, entries: &'static [u8], guards: &[Guard]) -> Option<Run> {
        let (table, id) = (Table::of(&self.log), (self.log.len(), entries));
        let open: Vec<_> = ENTRIES.into_iter().filter(|it| !table.applied.contains(it)).collect();
        let waits = match entries {
            [RETRACTION] => guards.contains(&DecisionWaits),
            _ => self.mode == Mode::KeyedAppend && guards.contains(&KeyedAppendsInOrder),
        };
        if !entries.iter().all(|it| open.contains(it)) || waits && !open.starts_with(entries) {
            return None;
        } else if self.mode == Mode::Append && entries != [RETRACTION] {
            return Some(Run { id, adds: entries.to_vec(), ..Run::default() });
        }
        let (rows, run) = (table.rows(), Run { id, compares_keys: true, ..Run::default() });
        let adds = self.mode.apply(rows.clone(), entries);
        let removes = table.files.iter().map(|it| it.0).collect();
        Some(if adds == rows { run } else { Run { removes, adds, ..run } })
    }

    /// One compaction in a log is enough to meet every other kind of run.
    fn compact(&self) -> Option<Run> {
        let table = Table::of(&self.log);
        let (id, removes) =
            ((self.log.len(), &[][..]), table.files.iter().map(|it| it.0).collect());
        (!table.files.is_empty() && self.log.iter().all(|run| !run.id.1.is_empty())).then(|| Run {
            id,
            compares_keys: false,
            removes,
            adds: table.rows(),
        })
    }

    fn publish(&mut self, worker: Worker, guards: &[Guard]) -> Worker {
        match worker {
            Worker::Proposed(run) if !Table::of(&self.log).declines(&run, guards) => {
                return Worker::Checked { after: self.log.len(), run };
            }
            Worker::Checked { after, run } if after == self.log.len() => self.log.push(run),
            Worker::Checked { after, run } if after < self.log.len() => {
                if after >= self.freed && guards.contains(&CommitIfAbsent) {
                    return Worker::Proposed(run);
                }
                self.log[after] = run;
            }
            _ => {}
        }
        Worker::Idle
    }
}

impl Protocol for Commits {
    type Action = Action;
    const GUARDS: &[Guard] = &[
        DeclineApplied,
        DeclineRemovedFile,
        DeclineStaleKeys,
        DecisionWaits,
        KeyedAppendsInOrder,
        CommitIfAbsent,
        KeepLogEntries,
        NewAddressForLostLog,
    ];
    const ACTIONS: &[Action] = {
        use Action::*;
        &[
            Merge(0, &[0]),
            Merge(0, &[RETRACTION]),
            Merge(0, &[2]),
            Merge(0, &[0, 2]),
            Merge(1, &[0]),
            Merge(1, &[RETRACTION]),
            Merge(1, &[2]),
            Merge(1, &[0, 2]),
            Compact(0),
            Compact(1),
            Publish(0),
            Publish(1),
            Crash(0),
            Crash(1),
            TrimLog,
            LoseLog,
        ]
    };

    fn initial() -> Vec<Self> {
        let empty = |mode| Self { mode, log: Vec::new(), freed: 0, workers: Default::default() };
        [Mode::Append, Mode::KeyedAppend, Mode::Upsert].map(empty).into()
    }

    fn step(&mut self, action: Action, guards: &[Guard]) {
        match action {
            Action::Merge(i, entries) if self.workers[i] == Worker::Idle => {
                self.workers[i] =
                    self.merge(entries, guards).map_or(Worker::Idle, Worker::Proposed);
            }
            Action::Compact(i) if self.workers[i] == Worker::Idle => {
                self.workers[i] = self.compact().map_or(Worker::Idle, Worker::Proposed);
            }
            Action::Publish(i) => self.workers[i] = self.publish(self.workers[i].clone(), guards),
            Action::Crash(i) => self.workers[i] = Worker::Idle,
            Action::TrimLog if !guards.contains(&KeepLogEntries) => {
                self.freed = self.log.len().saturating_sub(1);
            }
            Action::LoseLog => {
                (self.log, self.freed) = (Vec::new(), 0);
                // What is under way then goes to the old address, which nobody reads.
                if guards.contains(&NewAddressForLostLog) {
                    self.workers = Default::default();
                }
            }
            _ => {}
        }
    }

    fn properties() -> Vec<Property<Guarded<Self>>> {
        vec![
            Property::always("no entry is applied twice", |_, it: &Self| {
                Table::of(&it.log).applied.is_sorted_by(|a, b| a < b)
            }),
            Property::always("the table equals its entries in journal order", |_, it: &Self| {
                let table = Table::of(&it.log);
                table.rows() == it.mode.apply(Vec::new(), &table.applied)
            }),
            Property::sometimes("every entry and a compaction are committed", |_, it: &Self| {
                it.log.len() == ENTRIES.len() + 1
            }),
            Property::sometimes("a load overtakes another", |_, it: &Self| {
                it.log.iter().map(|run| run.id).eq([(0, &[2][..]), (0, &[0])])
            }),
        ]
    }
}
