//! `Published` and `_SUCCESS`, read from the log in version order.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use weir_bus::Bus;
use weir_commit::DeltaVersion;
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_store::Result;
use weir_worker::{Progress, wake};

const BROKER_PAUSE: Duration = Duration::from_secs(2);

/// How far a table's versions are exported. Going back only repeats some.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Every version before this has been announced.
    next: u64,
    /// The run of every version before this has its `_SUCCESS`.
    #[serde(default)]
    unmarked: u64,
}
weir_store::records!(Cursor);

/// Exports the versions up to `newest`.
/// An outage of the broker delays `Published`, and nothing else.
///
/// `known` is where this process left the cursor.
pub(crate) async fn export(
    dataset: &Dataset,
    bus: &dyn Bus,
    table: TableEntry,
    newest: &DeltaVersion,
    known: Option<Cursor>,
) -> Result<(Cursor, Progress)> {
    let (store, delta, key) =
        (dataset.store(), dataset.delta(table), dataset.keys.announced(table.no));
    let before = match known {
        // After a gap, another replica may have exported what is in it.
        Some(known) if known.unmarked >= newest.version => known,
        _ => store.read(&key).await?.unwrap_or_default(),
    };
    let mut next = before.next;
    while bus.is_durable() && next <= newest.version {
        if let Err(error) = bus.publish(delta.published(newest, next).await?.into()).await {
            tracing::debug!(%error, version = next, "cannot announce a version yet");
            break;
        }
        next += 1;
    }
    // No subscriber hears this bus, so the cursor stays for a publisher that has a broker.
    if !bus.is_durable() && before.unmarked <= newest.version {
        wake(bus, delta.published(newest, newest.version).await?).await;
    }
    for version in before.unmarked..=newest.version {
        if let Some(run) = delta.log.commit_of(version).await?.note.run {
            store.put(&delta.log.keys().success(run), Bytes::new()).await?;
        }
    }
    let after = Cursor { next, unmarked: before.unmarked.max(newest.version + 1) };
    if after != before {
        store.write(&key, &after).await?;
    }
    let is_behind = bus.is_durable() && next <= newest.version;
    Ok((after, if is_behind { Progress::Blocked(BROKER_PAUSE) } else { Progress::Nothing }))
}
