//! The parts that a marker closes, with a replica crashed or paused at each write of their intake.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use chrono::TimeDelta;
use tokio::task::JoinSet;
use weir_commands::DatasetFile;

use super::{
    actors::{self, drained},
    simulate,
    world::{Fault, World},
};
use crate::support::Rig;

/// Loads three parts, two of them equal, with a `fault` at one write. Gives how many there were.
async fn deliver(mode: &str, fault: Option<(u64, Fault)>) -> u64 {
    let world = World::new(0);
    let commands = actors::commands(&world);
    let text = format!("name: t\ncolumns: [{{name: id, type: int64}}]\nwrite: {{mode: {mode}}}");
    let file = DatasetFile { label: "t.yaml".into(), text };
    let name = commands.apply(&[file], &Rig::asker()).await.unwrap().remove(0).dataset;
    let dataset = commands.datasets().get(&name);
    let files =
        [("part-0", "id\n1\n"), ("part-1", "id\n1\n"), ("part-2", "id\n2\n"), ("_SUCCESS", "")];
    for (name, content) in files {
        let key = format!("landing/default/t/{name}").into();
        dataset.store().put(&key, content.into()).await.unwrap();
    }
    let writes = Arc::new(AtomicU64::new(0));
    let counted = writes.clone();
    world.state().script = Some(Box::new(move |_, verb, key| {
        let kinds = ["bronze/", "control/journal/"];
        let is_counted = verb == "put" && kinds.iter().any(|kind| key.as_ref().contains(kind));
        let number = is_counted.then(|| counted.fetch_add(1, Ordering::Relaxed))?;
        fault.filter(|(at, _)| *at == number).map(|(_, fault)| fault)
    }));

    let mut replicas = JoinSet::new();
    for _ in 0..2 {
        actors::start_replica(&world, TimeDelta::zero(), &mut replicas);
    }
    // On the simulation's clock, so that a paused replica has woken.
    tokio::time::sleep(Duration::from_secs(45)).await;
    drained(&world, &commands, &name)
        .await
        .unwrap_or_else(|open| panic!("{mode} {fault:?}: {open}"));
    let rows = commands.reports().status(&name).await.unwrap().rows.counts;
    let deliveries = dataset.journal.all_deliveries().await.unwrap();
    assert_eq!((rows.received, rows.published, deliveries.len()), (3, 3, 1), "{mode} {fault:?}");
    writes.load(Ordering::Relaxed)
}

#[test]
fn the_parts_are_one_delivery_whichever_write_is_cut_short() {
    let pause = Fault::PauseBefore(Duration::from_secs(40));
    for (mode, fault) in [("snapshot", Fault::CrashAfter), ("append", pause)] {
        let writes = simulate(deliver(mode, None));
        assert!(writes >= 5, "the intake took only {writes} writes");
        for write in 0..writes {
            simulate(deliver(mode, Some((write, fault))));
        }
    }
}
