//! Removes rows from silver.

use arrow::array::AsArray;
use futures::TryStreamExt;
use weir_dataset::DatasetName;
use weir_journal::{Action, Rows, delete_condition, identities};
use weir_reports::{Filter, Situation, rejects};
use weir_store::{DeliveryId, Error, Result};
use weir_table::Partition;

use super::{Draft, Effect};
use crate::{Asker, Commands};

impl Commands {
    /// Removes the rows that meet a SQL condition from silver. Bronze still holds them.
    pub async fn delete(
        &self,
        name: &DatasetName,
        condition: &str,
        asker: &Asker,
    ) -> Result<Effect> {
        self.decide(name, None, asker, async |situation| {
            let mut draft = draft(situation, condition).await?;
            if draft.action.is_some() {
                // What is kept out of the table, such as a repeat or a refused file, must not bring
                // a deleted one back.
                draft.deliveries.extend(self.reports().deliveries_with_rejects(situation).await?);
                let refused = rejects::refused(situation, &Filter::default()).await?;
                draft.deliveries.extend(refused.iter().map(|file| file.delivery));
            }
            Ok(draft)
        })
        .await
    }
}

async fn draft(situation: &Situation, sql: &str) -> Result<Draft> {
    let dataset = &situation.dataset;
    let invalid = |why: &str| Error::Invalid(format!("cannot delete where {sql}: {why}"));
    let condition = delete_condition(&situation.definition, sql).map_err(|why| invalid(&why))?;
    let delta = dataset.delta(situation.table);
    let version = delta.latest().await?;

    let (mut draft, mut rows) = (Draft::default(), Rows::new());
    let mut deleted = std::collections::BTreeMap::new();
    // Superseded rows too, as a later retraction could bring them back.
    let mut batches = dataset
        .stored_rows((&delta, &version), &situation.definition, None, &Partition::new())
        .await?;
    while let Some((is_in_table, batch)) = batches.try_next().await? {
        let met = condition.evaluate(&batch).map_err(Error::internal)?;
        if let Some((_, cause)) = met.errors.first() {
            return Err(invalid(&format!(
                "it fails on a row ({cause}); guard against that with CASE or TRY_CAST"
            )));
        }
        for ((delivery, source, row), _) in
            identities(&batch).zip(met.values.as_boolean()).filter(|(_, met)| *met == Some(true))
        {
            let delivery: DeliveryId = delivery.parse().map_err(Error::internal)?;
            let decided = deleted.entry(delivery).or_insert_with(|| situation.decided(delivery));
            if decided.deleted.contains(source, row) {
                continue;
            }
            rows.entry(delivery).or_default().insert(source, row);
            draft.rows += u64::from(is_in_table);
        }
    }
    if rows.is_empty() {
        return Ok(Draft::nothing("no row that is not deleted already meets that condition"));
    }
    draft.notes.push(
        "bronze still holds these rows, and so do earlier versions of the table until they expire; \
         `weir erase` removes a person from both"
            .into(),
    );
    Ok(Draft {
        deliveries: rows.keys().copied().collect(),
        action: Some(Action::Delete { condition: sql.to_owned(), rows }),
        ..draft
    })
}
