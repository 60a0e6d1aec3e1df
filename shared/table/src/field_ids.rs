//! Field ids in Parquet, by which an Iceberg reader finds a column whatever it is called.

use std::{collections::BTreeMap, sync::Arc};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

/// `schema` with these `ids` on the columns that have one, and the next ones on their parts.
pub(crate) fn numbered(schema: &Schema, ids: &BTreeMap<String, u32>) -> SchemaRef {
    let column = |field: &FieldRef| match ids.get(field.name()) {
        Some(id) => number(field, &mut id.clone()),
        None => field.clone(),
    };
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(column))))
}

fn number(field: &FieldRef, next: &mut u32) -> FieldRef {
    let id = [(PARQUET_FIELD_ID_META_KEY.to_owned(), next.to_string())];
    *next += 1;
    let id = std::collections::HashMap::from(id);
    Arc::new(within(field, next).with_metadata(id))
}

fn within(field: &Field, next: &mut u32) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(number(item, next)),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| number(field, next)).collect())
        }
        // The pair is no field of its own.
        DataType::Map(pair, is_sorted) => DataType::Map(within(pair, next).into(), *is_sorted),
        plain => plain.clone(),
    })
}
