//! `weir up` and `weir serve`.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::Result;
use clap::{Args, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use weir_bus::Bus;
use weir_ledger::Datasets;
use weir_reports::Reports;
use weir_store::IfAbsent;
use weir_worker::{Settings, Supervisor};

use crate::{
    alerting::Alerting,
    commands::{status, web},
    context::Globals,
    exit::Exit,
    listen::Listener,
    notifications::Notifications,
    output::report,
    progress,
    telemetry::{metrics::Metrics, traces::Traces},
};

#[derive(Args)]
pub(crate) struct Up {
    /// Exit once nothing is left that the services can do
    #[arg(long)]
    pub(crate) until_idle: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub(crate) struct Serve {
    /// The services to run. Start as many replicas of each as you like
    #[arg(required = true, value_name = "SERVICE")]
    services: Vec<ServiceName>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
    /// How often to search the bucket for work that no message announced
    #[arg(long, env = "WEIR_SWEEP", default_value = "30s", value_name = "TIME", value_parser = interval)]
    sweep: Duration,
    /// How many steps each service runs at once [default: 2 to 32, by service]
    #[arg(long, env = "WEIR_CONCURRENCY", value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// Serve HTTP on this address, such as 127.0.0.1:8080. Port 0 takes any that is free
    #[arg(long, env = "WEIR_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    notifications: Notifications,
}

impl Options {
    fn settings(&self) -> Settings {
        Settings {
            sweep_interval: self.sweep,
            concurrency: self.concurrency,
            ..Settings::default()
        }
    }
}

pub(super) fn interval(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or("write a length of time, such as 30s or 5m")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ServiceName {
    /// Copies landed files into bronze
    Ingestor,
    /// Turns bronze into typed rows and rejects
    Validator,
    /// Approves or holds deliveries, and opens the circuit breaker
    Quarantine,
    /// Merges approved deliveries into a run, and compacts small files
    Compactor,
    /// Computes gold tables by SQL
    Aggregator,
    /// Commits runs, announces them and keeps the quarantine tables
    Publisher,
    /// Deletes what nothing needs
    Janitor,
    /// Shows the lake in a browser, on 127.0.0.1:8080 unless told. It needs no NATS
    Console,
}

fn supervisor(
    datasets: &Datasets,
    bus: &Arc<dyn Bus>,
    settings: Settings,
    wanted: &[ServiceName],
) -> Supervisor {
    let services = ServiceName::value_variants().iter().filter(|service| wanted.contains(service));
    services.fold(Supervisor::new(bus.clone(), settings), |supervisor, service| match service {
        ServiceName::Ingestor => {
            supervisor.with(Alerting::new(weir_ingestor::Ingestor::new, datasets, bus))
        }
        ServiceName::Validator => {
            supervisor.with(Alerting::new(weir_validator::Validator::new, datasets, bus))
        }
        ServiceName::Quarantine => {
            supervisor.with(Alerting::new(weir_quarantine::Quarantine::new, datasets, bus))
        }
        ServiceName::Compactor => {
            supervisor.with(Alerting::new(weir_compactor::Compactor::new, datasets, bus))
        }
        ServiceName::Aggregator => {
            supervisor.with(Alerting::new(weir_aggregator::Aggregator::new, datasets, bus))
        }
        ServiceName::Publisher => {
            supervisor.with(Alerting::new(weir_publisher::Publisher::new, datasets, bus))
        }
        ServiceName::Janitor => {
            supervisor.with(Alerting::new(weir_janitor::Janitor::new, datasets, bus))
        }
        ServiceName::Console => supervisor,
    })
}

/// Cancelled by Ctrl-C or SIGTERM.
pub(super) fn shutdown() -> Result<CancellationToken> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let token = CancellationToken::new();
    let cancels = token.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => drop(cancels),
            _ = terminate.recv() => drop(cancels),
        }
    });
    Ok(token)
}

/// Services wait out an outage, and the store is probed before their first commit in any case.
async fn refuse_unsafe_store(datasets: &Datasets) -> Result<()> {
    match datasets.lake().store().ensure_writable().await {
        Err(error) if !error.is_transient() => Err(error.into()),
        _ => Ok(()),
    }
}

