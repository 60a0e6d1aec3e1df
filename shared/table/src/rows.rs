//! Rows as plain structs or as bytes that sort, and back.

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{DataType, SchemaRef},
    row::{RowConverter, Rows, SortField},
};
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

/// The values of some columns, as bytes that are equal and sort as the values do. Null is the least.
#[derive(Debug)]
pub struct Sortable(Option<Rows>);

impl Sortable {
    /// Those of one row, which are none if there are no columns.
    pub fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

/// The `columns` of `batch` as such bytes, which are not for storing.
pub fn sortable(batch: &RecordBatch, columns: &[impl AsRef<str>]) -> Result<Sortable> {
    let columns: Vec<_> = columns.iter().map(|name| batch[name.as_ref()].clone()).collect();
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let convert = || RowConverter::new(fields.collect())?.convert_columns(&columns);
    (!columns.is_empty()).then(convert).transpose().map(Sortable).map_err(Error::internal)
}

/// The one column that [`sortable`] made these `values` of.
pub fn from_sortable<'a>(
    data_type: &DataType,
    values: impl Iterator<Item = &'a [u8]>,
) -> Result<ArrayRef> {
    let converter =
        RowConverter::new(vec![SortField::new(data_type.clone())]).map_err(Error::internal)?;
    let (parser, values) = (converter.parser(), Vec::from_iter(values));
    let columns = converter.convert_rows(values.into_iter().map(|value| parser.parse(value)));
    Ok(columns.map_err(Error::internal)?.remove(0))
}
