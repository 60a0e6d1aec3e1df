//! Notices when a declared column stops coming.

use weir_commit::{Absences, Brought, Fate, OperationKind, Outcome, absent};
use weir_dataset::WriteMode;
use weir_journal::{Fold, TableEntry};
use weir_ledger::{Cause, Dataset, NewAlert};
use weir_store::Result;

/// What is known once `outcomes` are committed, and each alert that this calls for.
pub(crate) async fn after(
    dataset: &Dataset,
    fold: &Fold,
    table: TableEntry,
    mut known: Option<Absences>,
    outcomes: &[Outcome],
) -> Result<(Option<Absences>, Vec<NewAlert>)> {
    let mut alerts = Vec::new();
    for outcome in outcomes.iter().filter(|outcome| is_first_reading(outcome)) {
        let (delivery, definition) = (outcome.operation.delivery, outcome.operation.definition);
        let absent = absent(&outcome.detected);
        let may_be_held =
            dataset.journal.definition(definition).await?.write.mode != WriteMode::Append;
        let approved = may_be_held
            && !absent.is_empty()
            && dataset.journal.decided(fold, delivery).await?.approved;
        let next = Brought { delivery, definition, absent, approved };
        let Some(known) = &mut known else {
            known = Some(Absences::first(next));
            continue;
        };
        // Mostly nothing changes, and then the order does not matter.
        let is_news = approved
            || outcome.operation.kind != OperationKind::Load
            || !known.columns.keys().eq(&next.absent);
        let is_late = is_news
            && dataset.journal.delivery(delivery).await?.rank()
                < dataset.journal.delivery(known.delivery).await?.rank();
        let earlier =
            dataset.journal.definition(if is_late { definition } else { known.definition }).await?;
        let was_read = |name: &str| earlier.column(name).is_some_and(|column| column.in_file());
        let stopped =
            if is_late { known.precede(&next, was_read) } else { known.follow(next, was_read) };
        if stopped.is_empty() {
            continue;
        }
        let delivery = dataset.journal.delivery(known.delivery).await?;
        if !table.began_after(&delivery)
            && dataset.journal.catalog_at(fold.revision()).await?.current()?.no == table.no
        {
            let message = format!(
                "{} lacks {}, which came until then; if that has a new name, `weir drift {}` \
                 shows the edit",
                delivery.source(),
                stopped.join(" and "),
                dataset.name
            );
            let cause = Cause::Columns { job: outcome.job, columns: stopped };
            alerts.push(NewAlert { kind: "column_stopped", cause, message });
        }
    }
    Ok((known, alerts))
}

/// Whether an operation brings its delivery's rows for the first time.
fn is_first_reading(Outcome { before, account, .. }: &Outcome) -> bool {
    account.fate == Fate::Loaded && before.rows.received == 0 && account.rows.received > 0
}
