//! Turns the passes in a table's manifests into outcomes of jobs.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_commit::{Manifest, Operation, OperationKind};
use weir_journal::{Action, Decision, Entry};
use weir_store::{DeliveryId, Error, JobId, Path, Result, TableNo};

use crate::format_1::{Pass, parse};

/// Where each delivery and decision is in the new journal.
#[derive(Default)]
pub(crate) struct Places {
    pub(crate) deliveries: BTreeMap<DeliveryId, u64>,
    /// By their numbers.
    pub(crate) decisions: BTreeMap<u64, u64>,
}

impl Places {
    pub(crate) fn of(entries: &[Entry]) -> Self {
        let mut places = Self::default();
        for (n, entry) in (1..).zip(entries) {
            places.deliveries.extend(entry.deliveries().iter().map(|delivery| (delivery.id, n)));
            if let Entry::Decision { .. } = entry {
                places.decisions.insert(places.decisions.len() as u64 + 1, n);
            }
        }
        places
    }
}

/// Converts the manifests of one table, which must come in the order of their versions.
pub(crate) struct Converter<'a> {
    table: TableNo,
    places: &'a Places,
    decisions: &'a [Decision],
    /// The version and the job of each outcome so far.
    earlier: BTreeMap<DeliveryId, Vec<(u64, JobId)>>,
}

impl<'a> Converter<'a> {
    pub(crate) fn new(table: TableNo, places: &'a Places, decisions: &'a [Decision]) -> Self {
        Self { table, places, decisions, earlier: BTreeMap::new() }
    }

    /// The manifest that `version` committed, which is at `key` and may be converted already.
    pub(crate) fn convert(
        &mut self,
        version: u64,
        key: &Path,
        mut json: Value,
    ) -> Result<Manifest> {
        for outcome in json["passes"].as_array_mut().into_iter().flatten() {
            if outcome.get("pass").is_some() {
                self.rewrite(key, outcome)?;
            }
            let (delivery, job) = (parse(key, &outcome["delivery"])?, parse(key, &outcome["job"])?);
            self.earlier.entry(delivery).or_default().push((version, job));
        }
        parse(key, &json)
    }

    fn rewrite(&self, key: &Path, outcome: &mut Value) -> Result<()> {
        let pass: Pass = parse(key, &outcome["pass"])?;
        let delivery = pass.delivery(key)?;
        let earlier = self.earlier.get(&delivery).map_or(&[][..], Vec::as_slice);
        let kind = match (pass.as_after, &*pass.kind) {
            (Some(n), _) => {
                OperationKind::Restore { undone: earlier.get(n + 1).map(|(version, _)| *version) }
            }
            (_, "reseat") => OperationKind::RetryDuplicates,
            (_, kind) => parse(key, &json!({"kind": kind}))?,
        };
        let entry = match kind {
            OperationKind::Load => self.places.deliveries.get(&delivery),
            _ => self.places.decisions.get(&pass.decision),
        };
        let entry = *entry.ok_or_else(|| {
            Error::damaged(key, format!("a record of delivery {delivery} is lost"))
        })?;
        let first = u32::from(kind == OperationKind::RetryDuplicates);
        let last = earlier.last().map(|(_, job)| job).filter(|job| job.entry == entry);
        let job = JobId { table: self.table, entry, part: last.map_or(first, |job| job.part + 1) };

        let action =
            self.decisions.get((pass.decision as usize).wrapping_sub(1)).map(|it| &it.action);
        let is_whole = match kind {
            OperationKind::Load => true,
            OperationKind::Replace => {
                !matches!(action, Some(Action::Backfill { partition, .. }) if !partition.is_empty())
            }
            _ => false,
        };
        let has_read = outcome["account"]["fate"] == "loaded" && outcome["detected"] != json!({});
        let operation = json!(Operation { delivery, kind, definition: pass.definition });
        operation
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(field, it)| outcome[field] = it.clone());
        (outcome["job"], outcome["read_all"]) = (json!(job), json!(is_whole && has_read));
        Ok(())
    }
}
