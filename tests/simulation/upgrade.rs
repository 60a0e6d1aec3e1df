//! An upgrade that is killed, or paused beside another, at each of its writes in turn.

use std::{fs, sync::Arc, time::Duration};

use chrono::TimeDelta;
use tokio::task::JoinSet;
use weir_commit::RowCounts;
use weir_dataset::DatasetName;
use weir_upgrade::upgrade;

use super::{
    actors, simulate,
    store::Line,
    world::{Fault, World},
};
use crate::{model::steward::table, upgrade::old_lake};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
struct Row {
    id: i64,
    n: i64,
}

/// The ledger, the rows and the number of deliveries.
type Outcome = (RowCounts, Vec<Row>, usize);

/// Upgrades `objects` with a `fault` at one write, and lets the services finish. Also says
/// whether there was such a write.
async fn play(
    name: &DatasetName,
    objects: &[(String, Vec<u8>)],
    write: u64,
    fault: Fault,
) -> (bool, Outcome) {
    let world = World::new(0);
    let commands = actors::commands(&world);
    let dataset = commands.datasets().get(name);
    for (key, bytes) in objects {
        dataset.store().put(&key.as_str().into(), bytes.clone().into()).await.unwrap();
    }
    let (mut writes, met) = (0, Arc::new(Line::new()));
    let meets = met.clone();
    world.state().script = Some(Box::new(move |_, verb, _| {
        writes += u64::from(matches!(verb, "put" | "delete"));
        (writes == write && !meets.is_cancelled()).then(|| meets.cancel()).map(|()| fault)
    }));
    let line = Arc::new(Line::new());
    let first = world.process(Some(line.clone()), TimeDelta::zero()).get(name);
    let mut replicas = JoinSet::new();
    let second = async {
        tokio::time::sleep(Duration::from_secs(30)).await;
        let was_met = met.is_cancelled();
        met.cancel();
        upgrade(&dataset, false).await.unwrap();
        actors::start_replica(&world, TimeDelta::zero(), &mut replicas);
        was_met
    };
    // One that wakes late may find that what it was copying has gone, and say so.
    let (_, was_met) =
        tokio::join!(line.run_until_cancelled(Box::pin(upgrade(&first, false))), Box::pin(second));
    actors::drained(&world, &commands, name).await.unwrap();
    let report = weir_audit::audit(&dataset, weir_audit::Depth::Checksums).await.unwrap();
    assert!(report.damage().is_empty(), "{fault:?} at write {write}: {report:?}");
    let (mut rows, status) =
        (table::<Row>(&commands, name).await, commands.reports().status(name).await.unwrap());
    rows.sort_unstable();
    (was_met, (status.rows.counts, rows, dataset.journal.all_deliveries().await.unwrap().len()))
}

#[test]
fn an_upgrade_ends_alike_wherever_it_is_killed_or_paused() {
    let lake = old_lake();
    let pause = Fault::PauseBefore(Duration::from_secs(90));
    for (name, fault) in
        [("stalled", Fault::CrashAfter), ("stalled", pause), ("noisy", Fault::CrashAfter)]
    {
        let keys = lake.keys("").into_iter().filter(|key| key.contains(&format!("/{name}/")));
        let objects =
            Vec::from_iter(keys.map(|key| (key.clone(), fs::read(lake.root().join(key)).unwrap())));
        let name = name.parse().unwrap();
        let (_, expected) = simulate(play(&name, &objects, u64::MAX, fault));
        for write in 1.. {
            let (was_met, outcome) = simulate(play(&name, &objects, write, fault));
            assert_eq!(outcome, expected, "{name}: {fault:?} at write {write}");
            if !was_met {
                assert!(write > 20);
                break;
            }
        }
    }
}
