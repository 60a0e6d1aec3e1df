//! From an arrival to a recorded delivery with open passes.
//!
//! The order matters. Bronze comes first, so that no record names bytes that are not there. The
//! entry in the open index comes next: after it any replica can finish, and before it nothing has
//! been claimed that could be left stranded. The entry goes only when the passes are open.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use weir_bus::Bus;
use weir_dataset::{Definition, SameName, WriteMode};
use weir_lake::{
    CONCURRENT_REQUESTS, DeliveryId, PassId, Path, Result, each,
    keys::{self, Entry},
};
use weir_ledger::{Arrival, BronzeFile, Catalog, Dataset, Delivery, Landed, Order, Tee, layout};
use weir_proto::Ingested;
use weir_worker::wake;

use crate::{
    arrival::{Bundle, Contents},
    batch::Batch,
    claim::{Holder, claim},
    copy::{added, copy},
    sighting::{self, Sighting},
};

/// Parts up to this size are copied several at a time.
const SMALL_BYTES: u64 = 1 << 20;

/// What became of an entry in the open index.
enum Recorded {
    /// It is a delivery, or it is known to be none.
    As(Option<Arc<Delivery>>),
    /// Whether it is a repeat depends on a delivery that is not validated yet.
    Later,
}

pub(crate) struct Intake<'a> {
    dataset: &'a Dataset,
    bus: &'a dyn Bus,
    definition: &'a Arc<Definition>,
    catalog: u32,
    decisions: u64,
}

impl<'a> Intake<'a> {
    /// `None` means that `catalog` is no longer the newest.
    pub(crate) async fn new(
        dataset: &'a Dataset,
        bus: &'a dyn Bus,
        catalog: &Catalog,
        definition: &'a Arc<Definition>,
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
        let Some(contents) = &bundle.contents else {
            let file = delivery.files.remove(0);
            let file = self.with_added(&delivery, file, head).await?;
            return Ok(file.map(|file| Delivery { files: vec![file], ..delivery }));
        };
        delivery.manifest = Some(stored.clone());
        let Some(files) = self.copy_parts(&delivery, contents, &folder).await? else {
            return Ok(None);
        };
        let mut hash = blake3::Hasher::new();
        for stored in [&stored].into_iter().chain(files.iter().map(|file| &file.stored)) {
            hash.update(stored.blake3.as_bytes());
        }
        // A marker's own id is that of its delivery.
        let parts = bundle.files().map(|file| file.id).filter(|id| *id != bundle.id);
        Ok(Some(Delivery {
            hash: hash.finalize().to_hex().to_string(),
            files,
            parts: parts.chain(contents.superseded.iter().copied()).collect(),
            refusal: contents.refusal.clone(),
            ..delivery
        }))
    }

    async fn copy_parts(
        &self,
        delivery: &Delivery,
        contents: &Contents,
        folder: &Path,
    ) -> Result<Option<Vec<BronzeFile>>> {
        let copy_part = |place: usize| async move {
            let part = &contents.parts[place];
            // By number, as a disk may take the names of two folders for one.
            let name = match delivery.has_marker() {
                true => format!("parts/{place:05}-{}", layout::split(&part.name).1),
                false => format!("parts/{}", part.name),
            };
            let key = keys::join(folder, &name)?;
            let Some(stored) = copy(&self.dataset.lake, &part.landed, key, Tee::default()).await?
            else {
                return Ok(None);
            };
            let file = BronzeFile {
                promised_rows: part.promised_rows,
                ..BronzeFile::new(part.name.clone(), stored)
            };
            self.with_added(delivery, file, &part.landed).await
        };
        let are_small = contents.parts.iter().all(|part| part.landed.object.size <= SMALL_BYTES);
        let copies = stream::iter(0..contents.parts.len()).map(copy_part);
        let copies = copies.buffered(if are_small { CONCURRENT_REQUESTS } else { 1 });
        Ok(Box::pin(copies.try_collect::<Vec<_>>()).await?.into_iter().collect())
    }

    /// `file` with what its origin adds to its rows, where that tells it from a repeat.
    async fn with_added(
        &self,
        delivery: &Delivery,
        file: BronzeFile,
        landed: &Landed,
    ) -> Result<Option<BronzeFile>> {
        if !self.is_append() {
            return Ok(Some(file));
        }
        let origin = delivery.origin(&file.source);
        let added = added(&self.dataset.lake, landed, origin, self.definition).await?;
        Ok(added.map(|added| BronzeFile { added, ..file }))
    }

    /// In the other modes, the same bytes later on say something new.
    fn is_append(&self) -> bool {
        self.definition.write.mode == WriteMode::Append
    }

    /// Finishes what other workers began, and gives what must still wait; `None` if it finished any.
    pub(crate) async fn recover(&self) -> Result<Option<Vec<DeliveryId>>> {
        let mut begun = self.dataset.intakes(&self.dataset.open_work().await?).await?;
        begun.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let count = begun.len();
        // Many of them have a record already, which `record` then finds in memory.
        each(&begun, |delivery| self.dataset.arrival(delivery.id)).await?;
        Ok(Some(self.finish(begun).await?).filter(|left| left.len() == count))
    }

