//! A janitor deletes beside a publisher and a reader. Each run replaces the table's one file.
//!
//! There is no clock: the janitor may expire all but the newest version, and any run, at any time.

use stateright::Property;

use super::{
    Guard::{self, *},
    Guarded, Protocol,
};

const MOST_RUNS: u8 = 2;
/// The newest version that the model goes on to.
const LAST_VERSION: usize = 3;

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
struct File {
    run: u8,
    /// The version that its run read, which is in its key.
    read: usize,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
struct Version {
    file: File,
    fence: usize,
    oldest_retained: usize,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Publisher {
    Writing(File),
    Proposed(File),
    Found(File),
    Checked { after: usize, file: File },
}

#[derive(Clone, Debug, Hash, PartialEq)]
enum Janitor {
    ReadVersion(usize),
    ListedPinsFirst(Option<usize>),
    Listing { version: usize, pin: Option<usize> },
    Deleting(Vec<File>),
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Reader {
    Pinned(usize),
    CheckedFirst(usize),
    Reading(usize),
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub(super) struct Deletion {
    log: Vec<Version>,
    files: Vec<File>,
    runs: u8,
    publisher: Option<Publisher>,
    janitor: Option<Janitor>,
    reader: Option<Reader>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Publish,
    /// Commits a higher fence, and perhaps a higher oldest retained version.
    Expire {
        versions: bool,
    },
    Sweep,
    Open(usize),
    Read,
    CrashPublisher,
    CrashJanitor,
}

impl Deletion {
    fn publish(&mut self, guards: &[Guard]) -> Option<Publisher> {
        let (newest, latest) = (self.log.len() - 1, *self.log.last()?);
        match self.publisher {
            None if self.runs == MOST_RUNS || newest == LAST_VERSION => None,
            None => {
                self.runs += 1;
                Some(Publisher::Writing(File { run: self.runs, read: newest }))
            }
            Some(Publisher::Writing(file)) => {
                self.files.push(file);
                Some(Publisher::Proposed(file))
            }
            Some(Publisher::Proposed(file)) => {
                self.files.contains(&file).then_some(Publisher::Found(file))
            }
            Some(Publisher::Found(file)) => {
                let is_fenced = file.read < latest.fence && guards.contains(&DeclineBehindFence);
                (!is_fenced && newest < LAST_VERSION)
                    .then_some(Publisher::Checked { after: newest, file })
            }
            // After a lost race, it does not ask again whether the file is there.
            Some(Publisher::Checked { after, file }) if after < newest => {
                Some(Publisher::Found(file))
            }
            Some(Publisher::Checked { file, .. }) => {
                self.log.push(Version { file, ..latest });
                None
            }
        }
    }

    fn sweep(&mut self, guards: &[Guard]) -> Option<Janitor> {
        let newest = self.log.len() - 1;
        let pin = match self.reader {
            Some(Reader::Pinned(version) | Reader::Reading(version)) => Some(version),
            _ => None,
        };
        Some(match self.janitor.take() {
            None if guards.contains(&VersionBeforePins) => Janitor::ReadVersion(newest),
            None => Janitor::ListedPinsFirst(pin),
            Some(Janitor::ReadVersion(version)) => Janitor::Listing { version, pin },
            Some(Janitor::ListedPinsFirst(pin)) => Janitor::Listing { version: newest, pin },
            Some(Janitor::Listing { version, pin }) => {
                let Version { fence, oldest_retained, .. } = self.log[version];
                let fence = if guards.contains(&CommitFenceFirst) { fence } else { version + 1 };
                let oldest = if guards.contains(&CommitOldestVersionFirst) {
                    oldest_retained
                } else {
                    version
                };
                let kept = (oldest..=version).chain(pin.filter(|_| guards.contains(&KeepPinned)));
                let is_kept = |file| kept.clone().any(|version| self.log[version].file == file);
                let files = self.files.iter().copied();
                Janitor::Deleting(
                    files.filter(|file| file.read < fence && !is_kept(*file)).collect(),
                )
            }
            Some(Janitor::Deleting(mut garbage)) => {
                let file = garbage.pop()?;
                self.files.retain(|other| *other != file);
                Janitor::Deleting(garbage)
            }
        })
    }

    fn retained(&self) -> std::ops::Range<usize> {
        self.log[self.log.len() - 1].oldest_retained..self.log.len()
    }

    fn is_whole(&self, version: usize) -> bool {
        self.files.contains(&self.log[version].file)
    }
}

impl Protocol for Deletion {
    type Action = Action;
    const GUARDS: &[Guard] = &[
        DeclineBehindFence,
        CommitFenceFirst,
        CommitOldestVersionFirst,
        VersionBeforePins,
        KeepPinned,
        PinBeforeCheck,
    ];
    const ACTIONS: &[Action] = {
        use Action::*;
        &[
            Publish,
            Expire { versions: false },
            Expire { versions: true },
            Sweep,
            Open(0),
            Open(1),
            Read,
            CrashPublisher,
            CrashJanitor,
        ]
    };

    fn initial() -> Vec<Self> {
        vec![Self {
            log: vec![Version::default()],
            files: vec![File::default()],
            ..Self::default()
        }]
    }

    fn step(&mut self, action: Action, guards: &[Guard]) {
        let (newest, retained) = (self.log.len() - 1, self.retained());
        match action {
            Action::Publish => self.publisher = self.publish(guards),
            Action::Expire { versions } if newest < LAST_VERSION => {
                let oldest_retained = if versions { newest } else { retained.start };
                self.log.push(Version { fence: newest + 1, oldest_retained, ..self.log[newest] });
            }
            Action::Sweep => self.janitor = self.sweep(guards),
            Action::Open(version) if self.reader.is_none() && version <= newest => {
                self.reader = match guards.contains(&PinBeforeCheck) {
                    true => Some(Reader::Pinned(version)),
                    false => retained.contains(&version).then_some(Reader::CheckedFirst(version)),
                };
            }
            Action::Read => {
                self.reader = match self.reader {
                    Some(Reader::Pinned(it)) if retained.contains(&it) => Some(Reader::Reading(it)),
                    Some(Reader::CheckedFirst(it)) => Some(Reader::Reading(it)),
                    _ => None,
                };
            }
            Action::CrashPublisher => self.publisher = None,
            Action::CrashJanitor => self.janitor = None,
            _ => {}
        }
    }

    fn properties() -> Vec<Property<Guarded<Self>>> {
        vec![
            Property::always("every retained version is whole", |_, it: &Self| {
                it.retained().all(|version| it.is_whole(version))
            }),
            Property::always("a reader's version is whole", |_, it: &Self| {
                let Some(Reader::Reading(version)) = it.reader else { return true };
                it.is_whole(version)
            }),
            Property::sometimes("a replaced file is deleted", |_, it: &Self| !it.is_whole(0)),
            Property::sometimes("a paused publisher loses its file", |_, it: &Self| {
                let Some(Publisher::Checked { file, .. }) = it.publisher else { return false };
                !it.files.contains(&file)
            }),
            Property::sometimes("a reader outlasts its version", |_, it: &Self| {
                it.reader == Some(Reader::Reading(0)) && it.retained().start > 0
            }),
        ]
    }
}