/// Runs all the services until nothing is left that they can do.
pub(crate) async fn until_idle(
    datasets: &Datasets,
    bus: &Arc<dyn Bus>,
    settings: Settings,
) -> Result<()> {
    refuse_unsafe_store(datasets).await?;
    let work = supervisor(datasets, bus, settings, ServiceName::value_variants())
        .run_until_idle(shutdown()?);
    Ok(progress::shown(datasets.lake().meter(), "loading", work).await?)
}

/// What traces call a process that runs `services`.
fn process_name(services: &[ServiceName]) -> String {
    match services.iter().filter_map(ValueEnum::to_possible_value).collect::<Vec<_>>().as_slice() {
        [only] => format!("weir-{}", only.get_name()),
        _ => "weir".to_owned(),
    }
}

/// Does `work` for as long as the result is kept.
fn beside<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

async fn until_stopped(
    globals: &Globals,
    options: &Options,
    services: &[ServiceName],
) -> Result<()> {
    let only_looks = services == [ServiceName::Console];
    let if_absent = if only_looks { IfAbsent::Fail } else { IfAbsent::Create };
    let (datasets, stop) = (globals.datasets(if_absent)?, shutdown()?);
    let _traces = Traces::start(process_name(services))?;
    let bus = globals.bus().await?;
    let supervisor = supervisor(&datasets, &bus, options.settings(), services);
    let (health, metrics) =
        (supervisor.health(), Metrics::new(&datasets, &bus, supervisor.metrics()));
    let runs = |service| services.contains(&service);
    let polling = runs(ServiceName::Ingestor).then(|| options.notifications.polling(bus.clone()));
    let _polling = polling.transpose()?.map(beside);
    let work = Box::pin(async {
        if only_looks {
            tracing::info!(lake = %datasets.lake().store().url(), "running; Ctrl-C stops");
            return Ok(supervisor.run(stop).await?);
        }
        stop.run_until_cancelled(refuse_unsafe_store(&datasets)).await.transpose()?;
        tracing::info!(lake = %datasets.lake().store().url(), "running; Ctrl-C stops");
        let work = datasets.lake().recording_usage(supervisor.run(stop));
        Ok(progress::shown(datasets.lake().meter(), "running", work).await?)
    });
    let Some(address) = options.listen.as_deref().filter(|address| !address.is_empty()) else {
        if runs(ServiceName::Ingestor) && options.notifications.wants_a_port() {
            tracing::warn!("the webhook has a token, but is not served without --listen");
        }
        return work.await;
    };
    let mut listener = Listener::bind(address, health).await?.with(metrics.routes());
    // One service speaks for the whole lake, so that replicas of the others add no requests.
    let _survey = runs(ServiceName::Janitor).then(|| beside(metrics.survey(options.sweep)));
    if runs(ServiceName::Ingestor) {
        listener = listener.with(options.notifications.routes(&bus));
    }
    if runs(ServiceName::Console) {
        let console = web::console(listener.address()?, &datasets, &bus)?;
        listener = listener.with(console);
    }
    listener.during(work).await
}

impl Up {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        if !self.until_idle {
            return until_stopped(globals, &self.options, ServiceName::value_variants()).await;
        }
        let (datasets, bus) = (globals.datasets(IfAbsent::Fail)?, globals.bus().await?);
        let _traces = Traces::start(process_name(ServiceName::value_variants()))?;
        until_idle(&datasets, &bus, self.options.settings()).await?;
        report(globals, &Reports::new(datasets, bus).overview().await?, status::overview)
    }
}

impl Serve {
    pub(crate) async fn run(mut self, globals: &Globals) -> Result<()> {
        if self.services.contains(&ServiceName::Console) {
            let listen = self.options.listen.filter(|address| !address.is_empty());
            self.options.listen = listen.or(Some(web::DEFAULT_ADDRESS.into()));
        }
        if self.services == [ServiceName::Console] {
            return until_stopped(globals, &self.options, &self.services).await;
        }
        if globals.broker().is_none() {
            return Err(Exit::Mistake.because(
                "separate services meet on NATS; give --nats URL or WEIR_NATS, or run them all \
                 with `weir up`",
            ));
        }
        if globals.lake.is_none() {
            return Err(Exit::Mistake
                .because("a service must be told its lake; give --lake URL or WEIR_LAKE"));
        }
        until_stopped(globals, &self.options, &self.services).await
    }
}
