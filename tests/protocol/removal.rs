//! A landed file that is in the journal is removed, while the producer overwrites it.

use stateright::Property;

use super::{
    Guard::{self, *},
    Guarded, Protocol,
    ingestion::{self, Arrival, BYTES, Ingestion},
};

/// How many removals are begun, at most.
const REMOVALS: usize = 2;

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Store {
    /// Deleting the current version brings back the one before, as in S3.
    Versioned,
    Folder,
}

/// Each step has the write that is to go, which a version id or an inode and a time identify.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Remover {
    /// With the length of the journal instead.
    ReadJournal(usize),
    Looked {
        end: usize,
        write: usize,
    },
    Confirmed(usize),
    MovedAside(usize),
    PuttingBack,
}

#[derive(Clone, Debug, Hash, PartialEq)]
pub(super) struct Removal {
    store: Store,
    landing: Ingestion,
    aside: Option<usize>,
    remover: Option<Remover>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Landing(ingestion::Action),
    Remove,
    CrashRemover,
}

impl Removal {
    fn remove(&mut self, guards: &[Guard]) -> Option<Remover> {
        let Ingestion { versions, journal, .. } = &mut self.landing;
        match self.remover {
            None if self.aside.is_some() && guards.contains(&RecoverAside) => {
                Some(Remover::PuttingBack)
            }
            None => Some(Remover::ReadJournal(journal.len())),
            Some(Remover::ReadJournal(end)) => {
                let write = *versions.last()?;
                (BYTES[write] == journal[..end].last()?.copied)
                    .then_some(Remover::Looked { end, write })
            }
            // An equal ETag is not enough: a paused ingestor may yet append the B in between.
            Some(Remover::Looked { end, write }) if guards.contains(&ConfirmInJournal) => {
                let may_append = journal.len() == end
                    && journal.iter().filter(|it| it.confirms).count() < REMOVALS;
                journal.extend(may_append.then_some(Arrival {
                    write,
                    copied: BYTES[write],
                    confirms: true,
                }));
                may_append.then_some(Remover::Confirmed(write))
            }
            Some(Remover::Looked { write, .. }) => Some(Remover::Confirmed(write)),
            Some(Remover::Confirmed(write)) if self.store == Store::Folder => {
                self.aside = Some(versions.pop()?);
                Some(Remover::MovedAside(write))
            }
            Some(Remover::Confirmed(write)) => {
                let target = match *versions.first()? {
                    older if older < write && guards.contains(&KeepIfOlderVersions) => return None,
                    _ if guards.contains(&DeleteByVersion) => write,
                    _ => *versions.last()?,
                };
                versions.retain(|version| *version != target);
                None
            }
            Some(Remover::MovedAside(write)) => {
                self.aside.take_if(|aside| *aside == write || !guards.contains(&VerifyAside));
                self.aside.map(|_| Remover::PuttingBack)
            }
            Some(Remover::PuttingBack) => {
                // If the name is taken, the producer has overwritten this file anyway.
                let aside = self.aside.take()?;
                if versions.is_empty() || !guards.contains(&PutBackIfAbsent) {
                    *versions = vec![aside];
                }
                None
            }
        }
    }
}

impl Protocol for Removal {
    type Action = Action;
    const GUARDS: &[Guard] = &[
        ConfirmInJournal,
        DeleteByVersion,
        KeepIfOlderVersions,
        VerifyAside,
        PutBackIfAbsent,
        RecoverAside,
    ];
    const ACTIONS: &[Action] = {
        use Action::{CrashRemover, Landing, Remove};
        use ingestion::Action::*;
        &[
            Landing(Write),
            Landing(Ingest(0)),
            Landing(Ingest(1)),
            Landing(Crash(0)),
            Remove,
            CrashRemover,
        ]
    };

    fn initial() -> Vec<Self> {
        let empty =
            |store| Self { store, landing: Ingestion::default(), aside: None, remover: None };
        [Store::Versioned, Store::Folder].map(empty).into()
    }

    fn step(&mut self, action: Action, guards: &[Guard]) {
        match action {
            Action::Landing(action) => {
                self.landing.step(action, Ingestion::GUARDS);
                if self.store == Store::Folder && self.landing.versions.len() > 1 {
                    self.landing.versions.remove(0);
                }
            }
            Action::Remove => self.remover = self.remove(guards),
            Action::CrashRemover => self.remover = None,
        }
    }

    fn properties() -> Vec<Property<Guarded<Self>>> {
        vec![
            Property::always("no older write comes back", |_, it: &Self| it.landing.is_in_order()),
            Property::<Guarded<Self>>::always("the last write is never lost", |model, it| {
                let mut restarted = Self { remover: None, ..it.clone() };
                restarted.step(Action::Remove, &model.0);
                restarted.step(Action::Remove, &model.0);
                restarted.landing.catches_up(Ingestion::GUARDS)
            }),
            Property::sometimes("every version is removed", |_, it: &Self| {
                it.store == Store::Versioned
                    && it.landing.journal.len() == 2 * REMOVALS
                    && it.landing.versions.is_empty()
            }),
            Property::sometimes("a new file is moved aside", |_, it: &Self| {
                let Some(Remover::MovedAside(write)) = it.remover else { return false };
                it.aside != Some(write)
            }),
        ]
    }
}
