//! What waits for an approver, with what approving it would change.

use datafusion::prelude::{col, ident, lit};
use schemars::JsonSchema;
use serde::Serialize;
use weir_dataset::{DatasetName, system};
use weir_journal::Hold;
use weir_ledger::Dataset;
use weir_query::{Answer, Relation, Sql, View, failure};
use weir_store::{Result, each};

use crate::{Diff, Excerpt, HeldFile, Reports, compare};

/// This many held deliveries are shown at a time, with this many rows of each.
const DELIVERIES: usize = 10;
const SAMPLE_ROWS: usize = 5;

/// This many of the rows in which a gold run differs are shown.
const DIFF_ROWS: usize = 100;

/// What waits for an approver in one dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Approvals {
    /// The gold run that waits or has failed, against what is published.
    pub run: Option<Diff>,
    /// The changed definition.
    pub definition: Option<ProposedDefinition>,
    /// The first of the held deliveries that nobody has answered.
    pub deliveries: Vec<HeldDelivery>,
    /// How many more of those there are.
    pub more_deliveries: u64,
}

/// A dataset file that waits for approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ProposedDefinition {
    /// The catalog revision that holds it.
    pub revision: u32,
    /// Who applied it.
    pub by: String,
    /// What it changes, or why it can no longer be approved.
    pub changes: Vec<String>,
    /// The file as it was written.
    pub text: String,
}

/// A held delivery, and the first rows that it would add.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct HeldDelivery {
    /// The delivery.
    pub held: HeldFile,
    /// The rows.
    pub sample: Excerpt,
}

impl Reports {
    /// What waits for an approver in a dataset.
    pub async fn approvals(&self, name: &DatasetName) -> Result<Approvals> {
        let (dataset, status) = (self.datasets.get(name), self.status(name).await?);
        let mut held = status.held;
        held.retain(|held| !matches!(held.hold, Hold::Breaker | Hold::Queued));
        let more_deliveries = held.drain(held.len().min(DELIVERIES)..).count() as u64;
        let run = match status.gold.and_then(|gold| gold.pending_run) {
            Some(_) => Some(self.diff(name, DIFF_ROWS).await?),
            None => None,
        };
        Ok(Approvals {
            run: run.filter(|diff| diff.pending_run.is_some()),
            definition: self.proposed_definition(name).await?,
            deliveries: each(held, |held| self.sampled(&dataset, held)).await?,
            more_deliveries,
        })
    }

    /// The dataset file that waits for approval, if one does.
    pub async fn proposed_definition(
        &self,
        name: &DatasetName,
    ) -> Result<Option<ProposedDefinition>> {
        let dataset = self.datasets.get(name);
        let catalog = dataset.journal.catalog().await?;
        let Some(revision) = catalog.entry.waiting else { return Ok(None) };
        let (proposal, new) = (
            dataset.journal.catalog_at(revision).await?.entry,
            dataset.journal.definition(revision).await?,
        );
        let changes = match compare(&dataset, &catalog, &new).await {
            Ok((changes, _)) => crate::lines(&changes),
            Err(weir_store::Error::Invalid(why)) => vec![why],
            Err(error) => return Err(error),
        };
        let (by, text) = (proposal.act.by.clone(), proposal.text.clone().unwrap_or_default());
        Ok(Some(ProposedDefinition { revision, by, changes, text }))
    }

    async fn sampled(&self, dataset: &Dataset, held: HeldFile) -> Result<HeldDelivery> {
        let definition =
            dataset.journal.definition(dataset.journal.table(None).await?.definition).await?;
        let relation = Relation { view: View::Held, ..Relation::rows(dataset.name.clone()) };
        let rows = (Sql::new(&self.datasets).frame(&relation).await?)
            .filter(col(system::DELIVERY_ID).eq(lit(held.delivery.to_string())))
            .and_then(|rows| {
                // They may have been staged before a column was renamed.
                let names = rows.schema().fields().iter().map(|field| field.name());
                let declared = names.filter(|name| definition.column_for(name).is_some());
                let declared = Vec::from_iter(declared.map(ident));
                rows.select(declared)
            })
            .map_err(failure)?;
        Ok(HeldDelivery { held, sample: Excerpt::of(Answer::of(rows).await?, SAMPLE_ROWS).await? })
    }
}
