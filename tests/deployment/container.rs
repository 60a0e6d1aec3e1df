//! A container's command and environment, run as a plain process on loopback.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;
use weir_testkit::{Port, tool, wait_for};

use crate::support::{Lake, Payments, binary};

/// The parts of a container's settings that must be otherwise outside it.
#[derive(Clone, Default)]
pub(super) struct Swaps(Vec<(String, String)>);

impl Swaps {
    pub(super) fn with(mut self, from: impl ToString, to: impl ToString) -> Self {
        self.0.push((from.to_string(), to.to_string()));
        self
    }

    /// In one pass and the longest first, so that what is swapped in stays.
    pub(super) fn apply(&self, text: &str) -> String {
        let (mut rest, mut swapped) = (text, String::new());
        while let Some(letter) = rest.chars().next() {
            let matching = self.0.iter().filter(|(from, _)| rest.starts_with(from));
            let (from, to) = matching
                .max_by_key(|(from, _)| from.len())
                .cloned()
                .unwrap_or_else(|| (letter.into(), letter.into()));
            swapped += &to;
            rest = &rest[from.len()..];
        }
        for url in swapped.split(',') {
            let is_server = ["http://", "https://", "nats://"].iter().any(|at| url.contains(at));
            let is_elsewhere = is_server && !url.contains("127.0.0.1:") || url.contains("0.0.0.0");
            assert!(!is_elsewhere, "{text} would leave loopback; give it a swap");
        }
        swapped
    }
}

pub(super) struct Container {
    /// The program, and then its arguments.
    words: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    /// Stands in for port 8080.
    pub(super) http: Port,
    root: TempDir,
    swaps: Swaps,
}

impl Container {
    /// With no image that has an entry point, the first argument is the program.
    pub(super) fn new(image: &Value, args: &Value, swaps: &Swaps) -> Self {
        let program = image.as_str().map(|image| match image.split(':').next().unwrap() {
            "weir" | "registry.example.com/weir" => binary().display().to_string(),
            "nats" => tool("nats-2.10/nats-server").display().to_string(),
            other => panic!("nothing stands in for the image {other}"),
        });
        let (http, root) = (Port::reserve(), TempDir::new().unwrap());
        let swaps = swaps.clone().with("0.0.0.0:8080", http.address()).with("0.0.0.0", "127.0.0.1");
        let words = program.into_iter().chain(list(args).map(text)).collect();
        Self { words, env: BTreeMap::new(), http, root, swaps }
    }

    pub(super) fn swap(&mut self, from: impl ToString, to: impl ToString) {
        self.swaps = self.swaps.clone().with(from, to);
    }

    /// Gives the place that stands in for `path`, in a folder that exists.
    pub(super) fn mount(&mut self, path: &str) -> PathBuf {
        let place = self.root.path().join(path.trim_start_matches('/'));
        std::fs::create_dir_all(place.parent().unwrap()).unwrap();
        self.swap(path, place.display());
        place
    }

    fn swapped_env(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().map(|(name, value)| (name.clone(), self.swaps.apply(value)))
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command
            .args(self.words[1..].iter().map(|word| self.swaps.apply(word)))
            .env_clear()
            .env("PATH", format!("{}:/usr/bin:/bin", tool("conda/bin").display()))
            .env("HOME", self.root.path())
            .envs(self.swapped_env())
            .current_dir(self.root.path());
        command
    }

    /// For commands that run in this container.
    pub(super) fn lake(&self) -> Lake {
        Lake::new().with_env(self.swapped_env())
    }
}

/// Sees a file, with good, bad and repeated rows, all the way through services that are running.
pub(super) fn assert_publishes(lake: &Lake) {
    let mut payments = Payments::new(7);
    lake.apply(Payments::DEFINITION);
    lake.apply("{name: bank.count, sql: SELECT count(*) AS payments FROM bank.payments}");
    lake.put(Payments::DATASET, "a.csv", payments.file(200));
    let count = format!("payments\n{}\n", payments.ledger().published);
    weir_testkit::wait_until_blocking("the file is in gold, and no work is open", || {
        lake.keys("staging").is_empty()
            && lake.attempt(&["sql", "SELECT * FROM bank.count", "--format", "csv"]).stdout == count
    });
    payments.assert_loaded(lake);
}

/// Waits until a GET is answered with success, and gives the body.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn await_page(port: &Port, path: &str) -> String {
    let url = format!("http://{}{path}", port.address());
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    wait_for(&url, async || {
        client.get(&url).send().await.ok()?.error_for_status().ok()?.text().await.ok()
    })
    .await
}

pub(super) fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The items of an array, or none if it is absent.
pub(super) fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

pub(super) fn text(string: &Value) -> String {
    string.as_str().unwrap_or_else(|| panic!("{string} is not a string")).to_owned()
}

/// The entries of an object of strings, or none if it is absent.
pub(super) fn pairs(object: &Value) -> impl Iterator<Item = (String, String)> {
    object.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text(value)))
}
