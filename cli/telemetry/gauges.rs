//! A survey of the lake, as gauges.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use prometheus_client::{
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use weir_commit::{PendingRunState, RowCounts};
use weir_dataset::DatasetName;
use weir_journal::Hold;
use weir_reports::{LakeGauges, Status};

/// A gauge for each dataset, and for each value of at most one more label.
struct Gauges(Family<Vec<(&'static str, String)>, Gauge>);

impl Gauges {
    fn new(registry: &mut Registry, name: &str, help: &str) -> Self {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Self(family)
    }

    fn set(&self, dataset: &DatasetName, label: Option<(&'static str, &str)>, value: u64) {
        let mut labels = vec![("dataset", dataset.to_string())];
        labels.extend(label.map(|(name, value)| (name, value.to_owned())));
        self.0.get_or_create(&labels).set(value as i64);
    }
}

/// Has `registry` report `lake_gauges`, which were surveyed `at` some time.
pub(super) fn register(registry: &mut Registry, lake_gauges: &LakeGauges, at: DateTime<Utc>) {
    let time = ConstGauge::new(at.timestamp());
    registry.register("survey_timestamp_seconds", "When the lake was last surveyed", time);
    if let Some(letters) = lake_gauges.dead_letters {
        let letters = ConstGauge::new(letters as i64);
        registry.register("dead_letters", "Messages that services gave up on", letters);
    }

    let mut gauges = |name, help| Gauges::new(registry, name, help);
    let rows = gauges("rows", "Rows by fate, which add up to those received");
    let backlog = gauges("backlog", "Pieces of work that wait for a service");
    let backlog_age = gauges("backlog_age_seconds", "How long the oldest of them has waited");
    let breaker = gauges("breaker_open", "Whether the circuit breaker is open");
    let age = gauges("freshness_age_seconds", "How long ago a table last had new data");
    let target = gauges("freshness_target_seconds", "How often it should have");
    let attention = gauges("attention", "Things that need a person");

    let alerts = gauges("alerts", "Open alerts, as `weir alerts` lists them");
    let undelivered = gauges("alerts_undelivered", "Those of them that wait to be sent again");
    for name in lake_gauges.unreadable.keys() {
        attention.set(name, Some(("kind", "unreadable")), 1);
    }
    for (status, queues) in &lake_gauges.datasets {
        let name = &status.dataset;
        for (fate, count) in fates(status) {
            rows.set(name, Some(("fate", fate)), count);
        }
        for (service, queue) in queues.by_service() {
            let waited = queue.since.map_or(0, |since| (at - since).num_seconds().max(0));
            backlog.set(name, Some(("service", service)), queue.length);
            backlog_age.set(name, Some(("service", service)), waited as u64);
        }
        breaker.set(name, None, status.breaker.is_some().into());
        age.set(name, None, status.freshness.age_seconds);
        if let Some(seconds) = status.freshness.target_seconds {
            target.set(name, None, seconds);
        }
        for kind in BTreeSet::from_iter(status.alerts.iter().map(|alert| &alert.kind)) {
            let count = status.alerts.iter().filter(|alert| alert.kind == *kind).count();
            alerts.set(name, Some(("kind", kind)), count as u64);
        }
        let waiting = status.alerts.iter().filter(|alert| alert.undelivered.is_some());
        undelivered.set(name, None, waiting.count() as u64);
        for (kind, count) in needs(status) {
            attention.set(name, Some(("kind", kind)), count);
        }
    }
}

fn fates(status: &Status) -> Vec<(&'static str, u64)> {
    let RowCounts { published, quarantined, condemned, withdrawn, .. } = status.rows.counts;
    match &status.gold {
        Some(gold) => vec![("computed", gold.rows)],
        None => vec![
            ("published", published),
            ("quarantined", quarantined),
            ("condemned", condemned),
            ("withdrawn", withdrawn),
            ("pending", status.rows.pending),
        ],
    }
}

fn needs(status: &Status) -> [(&'static str, u64); 6] {
    let run = status.gold.as_ref().and_then(|gold| gold.pending_run.as_ref());
    let run_waits = run.map(|run| run.state == PendingRunState::Waiting);
    let held = status.held.iter().filter(|held| held.hold != Hold::Breaker).count() as u64;
    let others = u64::from(status.definition_waiting) + u64::from(run_waits == Some(true));
    [
        ("approval", held + others),
        ("failed_run", (run_waits == Some(false)).into()),
        ("foreign_commit", status.foreign_commit.is_some().into()),
        ("refused_file", status.files.counts.refused),
        ("unlistable", status.unlistable.is_some().into()),
        ("unreadable", 0),
    ]
}
