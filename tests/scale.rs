//! What deliveries cost in requests: a new one few, and those that are loaded nothing.

use std::time::Duration;

use weir_bus::Event;
use weir_ingestor::Ingestor;
use weir_store::keys;
use weir_worker::Service;

use crate::support::{Rig, Verb, is_full_size};

const KEYLESS: &str = "name: t\ncolumns: [{name: id, type: int64}]";

/// Requests for single objects, and pages of listings.
#[derive(Debug, PartialEq)]
struct Bill {
    objects: usize,
    pages: usize,
}

/// A lake that has loaded so many `deliveries`, and compacted them.
async fn with_history(deliveries: usize) -> Rig {
    let rig = Rig::with(KEYLESS).await;
    for id in 0..deliveries {
        rig.land(format!("id\n{id}\n")).await;
    }
    rig.step(&["ingestor"]).await;
    // After a large commit the compactor rests, and the rig's clock moves only when it is told to.
    for _ in 0..deliveries.div_ceil(1_000) {
        rig.run(&["validator", "quarantine", "compactor", "publisher"]).await;
        rig.skip(Duration::from_secs(2));
    }
    rig.settle().await;
    rig.compact().await;
    rig.settle().await;
    assert_eq!(rig.rows().await, deliveries);
    rig
}

/// What `work` costs.
async fn bill(rig: &Rig, work: impl Future<Output = ()>) -> Bill {
    rig.store.requests();
    Box::pin(work).await;
    let requests = rig.store.requests();
    let pages = requests.iter().filter(|(verb, _)| *verb == Verb::List).count();
    Bill { objects: requests.len() - pages, pages }
}

async fn commit_one(rig: &Rig, name: &str) {
    let (dataset, version) = (rig.dataset(), rig.latest().await.version);
    let key = keys::join(&dataset.keys.landing(), name).unwrap();
    dataset.store().put(&key, format!("id\n-{}\n", name.len()).into()).await.unwrap();
    let ingestor = Ingestor::new(rig.commands.datasets().clone(), weir_bus::in_process());
    let landed = weir_proto::Landed { dataset: rig.name.to_string(), keys: vec![key.into()] };
    ingestor.step(&ingestor.tasks(&Event::from(landed)).unwrap()[0]).await.unwrap();
    rig.step(&["validator", "quarantine", "compactor", "publisher"]).await;
    rig.clear_staging().await;
    assert_eq!(rig.latest().await.version, version + 1);
}

/// The bills of a sweep, a check of landing, a status and a commit, in a process that is running.
async fn bills(deliveries: usize) -> [Bill; 4] {
    let mut rig = with_history(deliveries).await;
    rig.restart();
    commit_one(&rig, "first.csv").await;
    rig.settle().await;
    let others = ["validator", "quarantine", "compactor", "publisher"];
    let bills = [
        bill(&rig, async { assert!(!rig.step(&others).await) }).await,
        bill(&rig, async { assert!(!rig.step(&["ingestor"]).await) }).await,
        bill(&rig, async { drop(rig.commands.reports().status(&rig.name).await.unwrap()) }).await,
        bill(&rig, commit_one(&rig, "second.csv")).await,
    ];
    println!("{deliveries} deliveries: sweep, landing, status, commit: {bills:?}");
    bills
}

#[tokio::test]
async fn loaded_deliveries_cost_nothing_but_the_listing_of_landing() {
    let many = if is_full_size() { 100_000 } else { 2_500 };
    let ([sweep, landing, status, commit], large) = (bills(100).await, bills(many).await);
    assert_eq!((&sweep, &commit), (&large[0], &large[3]));
    assert_eq!(large[1], Bill { pages: landing.pages + (many + 1) / 1_000, ..landing });
    assert!(large[2].objects <= status.objects && large[2].pages <= status.pages + 1);
}

/// The reads, writes, listings and deletions with which one process takes `files` files at once,
/// each with a good row and a bad one, from landing until they are closed.
async fn requests_for(files: usize) -> [usize; 4] {
    let rig = Rig::with(&format!("{KEYLESS}\nkey: [id]")).await;
    rig.load("id\n0\nnone\n").await;
    for id in 1..=files {
        rig.land(format!("id\n{id}\nnone\n")).await;
    }
    rig.store.requests();
    rig.step(&["ingestor", "validator", "quarantine", "compactor", "publisher", "janitor"]).await;
    let requests = rig.store.requests();
    assert_eq!((rig.rows().await, rig.keys("staging").await), (files + 1, vec![]));
    [Verb::Get, Verb::Put, Verb::List, Verb::Delete]
        .map(|verb| requests.iter().filter(|request| request.0 == verb).count())
}

#[tokio::test]
async fn each_further_delivery_in_a_batch_is_read_twice_and_written_once() {
    let [twenty, forty] = [requests_for(20).await, requests_for(40).await];
    let each: Vec<_> = forty.iter().zip(twenty).map(|(more, fewer)| more - fewer).collect();
    assert_eq!(each, [2, 1, 0, 0].map(|requests| 20 * requests));
}
