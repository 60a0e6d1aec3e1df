//! Lineage in both directions: from a file to its rows, and from a key to its file.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DateTime, Utc};
use datafusion::{
    common::ScalarValue,
    functions::expr_fn::contains,
    prelude::{DataFrame, col, ident, lit},
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use weir_dataset::{DatasetName, system};
use weir_lake::{DeliveryId, Error, Result, RunId, each};
use weir_ledger::{Account, Action, Delivery, PassKind, Receipt, RowId, RowSet, State};
use weir_query::{View, failure};
use weir_reader::{Detected, Original};

use crate::{
    Admin, Filter, Reject, RejectGroup, Which,
    corrections::Situation,
    rejects::{groups, in_file_order, records},
};

const SET_ASIDE: [State; 3] = [State::Quarantined, State::Condemned, State::Purged];

/// All that happened to one delivery in one table.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DeliveryTrace {
    /// The delivery, with its place in bronze.
    pub delivery: Arc<Delivery>,
    /// How each of its files was read.
    pub detected: BTreeMap<String, Detected>,
    /// Its committed passes, first to last.
    pub passes: Vec<PassTrace>,
    /// How many of its rows are in the table now.
    pub rows_in_table: u64,
    /// Its rows that are set aside, by reason.
    pub rejects: Vec<RejectGroup>,
}

/// One committed pass.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PassTrace {
    /// What it did.
    pub operation: &'static str,
    /// The version that committed it.
    pub version: u64,
    /// When.
    pub committed_at: DateTime<Utc>,
    /// Its run.
    pub run: RunId,
    /// The catalog revision of its definition.
    pub definition: u32,
    /// The version of Weir that made the run.
    pub code_version: String,
    /// Where the delivery stood afterwards.
    #[serde(flatten)]
    pub account: Account,
    /// How many accepted rows broke each rule that warns or holds.
    pub warnings: BTreeMap<String, u64>,
}

/// Where the rows with one key came from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KeyTrace {
    /// The row that the table has, if any.
    pub row: Option<RowTrace>,
    /// The rows that are set aside and have the key in the same spelling.
    pub rejects: Vec<Reject>,
}

/// Where one published row came from.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RowTrace {
    /// Its delivery.
    pub delivery: DeliveryId,
    /// Its file.
    pub file: String,
    /// That file's key in bronze.
    pub bronze: Option<String>,
    /// Its place among the file's rows.
    pub row: u64,
    /// The line that it begins on.
    pub line: Option<u64>,
    /// Its text there.
    pub original: Option<String>,
    /// The cells that a person fixed.
    pub fixes: BTreeMap<String, String>,
    /// The pass that last computed it.
    pub pass: PassTrace,
}

impl Admin {
    /// From a delivery to its rows, rejects, runs and versions.
    pub async fn trace_delivery(
        &self,
        name: &DatasetName,
        schema_v: Option<u32>,
        which: &Which,
    ) -> Result<DeliveryTrace> {
        let situation = Situation::of(self.datasets.get(name), schema_v).await?;
        let delivery = situation.delivery(which).await?;
        let receipts = situation.dataset.receipts(delivery.id, situation.table.no).await?;
        let rows = self
            .frame(&situation, View::Rows)
            .await?
            .filter(col(system::DELIVERY_ID).eq(lit(delivery.id.to_string())))
            .map_err(failure)?;
        let filter = Filter { delivery: Some(Which::Delivery(delivery.id)), ..Filter::default() };
        Ok(DeliveryTrace {
            detected: receipts
                .iter()
                .flat_map(|receipt| receipt.outcome.detected.clone())
                .collect(),
            passes: each(&receipts, |receipt| pass_trace(&situation, receipt)).await?,
            rows_in_table: rows.count().await.map_err(failure)? as u64,
            rejects: groups(self.select(&situation, &SET_ASIDE, &filter).await?).await?,
            delivery,
        })
    }

    /// From a key, given as the value of each of its columns, to what produced its row.
    pub async fn trace_key(
        &self,
        name: &DatasetName,
        schema_v: Option<u32>,
        values: &[String],
    ) -> Result<KeyTrace> {
        let situation = Situation::of(self.datasets.get(name), schema_v).await?;
        let (key, schema) = (&situation.definition.key, situation.definition.table_schema());
        if key.is_empty() {
            return Err(Error::Invalid(format!(
                "{name} has no key; select _source and _row with `weir sql` to see where a row came from"
            )));
        } else if key.len() != values.len() {
            return Err(Error::Invalid(format!(
                "the key of {name} is {}; give --key once for each, in that order",
                key.join(", ")
            )));
        }
        let (mut rows, mut rejects) = (
            self.frame(&situation, View::Rows).await?,
            self.select(&situation, &SET_ASIDE, &Filter::default()).await?,
        );
        for (column, text) in key.iter().zip(values) {
            let text = text.strip_prefix(&format!("{column}=")).unwrap_or(text);
            let data_type = schema.field_with_name(column).map_err(Error::internal)?.data_type();
            // Text that is no value of the column is in no row, but may well be why one was rejected.
            let is_key = ScalarValue::try_from_string(text.to_owned(), data_type)
                .map_or(lit(false), |value| ident(column).eq(lit(value)));
            let cell =
                format!("{}:{}", serde_json::Value::from(&**column), serde_json::Value::from(text));
            rows = rows.filter(is_key).map_err(failure)?;
            rejects = rejects.filter(contains(col("cells"), lit(cell))).map_err(failure)?;
        }
        Ok(KeyTrace {
            row: row_trace(&situation, rows).await?,
            rejects: records(in_file_order(rejects)?).await?.try_collect().await?,
        })
    }
}

