//! What a service gives the loop.

use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use weir_bus::{Event, Topic};
use weir_dataset::DatasetName;

/// One idempotent step, and the ways to learn that it needs taking.
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// Names a piece of work. Equal tasks are coalesced, and never run at once in one worker.
    type Task: Clone + Ord + Display + Send + Sync + 'static;

    /// The name in logs and on the bus, where replicas of one name share their messages.
    const NAME: &'static str;

    /// The topics that wake the service.
    const TOPICS: &'static [Topic];

    /// Whether many messages ask for one task, so that it pays to take them while every slot is
    /// busy. If not, a worker takes a message only when it can start on it.
    const COALESCES: bool = true;

    /// How many steps may run at once, unless [`Settings`](crate::Settings) say otherwise.
    fn concurrency(&self) -> usize {
        4
    }

    /// The dataset that a task is for, if it is for one.
    fn dataset(_: &Self::Task) -> Option<&DatasetName> {
        None
    }

    /// The tasks that an event asks for. Its message is acked when they have all succeeded.
    fn tasks(&self, event: &Event) -> Result<Vec<Self::Task>, Malformed>;

    /// What the bucket says may need doing, in the order to do it.
    async fn sweep(&self) -> weir_store::Result<Vec<Self::Task>>;

    /// Looks at the bucket and does what is missing. It may be stopped at any `await`.
    ///
    /// A transient error is retried for ever. After a few tries that end in any other error or a
    /// panic, the task's messages are dead-lettered and only sweeps try it again, slowly.
    async fn step(&self, task: &Self::Task) -> weir_store::Result<Progress>;

    /// Tasks from a source of the service's own, such as a folder watcher. Called once.
    fn hints(&self) -> BoxStream<'static, Self::Task> {
        stream::pending().boxed()
    }
}

/// What a step came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It changed the bucket.
    Worked,
    /// It changed the bucket, and should look again at once.
    Again,
    /// There was nothing to do.
    Nothing,
    /// There is work, but not yet. The task runs again after this long, or sooner if asked for,
    /// and holds neither a slot nor a message meanwhile.
    Later(Duration),
    /// As [`Later`](Self::Later), but
    /// [`Supervisor::run_until_idle`](crate::Supervisor::run_until_idle) does not wait for it.
    Blocked(Duration),
}

impl Progress {
    /// `Worked` if `worked`, and otherwise `Nothing`.
    pub fn of(worked: bool) -> Self {
        if worked { Self::Worked } else { Self::Nothing }
    }

    /// What a step came to whose two parts came to `self` and `other`.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            (Self::Worked, Self::Worked) => Self::Worked,
            (Self::Worked | Self::Again, _) | (_, Self::Worked | Self::Again) => Self::Again,
            (Self::Blocked(a), Self::Blocked(b)) => Self::Blocked(a.min(b)),
            (Self::Later(a) | Self::Blocked(a), Self::Later(b) | Self::Blocked(b)) => {
                Self::Later(a.min(b))
            }
        }
    }
}

/// An event that a service can make no sense of. Its message is dead-lettered at once.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    /// Says what is wrong with the event.
    pub fn new(reason: impl Display) -> Self {
        Self(reason.to_string())
    }
}
