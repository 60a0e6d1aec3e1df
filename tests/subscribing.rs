//! What a downstream team relies on: events, alerts and the example subscribers.

#[expect(dead_code, unreachable_pub, reason = "its `main` is for the command line")]
#[path = "../examples/subscriber.rs"]
mod example;

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Child, Stdio},
    thread,
};

use serde_json::Value;
use weir_testkit::wait_until_blocking;

use crate::support::Lake;

/// Version n has n rows, until there are enough files to merge.
const TICKS: &str = "name: t.ticks\ncolumns: [{name: n, type: int64}]\n";

fn tick(lake: &Lake, n: u64) {
    lake.load("t.ticks", "tick.csv", format!("n\n{n}\n"));
}

/// Kills its process when it is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn events_are_replayed_from_any_version_and_then_followed() {
    let lake = Lake::with(TICKS);
    tick(&lake, 1);
    let version = |line: &str| serde_json::from_str::<Value>(line).unwrap()["version"].clone();
    let replay = |from| {
        Vec::from_iter(
            lake.run(&["events", "t.ticks", "--from", from, "--json"]).lines().map(version),
        )
    };
    assert_eq!(replay("0"), [0, 1]);
    assert_eq!(replay("1"), [1]);
    assert_eq!(replay("2"), [0; 0]);

    let mut follow = lake.command(&["events", "t.ticks", "--from", "1", "--follow", "--json"]);
    let mut follower = Running(follow.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    assert_eq!(version(&lines.next().unwrap().unwrap()), 1);
    tick(&lake, 2);
    assert_eq!(version(&lines.next().unwrap().unwrap()), 2);
}

/// Answers one request with each status, and gives their bodies.
fn webhook(listener: &TcpListener, statuses: [u16; 2]) -> [Value; 2] {
    statuses.map(|status| {
        let mut request = BufReader::new(listener.accept().unwrap().0);
        let head = request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let length =
            head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
        let mut body = vec![0; length.unwrap()];
        request.read_exact(&mut body).unwrap();
        write!(
            request.get_mut(),
            "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
        )
        .unwrap();
        serde_json::from_slice(&body).unwrap()
    })
}

#[test]
fn a_missed_freshness_target_is_posted_to_the_webhook_once_and_makes_no_commit() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/secret-path", listener.local_addr().unwrap());
    let lake =
        Lake::with(&format!("{TICKS}freshness: 1ms")).with_env([("WEIR_ALERT_WEBHOOK", url)]);
    let server = thread::spawn(move || webhook(&listener, [503, 200]));

    let log = lake.up();
    assert_eq!(log.matches("freshness target").count(), 1, "{log}");
    wait_until_blocking("the post is tried again", || server.is_finished());
    let [refused, taken] = server.join().unwrap();
    assert_eq!(refused, taken);
    assert_eq!((&taken["dataset"], &taken["kind"]), (&"t.ticks".into(), &"stale".into()));

    assert!(!lake.up().contains("freshness target"));
    let status = lake.status("t.ticks");
    assert_eq!((&status["version"], &status["freshness"]["stale"]), (&0.into(), &true.into()));
    assert!(lake.run(&["status"]).contains("missed"));
}

mod with_nats {
    use std::sync::Arc;

    use weir_testkit::Nats;

    use super::*;

    /// `start` runs a subscriber that writes `report.csv`, until what it gives is dropped.
    fn sees_every_version_once<T>(start: impl Fn(&Arc<Lake>, &Nats) -> T) {
        let mut nats = Nats::start();
        let lake = Arc::new(Lake::with(TICKS).with_env([("WEIR_NATS", nats.url())]));
        let report = || fs::read_to_string(lake.scratch().join("report.csv")).unwrap_or_default();
        let await_version = |newest: usize| {
            wait_until_blocking(&format!("version {newest} is seen"), || {
                report().lines().count() > newest
            });
            assert_eq!(report(), (0..=newest).map(|n| format!("{n},{n}\n")).collect::<String>());
        };

        tick(&lake, 1);
        let running = start(&lake, &nats);
        await_version(1);

        // Stopped, while the publisher also announces everything again to a broker
        // that has forgotten.
        drop(running);
        tick(&lake, 2);
        nats.wipe();
        fs::remove_dir_all(lake.root().join("control/announced")).unwrap();
        tick(&lake, 3);
        let running = start(&lake, &nats);
        await_version(3);

        // A gap: the broker loses version 4 before the subscriber hears of it.
        drop(running);
        tick(&lake, 4);
        nats.wipe();
        tick(&lake, 5);
        let _running = start(&lake, &nats);
        await_version(5);

        // Wiped under a running subscriber.
        nats.wipe();
        tick(&lake, 6);
        await_version(6);
    }

    #[test]
    #[ignore = "needs nats-server"]
    fn the_rust_subscriber_sees_every_version_once_though_stopped_and_wiped() {
        sees_every_version_once(|lake, nats| {
            let (report, lake) = (lake.scratch().join("report.csv"), lake.clone());
            let subscriber = example::Subscriber {
                nats: nats.url(),
                weir: Box::new(move || lake.command(&[]).into()),
                dataset: "t.ticks".into(),
                schema_v: 1,
                report,
            };
            let runtime = tokio::runtime::Runtime::new().unwrap();
            runtime.spawn(async move { subscriber.run().await });
            runtime
        });
    }

    #[test]
    #[ignore = "needs nats-server and Python"]
    fn the_subscriber_with_python_sees_every_version_once_though_stopped_and_wiped() {
        sees_every_version_once(|lake, nats| {
            let uri = lake.status("t.ticks")["table_uri"].as_str().unwrap().to_owned();
            let mut python = std::process::Command::new(weir_testkit::python());
            python.args(["-c", include_str!("../examples/subscriber.py")]);
            python.args([&nats.url(), "t.ticks", &uri, "report.csv"]);
            Running(python.env_clear().current_dir(lake.scratch()).spawn().unwrap())
        });
    }
}
