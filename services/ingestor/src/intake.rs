//! Copies a bundle to bronze. That comes first, so that no entry names bytes that are not there.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use weir_dataset::{Definition, WriteMode};
use weir_journal::{Arrival, BronzeFile, Delivery, Fold, Order, layout};
use weir_ledger::{Dataset, Landed, Tee};
use weir_store::{CONCURRENT_REQUESTS, Path, Result, keys};

use crate::{
    append::Taken,
    batch::Batch,
    bundle::{Bundle, Contents, arrival},
    copy::{added, copy},
};

/// Parts up to this size are copied several at a time.
const SMALL_BYTES: u64 = 1 << 20;

/// Copies what was found when the journal was as `fold` has it.
pub(crate) struct Intake<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) definition: &'a Arc<Definition>,
    pub(crate) fold: &'a Fold,
}

impl Intake<'_> {
    /// `None` means that another worker is at it, or that a file changed meanwhile.
    pub(crate) async fn take(&self, bundle: &Bundle, batch: &Batch<'_>) -> Result<Option<Taken>> {
        let Dataset { lake, keys, .. } = self.dataset;
        let lease = keys.lease(&format!("copy.{}", bundle.head.id));
        let copied = lake.leased(&lease, bundle.size_bytes(), self.copy(bundle, batch)).await?;
        let Some(delivery) = copied.flatten() else { return Ok(None) };
        let stored = delivery.manifest.iter().chain(delivery.files.iter().map(|file| &file.stored));
        let taken = bundle.files().zip(stored).map(|(file, stored)| Arrival {
            blake3: Some(stored.blake3.clone()),
            delivery: Some(delivery.id),
            ..arrival(file)
        });
        let superseded = bundle.contents.iter().flat_map(|contents| &contents.superseded);
        let arrivals = taken.chain(superseded.map(arrival)).collect();
        Ok(Some(self.taken(Some(delivery), arrivals)))
    }

    /// What is to be recorded of `arrivals`.
    pub(crate) fn taken(&self, delivery: Option<Delivery>, arrivals: Vec<Arrival>) -> Taken {
        Taken { after: self.fold.end, definition: self.definition.clone(), delivery, arrivals }
    }

    async fn copy(&self, bundle: &Bundle, batch: &Batch<'_>) -> Result<Option<Delivery>> {
        let (lake, head) = (&self.dataset.lake, &bundle.head);
        let _room = lake.memory().for_copy(bundle.size_bytes()).await;
        let (id, ingested_at) = (lake.fresh_delivery(self.fold.end), lake.now());
        let folder = batch.folder(ingested_at);
        let (key, landed_at) =
            (keys::join(&folder, bundle.base_name())?, head.object.last_modified);
        let as_of = bundle.contents.as_ref().and_then(|contents| contents.as_of);
        let delivery_of = |stored| Delivery {
            catalog: self.fold.revision(),
            landed_at,
            order: Order::new(as_of, landed_at, &head.name, lake.store()),
            ..Delivery::new(id, head.name.clone(), stored, ingested_at)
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
        Ok(Some(Delivery {
            hash: hash.finalize().to_string(),
            files,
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
        // In the other modes, the same bytes later on say something new.
        if self.definition.write.mode != WriteMode::Append {
            return Ok(Some(file));
        }
        let origin = delivery.origin(&file.source);
        let added = added(&self.dataset.lake, landed, origin, self.definition).await?;
        Ok(added.map(|added| BronzeFile { added, ..file }))
    }
}
