//! `Published`, read from the log in version order.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use weir_bus::Bus;
use weir_lake::Result;
use weir_ledger::{Dataset, RowCounts, SilverNote, SilverVersion, TableEntry};
use weir_proto::{Ledger, Partition, Published};
use weir_table::Commit;
use weir_worker::{Progress, wake};

/// An event lists at most this many deliveries, and this many bytes of partitions.
const DELIVERIES: usize = 5_000;
const PARTITION_BYTES: usize = 256 << 10;

const BROKER_PAUSE: Duration = Duration::from_secs(2);

/// Every version before `next` has been announced. Going back only repeats an event.
#[derive(Default, Serialize, Deserialize)]
struct Announced {
    next: u64,
}

/// Announces the versions up to `newest`. An outage of the broker delays this, and nothing else.
pub(crate) async fn announce(
    dataset: &Dataset,
    bus: &dyn Bus,
    table: TableEntry,
    newest: &SilverVersion,
    is_news: bool,
) -> Result<Progress> {
    let silver = dataset.silver(table);
    let event = |version, commit: &Commit<SilverNote>| Published {
        dataset: dataset.name.to_string(),
        table_id: newest.metadata.id.clone(),
        table_uri: silver.log.uri(),
        schema_v: table.schema_v,
        version,
        ..describe(commit)
    };
    if !bus.is_durable() {
        // No subscriber hears this bus, so the cursor stays for a publisher that has a broker.
        if is_news {
            wake(bus, event(newest.version, &newest.commit)).await;
        }
        return Ok(Progress::Nothing);
    }

    let key = dataset.keys.announced(table.no);
    let Announced { next: first } = dataset.store().read(&key).await?.unwrap_or_default();
    let mut next = first;
    while next <= newest.version {
        let published = if next == newest.version {
            event(next, &newest.commit)
        } else {
            event(next, &silver.log.commit_of(next).await?)
        };
        if let Err(error) = bus.publish(published.into()).await {
            tracing::debug!(%error, version = next, "cannot announce a version yet");
            break;
        }
        next += 1;
    }
    if next > first {
        dataset.store().write(&key, &Announced { next }).await?;
    }
    Ok(if next <= newest.version { Progress::Blocked(BROKER_PAUSE) } else { Progress::Nothing })
}

fn describe(commit: &Commit<SilverNote>) -> Published {
    let note = &commit.note;
    let changed = commit
        .adds
        .iter()
        .map(|add| &add.partition_values)
        .chain(commit.removes.iter().map(|remove| &remove.partition_values));
    let changed: BTreeSet<_> = changed.filter(|partition| !partition.is_empty()).collect();
    let mut bytes = 0;
    let partitions = changed.iter().map_while(|partition| {
        let values =
            partition.iter().filter_map(|(column, value)| Some((column.clone(), value.clone()?)));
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
        ..Published::default()
    }
}
