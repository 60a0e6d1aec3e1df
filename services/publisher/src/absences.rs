//! Notices when a declared column stops coming.

use std::collections::BTreeSet;

use weir_dataset::WriteMode;
use weir_lake::{DeliveryId, Result};
use weir_ledger::{
    Absences, Action, Brought, Dataset, Fate, Outcome, PassKind, TableEntry, absent,
};

/// What is known once `outcomes` are committed, and the message of each alert that this calls for.
pub(crate) async fn after(
    dataset: &Dataset,
    table: TableEntry,
    mut known: Option<Absences>,
    outcomes: &[Outcome],
) -> Result<(Option<Absences>, Vec<String>)> {
    let (mut alerts, mut approvals) = (Vec::new(), Approvals::default());
    for outcome in outcomes.iter().filter(|outcome| is_first_reading(outcome)) {
        let (delivery, definition) = (outcome.pass.id.delivery, outcome.pass.definition);
        let absent = absent(&outcome.detected);
        let may_be_held = dataset.definition(definition).await?.write.mode != WriteMode::Append;
        let approved =
            may_be_held && !absent.is_empty() && approvals.has(dataset, delivery).await?;
        let next = Brought { delivery, definition, absent, approved };
        let Some(known) = &mut known else {
            known = Some(Absences::first(next));
            continue;
        };
        // Mostly nothing changes, and then the order does not matter.
        let is_news = approved
            || outcome.pass.kind != PassKind::Load
            || !known.columns.keys().eq(&next.absent);
        let is_late = is_news
            && dataset.delivery(delivery).await?.rank()
                < dataset.delivery(known.delivery).await?.rank();
        let earlier =
            dataset.definition(if is_late { definition } else { known.definition }).await?;
        let was_read = |name: &str| earlier.column(name).is_some_and(|column| column.in_file());
        let stopped =
            if is_late { known.precede(&next, was_read) } else { known.follow(next, was_read) };
        if stopped.is_empty() {
            continue;
        }
        let delivery = dataset.delivery(known.delivery).await?;
        if !table.began_after(&delivery) && dataset.table(None).await?.no == table.no {
            alerts.push(format!(
                "{} lacks {}, which came until then; if that has a new name, add it to `aliases` and run `weir backfill {}`",
                delivery.source(),
                stopped.join(" and "),
                dataset.name
            ));
        }
    }
    Ok((known, alerts))
}

/// Whether a pass brings its delivery's rows for the first time.
fn is_first_reading(Outcome { before, account, .. }: &Outcome) -> bool {
    account.fate == Fate::Loaded && before.rows.received == 0 && account.rows.received > 0
}

/// The deliveries that people have approved, read when they are first asked for.
#[derive(Default)]
struct Approvals(Option<BTreeSet<DeliveryId>>);

impl Approvals {
    async fn has(&mut self, dataset: &Dataset, delivery: DeliveryId) -> Result<bool> {
        if self.0.is_none() {
            let decisions = dataset.decisions.after(0).await?;
            let approving = decisions.iter().filter(|(_, it)| it.action == Action::Approve);
            self.0 = Some(approving.flat_map(|(_, it)| it.deliveries.clone()).collect());
        }
        Ok(self.0.as_ref().is_some_and(|approved| approved.contains(&delivery)))
    }
}
