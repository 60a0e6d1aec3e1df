//! The conformance suite on each release of nats-server, and what only a real broker can do wrong.

mod access;
mod layout;

use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::{self, Context};
use futures::{FutureExt, StreamExt};
use weir_proto::Landed;
use weir_testkit::{Minio, Nats as Broker, NatsVersion, wait_until};

use super::*;
use crate::conformance::{self, assert_silent, cleared, published, take, take_and_ack};

macro_rules! on_each_release {
    ($($name:ident)*) => {
        on_each_release!(@on v2_9 V2_9 $($name)*);
        on_each_release!(@on v2_10 V2_10 $($name)*);
    };
    (@on $module:ident $version:ident $($name:ident)*) => {
        mod $module {
            use super::*;

            conformance::suite!(
                #[tokio::test] #[ignore = "needs nats-server"],
                start(NatsVersion::$version)
            );

            $(
                #[tokio::test]
                #[ignore = "needs nats-server"]
                async fn $name() {
                    let (broker, bus) = start(NatsVersion::$version).await;
                    super::$name(broker, &*bus).await;
                }
            )*
        }
    };
}

on_each_release! {
    an_outage_is_named_and_stored_messages_outlive_it
    a_wiped_broker_gets_its_streams_and_consumers_back
    a_deleted_stream_or_consumer_is_made_again
    an_outside_subscriber_gets_each_version_once
    a_message_that_does_not_decode_is_dead_lettered_and_blocks_nothing
    oversized_messages_neither_vanish_nor_loop
}

async fn start(version: NatsVersion) -> (Broker, Arc<dyn Bus>) {
    let broker = Broker::start_with(version, &[]);
    let bus = connect(broker.url()).await;
    (broker, bus)
}

async fn connect(settings: impl Into<NatsSettings>) -> Arc<dyn Bus> {
    Nats::connect(&settings.into(), conformance::ACK_WAIT).await.unwrap()
}

async fn outsider(broker: &Broker) -> Context {
    jetstream::new(async_nats::connect(broker.url()).await.unwrap())
}

async fn publish_when_up(bus: &dyn Bus, event: Event) {
    wait_until("a publish succeeds", async || bus.publish(event.clone()).await.is_ok()).await;
}

async fn an_outage_is_named_and_stored_messages_outlive_it(mut broker: Broker, bus: &dyn Bus) {
    bus.publish(cleared(0)).await.unwrap();
    broker.stop();
    let error = bus.publish(published(0)).await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("NATS at {} is unavailable", broker.address())), "{error}");
    let fails_at_once = || matches!(bus.publish(published(0)).now_or_never(), Some(Err(_)));
    wait_until("a publish fails without waiting", async || fails_at_once()).await;

    let mut inbox = bus.subscribe("compactor", Topic::Cleared);
    assert!(inbox.next().now_or_never().is_none());
    broker.restart();
    assert_eq!(take_and_ack(&mut inbox).await, cleared(0));
}

async fn a_wiped_broker_gets_its_streams_and_consumers_back(mut broker: Broker, bus: &dyn Bus) {
    let mut inbox = bus.subscribe("compactor", Topic::Cleared);
    bus.publish(cleared(0)).await.unwrap();
    let from_before = take(&mut inbox).await;
    assert!(inbox.next().now_or_never().is_none());

    broker.wipe();
    let outsider = outsider(&broker).await;
    wait_until("every stream is back", async || {
        outsider.stream_names().count().await == Stream::all().count()
    })
    .await;
    bus.publish(cleared(1)).await.unwrap();
    let same_number = take(&mut inbox).await;

    // The old ack must not be taken for that of the new message.
    from_before.receipt.ack().await.unwrap_err();
    drop(same_number);
    assert_eq!(take_and_ack(&mut inbox).await, cleared(1));
}

async fn a_deleted_stream_or_consumer_is_made_again(broker: Broker, bus: &dyn Bus) {
    let outsider = outsider(&broker).await;
    let mut inbox = bus.subscribe("compactor", Topic::Cleared);
    for pass in 0..2 {
        outsider.delete_stream("WEIR_CLEARED").await.unwrap();
        bus.publish(cleared(pass)).await.unwrap();
        assert_eq!(take_and_ack(&mut inbox).await, cleared(pass));
    }
    outsider.delete_consumer_from_stream("compactor", "WEIR_CLEARED").await.unwrap();
    assert_eq!(take_and_ack(&mut inbox).await, cleared(1));
}

