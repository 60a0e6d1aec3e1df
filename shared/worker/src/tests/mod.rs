//! The loop under a paused clock, driven by a service that follows a script.

mod failures;
mod health;
mod idle;
mod scheduling;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use weir_bus::{Bus, BusError, DeadLetter, Delivery, Event, Topic};
use weir_proto::Landed;
use weir_store::Error;

use crate::{Malformed, Progress, Service, Settings, Supervisor, SupervisorError};

const HOUR: Duration = secs(3600);

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// How a step or a sweep ends.
#[derive(Clone, Copy)]
enum Ending {
    Is(Progress),
    Outage,
    Fault,
    Panic,
}

const WORKED: Ending = Ending::Is(Progress::Worked);
const NOTHING: Ending = Ending::Is(Progress::Nothing);

impl Ending {
    fn result(self) -> weir_store::Result<Progress> {
        match self {
            Self::Is(progress) => Ok(progress),
            Self::Outage => Err(Error::unavailable("cannot reach the store", "refused")),
            Self::Fault => Err(Error::Invalid("the record is damaged".to_owned())),
            Self::Panic => panic!("a bug"),
        }
    }
}

/// The name under which sweeps are scripted and recorded.
const SWEEP: &str = "sweep";

#[derive(Default)]
struct Script {
    /// What every sweep finds.
    swept: Vec<&'static str>,
    /// How each task's runs end; the last ending repeats. The default is `Nothing`.
    endings: BTreeMap<&'static str, VecDeque<Ending>>,
    /// How long each task's runs take. The default is no time.
    durations: BTreeMap<&'static str, Duration>,
    hints: Option<BoxStream<'static, String>>,
    runs: Vec<(String, Duration)>,
}

/// A service whose tasks are the keys of `Landed` events.
#[derive(Clone)]
struct Scripted {
    script: Arc<Mutex<Script>>,
    born: Instant,
    concurrency: usize,
}

impl Scripted {
    fn new(concurrency: usize) -> Self {
        Self { script: Arc::default(), born: Instant::now(), concurrency }
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    fn sweeping(self, tasks: &[&'static str]) -> Self {
        self.script().swept = tasks.to_vec();
        self
    }

    fn ending(self, task: &'static str, endings: &[Ending]) -> Self {
        self.script().endings.insert(task, endings.iter().copied().collect());
        self
    }

    fn taking(self, task: &'static str, duration: Duration) -> Self {
        self.script().durations.insert(task, duration);
        self
    }

    async fn run(&self, task: &str) -> weir_store::Result<Progress> {
        let (ending, duration) = {
            let mut script = self.script();
            script.runs.push((task.to_owned(), self.born.elapsed()));
            let ending = script.endings.get_mut(task).and_then(|endings| match endings.len() {
                1 => endings.front().copied(),
                _ => endings.pop_front(),
            });
            (ending.unwrap_or(NOTHING), script.durations.get(task).copied())
        };
        if let Some(duration) = duration {
            sleep(duration).await;
        }
        ending.result()
    }

    /// When each run of `task` began, in milliseconds.
    fn starts(&self, task: &str) -> Vec<u128> {
        let script = self.script();
        script.runs.iter().filter(|(name, _)| name == task).map(|(_, at)| at.as_millis()).collect()
    }

    /// The steps so far, in the order in which they began.
    fn steps(&self) -> Vec<String> {
        let script = self.script();
        script.runs.iter().map(|(name, _)| name.clone()).filter(|name| name != SWEEP).collect()
    }
}

#[async_trait]
impl Service for Scripted {
    type Task = String;
    const NAME: &'static str = "tester";
    const TOPICS: &'static [Topic] = &[Topic::Landed, Topic::Notification];

    fn concurrency(&self) -> usize {
        self.concurrency
    }

    fn tasks(&self, event: &Event) -> Result<Vec<String>, Malformed> {
        match event {
            Event::Landed(landed) => Ok(landed.keys.clone()),
            Event::Notification(body) if body.is_empty() => panic!("a bug"),
            _ => Err(Malformed::new("not JSON")),
        }
    }

    async fn sweep(&self) -> weir_store::Result<Vec<String>> {
        self.run(SWEEP).await?;
        Ok(self.script().swept.iter().map(ToString::to_string).collect())
    }

    async fn step(&self, task: &String) -> weir_store::Result<Progress> {
        self.run(task).await
    }

    fn hints(&self) -> BoxStream<'static, String> {
        self.script().hints.take().unwrap_or_else(|| stream::empty().boxed())
    }
}

/// A bus whose broker never answers.
struct Unreachable;

fn unavailable<T>() -> Result<T, BusError> {
    Err(BusError::Unavailable { broker: "broker:4222".to_owned(), reason: "refused".to_owned() })
}

#[async_trait]
impl Bus for Unreachable {
    async fn publish(&self, _: Event) -> Result<(), BusError> {
        unavailable()
    }

    fn subscribe(&self, _: &'static str, _: Topic) -> BoxStream<'static, Delivery> {
        stream::pending().boxed()
    }

    async fn dead_letters(&self) -> Result<Vec<DeadLetter>, BusError> {
        unavailable()
    }

    async fn put_back(&self, _: u64) -> Result<bool, BusError> {
        unavailable()
    }

    async fn discard(&self, _: u64) -> Result<bool, BusError> {
        unavailable()
    }
}

/// A supervisor that runs in the background.
struct Running {
    bus: Arc<dyn Bus>,
    shutdown: CancellationToken,
    supervisor: JoinHandle<Result<(), SupervisorError>>,
}

impl Running {
    /// Sweeps only at its start.
    fn start(service: &Scripted) -> Self {
        Self::on(weir_bus::in_process(), service, Duration::MAX)
    }

    fn on(bus: Arc<dyn Bus>, service: &Scripted, sweep_interval: Duration) -> Self {
        let settings = Settings { sweep_interval, ..Settings::default() };
        let shutdown = CancellationToken::new();
        let supervisor = Supervisor::new(Arc::clone(&bus), settings).with(service.clone());
        Self { bus, supervisor: tokio::spawn(supervisor.run(shutdown.clone())), shutdown }
    }

    async fn send(&self, tasks: &[&str]) {
        self.bus.publish(landed(tasks)).await.unwrap();
    }

    async fn dead_letter_errors(&self) -> Vec<String> {
        self.bus.dead_letters().await.unwrap().into_iter().map(|letter| letter.error).collect()
    }

    /// Shuts down, and returns the tasks of the messages that are still on the bus.
    async fn stop(self) -> Vec<String> {
        self.shutdown.cancel();
        self.supervisor.await.unwrap().unwrap();
        left_on(&*self.bus).await
    }
}

fn landed(tasks: &[&str]) -> Event {
    Landed { dataset: "a.b".to_owned(), keys: tasks.iter().map(ToString::to_string).collect() }
        .into()
}

async fn left_on(bus: &dyn Bus) -> Vec<String> {
    let mut inbox = bus.subscribe(Scripted::NAME, Topic::Landed);
    let mut left = Vec::new();
    while let Ok(Some(Delivery { event, receipt, .. })) = timeout(HOUR, inbox.next()).await {
        let Event::Landed(landed) = event else { panic!("not Landed: {event:?}") };
        left.push(landed.keys.join("+"));
        receipt.ack().await.unwrap();
    }
    left.sort();
    left
}

const NONE: [&str; 0] = [];
