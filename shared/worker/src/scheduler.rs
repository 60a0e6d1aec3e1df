//! Which task runs next, and what follows from how it ended. There is no I/O in here.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use crate::Progress;
use crate::inbox::{Reply, Ticket};

/// How often a task may end in a fault before it counts as stuck.
const MAX_FAULTS: u32 = 3;
/// How many of the spare tasks that a sweep finds again are queued, however many messages wait.
const MAX_OVERDUE: usize = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// How long sweeps leave a stuck task alone.
const STUCK_PAUSE: Duration = Duration::from_secs(60);
const MIN_DELAY: Duration = Duration::from_millis(10);
const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The end of a delay, within limits that neither spin the loop nor overflow the clock.
pub(crate) fn after(delay: Duration) -> Instant {
    Instant::now() + delay.clamp(MIN_DELAY, MAX_DELAY)
}

/// Why a run failed.
pub(crate) enum Failure {
    /// The store or the broker is away, which says nothing about the task.
    Outage(String),
    /// Any other error, or a panic.
    Fault(String),
}

/// What the end of a run means for the rest of the worker.
#[derive(Default)]
pub(crate) struct Consequence {
    /// The messages that are done with, and what to tell the bus.
    pub(crate) reply: Option<(Vec<Ticket>, Reply)>,
    /// Whether the bucket may have changed, so that earlier sweeps are out of date.
    pub(crate) changed: bool,
    /// If the run met an outage, how long that has lasted.
    pub(crate) outage: Duration,
}

#[derive(Default)]
enum State {
    #[default]
    Queued,
    /// Only a sweep has asked, and other replicas' sweeps may have found it too.
    Spare,
    /// `serving` asked before the run began; a request since then needs a run `again`.
    Running { serving: Vec<Ticket>, again: bool },
    /// The step said when to look again. A request brings that forward.
    Deferred(Instant),
    /// The step failed. A request waits with it.
    BackingOff,
}

#[derive(Default)]
struct Entry {
    state: State,
    /// The messages that wait for the next run.
    tickets: Vec<Ticket>,
    faults: u32,
    backoff: Duration,
    outage_began: Option<Instant>,
}

struct Stuck {
    cause: String,
    rests_until: Instant,
}

/// The tasks that a worker knows of. First come, first served.
pub(crate) struct Scheduler<T> {
    entries: BTreeMap<T, Entry>,
    queue: VecDeque<T>,
    /// The spare tasks in order, among some that no longer are; and how many are.
    spare: VecDeque<T>,
    spares: usize,
    timers: BTreeSet<(Instant, T)>,
    running: usize,
    /// The tasks that answered `Later` or failed, and have not come to an end since.
    awaited: BTreeSet<T>,
    /// The tasks that a sweep found, and that have not run since.
    swept: BTreeSet<T>,
    stuck: BTreeMap<T, Stuck>,
    /// Since when every run has met an outage. A long queue may hold no task that has run twice.
    outage_began: Option<Instant>,
}

