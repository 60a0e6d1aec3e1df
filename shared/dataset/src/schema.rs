//! The Arrow schemas of a dataset's rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType,
};
use weir_value::{ColumnType, DATE_RANGE, Failure, TIMESTAMP_RANGE};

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

/// Fails if a column has a date or a timestamp beyond the years 1 to 9999, as arithmetic can make.
pub fn check_years(column: &dyn Array) -> Result<(), Failure> {
    let is_within = if let Some(dates) = column.as_primitive_opt::<Date32Type>() {
        dates.iter().flatten().all(|date| DATE_RANGE.contains(&date))
    } else if let Some(times) = column.as_primitive_opt::<TimestampMicrosecondType>() {
        times.iter().flatten().all(|time| TIMESTAMP_RANGE.contains(&time))
    } else {
        true
    };
    if is_within { Ok(()) } else { Err(Failure::YearOutOfRange) }
}

impl Definition {
    /// A validated row: the declared columns, the derived partitions, `_row` and `_rescued`.
    pub fn row_schema(&self) -> SchemaRef {
        let system = [(system::ROW, ColumnType::Int64), (system::RESCUED, ColumnType::Json)];
        schema(self.own_columns().chain(system))
    }

    /// A published row. See [`Self::table_columns`].
    pub fn table_schema(&self) -> SchemaRef {
        schema(self.table_columns())
    }

    /// The columns of the key, if there is one.
    pub fn key_schema(&self) -> Option<SchemaRef> {
        let columns = self.table_columns();
        let column = |name: &String| columns.iter().find(|(it, _)| it == name).copied();
        (!self.key.is_empty()).then(|| schema(self.key.iter().filter_map(column)))
    }

    /// Whether a second row with a key is rejected.
    pub fn has_key_conflicts(&self) -> bool {
        self.write.mode == crate::WriteMode::Append && !self.key.is_empty()
    }

    /// The declared columns, the derived partitions and every system column.
    /// A gold table has only the columns of its query.
    pub fn table_columns(&self) -> Vec<(&str, ColumnType)> {
        let system = [
            (system::DELIVERY_ID, ColumnType::String),
            (system::SOURCE, ColumnType::String),
            (system::ROW, ColumnType::Int64),
            (system::INGESTED_AT, ColumnType::Timestamp),
            (system::RESCUED, ColumnType::Json),
        ];
        self.own_columns().chain(system.into_iter().filter(|_| self.gold.is_none())).collect()
    }

    /// The table's partition columns, outermost first.
    pub fn partition_columns(&self) -> Vec<String> {
        self.partition_by.iter().map(|partition| partition.name().to_owned()).collect()
    }

    fn own_columns(&self) -> impl Iterator<Item = (&str, ColumnType)> {
        let declared = self.columns.iter().map(|column| (column.name.as_str(), column.column_type));
        let derived = self.partition_by.iter().filter_map(|partition| partition.part);
        declared.chain(derived.map(|part| (part.name(), ColumnType::Int32)))
    }
}

/// Every field is nullable, so that `required` can change without a new table.
fn schema<'a>(columns: impl IntoIterator<Item = (&'a str, ColumnType)>) -> SchemaRef {
    let field = |(name, column_type)| Field::new(name, arrow_type(column_type), true);
    Arc::new(Schema::new(columns.into_iter().map(field).collect::<Vec<_>>()))
}
