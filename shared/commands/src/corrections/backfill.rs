//! Computes rows again from bronze, under the present definition.

use weir_commit::Fate;
use weir_dataset::{DatasetName, Definition};
use weir_journal::Action;
use weir_reports::Situation;
use weir_store::{Error, Result};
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

fn parse_partition(text: &str, definition: &Definition) -> Result<Partition> {
    let (columns, schema) = (definition.partition_columns(), definition.table_schema());
    let invalid = |why: String| {
        let shape: Vec<String> = columns.iter().map(|column| format!("{column}=…")).collect();
        Error::Invalid(format!(
            "{text:?} is not a partition of {}: {why}; write it like {}",
            definition.name,
            shape.join("/")
        ))
    };
    if columns.is_empty() {
        return Err(Error::Invalid(format!(
            "{} has no partitions; leave out --partition",
            definition.name
        )));
    }
    let mut partition = Partition::new();
    for folder in text.trim_matches('/').split('/') {
        let (name, value) =
            folder.split_once('=').ok_or_else(|| invalid(format!("{folder:?} has no =")))?;
        let column = columns
            .iter()
            .find(|column| column.eq_ignore_ascii_case(name))
            .ok_or_else(|| invalid(format!("it is not divided by {name}")))?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        // Through the column's type, so that 03 is 3.
        let canonical = || {
            let data_type = schema.field_with_name(column).ok()?.data_type();
            let typed =
                datafusion::common::ScalarValue::try_from_string(value.to_string(), data_type)
                    .ok()?;
            arrow::util::display::array_value_to_string(&typed.to_array().ok()?, 0).ok()
        };
        let is_null = matches!(&*value, "" | "__HIVE_DEFAULT_PARTITION__");
        let value = if is_null {
            None
        } else {
            Some(canonical().ok_or_else(|| invalid(format!("{value:?} is no value of {column}")))?)
        };
        partition.insert(column.clone(), value);
    }
    Ok(partition)
}
