//! Two approvers may disagree on holding a delivery, as when the breaker opens between them.
//!
//! Its job is committed, exported and deleted from staging. The log may be lost once, and table 1
//! then replays the journal in the place of table 0.

use stateright::Property;

use super::{
    Guard::{self, *},
    Guarded, Protocol,
};

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(super) enum Outcome {
    Loaded,
    Held,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Entry {
    Hold,
    Rebuild,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Approver {
    Ruled(Outcome),
    RecordedHold,
    FoundOpen,
    Appending(usize),
}

/// One table's job.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
struct Job {
    staged: Option<Outcome>,
    committed: Option<Outcome>,
    is_exported: bool,
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub(super) struct Staging {
    journal: Vec<Entry>,
    jobs: [Job; 2],
    /// Each with the table that it works for.
    approvers: [Option<(usize, Approver)>; 2],
    run: Option<(usize, Outcome)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Rule(usize, Outcome),
    Approve(usize),
    Crash(usize),
    Merge,
    Publish,
    Export,
    /// What the janitor checks stays true, so a pause before its delete adds nothing.
    Clear,
    LoseLog,
}

impl Staging {
    fn table(&self) -> usize {
        usize::from(self.journal.contains(&Entry::Rebuild))
    }

    /// A hold names a `schema_v`, so it speaks for both tables.
    fn has_hold(&self) -> bool {
        self.journal.contains(&Entry::Hold)
    }

    fn approve(&mut self, i: usize, guards: &[Guard]) -> Option<(usize, Approver)> {
        let (table, approver) = self.approvers[i]?;
        let (is_live, has_hold) = (table == self.table(), self.has_hold());
        let job = &mut self.jobs[table];
        let next = match approver {
            Approver::Ruled(outcome) => {
                job.staged =
                    job.staged.filter(|_| guards.contains(&ResultIfAbsent)).or(Some(outcome));
                (job.staged == Some(Outcome::Held)).then_some(Approver::RecordedHold)
            }
            // A log that is lost cannot be read.
            Approver::RecordedHold if !is_live => None,
            Approver::RecordedHold => (job.committed.is_none()
                || !guards.contains(&HoldOnlyOpenJob))
            .then_some(Approver::FoundOpen),
            Approver::FoundOpen if !is_live && guards.contains(&HoldOnlyInLiveTable) => None,
            Approver::FoundOpen => (!has_hold).then_some(Approver::Appending(self.journal.len())),
            Approver::Appending(number) if number < self.journal.len() => Some(Approver::FoundOpen),
            Approver::Appending(_) => {
                self.journal.push(Entry::Hold);
                None
            }
        };
        Some((table, next?))
    }
}

impl Protocol for Staging {
    type Action = Action;
    const GUARDS: &[Guard] = &[
        ResultIfAbsent,
        HoldBeforeCommit,
        HoldOnlyOpenJob,
        HoldOnlyInLiveTable,
        ExportBeforeClearing,
    ];
    const ACTIONS: &[Action] = {
        use Action::*;
        use Outcome::*;
        &[
            Rule(0, Loaded),
            Rule(0, Held),
            Rule(1, Loaded),
            Rule(1, Held),
            Approve(0),
            Approve(1),
            Crash(0),
            Crash(1),
            Merge,
            Publish,
            Export,
            Clear,
            LoseLog,
        ]
    };

    fn initial() -> Vec<Self> {
        vec![Self::default()]
    }

    fn step(&mut self, action: Action, guards: &[Guard]) {
        let (table, has_hold) = (self.table(), self.has_hold());
        let job = &mut self.jobs[table];
        match action {
            Action::Rule(i, outcome) if job.committed.is_none() && self.approvers[i].is_none() => {
                let outcome = if has_hold { Outcome::Held } else { outcome };
                self.approvers[i] = Some((table, Approver::Ruled(outcome)));
            }
            Action::Approve(i) => self.approvers[i] = self.approve(i, guards),
            Action::Crash(i) => self.approvers[i] = None,
            Action::Merge => {
                let may_hold = has_hold || !guards.contains(&HoldBeforeCommit);
                self.run = job
                    .staged
                    .filter(|it| *it == Outcome::Loaded || may_hold)
                    .map(|it| (table, it));
            }
            Action::Publish => {
                let run = self.run.take().filter(|(of, _)| *of == table);
                job.committed = job.committed.or(run.map(|(_, outcome)| outcome));
            }
            Action::Export => job.is_exported |= job.committed.is_some() && job.staged.is_some(),
            Action::Clear
                if job.committed.is_some()
                    && (job.is_exported || !guards.contains(&ExportBeforeClearing)) =>
            {
                job.staged = None;
            }
            Action::LoseLog if table == 0 => {
                *job = Job { staged: job.staged, ..Job::default() };
                self.journal.push(Entry::Rebuild);
            }
            _ => {}
        }
    }

    fn properties() -> Vec<Property<Guarded<Self>>> {
        vec![
            Property::always("the table leaves out just what the journal holds", |_, it: &Self| {
                let committed = it.jobs[it.table()].committed;
                committed.is_none_or(|outcome| (outcome == Outcome::Held) == it.has_hold())
            }),
            Property::always("staging lasts until it is exported", |_, it: &Self| {
                let job = it.jobs[it.table()];
                job.committed.is_none() || job.is_exported || job.staged.is_some()
            }),
            Property::sometimes("a replay keeps a hold", |_, it: &Self| {
                it.journal == [Entry::Hold, Entry::Rebuild] && it.jobs[1].is_exported
            }),
            Property::sometimes("a hold is staged after the load is cleared", |_, it: &Self| {
                (it.jobs[0].committed, it.jobs[0].staged)
                    == (Some(Outcome::Loaded), Some(Outcome::Held))
            }),
        ]
    }
}
