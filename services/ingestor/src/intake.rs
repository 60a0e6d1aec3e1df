//! From an arrival to a recorded delivery with open passes.
//!
//! The order matters. Bronze comes first, so that no record names bytes that are not there. The
//! entry in the open index comes next: after it any replica can finish, and before it nothing has
//! been claimed that could be left stranded. The entry goes only when the passes are open.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use weir_bus::Bus;
use weir_dataset::{Definition, SameName, WriteMode};
use weir_lake::{
    Created, DeliveryId, PassId, Result, each,
    keys::{self, Entry},
};
use weir_ledger::{Arrival, BronzeFile, Catalog, Dataset, Delivery, Order, Tee};
use weir_proto::Ingested;
use weir_worker::wake;

use crate::{arrival::Bundle, batch::Batch, copy::copy};

/// The claim that a delivery is the first with its bytes.
#[derive(Serialize, Deserialize)]
struct Claim {
    delivery: DeliveryId,
}

weir_lake::records!(Claim);

/// The last arrival under one name in landing, and any before it that are not yet recorded.
#[derive(Default, Serialize, Deserialize)]
struct Arrivals {
    recent: Vec<Sighting>,
}

weir_lake::records!(Arrivals);

#[derive(Serialize, Deserialize)]
struct Sighting {
    id: DeliveryId,
    hash: String,
    /// The arrival that this one only repeats under a new ETag.
    copy_of: Option<DeliveryId>,
}

pub(crate) struct Intake<'a> {
    dataset: &'a Dataset,
    bus: &'a dyn Bus,
    definition: &'a Definition,
    catalog: u32,
    decisions: u64,
}

impl<'a> Intake<'a> {
    /// `None` means that `catalog` is no longer the newest.
    pub(crate) async fn new(
        dataset: &'a Dataset,
        bus: &'a dyn Bus,
        catalog: &Catalog,
        definition: &'a Definition,
    ) -> Result<Option<Self>> {
        // The decisions first, so that none of them was made under a later catalog.
        let decisions = dataset.decisions.newest().await?;
        let is_newest = dataset.revisions.newest().await? == u64::from(catalog.revision);
        let catalog = catalog.revision;
        Ok(is_newest.then_some(Self { dataset, bus, definition, catalog, decisions }))
    }

