//! The last arrival under each name in landing, so that no file is loaded twice.

use std::collections::BTreeMap;

use weir_journal::{Arrival, Delivery, layout};
use weir_ledger::Landed;
use weir_store::{ArrivalId, DeliveryId, Stored};

use crate::format_1::Format1;

/// The arrivals of `state`, given what has `landed`.
///
/// One whose object has another id by now has its hash, by which the ingestor knows a copy.
pub(crate) fn arrivals(state: &Format1, landed: &[Landed]) -> Vec<Arrival> {
    let mut deliveries: Vec<&Delivery> =
        state.deliveries.values().map(|it| &it.delivery).filter(|it| !it.by_hand).collect();
    deliveries.sort_by_key(|delivery| (delivery.landed_at, delivery.ingested_at));
    let (mut last, mut parts) = (BTreeMap::new(), BTreeMap::new());
    for delivery in deliveries {
        let head = delivery.manifest.as_ref().or(delivery.files.first().map(|file| &file.stored));
        last.extend(
            head.map(|stored| (delivery.name.clone(), arrival(&delivery.name, delivery, stored))),
        );
        for file in delivery.files.iter().filter(|_| delivery.manifest.is_some()) {
            let folder =
                if delivery.has_marker() { "" } else { layout::split(delivery.source()).0 };
            parts.insert(
                (format!("{folder}{}", file.source), file.stored.size_bytes),
                (delivery, &file.stored),
            );
        }
    }
    for file in landed {
        let recorded = delivery_of(state, file.id);
        if let Some(last) = last.get_mut(&file.name) {
            // Format 1 missed bytes that came back with an earlier ETag. Those now count as new.
            let is_head = state
                .deliveries
                .get(&recorded.unwrap_or(0.into()))
                .is_some_and(|it| it.delivery.name == file.name);
            if recorded.is_some() && (recorded == last.delivery || !is_head) {
                last.id = file.id;
            }
        } else if let Some((delivery, stored)) =
            parts.get(&(file.source().to_owned(), file.object.size))
        {
            let part = arrival(&file.name, delivery, stored);
            last.insert(
                file.name.clone(),
                Arrival { id: recorded.map_or(part.id, |_| file.id), ..part },
            );
        } else if recorded.is_some() {
            let (name, at, size_bytes) =
                (file.name.clone(), file.object.last_modified, file.object.size);
            last.insert(
                name.clone(),
                Arrival {
                    name,
                    id: file.id,
                    at,
                    size_bytes,
                    blake3: None,
                    delivery: recorded,
                    is_copy: false,
                },
            );
        }
    }
    last.into_values().collect()
}

/// The arrival of the bytes in `stored`, under an id that no object has.
fn arrival(name: &str, delivery: &Delivery, stored: &Stored) -> Arrival {
    Arrival {
        name: name.to_owned(),
        id: ArrivalId::of(name, ""),
        at: delivery.landed_at,
        size_bytes: stored.size_bytes,
        blake3: Some(stored.blake3.clone()),
        delivery: Some(delivery.id),
        is_copy: false,
    }
}

/// The delivery that has the bytes of an object. Format 1 named its records after the objects.
fn delivery_of(state: &Format1, id: ArrivalId) -> Option<DeliveryId> {
    let first = id.to_string().parse().ok();
    let chain = std::iter::successors(first, |id| state.copies.get(id).copied());
    chain.take(state.copies.len() + 1).find(|id| state.deliveries.contains_key(id))
}
