//! The Arrow schemas of a dataset's rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use weir_value::ColumnType;

use crate::{Definition, system};

/// The Arrow type that holds a column's values.
pub fn arrow_type(column_type: ColumnType) -> DataType {
    match column_type {
        ColumnType::String | ColumnType::Json => DataType::Utf8,
        ColumnType::Bool => DataType::Boolean,
        ColumnType::Int32 => DataType::Int32,
        ColumnType::Int64 => DataType::Int64,
        ColumnType::Float64 => DataType::Float64,
        ColumnType::Decimal { precision, scale } => {
            DataType::Decimal128(precision, scale.cast_signed())
        }
        ColumnType::Date => DataType::Date32,
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    }
}

impl Definition {
    /// A validated row: the declared columns, the derived partitions, `_row` and `_rescued`.
    pub fn row_schema(&self) -> SchemaRef {
        self.schema_with(&[(system::ROW, ColumnType::Int64), (system::RESCUED, ColumnType::Json)])
    }

    /// A published row: the declared columns, the derived partitions and every system column.
    pub fn table_schema(&self) -> SchemaRef {
        self.schema_with(&[
            (system::DELIVERY_ID, ColumnType::String),
            (system::SOURCE, ColumnType::String),
            (system::ROW, ColumnType::Int64),
            (system::INGESTED_AT, ColumnType::Timestamp),
            (system::RESCUED, ColumnType::Json),
        ])
    }

    /// The table's partition columns, outermost first.
    pub fn partition_columns(&self) -> Vec<String> {
        self.partition_by.iter().map(|partition| partition.name().to_owned()).collect()
    }

    /// Every field is nullable, so that `required` can change without a new table.
    fn schema_with(&self, system: &[(&str, ColumnType)]) -> SchemaRef {
        let declared = self.columns.iter().map(|column| (column.name.as_str(), column.column_type));
        let derived = self.partition_by.iter().filter_map(|partition| partition.part);
        let fields: Vec<_> = declared
            .chain(derived.map(|part| (part.name(), ColumnType::Int32)))
            .chain(system.iter().copied())
            .map(|(name, column_type)| Field::new(name, arrow_type(column_type), true))
            .collect();
        Arc::new(Schema::new(fields))
    }
}
