//! Services as processes of their own, and the servers that they meet on.

use std::{
    fs,
    process::{Child, Command, ExitStatus, Stdio},
};

use tempfile::NamedTempFile;
use weir_testkit::{Minio, Nats, wait_until_blocking};

use super::Lake;

/// What `weir serve` can run.
pub(crate) const SERVICES: &[&str] =
    &["ingestor", "validator", "quarantine", "compactor", "aggregator", "publisher", "janitor"];

/// A `weir` in the background. It is killed when dropped, and its log is shown if the test fails.
pub(crate) struct Process {
    command: Command,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn start(lake: &Lake, args: &[&str]) -> Self {
        Self::spawn(lake.command(args))
    }

    pub(crate) fn spawn(mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        command.stdout(Stdio::null()).stderr(log.as_file().try_clone().unwrap());
        Self { child: command.spawn().unwrap(), command, log }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it and its earlier lives have logged.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub(crate) fn await_log(&self, text: &str) {
        wait_until_blocking(&format!("the log says {text:?}"), || self.log().contains(text));
    }

    /// Sends a signal, such as `TERM`, `STOP` or `CONT`.
    pub(crate) fn signal(&self, signal: &str) {
        let kill = format!("kill -s {signal} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Kills it with SIGKILL and starts it again. It must not have ended by itself.
    pub(crate) fn crash(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "a service ended by itself");
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.child = self.command.spawn().unwrap();
    }

    /// Shuts it down in good order.
    pub(crate) fn stop(mut self) -> ExitStatus {
        self.signal("TERM");
        wait_until_blocking("it has shut down", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let args: Vec<_> = self.command.get_args().collect();
            eprintln!("log of weir {args:?}:\n{}", self.log());
        }
    }
}

/// Every service, each replica in a process of its own.
pub(crate) struct Fleet {
    pub(crate) processes: Vec<Process>,
}

impl Fleet {
    /// Starts `replicas` of each service, which sweep every `sweep`, and waits until they run.
    pub(crate) fn start(lake: &Lake, replicas: usize, sweep: &str) -> Self {
        let services = SERVICES.iter().cycle().take(SERVICES.len() * replicas);
        let serve = |service: &&str| Process::start(lake, &["serve", service, "--sweep", sweep]);
        let processes: Vec<_> = services.map(serve).collect();
        processes.iter().for_each(|process| process.await_log("running"));
        Self { processes }
    }
}

/// A broker, and a bucket that tells it what lands.
pub(crate) struct Cloud {
    pub(crate) minio: Minio,
    pub(crate) nats: Nats,
}

impl Cloud {
    pub(crate) fn start() -> Self {
        let nats = Nats::start();
        Self { minio: Minio::start_notifying(&nats), nats }
    }

    /// An empty lake in the bucket, whose commands use the broker.
    pub(crate) fn lake(&self) -> Lake {
        Lake::in_bucket(&self.minio).with_env([("WEIR_NATS", self.nats.url())])
    }
}
