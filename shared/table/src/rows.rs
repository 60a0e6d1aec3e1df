//! Plain structs as Arrow rows, and back.

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use serde::{Serialize, de::DeserializeOwned};
use weir_store::{Error, Result};

/// One row for each item, with its fields matched to the columns by name.
pub fn to_batch<T: Serialize>(schema: &SchemaRef, items: &[T]) -> Result<RecordBatch> {
    serde_arrow::to_record_batch(schema.fields(), &items).map_err(Error::internal)
}

/// One item for each row.
pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    serde_arrow::from_record_batch(batch).map_err(Error::internal)
}
