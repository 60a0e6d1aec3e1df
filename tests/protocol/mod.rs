//! Small models of the protocol, checked in every order in which their actors can take steps.
//!
//! A step is one request to the store, so an actor can pause for any time between two. A crash
//! forgets what the actor had read. The models share no code with Weir: change them with the rules.

mod commits;
mod deletion;
mod ingestion;
mod removal;
mod staging;
mod upgrade;

use std::{any::type_name, fmt::Debug, hash::Hash, marker::PhantomData};

use stateright::{Checker, Expectation, HasDiscoveries, Model, Property};

/// A rule that some promise rests on, grouped by the model that needs it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Guard {
    JournalBeforeLook,
    CompareWithLatestArrival,
    CopyIfMatch,
    LookAgainAfterLaterEntry,
    AppendIfAbsent,

    DeclineApplied,
    DeclineRemovedFile,
    DeclineStaleKeys,
    DecisionWaits,
    KeyedAppendsInOrder,
    CommitIfAbsent,
    KeepLogEntries,
    NewAddressForLostLog,

    ResultIfAbsent,
    HoldBeforeCommit,
    /// The approver reads the table after its result, which it may have staged late.
    HoldOnlyOpenJob,
    /// The journal that a hold is appended to has not ended the table of its job.
    HoldOnlyInLiveTable,
    ExportBeforeClearing,

    DeclineBehindFence,
    CommitFenceFirst,
    CommitOldestVersionFirst,
    /// The janitor reads the newest version before it lists the pins.
    VersionBeforePins,
    KeepPinned,
    PinBeforeCheck,

    SealBeforeReading,
    SealAgainAfterLostRace,
    OldFormatRefusesSeal,
    AppliedFromLog,

    ConfirmInJournal,
    DeleteByVersion,
    KeepIfOlderVersions,
    VerifyAside,
    PutBackIfAbsent,
    RecoverAside,
}

/// The state of a model: the store, and what each actor remembers.
trait Protocol: Clone + Debug + Hash + PartialEq + Send + Sync + 'static {
    type Action: Copy + Debug + PartialEq + Send + Sync;
    /// A guard that is missing here is off, so none can escape the test that removes it.
    const GUARDS: &[Guard];
    const ACTIONS: &[Self::Action];

    fn initial() -> Vec<Self>;
    /// Takes one step. One that is not possible now changes nothing.
    fn step(&mut self, action: Self::Action, guards: &[Guard]);
    fn properties() -> Vec<Property<Guarded<Self>>>;
}

/// A protocol with the guards that are on.
struct Guarded<P>(Vec<Guard>, PhantomData<P>);

impl<P: Protocol> Model for Guarded<P> {
    type State = P;
    type Action = P::Action;

    fn init_states(&self) -> Vec<P> {
        P::initial()
    }

    fn actions(&self, _: &P, actions: &mut Vec<P::Action>) {
        actions.extend(P::ACTIONS);
    }

    fn next_state(&self, state: &P, action: P::Action) -> Option<P> {
        let mut next = state.clone();
        next.step(action, &self.0);
        (next != *state).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        P::properties()
    }
}

/// Explores `P` up to the first broken promise, and gives the steps that lead there.
fn counterexample<P: Protocol>(without: Option<Guard>) -> Option<String> {
    let guards = P::GUARDS.iter().copied().filter(|guard| Some(*guard) != without).collect();
    let checker = Guarded::<P>(guards, PhantomData).checker();
    let checker = checker.finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    let mut promises =
        P::properties().into_iter().filter(|it| it.expectation == Expectation::Always);
    let Some((name, path)) = promises.find_map(|it| Some((it.name, checker.discovery(it.name)?)))
    else {
        println!("{}: {} states", type_name::<P>(), checker.unique_state_count());
        // Each `sometimes` must have come about, or the promises hold for want of a race.
        checker.assert_properties();
        return None;
    };
    let steps = path.into_vec().into_iter().map(|(state, action)| match action {
        Some(action) => format!("  {state:?}\n{action:?}\n"),
        None => format!("  {state:?}\n"),
    });
    Some(format!("it is not so that {name}:\n{}", steps.collect::<String>()))
}

/// A model's guards, and its search for a counterexample.
type Search = (&'static [Guard], fn(Option<Guard>) -> Option<String>);

const fn search<P: Protocol>() -> Search {
    (P::GUARDS, counterexample::<P>)
}

const MODELS: [Search; 6] = [
    search::<ingestion::Ingestion>(),
    search::<commits::Commits>(),
    search::<staging::Staging>(),
    search::<deletion::Deletion>(),
    search::<upgrade::Upgrade>(),
    search::<removal::Removal>(),
];

#[test]
fn every_promise_holds_with_all_guards() {
    for (_, counterexample) in MODELS {
        if let Some(trace) = counterexample(None) {
            panic!("{trace}");
        }
    }
}

#[test]
fn removing_any_one_guard_breaks_a_promise() {
    for (guards, counterexample) in MODELS {
        for &guard in guards {
            let trace = counterexample(Some(guard));
            println!(
                "without {guard:?}, {}",
                trace.unwrap_or_else(|| panic!("no promise needs {guard:?}"))
            );
        }
    }
}
