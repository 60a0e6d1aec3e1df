//! What a person should hear of a delivery as it is approved or held.

use std::collections::BTreeMap;

use weir_commit::{Fate, OperationKind};
use weir_journal::{Delivery, Hold};
use weir_ledger::Staged;
use weir_reader::Refusal;
use weir_store::Result;

use crate::approval::Approval;

/// The kind and the message of each alert. One that `was_seen` has had its share of rejects told.
pub(crate) async fn of(
    approval: &Approval<'_>,
    staged: &Staged,
    delivery: &Delivery,
    hold: Option<&Hold>,
    was_seen: bool,
) -> Result<Vec<(&'static str, String)>> {
    let Approval { dataset, catalog, table, .. } = *approval;
    let (name, file, schema_v, rows) =
        (&dataset.name, delivery.source(), table.schema_v, staged.account.rows);
    let (kind, rejected) = (staged.operation.kind, rows.quarantined + rows.condemned);
    let is_current = catalog.current()? == table;
    let settings = &dataset.journal.definition(staged.operation.definition).await?.quarantine;
    let held = |hold: &Hold| {
        format!("{file} is held, as {hold}; `weir approve {name}` or `weir reject {name}`")
    };
    let of_hold = hold.and_then(|hold| match hold {
        Hold::Shrink { .. } if is_current => Some(("shrink", held(hold))),
        Hold::LostColumn { .. } if is_current => Some(("lost_column", held(hold))),
        Hold::Assertion { .. } if is_current => Some(("check_failed", held(hold))),
        Hold::Failed => Some(("held", held(hold))),
        Hold::Renumbered => Some((
            "held",
            format!(
                "{file} is held in schema_v {schema_v}, as {hold}; declare `source` settings that \
                 divide it as before and run `weir approve {name}`, or hand in a corrected file \
                 with `weir retract --replace-with`"
            ),
        )),
        _ => None,
    });
    // A refusal's message can quote the file, so only its code goes in an alert.
    let of_rows = match (&staged.passed_over, &staged.account.fate) {
        _ if hold.is_some_and(Hold::is_fault) => None,
        (Some(Refusal { code, .. }), _) => Some((
            "passed_over",
            format!(
                "{file} keeps the rows it had in schema_v {schema_v}, as the present definition \
                 cannot read it, or would divide it into other rows ({code})"
            ),
        )),
        (_, Fate::Refused(Refusal { code, .. }))
            if matches!(kind, OperationKind::Load | OperationKind::Replace) =>
        {
            Some((
                "refused",
                match is_current {
                    true => format!("{file} was refused ({code}); `weir status {name}` says why"),
                    false => format!(
                        "{file} was refused by schema_v {schema_v} ({code}), so that table lacks \
                         its rows; `weir quarantine list {name} --schema-v {schema_v}` says why"
                    ),
                },
            ))
        }
        _ if kind == OperationKind::Load
            && !was_seen
            && !table.began_after(delivery)
            && settings.is_alarming(rejected, rows.received) =>
        {
            Some((
                "rejected_share",
                format!(
                    "{rejected} of the {} rows of {file} were rejected; see `weir quarantine list \
                     {name}`",
                    rows.received
                ),
            ))
        }
        _ => None,
    };
    Ok(of_rows.into_iter().chain(of_hold).collect())
}

/// That of the assertions which only warn, if any has failed.
pub(crate) fn of_warnings(
    delivery: &Delivery,
    warnings: &BTreeMap<String, u64>,
) -> Option<(&'static str, String)> {
    let (file, checks) = (delivery.source(), Vec::from_iter(warnings.keys().map(String::as_str)));
    let message = format!("{file} is loaded, but fails what only warns: {}", checks.join(", "));
    (!checks.is_empty()).then_some(("check_warned", message))
}
