//! One delivery, with its process crashed at each of its requests in turn.

use chrono::TimeDelta;
use tokio::task::JoinSet;

use super::{
    actors::{self, drained},
    at_rest, simulate,
    world::{Fault, World},
};
use crate::model::{
    oracle::{Cells, Mode},
    shape::Shape,
    steward::Steward,
};

/// Loads a file with a good row, a bad one, a repeat and a conflict. Gives the requests it took.
async fn deliver(crash_at: Option<u64>) -> u64 {
    let world = World::new(0);
    let commands = actors::commands(&world);
    let mut steward =
        Steward::begin(commands.clone(), "shop.sales", Shape::plain(Mode::Append), "", 0).await;
    steward.diary += &format!("a crash at request {crash_at:?}\n");
    let row = |amount| Cells { id: Some(1), shop: 'a', seq: 0, amount, gone: false, memo: Some(0) };
    steward.load_rows(vec![row(Some(1)), row(None), row(Some(1)), row(Some(2))]).await;
    world.state().script = Some(Box::new(move |request, _, _| {
        (Some(request) == crash_at).then_some(Fault::CrashAfter)
    }));

    let mut replicas = JoinSet::new();
    actors::start_replica(&world, TimeDelta::zero(), &mut replicas);
    drained(&world, &commands, &steward.name)
        .await
        .unwrap_or_else(|open| panic!("{open}\n{}", steward.diary));
    let requests = world.state().requests;
    steward.check().await;
    at_rest(&world, &commands, &steward, false).await;
    requests
}

#[test]
fn a_delivery_survives_a_crash_at_every_request() {
    let requests = simulate(deliver(None));
    assert!(requests > 30, "a whole delivery took only {requests} requests");
    for request in 1..=requests {
        simulate(deliver(Some(request)));
    }
}
