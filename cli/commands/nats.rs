//! `weir nats`.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use weir_bus::{BusError, Topic};
use weir_worker::Service;

use crate::{
    context::Globals,
    exit::Exit,
    output::{report, table},
};

const PAUSE: Duration = Duration::from_millis(500);

const SERVICES: &[(&str, &[Topic])] = &[
    topics::<weir_ingestor::Ingestor>(),
    topics::<weir_validator::Validator>(),
    topics::<weir_quarantine::Quarantine>(),
    topics::<weir_compactor::Compactor>(),
    topics::<weir_aggregator::Aggregator>(),
    topics::<weir_publisher::Publisher>(),
    topics::<weir_janitor::Janitor>(),
];

const fn topics<S: Service>() -> (&'static str, &'static [Topic]) {
    (S::NAME, S::TOPICS)
}

#[derive(Subcommand)]
pub(crate) enum Nats {
    /// Create every stream and consumer, so that an autoscaler sees work before any worker runs
    Setup {
        /// How long to wait for a broker that is still starting
        #[arg(long, default_value = "1m", value_name = "TIME", value_parser = humantime::parse_duration)]
        wait: Duration,
    },
}

impl Nats {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self::Setup { wait } = self;
        let settings = globals.broker().ok_or_else(|| {
            Exit::Mistake.because("no broker is named; give --nats URL or WEIR_NATS")
        })?;
        let began = Instant::now();
        let streams = loop {
            match weir_bus::set_up(settings.clone(), SERVICES).await {
                Ok(broker) => break broker.streams,
                // A cluster may also take a moment to show the replicas that it was asked for.
                Err(BusError::Unavailable { .. } | BusError::TooFewReplicas { .. })
                    if began.elapsed() < wait =>
                {
                    tokio::time::sleep(PAUSE).await;
                }
                Err(error @ (BusError::InvalidUrl { .. } | BusError::UnusableFile { .. })) => {
                    return Err(Exit::Mistake.because(error));
                }
                Err(error) => return Err(error.into()),
            }
        };
        let listed =
            streams.iter().map(|(name, readers)| json!({"stream": name, "consumers": readers}));
        report(globals, &listed.collect::<Vec<_>>(), |_| {
            let lines =
                streams.iter().map(|(name, readers)| vec![name.clone(), readers.join(", ")]);
            table(&["stream", "consumers"], lines)
        })
    }
}
