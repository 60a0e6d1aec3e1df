//! The deliveries that a table has yet to load.

use std::{collections::BTreeMap, sync::Arc};

use weir_journal::{Delivery, Entry, Held, TableEntry};
use weir_ledger::{Dataset, OpenWork};
use weir_store::{DeliveryId, Result, keys::Step};

/// A delivery that has no outcome in a table.
#[derive(Clone)]
pub struct Pending {
    /// The delivery.
    pub delivery: Arc<Delivery>,
    /// How many rows it has, once it is validated.
    pub rows: u64,
    /// Why it waits for a person, if it does.
    pub held: Option<Held>,
}

/// A table's open work, and those deliveries in the order of the journal.
pub async fn pending(dataset: &Dataset, table: TableEntry) -> Result<(OpenWork, Vec<Pending>)> {
    let (work, mut pending) = (dataset.open_work(table, usize::MAX).await?, BTreeMap::new());
    let validated = dataset.staging.results(&work, Step::Validated).await?;
    for (job, validated) in work.jobs.iter().zip(validated) {
        for delivery in job.deliveries().cloned() {
            let staged = validated
                .iter()
                .flat_map(|it| &it.staged)
                .find(|it| it.operation.delivery == delivery.id);
            pending.insert(
                delivery.id,
                Pending {
                    rows: staged.map_or(0, |it| it.account.rows.received),
                    delivery,
                    held: None,
                },
            );
        }
    }
    // Those that were held stay pending until the decision that answers them is carried out.
    let mut held = dataset.held(&work.fold, table).await?;
    let mut ids: Vec<DeliveryId> = held.keys().copied().collect();
    for entry in work.pending_decisions() {
        if let Entry::Decision { deliveries, ends_holds: true, .. } =
            &*dataset.journal.entry(entry).await?
        {
            let histories = dataset.delta(table).histories(&work.version, deliveries).await?;
            ids.extend(
                histories.into_iter().filter(|(_, history)| history.0.is_empty()).map(|(id, _)| id),
            );
        }
    }
    for delivery in dataset.journal.deliveries(ids).await? {
        let first = dataset.held_in(&work.fold, table, delivery.entry).await?.remove(&delivery.id);
        let held = held.remove(&delivery.id).map(|(_, held)| held);
        let rows = held.as_ref().or(first.as_ref()).map_or(0, |held| held.rows);
        pending.entry(delivery.id).or_insert(Pending { delivery, rows, held });
    }
    let mut pending: Vec<Pending> = pending.into_values().collect();
    pending.sort_by(|a, b| {
        (a.delivery.entry, a.delivery.rank()).cmp(&(b.delivery.entry, b.delivery.rank()))
    });
    Ok((work, pending))
}
