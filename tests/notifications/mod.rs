//! Notifications by webhook and from SQS. No lake here sweeps, so only a notification loads a file.

mod bodies;
mod sqs;
mod webhook;

use reqwest::{Client, Method, header::HeaderMap};
use serde_json::Value;
use weir_store::{IfAbsent, Store, keys};
use weir_testkit::{Port, wait_until_blocking};

use crate::support::{Lake, Payments, Process};

const TOKEN: &str = "c2VjcmV0+/dG9rZW4=";
const LANDING: &str = "landing/bank/payments";

/// The services, with the webhook, on a lake that has had its one sweep.
struct Site {
    lake: Lake,
    store: Store,
    payments: Payments,
    up: Process,
    port: Port,
}

struct Answer {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Site {
    fn start(address: &str, env: Vec<(&'static str, String)>, port: Port) -> Self {
        let settings = env.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
        let store = Store::connect(address, settings, IfAbsent::Fail).unwrap();
        let lake = Lake::new().with_env(env);
        let more =
            [("WEIR_LAKE", address), ("WEIR_WEBHOOK_TOKEN", TOKEN), ("WEIR_LOG", "weir=debug")];
        let lake = lake.with_env(more);
        // Without the broker, so that no message about these two has the ingestor list again.
        let mut payments = Payments::new(7);
        lake.write("dataset.yaml", Payments::DEFINITION);
        lake.write("first.csv", payments.file(20));
        lake.run(&["apply", "dataset.yaml", "--nats", ""]);
        lake.run(&["put", Payments::DATASET, "first.csv", "--nats", ""]);

        let listen = port.address().to_string();
        let up = Process::start(&lake, &["up", "--sweep", "1d", "--listen", &listen]);
        let site = Self { lake, store, payments, up, port };
        site.wait_until_loaded();
        site
    }

    /// Lands the next file as a producer would, telling nobody, and gives its key.
    fn land(&mut self, name: &str) -> String {
        let (key, file) = (format!("{LANDING}/{name}"), self.payments.file(20));
        self.write(&key, file);
        key
    }

    #[tokio::main(flavor = "current_thread")]
    async fn write(&self, key: &str, text: String) {
        self.store.put(&keys::parse(key).unwrap(), text.into()).await.unwrap();
    }

    fn wait_until_loaded(&self) {
        wait_until_blocking("the files are loaded", || {
            self.lake.ledger(Payments::DATASET) == self.payments.ledger()
                && self.lake.keys("staging").is_empty()
        });
    }

    #[tokio::main(flavor = "current_thread")]
    async fn send(
        &self,
        method: Method,
        query: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Answer {
        let url = format!("http://{}/notifications{query}", self.port.address());
        let request = Client::builder().no_proxy().build().unwrap().request(method, url).body(body);
        let request = headers.iter().fold(request, |to, (name, value)| to.header(*name, *value));
        let reply = request.send().await.unwrap();
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Answer { status, headers, body: reply.text().await.unwrap() }
    }

    fn post(&self, body: &Value) -> Answer {
        self.send(Method::POST, &format!("?token={TOKEN}"), &[], body.to_string())
    }
}
