//! TLS, credentials files and the example permissions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use async_nats::ConnectOptions;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};
use tempfile::tempdir;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::*;

async fn assert_works(settings: NatsSettings) {
    let bus = connect(settings).await;
    publish_when_up(&*bus, cleared(0)).await;
    assert_eq!(take_and_ack(&mut bus.subscribe("compactor", Topic::Cleared)).await, cleared(0));
}

async fn assert_fails(settings: NatsSettings, cause: &str) {
    let bus = connect(settings).await;
    wait_until(&format!("the error says {cause:?}"), async || {
        bus.publish(cleared(0)).await.unwrap_err().to_string().contains(cause)
    })
    .await;
}

fn start_configured(folder: &Path, config: &str) -> Broker {
    let path = folder.join("nats.conf");
    fs::write(&path, config).unwrap();
    Broker::start_with(NatsVersion::V2_10, &["--config", path.to_str().unwrap()])
}

/// The files of a certificate for loopback and its key. With no issuer, it is an authority's.
fn certificate(folder: &Path, name: &str, issuer: Option<&str>) -> (PathBuf, PathBuf) {
    let mut arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -out {name}.pem -keyout {name}.key"
    );
    if let Some(issuer) = issuer {
        arguments += &format!(
            " -CA {issuer}.pem -CAkey {issuer}.key -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=IP:127.0.0.1"
        );
    }
    let made = Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output();
    let made = made.expect("openssl is on PATH");
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    (folder.join(format!("{name}.pem")), folder.join(format!("{name}.key")))
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn tls_checks_both_sides_and_never_falls_back_to_plain_text() {
    let folder = tempdir().unwrap();
    let issue = |name, issuer| certificate(folder.path(), name, issuer);
    let ((ours, _), (theirs, _)) = (issue("ours", None), issue("theirs", None));
    let (cert, key) = issue("server", Some("ours"));
    let config =
        format!("tls {{cert_file: {cert:?}, key_file: {key:?}, ca_file: {ours:?}, verify: true}}");
    let broker = start_configured(folder.path(), &config);
    let right = NatsSettings {
        authorities: Some(ours),
        certificate_and_key: Some(issue("client", Some("ours"))),
        ..broker.url().into()
    };
    assert_works(right.clone()).await;

    assert_fails(NatsSettings { authorities: Some(theirs), ..right.clone() }, "TLS handshake")
        .await;
    for certificate_and_key in [None, Some(issue("stranger", Some("theirs")))] {
        let bus = connect(NatsSettings { certificate_and_key, ..right.clone() }).await;
        bus.publish(cleared(0)).await.unwrap_err();
    }
    let plain = Broker::start();
    assert_fails(NatsSettings { url: plain.url(), ..right }, "does not offer it").await;
    assert_eq!(outsider(&plain).await.stream_names().count().await, 0);
}