impl<T: Clone + Ord> Scheduler<T> {
    pub(crate) fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            queue: VecDeque::new(),
            spare: VecDeque::new(),
            spares: 0,
            timers: BTreeSet::new(),
            running: 0,
            awaited: BTreeSet::new(),
            swept: BTreeSet::new(),
            stuck: BTreeMap::new(),
            outage_began: None,
        }
    }

    /// Asks for a run of `task` that begins after now. This is news, so a stuck task starts afresh.
    pub(crate) fn request(&mut self, task: T, ticket: Option<Ticket>) {
        self.stuck.remove(&task);
        self.enqueue(task).tickets.extend(ticket);
    }

    /// Asks for the tasks that a sweep found. A stuck one gets a single try if it has rested, and
    /// is forgotten if sweeps no longer find it. Tasks that `are_spare` wait until they are let in.
    pub(crate) fn request_swept(&mut self, tasks: Vec<T>, are_spare: bool) {
        let now = Instant::now();
        let rested: BTreeMap<_, _> =
            self.stuck.extract_if(.., |_, stuck| stuck.rests_until <= now).collect();
        let is_spare = |_: &T, entry: &mut Entry| matches!(entry.state, State::Spare);
        let waited: BTreeMap<_, _> = self.entries.extract_if(.., is_spare).collect();
        self.swept.retain(|task| !waited.contains_key(task));
        (self.spare, self.spares) = Default::default();
        let mut overdue = 0;
        for task in tasks {
            if !self.stuck.contains_key(&task) {
                let faults = rested.contains_key(&task).then_some(MAX_FAULTS);
                self.swept.insert(task.clone());
                let has_waited = waited.contains_key(&task);
                overdue += usize::from(has_waited);
                let is_due =
                    self.entries.contains_key(&task) || (has_waited && overdue <= MAX_OVERDUE);
                let entry =
                    if are_spare && !is_due { self.keep_spare(task) } else { self.enqueue(task) };
                entry.faults = faults.unwrap_or(entry.faults);
            }
        }
    }

    fn keep_spare(&mut self, task: T) -> &mut Entry {
        self.entries.entry(task.clone()).or_insert_with(|| {
            self.spare.push_back(task);
            self.spares += 1;
            Entry { state: State::Spare, ..Entry::default() }
        })
    }

    pub(crate) fn has_spare(&self) -> bool {
        self.spares > 0
    }

    /// Queues the first spare task.
    pub(crate) fn let_in_spare(&mut self) {
        while let Some(task) = self.spare.pop_front() {
            if self.entries.get(&task).is_some_and(|entry| matches!(entry.state, State::Spare)) {
                self.enqueue(task);
                return;
            }
        }
    }

    fn enqueue(&mut self, task: T) -> &mut Entry {
        let entry = self.entries.entry(task.clone()).or_insert_with(|| {
            self.queue.push_back(task.clone());
            Entry::default()
        });
        match &mut entry.state {
            State::Queued | State::BackingOff => {}
            State::Running { again, .. } => *again = true,
            State::Spare => {
                self.spares -= 1;
                if self.spares == 0 {
                    self.spare.clear();
                }
                self.queue.push_back(task);
                entry.state = State::Queued;
            }
            State::Deferred(until) => {
                self.timers.remove(&(*until, task.clone()));
                self.queue.push_back(task);
                entry.state = State::Queued;
            }
        }
        entry
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// Queues the tasks whose time has come.
    pub(crate) fn fire_timers(&mut self) {
        while self.next_timer().is_some_and(|at| at <= Instant::now())
            && let Some((_, task)) = self.timers.pop_first()
        {
            self.entry(&task).state = State::Queued;
            self.queue.push_back(task);
        }
    }

    /// The next task to run, if fewer than `limit` are running.
    pub(crate) fn start(&mut self, limit: usize) -> Option<T> {
        if self.running >= limit {
            return None;
        }
        let task = self.queue.pop_front()?;
        self.running += 1;
        let entry = self.entry(&task);
        entry.state = State::Running { serving: mem::take(&mut entry.tickets), again: false };
        Some(task)
    }

    /// Records how a task that was started has ended.
    pub(crate) fn finish(&mut self, task: T, outcome: &Result<Progress, Failure>) -> Consequence {
        let State::Running { serving, again } = mem::take(&mut self.entry(&task).state) else {
            unreachable!("only a running task can finish");
        };
        self.running -= 1;
        self.swept.remove(&task);
        if !matches!(outcome, Err(Failure::Outage(_))) {
            self.outage_began = None;
            self.entry(&task).outage_began = None;
        }
        match outcome {
            Ok(progress) => self.succeed(task, *progress, serving, again),
            Err(failure) => {
                self.entry(&task).tickets.splice(..0, serving);
                match failure {
                    Failure::Outage(_) => self.wait_out(task),
                    Failure::Fault(cause) => self.count_fault(task, cause),
                }
            }
        }
    }

    fn succeed(
        &mut self,
        task: T,
        progress: Progress,
        served: Vec<Ticket>,
        again: bool,
    ) -> Consequence {
        let tickets = mem::take(&mut self.entry(&task).tickets);
        self.entries.remove(&task);
        // An awaited task may end in `Nothing` because someone else did the work, or because the
        // try that failed had done it.
        let changed = if matches!(progress, Progress::Later(_)) {
            self.awaited.insert(task.clone());
            false
        } else {
            self.awaited.remove(&task) || matches!(progress, Progress::Worked | Progress::Again)
        };
        if again || progress == Progress::Again {
            self.enqueue(task).tickets = tickets;
        } else if let Progress::Later(delay) | Progress::Blocked(delay) = progress {
            let until = after(delay);
            self.timers.insert((until, task.clone()));
            self.entries.insert(task, Entry { state: State::Deferred(until), ..Entry::default() });
        }
        Consequence { reply: Some((served, Reply::Ack)), changed, ..Consequence::default() }
    }

    /// The messages go back to the bus, since another replica may have no outage.
    fn wait_out(&mut self, task: T) -> Consequence {
        let now = Instant::now();
        let began = *self.outage_began.get_or_insert(now);
        let entry = self.entry(&task);
        let outage = now - began.min(*entry.outage_began.get_or_insert(now));
        let tickets = mem::take(&mut entry.tickets);
        let delay = self.back_off(task);
        Consequence { reply: Some((tickets, Reply::HandBack(delay))), changed: false, outage }
    }

    fn count_fault(&mut self, task: T, cause: &str) -> Consequence {
        let entry = self.entry(&task);
        entry.faults += 1;
        if entry.faults < MAX_FAULTS {
            self.back_off(task);
            return Consequence::default();
        }
        let reply = Some((mem::take(&mut entry.tickets), Reply::DeadLetter(cause.to_owned())));
        self.entries.remove(&task);
        let changed = self.awaited.remove(&task);
        self.stuck.insert(task, Stuck { cause: cause.to_owned(), rests_until: after(STUCK_PAUSE) });
        Consequence { reply, changed, ..Consequence::default() }
    }

    fn back_off(&mut self, task: T) -> Duration {
        let entry = self.entry(&task);
        let delay = (entry.backoff * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        entry.backoff = delay;
        entry.state = State::BackingOff;
        self.awaited.insert(task.clone());
        self.timers.insert((after(delay), task));
        delay
    }

    fn entry(&mut self, task: &T) -> &mut Entry {
        self.entries.get_mut(task).expect("a task that is queued, running or timed has an entry")
    }

    /// How many tasks wait for a slot.
    pub(crate) fn queued(&self) -> usize {
        self.queue.len() + self.spares
    }

    pub(crate) fn running(&self) -> usize {
        self.running
    }

    pub(crate) fn stuck(&self) -> usize {
        self.stuck.len()
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.running > 0 || self.queued() > 0
    }

    pub(crate) fn has_swept(&self) -> bool {
        !self.swept.is_empty()
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub(crate) fn is_stuck(&self, task: &T) -> bool {
        self.stuck.contains_key(task)
    }

    /// The first stuck task, and its last error.
    pub(crate) fn first_stuck(&self) -> Option<(&T, &str)> {
        self.stuck.first_key_value().map(|(task, stuck)| (task, stuck.cause.as_str()))
    }
}
