//! The upgrade seals a log, by taking its next number, beside a publisher of format 1.
//!
//! A publisher of format 2 then loads each delivery that the upgrade did not find applied.

use stateright::Property;

use super::{Guard, Guard::*, Guarded, Protocol};

const DELIVERIES: [u8; 2] = [0, 1];

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Record {
    Old(u8),
    Seal,
    New(u8),
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum OldPublisher {
    Checked { number: usize, delivery: u8 },
    Committed(u8),
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
struct Upgrader {
    /// The number that it is about to take.
    number: Option<usize>,
    has_sealed: bool,
    applied: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub(super) struct Upgrade {
    log: Vec<Record>,
    /// Format 1 writes one after each commit.
    receipts: Vec<u8>,
    /// The applied set of format 2, once the upgrade has written it.
    applied: Option<Vec<u8>>,
    old: Option<OldPublisher>,
    upgrader: Upgrader,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    PublishOld,
    Upgrade,
    PublishNew,
    CrashOld,
    CrashUpgrade,
}

impl Upgrade {
    fn loaded(&self) -> Vec<u8> {
        let delivery = |record: &Record| match *record {
            Record::Old(delivery) | Record::New(delivery) => Some(delivery),
            Record::Seal => None,
        };
        self.log.iter().filter_map(delivery).collect()
    }

    fn publish_old(&mut self, guards: &[Guard]) -> Option<OldPublisher> {
        match self.old {
            None if self.log.contains(&Record::Seal) && guards.contains(&OldFormatRefusesSeal) => {}
            None => {
                let delivery = DELIVERIES.into_iter().find(|it| !self.loaded().contains(it))?;
                return Some(OldPublisher::Checked { number: self.log.len(), delivery });
            }
            Some(OldPublisher::Checked { number, .. }) if number < self.log.len() => {}
            Some(OldPublisher::Checked { delivery, .. }) => {
                self.log.push(Record::Old(delivery));
                return Some(OldPublisher::Committed(delivery));
            }
            Some(OldPublisher::Committed(delivery)) => self.receipts.push(delivery),
        }
        None
    }

    fn upgrade(&mut self, guards: &[Guard]) {
        let found =
            if guards.contains(&AppliedFromLog) { self.loaded() } else { self.receipts.clone() };
        let Upgrader { number, has_sealed, applied } = &mut self.upgrader;
        if applied.is_none() && (*has_sealed || !guards.contains(&SealBeforeReading)) {
            *applied = Some(found);
        } else if *has_sealed {
            self.applied = applied.take();
        } else if let Some(number) = number.take() {
            let has_won = number == self.log.len();
            self.log.extend(has_won.then_some(Record::Seal));
            *has_sealed = has_won || !guards.contains(&SealAgainAfterLostRace);
        } else {
            *has_sealed = self.log.contains(&Record::Seal);
            *number = (!*has_sealed).then_some(self.log.len());
        }
    }
}

impl Protocol for Upgrade {
    type Action = Action;
    const GUARDS: &[Guard] =
        &[SealBeforeReading, SealAgainAfterLostRace, OldFormatRefusesSeal, AppliedFromLog];
    const ACTIONS: &[Action] = {
        use Action::*;
        &[PublishOld, Upgrade, PublishNew, CrashOld, CrashUpgrade]
    };

    fn initial() -> Vec<Self> {
        vec![Self::default()]
    }

    fn step(&mut self, action: Action, guards: &[Guard]) {
        match (action, &mut self.applied) {
            (Action::PublishOld, _) => self.old = self.publish_old(guards),
            (Action::Upgrade, None) => self.upgrade(guards),
            (Action::PublishNew, Some(applied)) => {
                let open = DELIVERIES.into_iter().find(|it| !applied.contains(it));
                applied.extend(open);
                self.log.extend(open.map(Record::New));
            }
            (Action::CrashOld, _) => self.old = None,
            (Action::CrashUpgrade, _) => self.upgrader = Upgrader::default(),
            _ => {}
        }
    }

    fn properties() -> Vec<Property<Guarded<Self>>> {
        vec![
            Property::always("each delivery is loaded once", |_, it: &Self| {
                DELIVERIES.starts_with(&it.loaded())
            }),
            Property::sometimes("an old publisher outlasts the upgrade", |_, it: &Self| {
                it.log == [Record::Old(0), Record::Seal, Record::New(1)] && it.old.is_some()
            }),
        ]
    }
}
