//! Prefixes, replicas, and streams and consumers that are made ahead of the workers.

use futures::TryStreamExt;
use weir_testkit::{NatsCluster, wait_for};

use super::*;

const COMPACTOR: &[(&str, &[Topic])] = &[("compactor", &[Topic::Cleared, Topic::Held])];

#[tokio::test]
#[ignore = "needs nats-server"]
async fn two_lakes_on_one_broker_hear_nothing_of_each_other() {
    let (broker, first) = start(NatsVersion::V2_10).await;
    let prefix = "weir_b".parse().unwrap();
    let second = connect(NatsSettings { prefix, ..broker.url().into() }).await;
    let [mut firsts, mut seconds] =
        [&first, &second].map(|bus| bus.subscribe("janitor", Topic::Published));

    // A lake and its copy have the same table ids, and neither's event is a repeat of the other's.
    first.publish(published(1)).await.unwrap();
    second.publish(published(2)).await.unwrap();
    second.publish(published(1)).await.unwrap();
    assert_eq!(take_and_ack(&mut firsts).await, published(1));
    assert_eq!(take_and_ack(&mut seconds).await, published(2));
    take(&mut seconds).await.receipt.dead_letter("no good").await.unwrap();

    assert!(first.dead_letters().await.unwrap().is_empty());
    let [letter] = &second.dead_letters().await.unwrap()[..] else { panic!("not one letter") };
    assert_eq!(letter.subject, "weir_b.v1.published.shop.orders");
    assert!(second.put_back(letter.id).await.unwrap());
    assert_eq!(take_and_ack(&mut seconds).await, published(1));
    assert_silent(&mut firsts).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn after_a_set_up_the_backlog_shows_before_any_worker_runs() {
    let broker = Broker::start();
    set_up(broker.url(), COMPACTOR).await.unwrap();
    let outsider = outsider(&broker).await;
    outsider.publish("weir.v1.cleared.a.b", cleared(0).encode()).await.unwrap().await.unwrap();

    let again = set_up(broker.url(), COMPACTOR).await.unwrap();
    assert!(again.streams.contains(&("WEIR_HELD".to_owned(), vec!["compactor"])));
    let stream = outsider.get_stream("WEIR_CLEARED").await.unwrap();
    assert_eq!(stream.consumer_info("compactor").await.unwrap().num_pending, 1);

    let bus = connect(broker.url()).await;
    assert_eq!(take_and_ack(&mut bus.subscribe("compactor", Topic::Cleared)).await, cleared(0));
    let names: Vec<_> = stream.consumer_names().try_collect().await.unwrap();
    assert_eq!(names, ["compactor"]);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn replicas_are_refused_by_a_single_server() {
    let broker = Broker::start();
    // With no streams, and then with them.
    for _ in 0..2 {
        let three = NatsSettings { replicas: 3, ..broker.url().into() };
        let error = set_up(three, &[]).await.unwrap_err();
        assert!(error.to_string().contains("non-clustered"), "{error}");
        set_up(NatsSettings::from(broker.url()), &[]).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_set_up_adds_replicas_and_keeps_messages_and_an_operators_limits() {
    let cluster = NatsCluster::start();
    let bus = connect(cluster.url()).await;
    publish_when_up(&*bus, cleared(0)).await;
    let outsider = outsider(&cluster.nodes[0]).await;
    let info = async || Some(outsider.get_stream("WEIR_CLEARED").await.ok()?.cached_info().clone());
    let mut config = wait_for("the stream answers", info).await.config;
    config.max_messages = 77;
    outsider.update_stream(config).await.unwrap();

    let three = NatsSettings { replicas: 3, ..cluster.url().into() };
    wait_until("the lack of replicas is named", async || {
        matches!(inspect(three.clone()).await, Err(BusError::TooFewReplicas { found: 1, .. }))
    })
    .await;
    wait_until("it is set up", async || set_up(three.clone(), COMPACTOR).await.is_ok()).await;
    let config = wait_for("the stream answers", info).await.config;
    assert_eq!((config.num_replicas, config.max_messages), (3, 77));
    assert_eq!(take(&mut bus.subscribe("compactor", Topic::Cleared)).await.event, cleared(0));
}