    /// Records deliveries that are in the open index, opens their passes and wakes the validators.
    ///
    /// It gives those that cannot be recorded yet, and stay in the index.
    pub(crate) async fn finish(&self, mut waiting: Vec<Delivery>) -> Result<Vec<DeliveryId>> {
        let (mut entries, mut recorded, mut left) = (Vec::new(), Vec::new(), Vec::new());
        while !waiting.is_empty() {
            // Of two with the same bytes or name, the earlier must be recorded first.
            let mut seen = HashSet::new();
            let (now, later) = waiting.into_iter().partition::<Vec<_>, _>(|delivery| {
                let marks = delivery.claims().into_iter().chain([delivery.source().to_owned()]);
                let marks: HashSet<String> = marks.collect();
                let is_first = seen.is_disjoint(&marks);
                seen.extend(marks);
                is_first
            });
            let ids: Vec<DeliveryId> = now.iter().map(|delivery| delivery.id).collect();
            for (id, outcome) in ids.into_iter().zip(each(now, |it| self.record(it)).await?) {
                let Recorded::As(delivery) = outcome else {
                    left.push(id);
                    continue;
                };
                entries.push(self.dataset.keys.entry(Entry::Intake(id)));
                recorded.extend(delivery);
            }
            waiting = later;
        }
        if entries.is_empty() {
            return Ok(left);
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
        self.dataset.store().delete(entries).await.map(|()| left)
    }

    /// Records what an arrival is.
    async fn record(&self, delivery: Delivery) -> Result<Recorded> {
        let (dataset, id) = (self.dataset, delivery.id);
        if delivery.has_marker() {
            return Box::pin(self.record_closed(delivery)).await;
        }
        let parts = delivery.parts.clone();
        // A record that came since the last look is met below, as by any worker that was paused.
        let arrival = match dataset.remembered_arrival(id) {
            Some(recorded) => recorded,
            None => match self.classify(delivery).await? {
                Some(arrival) => dataset.record_arrival(id, arrival).await?,
                None => return Ok(Recorded::Later),
            },
        };
        each(parts, |part| dataset.record_arrival(part, Arrival::Part { of: id })).await?;
        Ok(Recorded::As(if let Arrival::Delivery(it) = arrival { Some(it) } else { None }))
    }

    /// Records the parts that a marker has closed, and then their delivery.
    ///
    /// A worker that has not seen the marker may take a part alone, so the part's record decides.
    async fn record_closed(&self, mut delivery: Delivery) -> Result<Recorded> {
        let (dataset, id, files) = (self.dataset, delivery.id, delivery.files.clone());
        let arrival = match dataset.arrival(id).await? {
            Some(recorded) => recorded,
            None => {
                let ours = Arrival::Part { of: id };
                let take = |part: &DeliveryId| dataset.record_arrival(*part, ours.clone());
                // Of two markers that race for the same parts, the one that gets the first gets all.
                if let Some(first) = delivery.parts.first()
                    && take(first).await? != ours
                {
                    return Ok(Recorded::As(None));
                }
                let mut records = each(&delivery.parts, take).await?.into_iter();
                delivery.files.retain(|_| records.next().as_ref() == Some(&ours));
                let Some(arrival) = self.classify(delivery.clone()).await? else {
                    return Ok(Recorded::Later);
                };
                dataset.record_arrival(id, arrival).await?
            }
        };
        let Arrival::Delivery(delivery) = arrival else { return Ok(Recorded::As(None)) };
        // Those of a folder that was put whole have their names below the marker's own.
        let put = keys::split_put(&delivery.name).0.filter(|put| put.is_whole());
        let above = put.map(|put| format!("{put}/")).unwrap_or_default();
        let parts =
            files.iter().map(|file| (format!("{above}{}", file.source), &file.stored.blake3));
        let names: Vec<_> = parts.chain([(delivery.name.clone(), &delivery.hash)]).collect();
        each(&names, |(name, hash)| {
            let (hash, at) = (hash.to_string(), Some(delivery.landed_at));
            sighting::note(dataset, name, Sighting { id, hash, copy_of: None, at })
        })
        .await?;
        Ok(Recorded::As(Some(delivery)))
    }

    /// What an arrival is, unless that cannot be said yet.
    async fn classify(&self, mut delivery: Delivery) -> Result<Option<Arrival>> {
        let dataset = self.dataset;
        if delivery.has_marker() && delivery.files.is_empty() {
            return Ok(Some(Arrival::Marker));
        }
        if !delivery.by_hand
            && !delivery.has_marker()
            && let Some(of) = sighting::copy_of(dataset, &delivery).await?
        {
            return Ok(Some(Arrival::Copy { of }));
        }
        let holders = match delivery.refusal {
            None => each(&delivery.claims(), |hash| claim(dataset, &delivery, hash)).await?,
            Some(_) => Vec::new(),
        };
        if delivery.by_hand {
            return Ok(Some(Arrival::Delivery(delivery.into())));
        }
        let replaces = self.definition.write.same_name == SameName::Replace;
        match holders[..] {
            _ if !self.is_append() => {}
            _ if holders.contains(&Holder::Undecided) => return Ok(None),
            [Holder::Other(of), ..] if !holders.contains(&Holder::Claimant) => {
                delivery.repeat_of = Some(of)
            }
            [_, _, ..] if !replaces => {
                let mut holders = holders.iter();
                delivery.files.retain(|_| holders.next() == Some(&Holder::Claimant));
            }
            _ => {}
        }
        if replaces {
            for earlier in dataset.deliveries_named(delivery.base_name()).await? {
                let same_name = earlier.source() == delivery.source() && earlier.id != delivery.id;
                if same_name
                    && earlier.landed_at <= delivery.landed_at
                    && !dataset.standing(earlier.id).await?.withdrawn
                {
                    delivery.order = delivery.order.min(earlier.order.clone());
                    delivery.replaces.push(earlier.id);
                }
            }
        }
        Ok(Some(Arrival::Delivery(delivery.into())))
    }
}