async fn pass_trace(situation: &Situation, receipt: &Receipt) -> Result<PassTrace> {
    let Receipt { version, committed_at, run, outcome, .. } = receipt.clone();
    Ok(PassTrace {
        operation: outcome.pass.kind.operation(),
        version,
        committed_at,
        run,
        definition: outcome.pass.definition,
        code_version: situation.dataset.delta(situation.table).manifest(run).await?.code_version,
        account: outcome.account,
        warnings: outcome.warnings,
    })
}

async fn row_trace(situation: &Situation, rows: DataFrame) -> Result<Option<RowTrace>> {
    #[derive(Deserialize)]
    struct Found {
        _delivery_id: DeliveryId,
        #[serde(flatten)]
        id: RowId,
        #[serde(flatten)]
        partition: BTreeMap<String, serde_json::Value>,
    }
    let dataset = &situation.dataset;
    let columns = [system::DELIVERY_ID, system::SOURCE, system::ROW]
        .map(str::to_owned)
        .into_iter()
        .chain(situation.definition.partition_columns());
    let rows = rows.select(columns.map(ident)).map_err(failure)?;
    let Some(Found { _delivery_id, id, partition }) = records(rows).await?.try_next().await? else {
        return Ok(None);
    };
    let text = |value: serde_json::Value| {
        value.as_str().map(str::to_owned).or_else(|| (!value.is_null()).then(|| value.to_string()))
    };
    let partition = partition.into_iter().map(|(column, value)| (column, text(value))).collect();

    let delivery = dataset.delivery(_delivery_id).await?;
    let receipt = producer(situation, delivery.id, &id, &partition).await?;
    let original = original(situation, &delivery, &id).await?;
    Ok(Some(RowTrace {
        delivery: delivery.id,
        bronze: delivery
            .files
            .iter()
            .find(|file| file.source == id.source)
            .map(|file| file.stored.key.to_string()),
        line: original.as_ref().map(|original| original.line),
        original: original.map(|original| original.text),
        fixes: situation.fixes(delivery.id).await?.remove(&id).unwrap_or_default(),
        pass: pass_trace(situation, &receipt).await?,
        file: id.source,
        row: id.row,
    }))
}

/// A row as its file has it, unless the file would no longer be divided as it was.
async fn original(
    situation: &Situation,
    delivery: &Delivery,
    id: &RowId,
) -> Result<Option<Original>> {
    let (dataset, rows) = (&situation.dataset, RowSet::from_iter([id.clone()]));
    let Some(reading) = dataset.reading(situation.table.no, delivery.id, |_| true).await? else {
        return Ok(None);
    };
    for settings in dataset.settings_of(&reading.outcome).await? {
        let scan = dataset.scan(delivery, &settings, &rows).await?;
        if scan.is_some_and(|scan| scan.fits(&reading.outcome)) {
            let found = dataset.originals(delivery, &settings, &rows).try_next().await?;
            return Ok(found.map(|(_, original)| original));
        }
    }
    Ok(None)
}

/// The receipt of the last pass that computed a published row.
async fn producer(
    situation: &Situation,
    delivery: DeliveryId,
    row: &RowId,
    partition: &weir_table::Partition,
) -> Result<Receipt> {
    let (dataset, table) = (&situation.dataset, situation.table.no);
    let mut receipts = dataset.receipts(delivery, table).await?;
    while let Some(receipt) = receipts.pop() {
        let pass = &receipt.outcome.pass;
        let computed_it = match pass.kind {
            PassKind::Load => true,
            PassKind::Restore { as_after } => {
                receipts.truncate(as_after as usize + 1);
                false
            }
            // It read no file if its definition could not.
            PassKind::Replace if receipt.outcome.detected.is_empty() => false,
            PassKind::Replace => match &dataset.decisions.get(pass.decision).await?.action {
                Action::Backfill { partition: only, .. } => {
                    only.iter().all(|(column, value)| partition.get(column) == Some(value))
                }
                _ => true,
            },
            PassKind::Retry | PassKind::Reseat => {
                dataset.set_aside(table, delivery, receipt.version - 1).await?.state(row).is_some()
            }
            PassKind::Withdraw | PassKind::Review | PassKind::Delete => false,
        };
        if computed_it {
            return Ok(receipt);
        }
    }
    Err(Error::Invalid("that row was committed a moment ago and has no receipt yet; try again once the publisher has run".into()))
}
