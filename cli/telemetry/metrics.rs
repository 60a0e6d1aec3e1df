//! `/metrics`. Answering it costs no request to the store.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use chrono::{DateTime, Utc};
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
        info::Info,
    },
    registry::Registry,
};
use tokio::sync::watch;
use weir_bus::Bus;
use weir_commands::Commands;
use weir_ledger::Datasets;
use weir_reports::LakeGauges;
use weir_store::Requests;

use super::gauges;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// All that a process reports.
#[derive(Clone)]
pub(crate) struct Metrics {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    workers: weir_worker::Metrics,
    /// The latest survey of the lake, and its time.
    surveyed: watch::Sender<Option<(LakeGauges, DateTime<Utc>)>>,
}

impl Metrics {
    pub(crate) fn new(
        datasets: &Datasets,
        bus: &Arc<dyn Bus>,
        workers: weir_worker::Metrics,
    ) -> Self {
        let surveyed = watch::Sender::new(None);
        Self { datasets: datasets.clone(), bus: bus.clone(), workers, surveyed }
    }

    pub(crate) fn routes(&self) -> Router {
        Router::new().route("/metrics", get(scrape)).with_state(self.clone())
    }

    /// Keeps the gauges of the whole lake up to date, with a `pause` between surveys.
    pub(crate) async fn survey(self, pause: Duration) -> Infallible {
        let commands = Commands::new(self.datasets.clone(), self.bus.clone());
        loop {
            let began = self.datasets.lake().now();
            match commands.reports().lake_gauges().await {
                Ok(lake_gauges) => drop(self.surveyed.send_replace(Some((lake_gauges, began)))),
                Err(error) => tracing::warn!(%error, "cannot survey the lake for its gauges"),
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("weir");
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        registry.register("build", "The release of Weir", Info::new(version));
        self.workers.register(&mut registry);

        let store = self.datasets.lake().store();
        let Requests { reads, writes, lists, deletes } = store.requests();
        let requests = Family::<_, Counter>::default();
        for (kind, made) in
            [("read", reads), ("write", writes), ("list", lists), ("delete", deletes)]
        {
            requests.get_or_create(&[("kind", kind)]).inc_by(made);
        }
        registry.register("store_requests", "Requests to the store", requests);
        let conflicts = ConstCounter::new(store.conflicts());
        registry.register("conflicts", "Conditional writes that another writer won", conflicts);
        let is_up = ConstGauge::new(i64::from(self.bus.is_up()));
        registry.register("broker_up", "Whether the broker hands out messages", is_up);

        if let Some((lake_gauges, at)) = &*self.surveyed.borrow() {
            gauges::register(&mut registry, lake_gauges, *at);
        }
        registry
    }
}

async fn scrape(State(metrics): State<Metrics>) -> Result<impl IntoResponse, StatusCode> {
    let mut body = String::new();
    text::encode(&mut body, &metrics.registry()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], body))
}
