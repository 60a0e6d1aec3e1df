//! Puts deliveries and decisions in one order. Nothing here reads or writes.
//!
//! It is the order in which the current table committed them, so that a replay gives each key to
//! the row that has it now. What is still open follows, as it came.

use std::collections::{BTreeMap, BTreeSet};

use weir_store::DeliveryId;

/// Something that was asked of a dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Asked {
    Load(DeliveryId),
    /// By its number.
    Decision(u64),
}

/// Everything in `wanted` once, at its first mention or as soon as something else needs it.
///
/// Decisions keep their numbers, and each follows the deliveries that it `needs`.
pub(crate) fn order(
    wanted: impl IntoIterator<Item = Asked>,
    needs: &BTreeMap<u64, Vec<DeliveryId>>,
) -> Vec<Asked> {
    let (mut order, mut decided) = (Vec::new(), 0);
    for asked in wanted {
        let Asked::Decision(number) = asked else {
            order.push(asked);
            continue;
        };
        while decided < number {
            decided += 1;
            order.extend(needs.get(&decided).into_iter().flatten().copied().map(Asked::Load));
            order.push(Asked::Decision(decided));
        }
    }
    let mut seen = BTreeSet::new();
    order.retain(|asked| seen.insert(*asked));
    order
}

/// The last decision that had been carried out at the version to which rollback `number` returns.
///
/// `heeded` has the last that each delivery had heeded then, and `names` says whether a decision
/// changes a delivery. A load heeds decisions that were made and not yet carried out, so the point
/// lies before the first that some delivery had still to get.
pub(crate) fn point(
    number: u64,
    heeded: &BTreeMap<DeliveryId, u64>,
    names: impl Fn(u64, DeliveryId) -> bool,
) -> u64 {
    let is_later = |n: &u64| heeded.iter().any(|(id, last)| n > last && names(*n, *id));
    let latest = heeded.values().copied().max().unwrap_or(0).min(number - 1);
    (1..=latest).find(is_later).map_or(latest, |later| later - 1)
}

#[cfg(test)]
mod tests {
    use super::{Asked::*, *};

    #[test]
    fn a_decision_follows_those_before_it_and_the_deliveries_that_it_needs() {
        let [a, b, c] = [1, 2, 3].map(DeliveryId::from);
        let wanted = [Load(b), Decision(2), Load(a), Load(c), Decision(1), Load(b), Decision(3)];
        let expected = [Load(b), Decision(1), Load(c), Decision(2), Load(a), Decision(3)];
        assert_eq!(order(wanted, &[(2, vec![b, c])].into()), expected);
    }

    #[test]
    fn a_rollback_returns_to_before_a_decision_that_only_a_load_had_heeded() {
        let [a, b] = [1, 2].map(DeliveryId::from);
        let heeded = [(a, 1), (b, 3)].into();
        assert_eq!(point(5, &heeded, |n, id| id == a && n != 2), 2);
        assert_eq!(point(5, &heeded, |n, _| n == 4), 3);
    }
}