    pub(crate) fn dataset(&self) -> &'a Dataset {
        self.dataset
    }

    /// Copies a bundle to bronze and enters it in the open index.
    ///
    /// `None` means that another worker is at it, or that a file changed meanwhile.
    pub(crate) async fn begin(
        &self,
        bundle: &Bundle,
        batch: &Batch<'_>,
    ) -> Result<Option<Delivery>> {
        let Dataset { lake, keys, .. } = self.dataset;
        let work = async {
            match self.copy(bundle, batch).await? {
                Some(delivery) => lake
                    .store()
                    .agree(&keys.entry(Entry::Intake(bundle.id)), delivery)
                    .await
                    .map(Some),
                None => Ok(None),
            }
        };
        Ok(lake
            .leased(&keys.lease(&format!("copy.{}", bundle.id)), bundle.size_bytes(), work)
            .await?
            .flatten())
    }

    async fn copy(&self, bundle: &Bundle, batch: &Batch<'_>) -> Result<Option<Delivery>> {
        let (lake, head) = (&self.dataset.lake, &bundle.head);
        let _room = lake.memory().for_copy(bundle.files().map(|it| it.object.size).sum()).await;
        let ingested_at = lake.now();
        let folder = batch.folder(ingested_at);
        let (key, landed_at) =
            (keys::join(&folder, bundle.base_name())?, head.object.last_modified);
        let as_of = bundle.contents.as_ref().and_then(|contents| contents.as_of);
        let delivery_of = |stored| Delivery {
            catalog: self.catalog,
            decisions: self.decisions,
            landed_at,
            order: Order::new(as_of, landed_at, &head.name, lake.store()),
            ..Delivery::new(bundle.id, head.name.clone(), stored, ingested_at)
        };
        let tee = match bundle.contents {
            None => self.dataset.begins_copy(&key, head.object.size, delivery_of),
            Some(_) => Tee::default(),
        };
        let Some(stored) = copy(lake, head, key, tee).await? else { return Ok(None) };
        let mut delivery = delivery_of(stored.clone());
        let Some(contents) = &bundle.contents else { return Ok(Some(delivery)) };

        let mut hash = blake3::Hasher::new();
        hash.update(stored.blake3.as_bytes());
        delivery.files.clear();
        for part in &contents.parts {
            let key = keys::join(&folder, &format!("parts/{}", part.name))?;
            let Some(stored) = copy(lake, &part.landed, key, Tee::default()).await? else {
                return Ok(None);
            };
            hash.update(stored.blake3.as_bytes());
            delivery.files.push(BronzeFile {
                source: part.name.clone(),
                stored,
                promised_rows: part.promised_rows,
            });
        }
        Ok(Some(Delivery {
            hash: hash.finalize().to_hex().to_string(),
            manifest: Some(stored),
            parts: bundle.files().map(|file| file.id).collect(),
            refusal: contents.refusal.clone(),
            ..delivery
        }))
    }

    /// Finishes what other workers began, and says whether there was any.
    pub(crate) async fn recover(&self) -> Result<bool> {
        let mut begun = self.dataset.intakes(&self.dataset.open_work().await?).await?;
        begun.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let any = !begun.is_empty();
        // Many of them have a record already, which `record` then finds in memory.
        each(&begun, |delivery| self.dataset.arrival(delivery.id)).await?;
        self.finish(begun).await?;
        Ok(any)
    }

    /// Records deliveries that are in the open index, opens their passes and wakes the validators.
    pub(crate) async fn finish(&self, mut waiting: Vec<Delivery>) -> Result<()> {
        if waiting.is_empty() {
            return Ok(());
        }
        let entries = waiting
            .iter()
            .map(|delivery| self.dataset.keys.entry(Entry::Intake(delivery.id)))
            .collect();
        let mut recorded = Vec::new();
        while !waiting.is_empty() {
            // Of two with the same bytes or name, the earlier must be recorded first.
            let mut seen = HashSet::new();
            let (now, later) = waiting.into_iter().partition::<Vec<_>, _>(|delivery| {
                seen.insert(delivery.content_hash()) & seen.insert(delivery.source().to_owned())
            });
            recorded
                .extend(each(now, |delivery| self.record(delivery)).await?.into_iter().flatten());
            waiting = later;
        }
        // The records first, the catalog second. A new table does the reverse, so whichever is
        // slower sees the other, and no table misses a delivery.
        let catalog = self.dataset.catalog().await?;
        let loads =
            recorded.iter().flat_map(|delivery| catalog.live().map(move |table| (delivery, table)));
        let passes: Vec<PassId> = each(loads.collect::<Vec<_>>(), |(delivery, table)| {
            self.dataset.open_load(delivery, table)
        })
        .await?;
        for pass in passes {
            wake(
                self.bus,
                Ingested { dataset: self.dataset.name.to_string(), pass: pass.to_string() },
            )
            .await;
        }
        self.dataset.store().delete(entries).await
    }

    /// Records what an arrival is, and gives the delivery if it is one.
    async fn record(&self, delivery: Delivery) -> Result<Option<Arc<Delivery>>> {
        let (id, parts) = (delivery.id, delivery.parts.clone());
        // A record that came since the last look is met below, as by any worker that was paused.
        let arrival = match self.dataset.remembered_arrival(id) {
            Some(recorded) => recorded,
            None => self.dataset.record_arrival(id, self.classify(delivery).await?).await?,
        };
        each(parts, |part| self.dataset.record_arrival(part, Arrival::Part { of: id })).await?;
        Ok(if let Arrival::Delivery(delivery) = arrival { Some(delivery) } else { None })
    }

    async fn classify(&self, mut delivery: Delivery) -> Result<Arrival> {
        if delivery.by_hand {
            self.claim(&delivery).await?;
            return Ok(Arrival::Delivery(delivery.into()));
        }
        if let Some(of) = self.copy_of(&delivery).await? {
            return Ok(Arrival::Copy { of });
        }
        if delivery.refusal.is_none() {
            // In the other modes the same bytes later on say something new.
            let is_append = self.definition.write.mode == WriteMode::Append;
            delivery.repeat_of = self.claim(&delivery).await?.filter(|_| is_append);
        }
        if self.definition.write.same_name == SameName::Replace {
            for earlier in self.dataset.deliveries_named(delivery.base_name()).await? {
                let same_name = earlier.source() == delivery.source() && earlier.id != delivery.id;
                if same_name
                    && earlier.landed_at <= delivery.landed_at
                    && !self.dataset.standing(earlier.id).await?.withdrawn
                {
                    delivery.order = delivery.order.min(earlier.order.clone());
                    delivery.replaces.push(earlier.id);
                }
            }
        }
        Ok(Arrival::Delivery(delivery.into()))
    }

    /// The last arrival under the same name, if it had the same bytes.
    async fn copy_of(&self, delivery: &Delivery) -> Result<Option<DeliveryId>> {
        let add = |arrivals: Option<Arrivals>| async move {
            let Arrivals { mut recent } = arrivals.unwrap_or_default();
            // A worker that was paused must not make an old arrival the last one again.
            let known = recent.iter().any(|seen| seen.id == delivery.id);
            if known || (!recent.is_empty() && self.dataset.arrival(delivery.id).await?.is_some()) {
                return Ok(Arrivals { recent });
            }
            let copy_of = recent
                .last()
                .filter(|last| last.hash == delivery.hash)
                .map(|last| last.copy_of.unwrap_or(last.id));
            let mut records =
                each(&recent, |seen| self.dataset.arrival(seen.id)).await?.into_iter();
            recent.retain(|_| records.next().flatten().is_none());
            recent.push(Sighting { id: delivery.id, hash: delivery.hash.clone(), copy_of });
            Ok(Arrivals { recent })
        };
        // Most names are new.
        let key = self.dataset.keys.arrivals(&delivery.name);
        let arrivals = self.dataset.store().update_from(&key, None, add).await?;
        Ok(arrivals.recent.iter().find(|seen| seen.id == delivery.id).and_then(|seen| seen.copy_of))
    }

    /// Claims the delivery's bytes, or gives the delivery that has them and still stands.
    async fn claim(&self, delivery: &Delivery) -> Result<Option<DeliveryId>> {
        let (hash, mut turn) = (delivery.content_hash(), 0);
        loop {
            let key = self.dataset.keys.claim(&hash, turn);
            let Created::Lost(Claim { delivery: holder }) =
                self.dataset.store().offer(&key, &Claim { delivery: delivery.id }).await?
            else {
                return Ok(None);
            };
            // Of two workers racing on the holder, one may have claimed while the other recorded
            // it as a repeat or a copy. Such a claim holds nothing.
            let void = match self.dataset.arrival(holder).await? {
                Some(Arrival::Delivery(holder)) => holder.repeat_of.is_some(),
                recorded => recorded.is_some(),
            };
            if !void && !self.dataset.standing(holder).await?.withdrawn {
                return Ok(Some(holder));
            }
            turn += 1;
        }
    }
}
