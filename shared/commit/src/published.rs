//! The event that announces a version.
//! It is read from the log, so it can be given again at any time.

use std::collections::BTreeSet;

use weir_proto::{Ledger, Partition, Published};
use weir_store::Result;
use weir_table::Commit;

use crate::{DeltaNote, DeltaTable, DeltaVersion, RowCounts};

/// An event lists at most this many deliveries, and this many bytes of partitions.
const DELIVERIES: usize = 5_000;
const PARTITION_BYTES: usize = 256 << 10;

impl DeltaTable {
    /// The event for a version up to `newest`.
    pub async fn published(&self, newest: &DeltaVersion, version: u64) -> Result<Published> {
        let id = &newest.metadata.id;
        Ok(if version == newest.version {
            self.describe(id, version, &newest.commit)
        } else {
            self.describe(id, version, &self.log.commit_of(version).await?)
        })
    }

    fn describe(&self, table_id: &str, version: u64, commit: &Commit<DeltaNote>) -> Published {
        let note = &commit.note;
        let changed = commit
            .adds
            .iter()
            .map(|add| &add.partition_values)
            .chain(commit.removes.iter().map(|remove| &remove.partition_values));
        let changed: BTreeSet<_> = changed.filter(|partition| !partition.is_empty()).collect();
        let mut bytes = 0;
        let partitions = changed.iter().map_while(|partition| {
            let values = partition
                .iter()
                .filter_map(|(column, value)| Some((column.clone(), value.clone()?)));
            let partition = Partition { values: values.collect() };
            bytes += partition
                .values
                .iter()
                .map(|(column, value)| column.len() + value.len() + 8)
                .sum::<usize>();
            (bytes <= PARTITION_BYTES).then_some(partition)
        });
        let partitions: Vec<Partition> = partitions.collect();
        let RowCounts { received, published, quarantined, condemned, withdrawn } = note.totals.rows;
        Published {
            dataset: self.dataset.to_string(),
            table_id: table_id.to_owned(),
            table_uri: self.log.uri(),
            schema_v: self.schema_v,
            version,
            operation: commit.operation.clone(),
            data_changed: commit.changes_data(),
            truncated: partitions.len() < changed.len() || note.deliveries.len() > DELIVERIES,
            partitions,
            rows_added: note.rows_added,
            rows_removed: note.rows_removed,
            totals: Some(Ledger { received, published, quarantined, condemned, withdrawn }),
            run: note.run.map(|run| run.to_string()).unwrap_or_default(),
            committed_at_ms: commit.at.timestamp_millis(),
            deliveries: note.deliveries.iter().take(DELIVERIES).map(ToString::to_string).collect(),
        }
    }
}
