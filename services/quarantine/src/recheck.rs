//! Ends the holds whose cause has gone. The deliveries are then approved or held afresh.

use weir_bus::Bus;
use weir_journal::{Act, Action, Catalog, Decision, Hold};
use weir_ledger::Dataset;
use weir_proto::Decided;
use weir_store::Result;
use weir_worker::{Progress, wake};

/// Says whether it ended any hold, and whether a later commit may end another.
pub(crate) async fn recheck(
    dataset: &Dataset,
    bus: &dyn Bus,
    catalog: &Catalog,
) -> Result<(Progress, bool)> {
    let (journal, fold) = (&dataset.journal, dataset.journal.recent().await?);
    let (mut ended, mut may_end) = (Vec::new(), false);
    for holds in journal.open_holds(&fold).await? {
        let table = catalog.with_schema_v(holds.schema_v);
        for held in holds.held {
            let has_ended = match (&held.hold, table) {
                (Hold::Queued, _) => true,
                // It was held just as a person closed the breaker.
                (Hold::Breaker, _) => fold.breaker.is_none(),
                (Hold::LostColumn { columns, .. }, Some(table)) => {
                    let version = dataset.delta(table).latest().await?;
                    let absences = version.commit.note.absences.as_ref();
                    may_end = true;
                    columns.iter().all(|column| absences.is_some_and(|it| it.is_approved(column)))
                }
                _ => false,
            };
            ended.extend(has_ended.then_some(held.delivery));
        }
    }
    if ended.is_empty() {
        return Ok((Progress::Nothing, may_end));
    }
    let ended = journal.deliveries(ended).await?.iter().map(|delivery| delivery.id).collect();
    let act = Act {
        by: "weir".into(),
        at: dataset.lake.now(),
        reason: Some("what held it has gone".into()),
    };
    let decision = Decision::new(&fold, act, catalog.current()?.no, Action::Recheck).about(ended);
    if !journal.decide(&decision, None).await? {
        return Ok((Progress::Again, may_end));
    }
    wake(bus, Decided { dataset: dataset.name.to_string() }).await;
    Ok((Progress::Worked, may_end))
}
