//! The event that announces a version. It is read from the log, so it can be given again at any time.

use std::collections::BTreeSet;

use weir_lake::Result;
use weir_proto::{Ledger, Partition, Published};
use weir_table::Commit;

use crate::{Dataset, DeltaNote, DeltaVersion, RowCounts, TableEntry};

/// An event lists at most this many deliveries, and this many bytes of partitions.
const DELIVERIES: usize = 5_000;
const PARTITION_BYTES: usize = 256 << 10;

impl Dataset {
    /// The event for a version of `table`, up to `newest`.
    pub async fn published(
        &self,
        table: TableEntry,
        newest: &DeltaVersion,
        version: u64,
    ) -> Result<Published> {
        let id = &newest.metadata.id;
        Ok(if version == newest.version {
            self.describe(table, id, version, &newest.commit)
        } else {
            self.describe(table, id, version, &self.delta(table).log.commit_of(version).await?)
        })
    }

    fn describe(
        &self,
        table: TableEntry,
        table_id: &str,
        version: u64,
        commit: &Commit<DeltaNote>,
    ) -> Published {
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
            dataset: self.name.to_string(),
            table_id: table_id.to_owned(),
            table_uri: self.delta(table).log.uri(),
            schema_v: table.schema_v,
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
