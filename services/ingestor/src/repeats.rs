//! Which deliveries repeat or replace earlier ones. That follows from their place in the journal.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use weir_dataset::{Definition, SameName, WriteMode};
use weir_journal::{Catalog, Delivery, Fold};
use weir_ledger::Dataset;
use weir_reader::Refusal;
use weir_store::{DeliveryId, Result};

use crate::append::Taken;

/// Who has some bytes.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Nobody,
    Other(DeliveryId),
    /// They are a part of a delivery that is not committed yet, and may be refused
    /// for another part.
    Undecided,
}

/// Places the deliveries of the entry that is to follow `fold`.
pub(crate) struct Repeats<'a> {
    dataset: &'a Dataset,
    fold: &'a Fold,
    catalog: &'a Catalog,
    definition: &'a Definition,
    /// The deliveries that have each of the hashes in question.
    holders: HashMap<String, Vec<Arc<Delivery>>>,
}

impl<'a> Repeats<'a> {
    pub(crate) async fn new(
        dataset: &'a Dataset,
        fold: &'a Fold,
        catalog: &'a Catalog,
        definition: &'a Definition,
        batch: &[Taken],
    ) -> Result<Self> {
        // In the other modes, the same bytes later on say something new.
        let deliveries = batch.iter().filter(|_| definition.write.mode == WriteMode::Append);
        let deliveries =
            deliveries.flat_map(|taken| &taken.delivery).filter(|it| it.refusal.is_none());
        let hashes: Vec<String> = deliveries.flat_map(Delivery::hashes).collect();
        let holders = dataset.journal.deliveries_with(fold, &hashes).await?;
        Ok(Self { dataset, fold, catalog, definition, holders })
    }

    /// Whether a change feed has had other bytes under the name of this part of a full load.
    async fn is_second_full_load(&self, delivery: &Delivery) -> Result<bool> {
        if !self.definition.source.changes.is_some_and(|feed| feed.is_full_load(delivery.source()))
        {
            return Ok(false);
        }
        let earlier =
            self.dataset.journal.namesakes(self.fold, delivery.source(), u64::MAX).await?;
        Ok(earlier.iter().any(|it| it.refusal.is_none() && it.hash != delivery.hash))
    }

    /// `delivery` as the entry is to have it, unless that cannot be said yet.
    pub(crate) async fn place(&mut self, delivery: Delivery) -> Result<Option<Arc<Delivery>>> {
        let mut delivery =
            Delivery { entry: self.fold.end + 1, catalog: self.catalog.revision, ..delivery };
        let replaces = self.definition.write.same_name == SameName::Replace;
        let mut namesakes = Vec::new();
        if replaces {
            namesakes =
                self.dataset.journal.namesakes(self.fold, delivery.source(), u64::MAX).await?;
        }
        if !replaces && self.is_second_full_load(&delivery).await? {
            let message = format!(
                "it is a second full load, and nothing says which changes are older than it; to begin \
                 again, run `weir rollback {} --to 0`, and then `weir put` it and the changes since",
                self.dataset.name
            );
            delivery.refusal = Some(Refusal::new("second_full_load", message));
        }
        let mut holders = Vec::new();
        for hash in delivery.hashes().iter().filter(|_| delivery.refusal.is_none()) {
            holders.push(self.holder(hash, &delivery, &namesakes).await?);
        }
        match holders[..] {
            _ if holders.contains(&Holder::Undecided) => return Ok(None),
            [Holder::Other(of), ..] if !holders.contains(&Holder::Nobody) => {
                delivery.repeat_of = Some(of)
            }
            [_, _, ..] if !replaces => {
                let mut holders = holders.iter();
                delivery.files.retain(|_| holders.next() == Some(&Holder::Nobody));
            }
            _ => {}
        }
        for earlier in
            namesakes.iter().rev().filter(|earlier| earlier.landed_at <= delivery.landed_at)
        {
            delivery.order = delivery.order.min(earlier.order.clone());
            delivery.replaces.push(earlier.id);
        }
        let delivery = Arc::new(delivery);
        if delivery.repeat_of.is_none() && delivery.refusal.is_none() {
            for hash in delivery.hashes() {
                self.holders.entry(hash).and_modify(|others| others.push(delivery.clone()));
            }
        }
        Ok(Some(delivery))
    }

    /// The delivery that has the bytes with `hash`, and still stands.
    async fn holder(
        &self,
        hash: &str,
        new: &Delivery,
        namesakes: &[Arc<Delivery>],
    ) -> Result<Holder> {
        for holder in self.holders.get(hash).into_iter().flatten() {
            // Bytes that come back under a name must take the place of those in between.
            let is_followed = namesakes.iter().skip(1).any(|it| it.id == holder.id);
            if is_followed || self.dataset.journal.decided(self.fold, holder.id).await?.withdrawn {
                continue;
            }
            if !has_other_parts(holder, new)
                || self
                    .dataset
                    .held(self.fold, self.catalog.promoted()?)
                    .await?
                    .contains_key(&holder.id)
            {
                return Ok(Holder::Other(holder.id));
            }
            let history = self.dataset.delta(self.catalog.current()?).history(holder.id).await?;
            match history.account() {
                None => return Ok(Holder::Undecided),
                Some(_) if history.refusal().is_some() => {}
                Some(_) => return Ok(Holder::Other(holder.id)),
            }
        }
        Ok(Holder::Nobody)
    }
}

/// Whether a marker closed parts in `holder` that `delivery` lacks, as when one of them was fixed.
fn has_other_parts(holder: &Delivery, delivery: &Delivery) -> bool {
    holder.has_marker() && {
        let hashes: HashSet<_> = delivery.hashes().into_iter().collect();
        !holder.hashes().iter().all(|hash| hashes.contains(hash))
    }
}
