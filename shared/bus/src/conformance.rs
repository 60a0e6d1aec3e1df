//! The promises that every bus keeps. [`suite!`] makes a test of each for one bus.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::time::{Instant, timeout};
use weir_proto::{
    Alert, Cleared, Declined, Ingested, Landed, Ledger, Partition, Proposed, Published, Swept,
    Validated,
};

use crate::{Bus, BusError, Delivery, Event, Topic};

/// The ack wait of a bus under test, where it has one.
pub(crate) const ACK_WAIT: Duration = Duration::from_secs(2);

/// Declares the suite. `$setup` is a future of something to keep alive, and the bus.
macro_rules! suite {
    ($(#[$attribute:meta])*, $setup:expr) => {
        $crate::conformance::suite!(@each [$(#[$attribute])*] $setup;
            every_kind_of_event_arrives_as_it_was_sent
            each_service_gets_every_message_in_order
            replicas_share_messages_and_take_only_what_they_ask_for
            a_held_message_is_not_delivered_again_nor_an_acked_one
            a_dropped_message_comes_back
            a_message_handed_back_returns_after_its_delay_and_blocks_nothing
            dead_letters_can_be_listed_and_put_back
            a_dataset_that_cannot_be_a_subject_is_refused
        );
    };
    (@each $attributes:tt $setup:expr; $($name:ident)*) => {
        $($crate::conformance::suite!(@one $attributes $setup; $name);)*
    };
    (@one [$($attributes:tt)*] $setup:expr; $name:ident) => {
        $($attributes)*
        async fn $name() {
            let (_server, bus) = $setup.await;
            $crate::conformance::$name(&*bus).await;
        }
    };
}
pub(crate) use suite;

pub(crate) type Inbox = BoxStream<'static, Delivery>;

pub(crate) fn cleared(pass: usize) -> Event {
    Cleared { dataset: "shop.orders".to_owned(), pass: pass.to_string() }.into()
}

pub(crate) fn published(version: u64) -> Event {
    let values = BTreeMap::from([("city".to_owned(), "São Paulo / Sé".to_owned())]);
    Event::from(Published {
        dataset: "shop.orders".to_owned(),
        table_id: "5e1f".to_owned(),
        version,
        partitions: vec![Partition { values }, Partition::default()],
        totals: Some(Ledger { received: 3, published: 2, quarantined: 1, ..Ledger::default() }),
        ..Published::default()
    })
}

pub(crate) async fn take(inbox: &mut Inbox) -> Delivery {
    timeout(Duration::from_secs(120), inbox.next()).await.expect("no message came").unwrap()
}

pub(crate) async fn take_and_ack(inbox: &mut Inbox) -> Event {
    let Delivery { event, receipt, .. } = take(inbox).await;
    receipt.ack().await.unwrap();
    event
}

/// Listens for long enough that a message which the bus thinks abandoned would come.
pub(crate) async fn assert_silent(inbox: &mut Inbox) {
    let came = timeout(ACK_WAIT * 2, inbox.next()).await.ok().flatten();
    assert_eq!(came.map(|delivery| delivery.event), None);
}

pub(crate) async fn every_kind_of_event_arrives_as_it_was_sent(bus: &dyn Bus) {
    let (dataset, id) = (|| "shop.orders".to_owned(), || "7".to_owned());
    let events: [Event; _] = [
        Event::Notification(r#"{"Records":[]}"#.into()),
        weir_proto::Decided { dataset: dataset() }.into(),
        Landed { dataset: dataset(), keys: vec!["März +1.csv".to_owned()] }.into(),
        Ingested { dataset: dataset(), pass: id() }.into(),
        Validated { dataset: dataset(), pass: id() }.into(),
        weir_proto::Held { dataset: dataset(), delivery: id(), reason: id() }.into(),
        cleared(7),
        Proposed { dataset: dataset(), schema_v: 1, run: id() }.into(),
        Declined { dataset: dataset(), schema_v: 1, run: id(), reason: "stale".to_owned() }.into(),
        published(7),
        Swept { dataset: dataset(), objects: 2, bytes: u64::MAX }.into(),
        Alert {
            dataset: dataset(),
            kind: "late".to_owned(),
            message: "a\nb".to_owned(),
            id: "1".to_owned(),
        }
        .into(),
    ];
    assert_eq!(events.each_ref().map(Event::topic), Topic::ALL);
    let inboxes = events.each_ref().map(|event| bus.subscribe("listener", event.topic()));
    for event in &events {
        bus.publish(event.clone()).await.unwrap();
    }
    for (event, mut inbox) in events.into_iter().zip(inboxes) {
        assert_eq!(take_and_ack(&mut inbox).await, event);
    }
}

pub(crate) async fn each_service_gets_every_message_in_order(bus: &dyn Bus) {
    let inboxes = ["quarantine", "janitor"].map(|name| bus.subscribe(name, Topic::Published));
    for version in 0..20 {
        bus.publish(published(version)).await.unwrap();
    }
    for mut inbox in inboxes {
        for version in 0..20 {
            assert_eq!(take_and_ack(&mut inbox).await, published(version));
        }
    }
}

pub(crate) async fn replicas_share_messages_and_take_only_what_they_ask_for(bus: &dyn Bus) {
    let [mut busy, mut free] = [(); 2].map(|()| bus.subscribe("compactor", Topic::Cleared));
    for pass in 0..20 {
        bus.publish(cleared(pass)).await.unwrap();
    }
    let held = take(&mut busy).await;
    assert_eq!(held.event, cleared(0));
    for pass in 1..20 {
        assert_eq!(take_and_ack(&mut free).await, cleared(pass));
    }
}

pub(crate) async fn a_held_message_is_not_delivered_again_nor_an_acked_one(bus: &dyn Bus) {
    let mut inbox = bus.subscribe("compactor", Topic::Cleared);
    bus.publish(cleared(0)).await.unwrap();
    let held = take(&mut inbox).await;
    assert_silent(&mut inbox).await;
    held.receipt.ack().await.unwrap();
    assert_silent(&mut inbox).await;
}

pub(crate) async fn a_dropped_message_comes_back(bus: &dyn Bus) {
    let mut dying = bus.subscribe("compactor", Topic::Cleared);
    bus.publish(cleared(0)).await.unwrap();
    drop((take(&mut dying).await, dying));
    assert_eq!(take(&mut bus.subscribe("compactor", Topic::Cleared)).await.event, cleared(0));
}

pub(crate) async fn a_message_handed_back_returns_after_its_delay_and_blocks_nothing(
    bus: &dyn Bus,
) {
    let mut inbox = bus.subscribe("compactor", Topic::Cleared);
    for pass in 0..2 {
        bus.publish(cleared(pass)).await.unwrap();
    }
    let (first, second) = (take(&mut inbox).await, take(&mut inbox).await);
    let (handed_back, delay) = (Instant::now(), ACK_WAIT * 2);
    first.receipt.hand_back(delay).await.unwrap();
    second.receipt.hand_back(Duration::ZERO).await.unwrap();
    assert_eq!(take_and_ack(&mut inbox).await, cleared(1));
    assert_eq!(take_and_ack(&mut inbox).await, cleared(0));
    assert!(handed_back.elapsed() >= delay);
}

pub(crate) async fn dead_letters_can_be_listed_and_put_back(bus: &dyn Bus) {
    assert_eq!(bus.dead_letters().await.unwrap(), []);
    let mut inbox = bus.subscribe("quarantine", Topic::Published);
    let error = "März is 100%25 damaged\r\nSecond: line";
    for version in 0..3 {
        bus.publish(published(version)).await.unwrap();
        take(&mut inbox).await.receipt.dead_letter(error).await.unwrap();
    }
    assert_silent(&mut inbox).await;

    let mut letters = bus.dead_letters().await.unwrap();
    assert_eq!(letters.iter().map(|letter| letter.id).collect::<BTreeSet<_>>().len(), 3);
    let letter = letters.remove(1);
    assert_eq!((letter.service.as_str(), letter.error.as_str()), ("quarantine", error));
    assert_eq!(letter.subject, "weir.v1.published.shop.orders");
    assert_eq!(letter.payload, published(1).encode());

    assert!(bus.put_back(letter.id).await.unwrap());
    assert_eq!(take_and_ack(&mut inbox).await, published(1));
    for gone in [letter.id, 0, u64::MAX] {
        assert!(!bus.put_back(gone).await.unwrap());
    }
    assert_eq!(bus.dead_letters().await.unwrap(), letters);

    let id = letters.remove(0).id;
    assert_eq!([bus.discard(id).await.unwrap(), bus.discard(id).await.unwrap()], [true, false]);
    assert_eq!(bus.dead_letters().await.unwrap(), letters);
}

pub(crate) async fn a_dataset_that_cannot_be_a_subject_is_refused(bus: &dyn Bus) {
    let event = Cleared { dataset: "shop.>".to_owned(), pass: String::new() };
    assert!(matches!(bus.publish(event.into()).await, Err(BusError::InvalidDataset(_))));
}
