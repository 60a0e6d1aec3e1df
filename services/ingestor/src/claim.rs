//! Which delivery was the first with some bytes.

use serde::{Deserialize, Serialize};
use weir_lake::{Created, DeliveryId, PassId, Result};
use weir_ledger::{Arrival, Dataset, Delivery, Fate};

/// The claim that a delivery is the first with its bytes.
#[derive(Serialize, Deserialize)]
struct Claim {
    delivery: DeliveryId,
}

weir_lake::records!(Claim);

/// Who has some bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holder {
    /// The delivery that asked.
    Claimant,
    Other(DeliveryId),
    /// They are a part of a delivery that is not validated yet, and may be refused for another part.
    Undecided,
}

/// Claims the bytes with `hash` for `delivery`, or gives the delivery that has them and still stands.
pub(crate) async fn claim(dataset: &Dataset, delivery: &Delivery, hash: &str) -> Result<Holder> {
    for turn in 0.. {
        let (key, claim) = (dataset.keys.claim(hash, turn), Claim { delivery: delivery.id });
        let Created::Lost(Claim { delivery: holder }) = dataset.store().offer(&key, &claim).await?
        else {
            break;
        };
        // Of two workers racing on the holder, one may have claimed while the other recorded
        // it as a repeat or a copy. Such a claim holds nothing.
        let void = match dataset.arrival(holder).await? {
            Some(Arrival::Delivery(holder)) if holder.repeat_of.is_some() => true,
            Some(Arrival::Delivery(holder)) if has_other_parts(&holder, delivery) => {
                match is_refused(dataset, &holder).await? {
                    Some(is_refused) => is_refused,
                    None => return Ok(Holder::Undecided),
                }
            }
            Some(Arrival::Delivery(_)) | None => false,
            Some(_) => true,
        };
        if !void && !dataset.standing(holder).await?.withdrawn {
            return Ok(Holder::Other(holder));
        }
    }
    Ok(Holder::Claimant)
}

/// Whether a marker closed parts in `holder` that `delivery` lacks, as when one of them was mended.
fn has_other_parts(holder: &Delivery, delivery: &Delivery) -> bool {
    let hashes: std::collections::HashSet<_> = delivery.claims().into_iter().collect();
    holder.has_marker() && !holder.claims().iter().all(|hash| hashes.contains(hash))
}

/// Whether the table in force has refused a delivery, once it is validated.
async fn is_refused(dataset: &Dataset, delivery: &Delivery) -> Result<Option<bool>> {
    let table = dataset.catalog().await?.promoted()?.no;
    // In this order, as a pass leaves the open work only when it has its receipt.
    let staged = dataset.staged(PassId::first(delivery.id, table)).await?;
    let receipt = dataset.receipts(delivery.id, table).await?.pop();
    let account = receipt.map(|it| it.outcome.account).or(staged.map(|it| it.account));
    Ok(account.map(|account| matches!(account.fate, Fate::Refused(_))))
}
