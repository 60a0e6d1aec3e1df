//! Random loads and corrections, checked after each step against a model in memory.
//! Each correction is first given as a dry run, whose figures must come true.
//!
//! `WEIR_SEEDS=100..200` runs other seeds.

mod events;
mod foresight;
mod found;
pub(crate) mod oracle;
pub(crate) mod shape;
pub(crate) mod steward;

use std::{ops::Range, sync::Arc};

use object_store::memory::InMemory;
use tokio_util::sync::CancellationToken;
use weir_bus::Bus;
use weir_commands::{Commands, DryRunServices};
use weir_ledger::Datasets;
use weir_store::{Lake, Store};
use weir_worker::{Settings, Supervisor};

use self::{oracle::Mode, shape::Shape, steward::Steward};

const STEPS: usize = 25;

/// The seeds that `WEIR_SEEDS` asks for, or else the first few.
pub(crate) fn seeds(few: u64) -> Range<u64> {
    let Ok(range) = std::env::var("WEIR_SEEDS") else { return 0..few };
    let (from, to) = range.split_once("..").expect("WEIR_SEEDS is written like 100..200");
    from.parse().unwrap()..to.parse().unwrap()
}

/// One replica of every service.
pub(crate) fn supervisor(datasets: &Datasets, bus: Arc<dyn Bus>, settings: Settings) -> Supervisor {
    // With room for three rows, a compactor takes every key in turns.
    let lake = datasets.lake();
    let is_cramped = lake.random().is_multiple_of(2);
    let compactor = if is_cramped {
        Datasets::new(lake.clone().with_memory(4 << 10))
    } else {
        datasets.clone()
    };
    Supervisor::new(bus.clone(), settings)
        .with(weir_ingestor::Ingestor::new(datasets.clone(), bus.clone()))
        .with(weir_validator::Validator::new(datasets.clone(), bus.clone()))
        .with(weir_quarantine::Quarantine::new(datasets.clone(), bus.clone()))
        .with(weir_compactor::Compactor::new(compactor, bus.clone()))
        .with(weir_aggregator::Aggregator::new(datasets.clone(), bus.clone()))
        .with(weir_publisher::Publisher::new(datasets.clone(), bus.clone()))
        .with(weir_janitor::Janitor::new(datasets.clone(), bus))
}

fn services(datasets: &Datasets, bus: &Arc<dyn Bus>) -> DryRunServices {
    DryRunServices::default()
        .with(weir_ingestor::Ingestor::new(datasets.clone(), bus.clone()))
        .with(weir_validator::Validator::new(datasets.clone(), bus.clone()))
        .with(weir_quarantine::Quarantine::new(datasets.clone(), bus.clone()))
        .with(weir_compactor::Compactor::new(datasets.clone(), bus.clone()))
        .with(weir_publisher::Publisher::new(datasets.clone(), bus.clone()))
}

async fn until_idle(steward: &Steward) {
    let supervisor =
        supervisor(steward.commands.datasets(), weir_bus::in_process(), Settings::default());
    let outcome = supervisor.run_until_idle(CancellationToken::new()).await;
    outcome.unwrap_or_else(|error| panic!("{error}\n{}", steward.diary));
}

async fn matches_the_model(mode: Mode) {
    for seed in seeds(3) {
        let store = Store::new(Arc::new(InMemory::new()), "memory:///".parse().unwrap());
        let commands = Commands::new(Datasets::new(Lake::new(store)), weir_bus::in_process());
        let mut steward = Steward::begin(
            commands.with_dry_runs(services),
            "shop.sales",
            Shape { keeps_memos: mode == Mode::Upsert && seed % 2 == 1, ..Shape::plain(mode) },
            "",
            seed,
        )
        .await;
        steward.tries_first = true;
        for _ in 0..STEPS {
            steward.act().await;
            until_idle(&steward).await;
            if steward.answer().await {
                until_idle(&steward).await;
            }
            steward.check().await;
            assert_eq!(steward.wrong_history().await, None, "{}", steward.diary);
        }

        // The whole history comes out the same from bronze, the definitions and the decisions.
        steward.rebuild_in_place().await;
        steward.check().await;
        steward.rebuild().await;
        until_idle(&steward).await;
        steward.check().await;
        assert_eq!(steward.wrong_history().await, None, "{}", steward.diary);
    }
}

#[tokio::test]
async fn an_append_matches_the_model() {
    matches_the_model(Mode::Append).await;
}

#[tokio::test]
async fn an_upsert_matches_the_model() {
    matches_the_model(Mode::Upsert).await;
}

#[tokio::test]
async fn a_snapshot_matches_the_model() {
    matches_the_model(Mode::Snapshot).await;
}
