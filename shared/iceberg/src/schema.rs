//! A table's columns and partitions in Iceberg's spelling.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_dataset::{ColumnType, Definition, Nested, id_count};

/// Iceberg numbers the fields of a partition from here on.
pub(crate) const FIRST_PARTITION_ID: u32 = 1000;

/// A column, or a part of one.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) id: u32,
    pub(crate) name: String,
    pub(crate) column_type: ColumnType,
}

/// A column that divides the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PartitionField {
    pub(crate) name: String,
    pub(crate) source_id: u32,
    pub(crate) column_type: String,
}

pub(crate) fn columns(definition: &Definition) -> Vec<Field> {
    let field = |(name, column_type): (&str, ColumnType)| {
        Some(Field { id: *definition.fields.ids.get(name)?, name: name.into(), column_type })
    };
    definition.table_columns().into_iter().filter_map(field).collect()
}

impl Field {
    fn parts(&self) -> Vec<Self> {
        let named: Vec<(&str, ColumnType)> = match self.column_type {
            ColumnType::Nested(Nested::Array(item)) => vec![("element", *item)],
            ColumnType::Nested(Nested::Map(value)) => {
                vec![("key", ColumnType::String), ("value", *value)]
            }
            ColumnType::Nested(Nested::Struct(fields)) => {
                fields.iter().map(|it| (&*it.0, it.1)).collect()
            }
            _ => Vec::new(),
        };
        let mut next = self.id + 1;
        let numbered = |(name, column_type): (&str, ColumnType)| {
            let id = next;
            next += id_count(column_type);
            Self { id, name: name.into(), column_type }
        };
        named.into_iter().map(numbered).collect()
    }

    fn spelled_type(&self) -> Value {
        match (self.column_type, &self.parts()[..]) {
            (ColumnType::Nested(Nested::Array(_)), [item]) => json!({
                "type": "list",
                "element-id": item.id, "element": item.spelled_type(), "element-required": false,
            }),
            (ColumnType::Nested(Nested::Map(_)), [key, value]) => json!({
                "type": "map",
                "key-id": key.id, "key": "string",
                "value-id": value.id, "value": value.spelled_type(), "value-required": false,
            }),
            (ColumnType::Nested(_), fields) => as_struct(fields),
            (ColumnType::Bool, _) => "boolean".into(),
            (ColumnType::Int32, _) => "int".into(),
            (ColumnType::Int64, _) => "long".into(),
            (ColumnType::Float64, _) => "double".into(),
            (ColumnType::Timestamp, _) => "timestamptz".into(),
            (ColumnType::Json, _) => "string".into(),
            (ColumnType::Decimal { precision, scale }, _) => {
                format!("decimal({precision}, {scale})").into()
            }
            (alike, _) => alike.to_string().into(),
        }
    }

    /// How a reader finds it in a file that has no field ids.
    pub(crate) fn mapping(&self) -> Value {
        let mut mapping = json!({"field-id": self.id, "names": [self.name]});
        if self.column_type.is_nested() {
            mapping["fields"] = self.parts().iter().map(Self::mapping).collect();
        }
        mapping
    }
}

pub(crate) fn as_struct(fields: &[Field]) -> Value {
    let field = |it: &Field| json!({"id": it.id, "name": it.name, "required": false, "type": it.spelled_type()});
    json!({"type": "struct", "fields": Vec::from_iter(fields.iter().map(field))})
}

/// The fields of a partition spec.
pub(crate) fn spec(fields: &[PartitionField]) -> Value {
    let field = |(id, it): (u32, &PartitionField)| json!({"name": it.name, "transform": "identity", "source-id": it.source_id, "field-id": id});
    (FIRST_PARTITION_ID..).zip(fields).map(field).collect()
}
