//! Computes rows again from bronze, under the present definition.

use weir_commit::Fate;
use weir_dataset::DatasetName;
use weir_journal::Action;
use weir_reports::{Situation, parse_partition};
use weir_store::Result;
use weir_table::Partition;

use super::{Draft, Effect};
use crate::{Asker, Commands};

impl Commands {
    /// Validates deliveries afresh; with a `partition` such as `year=2026/month=03`, only its rows.
    pub async fn backfill(
        &self,
        name: &DatasetName,
        schema_v: Option<u32>,
        partition: Option<&str>,
        asker: &Asker,
    ) -> Result<Effect> {
        self.decide(name, schema_v, asker, async |situation| {
            let partition =
                partition.map(|text| parse_partition(text, &situation.definition)).transpose()?;
            draft(situation, partition.unwrap_or_default()).await
        })
        .await
    }
}

async fn draft(situation: &Situation, partition: Partition) -> Result<Draft> {
    let (dataset, table) = (&situation.dataset, situation.table);
    let mut deliveries = dataset.journal.all_deliveries().await?;
    deliveries.retain(|delivery| situation.counts(delivery) && delivery.refusal.is_none());
    let is_wanted = |other: &Partition| {
        partition.iter().all(|(column, value)| other.get(column) == Some(value))
    };

    let mut draft = Draft::default();
    let histories =
        situation.histories(deliveries.iter().map(|delivery| delivery.id).collect()).await?;
    for (id, history) in &histories {
        let has_rows_there = history.0.iter().flat_map(|it| &it.outcome.partitions).any(is_wanted);
        let account = history.account();
        // Where a rejected row belongs is not known until it is read.
        let may_belong = account.is_none_or(|account| {
            account.fate == Fate::Loaded && account.rows.published < account.rows.received
        });
        // Its producer may long have sent it again, so only a retry asks for it.
        let is_refused = account.is_some_and(|account| matches!(account.fate, Fate::Refused(_)));
        if !is_refused && (partition.is_empty() || has_rows_there || may_belong) {
            draft.deliveries.insert(*id);
        }
    }

    let action = Action::Backfill { schema_v: table.schema_v, partition };
    let is_under_way = situation.pending().last().is_some_and(|last| {
        last.action == action
            && last.catalog == situation.catalog.revision
            && last.deliveries.len() >= draft.deliveries.len()
    });
    if draft.deliveries.is_empty() {
        return Ok(Draft::nothing("no delivery has rows there"));
    }
    if is_under_way {
        return Ok(Draft::nothing("the same backfill is under way"));
    }
    Ok(Draft { action: Some(action), ..draft })
}
