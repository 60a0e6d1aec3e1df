//! A producer overwrites one key with A, B and A again, beside two ingestors.

use stateright::Property;

use super::{Guard, Guard::*, Guarded, Protocol};

/// The bytes of each write, and so its ETag: that is a hash, which cannot tell the two As apart.
pub(super) const BYTES: [char; 3] = ['A', 'B', 'A'];

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(super) struct Arrival {
    /// The write that the look saw. An ingestor compares only its ETag.
    pub(super) write: usize,
    pub(super) copied: char,
    /// Whether it only says again what the last arrival is, as a removal does.
    pub(super) confirms: bool,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
enum Ingestor {
    #[default]
    Idle,
    ReadEnd(usize),
    LookedFirst(usize),
    Looked {
        end: usize,
        write: usize,
    },
    Copied {
        end: usize,
        arrival: Arrival,
    },
    Appending {
        end: usize,
        next: usize,
        arrival: Arrival,
    },
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub(super) struct Ingestion {
    pub(super) writes: usize,
    /// The writes that the store has under the key. A request sees the last.
    pub(super) versions: Vec<usize>,
    pub(super) journal: Vec<Arrival>,
    ingestors: [Ingestor; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Write,
    Ingest(usize),
    Crash(usize),
}

impl Ingestion {
    fn ingest(&mut self, ingestor: Ingestor, guards: &[Guard]) -> Option<Ingestor> {
        let (object, newest) = (self.versions.last().copied(), self.journal.len());
        let compare = |end: usize, write: usize| {
            let from = if guards.contains(&CompareWithLatestArrival) { end.max(1) - 1 } else { 0 };
            let is_known = self.journal[from..end].iter().any(|it| BYTES[it.write] == BYTES[write]);
            (!is_known).then_some(Ingestor::Looked { end, write })
        };
        match ingestor {
            Ingestor::Idle if guards.contains(&JournalBeforeLook) => {
                Some(Ingestor::ReadEnd(newest))
            }
            Ingestor::Idle => object.map(Ingestor::LookedFirst),
            Ingestor::ReadEnd(end) => compare(end, object?),
            Ingestor::LookedFirst(write) => compare(newest, write),
            Ingestor::Looked { end, write } => {
                let arrival = Arrival { write, copied: BYTES[object?], confirms: false };
                (arrival.copied == BYTES[write] || !guards.contains(&CopyIfMatch))
                    .then_some(Ingestor::Copied { end, arrival })
            }
            Ingestor::Copied { end, arrival } => (newest == end
                || !guards.contains(&LookAgainAfterLaterEntry))
            .then_some(Ingestor::Appending { end, next: newest, arrival }),
            Ingestor::Appending { end, next, arrival } => {
                match self.journal.get_mut(next) {
                    None => self.journal.push(arrival),
                    Some(entry) if !guards.contains(&AppendIfAbsent) => *entry = arrival,
                    Some(_) => return Some(Ingestor::Copied { end, arrival }),
                }
                None
            }
        }
    }

    pub(super) fn is_in_order(&self) -> bool {
        self.journal
            .iter()
            .filter(|it| !it.confirms)
            .is_sorted_by(|a, b| a.write < b.write && BYTES[a.write] != BYTES[b.write])
    }

    /// Whether one more look, left alone, ends the journal with what the producer wrote last.
    ///
    /// The look is needed: an ingestor may append B after another has passed over the second A.
    pub(super) fn catches_up(mut self, guards: &[Guard]) -> bool {
        let mut ingestor = Some(Ingestor::Idle);
        while let Some(now) = ingestor {
            ingestor = self.ingest(now, guards);
        }
        self.journal.last().map(|it| it.copied) == BYTES[..self.writes].last().copied()
    }
}

impl Protocol for Ingestion {
    type Action = Action;
    const GUARDS: &[Guard] = &[
        JournalBeforeLook,
        CompareWithLatestArrival,
        CopyIfMatch,
        LookAgainAfterLaterEntry,
        AppendIfAbsent,
    ];
    const ACTIONS: &[Action] =
        &[Action::Write, Action::Ingest(0), Action::Ingest(1), Action::Crash(0), Action::Crash(1)];

    fn initial() -> Vec<Self> {
        vec![Self::default()]
    }

    fn step(&mut self, action: Action, guards: &[Guard]) {
        match action {
            Action::Write if self.writes == BYTES.len() => {}
            Action::Write => {
                self.versions.push(self.writes);
                self.writes += 1;
            }
            Action::Ingest(i) => {
                self.ingestors[i] = self.ingest(self.ingestors[i], guards).unwrap_or_default();
            }
            Action::Crash(i) => self.ingestors[i] = Ingestor::Idle,
        }
    }

    fn properties() -> Vec<Property<Guarded<Self>>> {
        vec![
            Property::always("arrivals are recorded once, in order", |_, it| Self::is_in_order(it)),
            Property::always("bronze has the bytes that were looked at", |_, it: &Self| {
                it.journal.iter().all(|arrival| arrival.copied == BYTES[arrival.write])
            }),
            Property::<Guarded<Self>>::always("the last write arrives", |model, it| {
                it.clone().catches_up(&model.0)
            }),
            Property::sometimes("all three writes arrive", |_, it: &Self| it.journal.len() == 3),
        ]
    }
}
