//! The services of a dry run, taking turns.
//!
//! A `Supervisor` would race them, retry and wait out outages. Here a person waits for an answer,
//! and two dry runs of the same work must end alike.

use std::{collections::BTreeSet, sync::Arc};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};
use weir_bus::{Bus, Event, Topic};
use weir_ledger::Datasets;
use weir_store::{Error, Result};
use weir_worker::{Progress, Service};

/// Gives the services that carry decisions out, for a lake and a bus.
pub type MakeServices = fn(&Datasets, &Arc<dyn Bus>) -> DryRunServices;

/// One sweep of a service, and what came of each step.
type Turn = Box<dyn Fn() -> BoxFuture<'static, Vec<Result<Progress>>> + Send + Sync>;

/// The services that play a dry run through.
#[derive(Default)]
#[must_use]
pub struct DryRunServices {
    turns: Vec<Turn>,
}

/// How a dry run ended.
pub(crate) struct Ending {
    /// The message of each alert that was raised.
    pub(crate) alerts: BTreeSet<String>,
    /// What a service is stuck on, if one is.
    pub(crate) fault: Option<Error>,
}

impl DryRunServices {
    /// Adds a service. They take turns in this order.
    pub fn with(mut self, service: impl Service) -> Self {
        let service = Arc::new(service);
        self.turns.push(Box::new(move || turn(service.clone()).boxed()));
        self
    }

    /// Runs the services on `datasets` until nothing is left that they can do.
    pub(crate) async fn play(make_services: MakeServices, datasets: &Datasets) -> Result<Ending> {
        let bus = weir_bus::in_process();
        let mut raised = bus.subscribe("dry_run", Topic::Alert);
        let services = make_services(datasets, &bus);
        // Their log would tell of commits and alerts that never happened.
        let fault = services.until_idle().with_subscriber(NoSubscriber::new()).await?;
        let mut alerts = BTreeSet::new();
        while let Some(Some(delivery)) = tokio::task::unconstrained(raised.next()).now_or_never() {
            if let Event::Alert(alert) = delivery.event {
                alerts.insert(alert.message);
            }
            delivery.receipt.ack().await.map_err(Error::internal)?;
        }
        Ok(Ending { alerts, fault })
    }

    /// Has each service do all that it can once. Says what came of it, and what one is stuck on.
    pub async fn round(&self) -> Result<(Progress, Option<Error>)> {
        let (mut round, mut fault) = (Progress::Nothing, None);
        for turn in &self.turns {
            for outcome in turn().await {
                match outcome {
                    Ok(progress) => round = round.and(progress),
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => fault = fault.or(Some(error)),
                }
            }
        }
        Ok((round, fault))
    }

    async fn until_idle(&self) -> Result<Option<Error>> {
        loop {
            let (round, fault) = self.round().await?;
            match round {
                Progress::Worked | Progress::Again => {}
                Progress::Later(pause) => tokio::time::sleep(pause).await,
                Progress::Nothing | Progress::Blocked(_) => return Ok(fault),
            }
        }
    }
}

async fn turn<S: Service>(service: Arc<S>) -> Vec<Result<Progress>> {
    let tasks = match service.sweep().await {
        Ok(tasks) => tasks,
        Err(error) => return vec![Err(error)],
    };
    let steps: Vec<_> = tasks.iter().map(|task| service.step(task)).collect();
    stream::iter(steps).buffered(service.concurrency().max(1)).collect().await
}
