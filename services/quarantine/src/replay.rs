//! Fills a table that began later than its dataset, by going through the same history again.

use std::collections::HashSet;

use weir_lake::{
    PassId, Result,
    keys::{self, Step},
};
use weir_ledger::OpenWork;

use crate::plan::{Planner, Stage, WINDOW};

impl Planner<'_> {
    /// Loads the old deliveries that came when at most `decisions` decisions had been made.
    pub(crate) async fn replay_loads(&self, work: &OpenWork, decisions: u64) -> Result<Stage> {
        let (dataset, table) = (self.dataset, self.table);
        let receipts = dataset.store().list(&dataset.keys.receipts()).await?;
        let committed: HashSet<PassId> =
            receipts.iter().filter_map(|object| keys::record_name(&object.location)).collect();
        let load = |delivery| PassId::first(delivery, table.no);

        let mut ids = dataset.arrival_ids().await?;
        // One that is held may wait for ever, and comes in whenever a person lets it.
        ids.retain(|id| {
            !committed.contains(&load(*id)) && work.reached(load(*id)) != Some(Step::Held)
        });
        let mut due = dataset.deliveries(ids).await?;
        due.retain(|delivery| table.began_after(delivery) && delivery.decisions <= decisions);
        // In the order they came, which for an append is what decides who has a key.
        due.sort_by_key(|delivery| (delivery.decisions, delivery.catalog));

        let mut stage = if due.is_empty() { Stage::Done } else { Stage::Waiting };
        for delivery in
            due.iter().take(WINDOW).filter(|delivery| work.reached(load(delivery.id)).is_none())
        {
            self.announce(dataset.open_load(delivery, table).await?).await;
            stage = Stage::Opened;
        }
        Ok(stage)
    }
}
