//! The Arrow schemas of a dataset's rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, FieldRef, Schema, SchemaRef, TimeUnit,
    TimestampMicrosecondType,
};
use weir_value::{ColumnType, DATE_RANGE, Failure, Nested, TIMESTAMP_RANGE};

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
        ColumnType::Binary => DataType::Binary,
        // The inner names are those of Parquet's specification, and so read back as they are.
        ColumnType::Nested(Nested::Array(item)) => DataType::List(field(("element", *item)).into()),
        ColumnType::Nested(Nested::Struct(fields)) => {
            DataType::Struct(fields.iter().map(|(name, it)| field((name, *it))).collect())
        }
        ColumnType::Nested(Nested::Map(value)) => {
            let pair = vec![Field::new("key", DataType::Utf8, false), field(("value", *value))];
            DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
        }
    }
}

/// The column type that holds the values of an Arrow type, if one does.
pub fn column_type(data_type: &DataType) -> Option<ColumnType> {
    nested_type(data_type, &|leaf| {
        use DataType as Arrow;
        Some(match leaf {
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => ColumnType::String,
            Arrow::Boolean => ColumnType::Bool,
            Arrow::Int8 | Arrow::Int16 | Arrow::Int32 | Arrow::UInt8 | Arrow::UInt16 => {
                ColumnType::Int32
            }
            Arrow::Int64 | Arrow::UInt32 | Arrow::UInt64 => ColumnType::Int64,
            Arrow::Float16 | Arrow::Float32 | Arrow::Float64 => ColumnType::Float64,
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale) => {
                format!("decimal({precision},{scale})").parse().ok()?
            }
            Arrow::Date32 | Arrow::Date64 => ColumnType::Date,
            Arrow::Timestamp(..) => ColumnType::Timestamp,
            Arrow::Dictionary(_, values) => column_type(values)?,
            bytes if bytes.is_binary() => ColumnType::Binary,
            _ => return None,
        })
    })
}

/// The column type with the shape of `data_type`, and what `leaf` makes of the types inside that.
pub fn nested_type(
    data_type: &DataType,
    leaf: &impl Fn(&DataType) -> Option<ColumnType>,
) -> Option<ColumnType> {
    let inner = |field: &FieldRef| nested_type(field.data_type(), leaf);
    let nested = match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Nested::Array(inner(item)?)
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| Some((field.name().clone(), inner(field)?)));
            Nested::Struct(fields.collect::<Option<_>>()?)
        }
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) if !pair[0].data_type().is_nested() => {
                Nested::Map(inner(&pair[1])?)
            }
            _ => return None,
        },
        other => return leaf(other),
    };
    nested.checked().ok()
}

/// Fails if arithmetic has made a value that no column holds: a date or a timestamp beyond the years
/// 1 to 9999, or a decimal with more digits than its type.
pub fn check_values(column: &dyn Array) -> Result<(), Failure> {
    let is_within = match column.data_type() {
        DataType::Date32 => {
            column.as_primitive::<Date32Type>().iter().flatten().all(|it| DATE_RANGE.contains(&it))
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            let mut times = column.as_primitive::<TimestampMicrosecondType>().iter().flatten();
            times.all(|time| TIMESTAMP_RANGE.contains(&time))
        }
        &DataType::Decimal128(precision, scale) => {
            let fits =
                column.as_primitive::<Decimal128Type>().validate_decimal_precision(precision);
            let scale = scale.cast_unsigned();
            return fits.map_err(|_| Failure::OutOfRange(ColumnType::Decimal { precision, scale }));
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let (first, last) =
                (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
            return check_values(&lists.values().slice(first, last - first));
        }
        DataType::Map(..) => {
            let maps = column.as_map();
            let (first, last) = (maps.offsets()[0] as usize, maps.offsets()[maps.len()] as usize);
            return check_values(&maps.values().slice(first, last - first));
        }
        DataType::Struct(_) => {
            return column.as_struct().columns().iter().try_for_each(|field| check_values(field));
        }
        _ => true,
    };
    if is_within { Ok(()) } else { Err(Failure::YearOutOfRange) }
}

impl Definition {
    /// A validated row: the declared columns, the derived partitions, `_row`, `_rescued` and any
    /// `_unchanged`.
    pub fn row_schema(&self) -> SchemaRef {
        let system = [(system::ROW, ColumnType::Int64), (system::RESCUED, ColumnType::Json)];
        schema(self.own_columns().chain(system).chain(self.unchanged_column()))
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
        let system = system.into_iter().filter(|_| self.gold.is_none());
        self.own_columns().chain(system).chain(self.unchanged_column()).collect()
    }

    fn unchanged_column(&self) -> Option<(&str, ColumnType)> {
        let names = ColumnType::Nested(&Nested::Array(ColumnType::String));
        self.write.keeps_values().then_some((system::UNCHANGED, names))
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
    Arc::new(Schema::new(columns.into_iter().map(field).collect::<Vec<_>>()))
}

fn field((name, column_type): (&str, ColumnType)) -> Field {
    Field::new(name, arrow_type(column_type), true)
}
