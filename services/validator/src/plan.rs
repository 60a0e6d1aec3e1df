//! Which operation a decision asks for on each of its deliveries. Nothing here reads or writes.

use weir_commit::{Fate, History, OperationKind};
use weir_journal::{Action, Delivery};

/// A decision that need not be one commit takes at most this many deliveries, and this much of
/// bronze, in each.
pub(crate) const PART_DELIVERIES: u64 = 512;
pub(crate) const PART_BYTES: u64 = 1 << 30;

/// Whether readers must see all of it or none.
pub(crate) fn is_one_commit(action: &Action) -> bool {
    !matches!(
        action,
        Action::Retry { .. }
            | Action::Backfill { .. }
            | Action::Approve
            | Action::Resume { .. }
            | Action::Recheck
    )
}

/// What the decision in `entry` does to `delivery`, which has this `history`, if anything.
///
/// Every entry before it is applied, so a delivery that has no history is held.
pub(crate) fn operation(
    action: &Action,
    entry: u64,
    delivery: &Delivery,
    history: &History,
) -> Option<OperationKind> {
    let is_done = history.0.last().is_some_and(|last| last.outcome.job.entry >= entry);
    if is_done || delivery.entry > entry {
        return None;
    }
    Some(match (action, history.account().map(|account| &account.fate)) {
        (Action::Retract { replacement }, _) if *replacement == Some(delivery.id) => {
            OperationKind::Replace
        }
        (Action::Rollback { to, kept, .. }, Some(_)) if kept.contains(&delivery.id) => {
            OperationKind::Restore { undone: history.undone_by(*to) }
        }
        (Action::Rollback { kept, .. }, None) if kept.contains(&delivery.id) => OperationKind::Load,
        (Action::Retract { .. } | Action::Rollback { .. } | Action::Reject, _) => {
            OperationKind::Withdraw
        }
        (Action::Approve | Action::Resume { .. } | Action::Recheck, None) => OperationKind::Load,
        (Action::Retry { .. }, Some(Fate::Refused(_))) | (Action::Backfill { .. }, Some(_)) => {
            OperationKind::Replace
        }
        (Action::Retry { .. } | Action::Fix { .. }, Some(_)) => OperationKind::Retry,
        (Action::Review { .. }, Some(_)) => OperationKind::Review,
        (Action::Delete { .. }, Some(_)) => OperationKind::Delete,
        (Action::EraseRows { .. }, Some(Fate::Loaded)) => OperationKind::Erase,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use weir_commit::Committed;

    use super::*;

    const ID: &str = "000000010000000000000001";

    /// A history with one outcome of this `fate` for each of `entries`, in versions 1, 2 and so on.
    fn history(fate: &str, entries: &[u64]) -> History {
        let committed = |(version, entry): (u64, &u64)| {
            let counts = json!({"received": 0, "published": 0, "quarantined": 0, "condemned": 0, "withdrawn": 0});
            let outcome = json!({
            "job": format!("1.{entry}.0"), "delivery": ID, "kind": "load", "definition": 1,
            "before": weir_commit::Tally::default(),
            "account": {"fate": fate, "code": "empty", "message": "", "files": 1, "rows": counts},
            "partitions": [], "read_all": true, "verdicts": [], "conflicts": 0, "warnings": {}, "detected": {},
            });
            let (run, outcome) =
                ("0-0000000000000000".parse().unwrap(), serde_json::from_value(outcome).unwrap());
            Committed { version, committed_at: Default::default(), run, outcome }
        };
        History((1..).zip(entries).map(committed).collect())
    }

    #[test]
    fn each_decision_has_its_operation_on_a_delivery_that_is_loaded_refused_or_held() {
        use OperationKind::{Load, Replace, Restore, Retry, Withdraw};
        let stored = weir_store::Stored {
            key: "a".into(),
            size_bytes: 0,
            blake3: String::new(),
            object_version: None,
        };
        let delivery = Delivery {
            entry: 2,
            ..Delivery::new(ID.parse().unwrap(), "a.csv".into(), stored, Default::default())
        };
        let to = weir_journal::Point { entry: 3, parts: u32::MAX };
        let rollback = |kept: &[_]| Action::Rollback {
            table: weir_store::TableNo(1),
            version: 2,
            to,
            kept: kept.iter().copied().collect(),
        };
        let histories =
            [history("loaded", &[2, 3, 5]), history("refused", &[2]), History::default()];
        for (action, expected) in [
            (Action::Approve, [None, None, Some(Load)]),
            (
                Action::Retry { rows: Default::default(), is_free: false },
                [Some(Retry), Some(Replace), None],
            ),
            (Action::Retract { replacement: None }, [Some(Withdraw); 3]),
            (Action::Retract { replacement: Some(delivery.id) }, [Some(Replace); 3]),
            (rollback(&[]), [Some(Withdraw); 3]),
            (
                rollback(&[delivery.id]),
                [Some(Restore { undone: Some(3) }), Some(Restore { undone: None }), Some(Load)],
            ),
        ] {
            assert_eq!(
                histories.each_ref().map(|it| operation(&action, 9, &delivery, it)),
                expected,
                "{action:?}"
            );
            assert_eq!(operation(&action, 5, &delivery, &histories[0]), None);
        }
    }
}
