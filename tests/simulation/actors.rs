//! The processes of a simulation: replicas of every service, and readers with pins.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::TryStreamExt;
use rand::RngExt;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use weir_admin::{Admin, Waiting};
use weir_dataset::DatasetName;
use weir_lake::{Error, Result};
use weir_ledger::{Dataset, Pin};
use weir_table::{read_parts, rows};
use weir_upkeep::{Effort, Merge};
use weir_worker::Settings;

use super::{bus::Unreliable, store::Line, world::World};
use crate::model::{crew, steward::asker};

pub(super) const SWEEP: Duration = Duration::from_secs(20);

/// Someone at a terminal, whose own requests never fail.
pub(super) fn admin(world: &Arc<World>) -> Admin {
    Admin::new(world.process(None, TimeDelta::zero()), Arc::new(Unreliable(world.clone())))
}

/// Runs one replica of every service, and a fresh one after each crash.
pub(super) fn start_replica(world: &Arc<World>, skew: TimeDelta, processes: &mut JoinSet<()>) {
    let world = world.clone();
    processes.spawn(async move {
        loop {
            let line = Arc::new(Line::new());
            let settings = Settings { sweep_interval: SWEEP, ..Settings::default() };
            let crew = crew(
                &world.process(Some(line.clone()), skew),
                Arc::new(Unreliable(world.clone())),
                settings,
            );
            line.run_until_cancelled(crew.run(CancellationToken::new())).await;
            sleep(world.up_to(5_000)).await;
        }
    });
}

/// Pins some version, takes its time, and must then find that version whole.
pub(super) fn start_reader(world: &Arc<World>, name: DatasetName, processes: &mut JoinSet<()>) {
    let world = world.clone();
    processes.spawn(async move {
        loop {
            sleep(world.up_to(30_000)).await;
            let line = Arc::new(Line::new());
            let dataset = world.process(Some(line.clone()), TimeDelta::zero()).get(&name);
            // A reader that crashes leaves its pin for good, which is no worse than a slow one.
            match line.run_until_cancelled(read_pinned(&world, &dataset)).await {
                Some(Err(error)) if !error.is_transient() => {
                    world.state().broken.push(format!("a pinned reader failed: {error}"))
                }
                _ => {}
            }
        }
    });
}

async fn read_pinned(world: &World, dataset: &Dataset) -> Result<()> {
    let table = dataset.table(None).await?;
    let delta = dataset.delta(table);
    let newest = delta.latest().await?.version;
    let version = newest.saturating_sub(world.state().random.random_range(0..3));
    let pin: Pin = match dataset.pin(table, version, "a reader".into(), None).await {
        Err(Error::Invalid(why)) if why.contains("has expired") => return Ok(()),
        pin => pin?,
    };
    sleep(world.up_to(60_000)).await;

    let version = delta.log.version(version).await?;
    let keys = Arc::new(version.metadata.schema()?.project(&[0]).unwrap());
    let batches: Vec<_> =
        read_parts(dataset.store(), delta.parts(&version)?, &keys).try_collect().await?;
    let found: Vec<serde_json::Value> =
        batches.iter().flat_map(|(_, batch)| rows::from_batch(batch).unwrap()).collect();
    let promised: u64 = version.files.values().map(|file| file.stats().num_records).sum();
    if found.iter().map(ToString::to_string).collect::<BTreeSet<_>>().len() as u64 != promised {
        world.state().broken.push(format!(
            "version {} does not have {promised} rows with a key each",
            version.version
        ));
    }
    dataset.unpin(&pin).await
}

/// Proposes to merge all that can be merged, whatever the services are doing.
pub(super) async fn propose_merge(dataset: &Dataset) {
    let table = dataset.table(None).await.unwrap();
    let read = dataset.delta(table).latest().await.unwrap();
    if let Some(merge) = Merge::plan(dataset, table, &read, Effort::All).await.unwrap() {
        merge.propose(dataset, table, &read).await.unwrap();
    }
}

/// Waits until every file and decision of `name` has been seen through. A lake must drain.
pub(super) async fn drained(
    world: &World,
    admin: &Admin,
    name: &DatasetName,
) -> Result<(), String> {
    let dataset = admin.datasets().get(name);
    for _ in 0..3_600 {
        sleep(Duration::from_secs(1)).await;
        let work = world.keys(dataset.keys.open().as_ref());
        // Which files are held depends on who was quicker, and the table in the end does not.
        if work.iter().any(|key| key.as_ref().contains("/held/")) {
            admin.approve(name, &Waiting::All, &asker()).await.unwrap();
        }
        // What the janitor proposes changes no row, and with no grace it may never stop.
        if work.iter().all(|key| key.as_ref().contains("/proposed/"))
            && dataset.unrecorded(&dataset.landed().await.unwrap()).await.unwrap().is_empty()
            && dataset.cursor(dataset.table(None).await.unwrap()).await.unwrap().decisions
                == dataset.decisions.newest().await.unwrap()
        {
            return Ok(());
        }
    }
    Err(format!("after an hour, this is still open: {:?}", world.keys("control/open/")))
}