/// A token in which `issuer` says `claims` of `subject`.
fn jwt(issuer: &KeyPair, subject: &KeyPair, kind: &str, mut claims: Value) -> String {
    (claims["type"], claims["version"]) = (kind.into(), 2.into());
    let header = json!({"typ": "JWT", "alg": "ed25519-nkey"});
    let body = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let signed =
        [header, body].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_credentials_file_logs_in_to_an_operators_broker() {
    let folder = tempdir().unwrap();
    let (operator, system, account) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let unlimited = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": -1, "streams": -1, "consumer": -1});
    let config = format!(
        "operator: {:?}\nsystem_account: {1:?}\nresolver: MEMORY\nresolver_preload: {{{1}: {2:?}, {3}: {4:?}}}",
        jwt(&operator, &operator, "operator", json!({})),
        system.public_key(),
        jwt(&operator, &system, "account", json!({})),
        account.public_key(),
        jwt(&operator, &account, "account", json!({"limits": unlimited})),
    );
    let broker = start_configured(folder.path(), &config);

    let user = KeyPair::new_user();
    let token = jwt(&account, &user, "user", json!({"subs": -1, "data": -1, "payload": -1}));
    let holding = |key: &KeyPair| {
        let (path, seed) = (folder.path().join(key.public_key()), key.seed().unwrap());
        let parts = [("NATS USER JWT", &token), ("USER NKEY SEED", &seed)].map(|(name, text)| {
            format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n")
        });
        fs::write(&path, parts.join("\n")).unwrap();
        NatsSettings { credentials: Some(path), ..broker.url().into() }
    };
    assert_works(holding(&user)).await;
    assert_fails(holding(&KeyPair::new_user()), "authorization violation").await;
    assert_fails(broker.url().into(), "authorization violation").await;
}

/// A user of the example, and what the broker has refused it.
struct Guest {
    client: async_nats::Client,
    refusals: mpsc::UnboundedReceiver<String>,
}

impl Guest {
    async fn log_in(broker: &Broker, user: &str) -> Self {
        let (sender, refusals) = mpsc::unbounded_channel();
        let options = ConnectOptions::with_user_and_password(user.into(), "pw".into())
            .custom_inbox_prefix(format!("_INBOX_{user}"))
            .event_callback(move |event| {
                if let async_nats::Event::ServerError(error) = event {
                    sender.send(error.to_string()).ok();
                }
                std::future::ready(())
            });
        Self { client: options.connect(broker.url()).await.unwrap(), refusals }
    }

    async fn assert_refused(&mut self, publishing: &[&str], subscribing: &[&str]) {
        for &subject in publishing {
            self.client.publish(subject.to_owned(), "{}".into()).await.unwrap();
            self.await_refusal(subject).await;
        }
        for &subject in subscribing {
            let _subscription = self.client.subscribe(subject.to_owned()).await.unwrap();
            self.await_refusal(subject).await;
        }
    }

    async fn await_refusal(&mut self, subject: &str) {
        let refusal = timeout(Duration::from_secs(60), self.refusals.recv()).await;
        let refusal = refusal.expect(subject).unwrap().to_lowercase();
        assert!(refusal.contains("permissions violation"), "{refusal}");
        assert!(refusal.contains(&subject.to_lowercase()), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn the_example_permissions_let_a_subscriber_read_only_what_is_published() {
    let folder = tempdir().unwrap();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/nats.conf");
    let passwords = "WEIR_PASSWORD: pw\nSTORE_PASSWORD: pw\nREPORTS_PASSWORD: pw\n".to_owned();
    let broker =
        start_configured(folder.path(), &(passwords + &fs::read_to_string(example).unwrap()));
    let bus = connect(format!("nats://weir:pw@{}", broker.address())).await;
    publish_when_up(&*bus, published(1)).await;

    let mut reports = Guest::log_in(&broker, "reports").await;
    let stream = jetstream::new(reports.client.clone()).get_stream("WEIR_PUBLISHED").await.unwrap();
    let config = pull::Config {
        durable_name: Some("reports".to_owned()),
        filter_subject: "weir.v1.published.shop.orders".to_owned(),
        ..pull::Config::default()
    };
    let consumer = stream.get_or_create_consumer("reports", config).await.unwrap();
    let message = consumer.messages().await.unwrap().next().await.unwrap().unwrap();
    assert_eq!(message.payload, published(1).encode());
    message.double_ack().await.unwrap();
    let forbidden = [
        "weir.v1.published.shop.orders",
        "weir.v1.notifications",
        "$JS.API.CONSUMER.CREATE.WEIR_ALERT.reports",
        "$JS.API.STREAM.MSG.GET.WEIR_NOTIFICATIONS",
        "$JS.API.STREAM.PURGE.WEIR_PUBLISHED",
        "$JS.API.CONSUMER.MSG.NEXT.WEIR_PUBLISHED.quarantine",
        "$JS.API.CONSUMER.DELETE.WEIR_PUBLISHED.quarantine",
    ];
    reports.assert_refused(&forbidden, &["weir.v1.alert.>", "_INBOX.>", ">"]).await;

    let mut store = Guest::log_in(&broker, "store").await;
    store.client.publish("weir.v1.notifications", "{}".into()).await.unwrap();
    let heard = take_and_ack(&mut bus.subscribe("ingestor", Topic::Notification)).await;
    assert_eq!(heard, Event::Notification("{}".into()));
    store.assert_refused(&["weir.v1.published.shop.orders"], &["weir.v1.published.>"]).await;
}
