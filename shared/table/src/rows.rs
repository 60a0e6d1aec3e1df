//! Plain structs as Arrow rows, and back.

use arrow::{
    array::RecordBatch,
    datatypes::SchemaRef,
    json::{ReaderBuilder, WriterBuilder, writer::LineDelimited},
};
use serde::{Serialize, de::DeserializeOwned};
use weir_lake::{Error, Result};

/// One row for each item, with its fields matched to the columns by name.
pub fn to_batch<T: Serialize>(schema: &SchemaRef, items: &[T]) -> Result<RecordBatch> {
    let mut decoder =
        ReaderBuilder::new(schema.clone()).build_decoder().map_err(Error::internal)?;
    decoder.serialize(items).map_err(Error::internal)?;
    Ok(decoder
        .flush()
        .map_err(Error::internal)?
        .unwrap_or_else(|| RecordBatch::new_empty(schema.clone())))
}

/// One item for each row.
pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(batch).map_err(Error::internal)?;
    let lines = writer.into_inner();
    serde_json::Deserializer::from_slice(&lines)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(Error::internal)
}
