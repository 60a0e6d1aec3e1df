//! Which row is which. Silver rows, marks and reject records all carry the same three columns.

use arrow::{
    array::{AsArray, RecordBatch, StringArray},
    compute::{filter_record_batch, kernels::cmp::eq},
    datatypes::Int64Type,
};
use serde::{Deserialize, Serialize};
use weir_dataset::system;
use weir_store::{DeliveryId, Error, Result};

/// Names a row within its delivery.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId {
    /// Its file.
    #[serde(rename = "_source")]
    pub source: String,
    /// Its place among that file's rows, from 1.
    #[serde(rename = "_row")]
    pub row: u64,
}

/// The delivery, file and place of each row of `batch`, which must have those columns.
pub fn identities(batch: &RecordBatch) -> impl Iterator<Item = (&str, &str, u64)> {
    let [deliveries, sources] =
        [system::DELIVERY_ID, system::SOURCE].map(|column| batch[column].as_string::<i32>());
    let rows = batch[system::ROW].as_primitive::<Int64Type>();
    (0..batch.num_rows()).map(move |place| {
        (deliveries.value(place), sources.value(place), rows.value(place).cast_unsigned())
    })
}

/// The rows of `batch` that came with `delivery`.
pub fn of_delivery(batch: &RecordBatch, delivery: DeliveryId) -> Result<RecordBatch> {
    let wanted = eq(&batch[system::DELIVERY_ID], &StringArray::new_scalar(delivery.to_string()));
    wanted.and_then(|wanted| filter_record_batch(batch, &wanted)).map_err(Error::internal)
}
