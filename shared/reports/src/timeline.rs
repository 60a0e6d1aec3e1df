//! One delivery's path from landing to gold. It reads records, and no row.

use std::collections::{BTreeMap, VecDeque};

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use weir_commit::{Committed, DeltaNote};
use weir_dataset::DatasetName;
use weir_reader::Detected;
use weir_store::{DeliveryId, JobId, Result, keys::Step};

use crate::{DeliveryStatus, Reports, Sources, pending};

/// All that is known of one delivery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Journey")]
pub struct Timeline {
    /// Where it stands.
    pub status: DeliveryStatus,
    /// The earlier delivery of the same bytes.
    pub repeat_of: Option<DeliveryId>,
    /// The deliveries that it takes the place of.
    pub replaces: Vec<DeliveryId>,
    /// Its files.
    pub files: Vec<DeliveredFile>,
    /// Where it has been, in order.
    pub path: Vec<Stop>,
}

/// One file of a delivery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct DeliveredFile {
    /// The name that its rows carry.
    pub name: String,
    /// Its key in bronze.
    pub bronze: String,
    /// Its length.
    pub size_bytes: u64,
    /// The hash of its bytes.
    pub blake3: String,
    /// How it was read, once it has been.
    pub detected: Option<Detected>,
}

/// One step of a delivery's path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Stop {
    /// `landing`, `bronze`, `staging`, `silver` or `gold`.
    pub zone: &'static str,
    /// What happened there, such as `load` or `retry`.
    pub operation: &'static str,
    /// When; `None` for a gold table that has yet to take it in.
    pub at: Option<DateTime<Utc>>,
    /// The dataset whose table it reached.
    pub dataset: Option<DatasetName>,
    /// The version that it reached it in.
    pub version: Option<u64>,
}

impl Reports {
    /// All that is known of a delivery, or `None` if the dataset has taken in no such one.
    pub async fn timeline(&self, name: &DatasetName, id: DeliveryId) -> Result<Option<Timeline>> {
        let dataset = self.datasets.get(name);
        let Some(delivery) = dataset.journal.deliveries([id]).await?.pop() else { return Ok(None) };
        let table = dataset.journal.table(None).await?;
        let (work, pending) = pending(&dataset, table).await?;
        let history = dataset
            .delta(table)
            .histories(&work.version, &[id])
            .await?
            .remove(&id)
            .unwrap_or_default();
        let (outcomes, load) =
            (&history.0, JobId { table: table.no, entry: delivery.entry, part: 0 });
        let validated = dataset.staging.result(load, Step::Validated).await?;
        let staged =
            validated.iter().flat_map(|it| &it.staged).find(|it| it.operation.delivery == id);
        let mut detected: BTreeMap<_, _> =
            staged.map(|staged| staged.detected.clone()).unwrap_or_default();
        detected.extend(outcomes.iter().flat_map(|committed| committed.outcome.detected.clone()));

        let stop = |zone, operation, at| Stop {
            zone,
            operation,
            at: Some(at),
            dataset: None,
            version: None,
        };
        let arrival = if delivery.by_hand { "hand_in" } else { "land" };
        let mut path = vec![
            stop("landing", arrival, delivery.landed_at),
            stop("bronze", "ingest", delivery.ingested_at),
        ];
        // These times go when the job closes, so they are only shown while it has no outcome.
        if outcomes.is_empty() {
            let (steps, is_held) = (
                dataset.staging.steps().await?,
                pending.iter().any(|it| it.delivery.id == id && it.held.is_some()),
            );
            let validated = steps.get(&(load, Step::Validated));
            let approved = steps.get(&(load, Step::Approved)).or(validated.filter(|_| is_held));
            for (at, operation) in
                [(validated, "validate"), (approved, if is_held { "hold" } else { "clear" })]
            {
                path.extend(at.map(|at| stop("staging", operation, *at)));
            }
        }
        path.extend(outcomes.iter().map(|committed| Stop {
            dataset: Some(name.clone()),
            version: Some(committed.version),
            ..stop("silver", committed.outcome.operation.kind.name(), committed.committed_at)
        }));
        let publishes = |committed: &&Committed| committed.outcome.account.rows.published > 0;
        if let Some(first) = outcomes.iter().find(publishes) {
            let lineage = self.lineage(name).await?;
            path.extend(
                self.onward(&lineage, (name.clone(), table.schema_v, first.version)).await?,
            );
        }
        path.sort_by_key(|stop| (stop.at.is_none(), stop.at.filter(|_| stop.version.is_some())));

        let kept = self.datasets.get(name).journal.as_kept(&delivery).await?;
        let files = kept.files.iter().map(|file| DeliveredFile {
            name: file.source.clone(),
            bronze: file.kept().key.to_string(),
            size_bytes: file.kept().size_bytes,
            blake3: file.kept().blake3.clone(),
            detected: detected.remove(&file.source),
        });
        Ok(Some(Timeline {
            files: files.collect(),
            status: DeliveryStatus::of(&delivery, &pending, &history),
            repeat_of: delivery.repeat_of,
            replaces: delivery.replaces.clone(),
            path,
        }))
    }

    /// The first version of each gold table that was computed from `start`, at any remove.
    async fn onward(&self, lineage: &Sources, start: (DatasetName, u32, u64)) -> Result<Vec<Stop>> {
        let (mut stops, mut reached) = (Vec::<Stop>::new(), VecDeque::from([start]));
        while let Some((source, schema_v, version)) = reached.pop_front() {
            for (name, _) in lineage.iter().filter(|(_, sources)| sources.contains(&source)) {
                if stops.iter().any(|stop| stop.dataset.as_ref() == Some(name)) {
                    continue;
                }
                let dataset = self.datasets.get(name);
                let table = dataset.journal.table(None).await?;
                let has_it = |note: &DeltaNote| {
                    let read = note.lineage.basis.as_ref().and_then(|it| it.sources.get(&source));
                    read.is_some_and(|read| read.schema_v == schema_v && read.version >= version)
                };
                // Gold never goes back, so the log can be halved.
                let (delta, mut first) = (dataset.delta(table), None);
                let (mut low, mut high) = (1, delta.latest().await?.version + 1);
                while low < high {
                    let middle = low.midpoint(high);
                    let commit = delta.log.commit_of(middle).await?;
                    if has_it(&commit.note) {
                        (high, first) = (middle, Some((middle, commit.at)));
                    } else {
                        low = middle + 1;
                    }
                }
                let (version, at) = first.unzip();
                reached.extend(version.map(|version| (name.clone(), table.schema_v, version)));
                stops.push(Stop {
                    zone: "gold",
                    operation: "refresh",
                    at,
                    dataset: Some(name.clone()),
                    version,
                });
            }
        }
        Ok(stops)
    }
}
