//! What deliveries cost in requests: a new one few, and closed ones only pages of listings.

use std::sync::Arc;

use weir_bus::Event;
use weir_ingestor::Ingestor;
use weir_lake::{PassId, keys};
use weir_ledger::{Arrival, Delivery};
use weir_worker::Service;

use crate::support::{Rig, Verb, is_full_size};

/// Requests for single objects, and pages of listings.
#[derive(Debug, PartialEq)]
struct Bill {
    objects: usize,
    pages: usize,
}

/// A lake in which one file was loaded, and has the records of `deliveries` more just like it.
async fn with_history(deliveries: usize) -> Rig {
    let rig = Rig::with("name: t\ncolumns: [{name: id, type: int64}]\nkey: [id]").await;
    rig.load("id\n1\n").await;
    let (dataset, table) = (rig.dataset(), rig.table().await.no);
    let first = dataset.delivery(dataset.arrival_ids().await.unwrap()[0]).await.unwrap();
    let receipt = dataset.receipts(first.id, table).await.unwrap().remove(0);
    for n in 0..deliveries {
        let key = keys::join(&dataset.keys.landing(), &format!("earlier-{n}.csv")).unwrap();
        dataset.store().put(&key, "id\n1\n".into()).await.unwrap();
    }
    for file in dataset.landed().await.unwrap().into_iter().filter(|file| file.id != first.id) {
        let delivery = Delivery { id: file.id, name: file.name, ..Delivery::clone(&first) };
        dataset.record_arrival(file.id, Arrival::Delivery(Arc::new(delivery))).await.unwrap();
        let key = dataset.keys.receipt(PassId::first(file.id, table));
        dataset.store().write(&key, &receipt).await.unwrap();
    }
    rig
}

/// What `work` costs a process that has just started.
async fn bill(rig: &mut Rig, work: impl AsyncFnOnce(&Rig)) -> Bill {
    rig.restart();
    rig.store.requests();
    work(rig).await;
    let requests = rig.store.requests();
    let pages = requests.iter().filter(|(verb, _)| *verb == Verb::List).count();
    Bill { objects: requests.len() - pages, pages }
}

async fn commit_one(rig: &Rig) {
    let (dataset, version) = (rig.dataset(), rig.latest().await.version);
    let key = keys::join(&dataset.keys.landing(), "new.csv").unwrap();
    dataset.store().put(&key, "id\n2\n".into()).await.unwrap();
    let ingestor = Ingestor::new(rig.admin.datasets().clone(), weir_bus::in_process());
    let landed = weir_proto::Landed { dataset: rig.name.to_string(), keys: vec![key.into()] };
    ingestor.step(&ingestor.tasks(&Event::from(landed)).unwrap()[0]).await.unwrap();
    rig.step(&["validator", "quarantine", "compactor", "publisher", "janitor"]).await;
    assert_eq!(rig.latest().await.version, version + 1);
}

/// The bills of an idle sweep, a check of landing, a status and a commit.
async fn bills(deliveries: usize) -> [Bill; 4] {
    let mut rig = with_history(deliveries).await;
    let others = ["validator", "quarantine", "compactor", "publisher", "janitor"];
    let bills = [
        bill(&mut rig, async |rig| assert!(!rig.step(&others).await)).await,
        bill(&mut rig, async |rig| assert!(!rig.step(&["ingestor"]).await)).await,
        bill(&mut rig, async |rig| drop(rig.admin.status(&rig.name).await.unwrap())).await,
        bill(&mut rig, commit_one).await,
    ];
    println!("{deliveries} deliveries: sweep, landing, status, commit: {bills:?}");
    bills
}

#[tokio::test]
async fn closed_deliveries_cost_nothing_but_the_listing_of_landing() {
    let many = if is_full_size() { 100_000 } else { 2_500 };
    let ([sweep, landing, status, commit], large) = (bills(100).await, bills(many).await);
    assert_eq!((&sweep, &commit), (&large[0], &large[3]));
    // A new process lists landing and the records. After that it lists only landing.
    assert_eq!(large[1], Bill { pages: landing.pages + 2 * (many / 1_000), ..landing });
    assert!(large[2].objects <= status.objects && large[2].pages <= status.pages + 1);
}

/// The reads, writes, listings and deletions with which one process takes `files` files at once,
/// each with a good row and a bad one, from landing until they are closed.
async fn requests_for(files: usize) -> [usize; 4] {
    let rig = Rig::with("name: t\ncolumns: [{name: id, type: int64}]\nkey: [id]").await;
    rig.load("id\n0\nnone\n").await;
    for id in 1..=files {
        rig.land(format!("id\n{id}\nnone\n")).await;
    }
    rig.store.requests();
    rig.step(&["ingestor", "validator", "quarantine", "compactor", "publisher"]).await;
    rig.step(&["quarantine", "janitor"]).await;
    let requests = rig.store.requests();
    assert_eq!((rig.rows().await, rig.keys("control/open").await), (files + 1, vec![]));
    [Verb::Get, Verb::Put, Verb::List, Verb::Delete]
        .map(|verb| requests.iter().filter(|request| request.0 == verb).count())
}

#[tokio::test]
async fn each_further_delivery_in_a_commit_costs_the_same_few_requests() {
    let [twenty, forty] = [requests_for(20).await, requests_for(40).await];
    let each: Vec<_> = forty.iter().zip(twenty).map(|(more, fewer)| more - fewer).collect();
    assert_eq!(each, [11, 11, 0, 6].map(|requests| 20 * requests));
}