async fn an_outside_subscriber_gets_each_version_once(broker: Broker, bus: &dyn Bus) {
    let config = pull::Config {
        durable_name: Some("reports".to_owned()),
        filter_subject: "weir.v1.published.shop.orders".to_owned(),
        ..pull::Config::default()
    };
    let outsider = outsider(&broker).await;
    let consumer = outsider.create_consumer_on_stream(config, "WEIR_PUBLISHED").await.unwrap();
    let mut inbox = bus.subscribe("quarantine", Topic::Published);
    for version in [1, 1, 2] {
        bus.publish(published(version)).await.unwrap();
    }
    let mut messages = consumer.messages().await.unwrap();
    for version in [1, 2] {
        assert_eq!(take_and_ack(&mut inbox).await, published(version));
        let message = messages.next().await.unwrap().unwrap();
        assert_eq!(message.payload, published(version).encode());
        let id = message.headers.as_ref().unwrap().get(NATS_MESSAGE_ID).unwrap();
        assert_eq!(id.as_str(), format!("5e1f:{version}"));
    }
}

async fn a_message_that_does_not_decode_is_dead_lettered_and_blocks_nothing(
    broker: Broker,
    bus: &dyn Bus,
) {
    let outsider = outsider(&broker).await;
    outsider.publish("weir.v1.cleared.a.b", "{not".into()).await.unwrap().await.unwrap();
    bus.publish(cleared(0)).await.unwrap();
    let mut inbox = bus.subscribe("compactor", Topic::Cleared);
    assert_eq!(take_and_ack(&mut inbox).await, cleared(0));
    assert_silent(&mut inbox).await;
    let [letter] = &bus.dead_letters().await.unwrap()[..] else { panic!("not one letter") };
    assert_eq!(letter.payload, "{not");
    assert!(letter.error.contains("failed to decode"), "{}", letter.error);
}

async fn oversized_messages_neither_vanish_nor_loop(_broker: Broker, bus: &dyn Bus) {
    const MAX_PAYLOAD: usize = 1024 * 1024;
    let landed = Landed { dataset: "a.b".to_owned(), keys: vec!["k".repeat(MAX_PAYLOAD)] };
    assert!(matches!(bus.publish(landed.into()).await, Err(BusError::TooLarge { .. })));

    bus.publish(Event::Notification(vec![b'x'; MAX_PAYLOAD - 100].into())).await.unwrap();
    let delivery = take(&mut bus.subscribe("ingestor", Topic::Notification)).await;
    delivery.receipt.dead_letter(&"é".repeat(MAX_PAYLOAD)).await.unwrap();
    let letters = bus.dead_letters().await.unwrap();
    assert!(letters[0].error.ends_with("(only the start of the message was kept)"));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_bus_can_start_before_its_broker() {
    let mut broker = Broker::start();
    broker.stop();
    let bus = connect(broker.url()).await;
    bus.publish(cleared(0)).await.unwrap_err();
    broker.restart();
    publish_when_up(&*bus, cleared(1)).await;
    assert_eq!(take(&mut bus.subscribe("compactor", Topic::Cleared)).await.event, cleared(1));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_publish_to_a_frozen_broker_fails() {
    let (broker, bus) = start(NatsVersion::V2_10).await;
    broker.pause();
    let error = bus.publish(cleared(0)).await.unwrap_err().to_string();
    assert!(error.contains("did not answer in time"), "{error}");
    broker.resume();
    publish_when_up(&*bus, cleared(1)).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn credentials_in_the_url_are_used_and_never_shown() {
    let logins: [(&[&str], &str); 2] = [
        (&["--user", "ann", "--pass", "s3cret/1"], "ann:s3cret%2F1"),
        (&["--auth", "s3cret"], "s3cret"),
    ];
    for (arguments, credentials) in logins {
        let broker = Broker::start_with(NatsVersion::V2_10, arguments);
        let right = connect(format!("nats://{credentials}@{}", broker.address())).await;
        right.publish(cleared(0)).await.unwrap();

        let wrong = connect(format!("nats://{credentials}x@{}", broker.address())).await;
        let error = wrong.publish(cleared(0)).await.unwrap_err().to_string();
        assert!(error.contains("authorization violation") && !error.contains("s3cret"), "{error}");
    }
}

mod with_minio {
    use super::*;

    #[tokio::test]
    #[ignore = "needs nats-server and MinIO"]
    async fn an_upload_to_landing_arrives_as_a_notification() {
        let (broker, bus) = start(NatsVersion::V2_10).await;
        let minio = Minio::start_notifying(&broker);
        minio.upload("bronze/shop/orders/a.csv", b"id\n");
        minio.upload("landing/shop/orders/a.csv", b"id\n");
        let event = take_and_ack(&mut bus.subscribe("ingestor", Topic::Notification)).await;
        let Event::Notification(body) = event else { panic!("not a notification: {event:?}") };
        let body = str::from_utf8(&body).unwrap();
        assert!(body.contains(r#""Key":"lake/landing/shop/orders/a.csv""#), "{body}");
    }
}
