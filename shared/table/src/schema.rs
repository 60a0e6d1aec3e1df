//! Arrow schemas in Delta's spelling.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use weir_dataset::{ColumnType, Nested, arrow_type, column_type};
use weir_store::{Error, Result};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum DeltaType {
    Plain(String),
    Nested(Box<DeltaNested>),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum DeltaNested {
    Struct { fields: Vec<StructField> },
    Array { element_type: DeltaType, contains_null: bool },
    Map { key_type: DeltaType, value_type: DeltaType, value_contains_null: bool },
}

#[derive(Serialize, Deserialize)]
struct StructField {
    name: String,
    #[serde(rename = "type")]
    delta_type: DeltaType,
    nullable: bool,
    metadata: serde_json::Map<String, serde_json::Value>,
}

/// The types that Delta has another name for.
const RENAMED: [(&str, ColumnType); 4] = [
    ("boolean", ColumnType::Bool),
    ("integer", ColumnType::Int32),
    ("long", ColumnType::Int64),
    ("double", ColumnType::Float64),
];

impl DeltaType {
    fn of(column_type: ColumnType) -> Self {
        Self::Nested(Box::new(match column_type {
            ColumnType::Nested(Nested::Array(item)) => {
                DeltaNested::Array { element_type: Self::of(*item), contains_null: true }
            }
            ColumnType::Nested(Nested::Map(value)) => DeltaNested::Map {
                key_type: Self::of(ColumnType::String),
                value_type: Self::of(*value),
                value_contains_null: true,
            },
            ColumnType::Nested(Nested::Struct(fields)) => DeltaNested::of_fields(fields),
            plain => {
                let renamed = RENAMED.iter().find(|(_, it)| *it == plain);
                return Self::Plain(renamed.map_or_else(|| plain.to_string(), |it| it.0.into()));
            }
        }))
    }

    fn column_type(self) -> Result<ColumnType> {
        let nested = match self {
            Self::Plain(name) => {
                let renamed = RENAMED.iter().find(|(it, _)| *it == name);
                return renamed
                    .map_or_else(|| name.parse().map_err(Error::internal), |it| Ok(it.1));
            }
            Self::Nested(nested) => match *nested {
                DeltaNested::Array { element_type, .. } => {
                    Nested::Array(element_type.column_type()?)
                }
                DeltaNested::Map { value_type, .. } => Nested::Map(value_type.column_type()?),
                DeltaNested::Struct { fields } => Nested::Struct(columns(fields)?),
            },
        };
        nested.checked().map_err(Error::internal)
    }
}

impl DeltaNested {
    fn of_fields(fields: &[(String, ColumnType)]) -> Self {
        let field = |(name, column_type): &(String, ColumnType)| StructField {
            name: name.clone(),
            delta_type: DeltaType::of(*column_type),
            nullable: true,
            metadata: Default::default(),
        };
        Self::Struct { fields: fields.iter().map(field).collect() }
    }
}

fn columns(fields: Vec<StructField>) -> Result<Vec<(String, ColumnType)>> {
    fields.into_iter().map(|field| Ok((field.name, field.delta_type.column_type()?))).collect()
}

pub(crate) fn to_delta(schema: &Schema) -> Result<String> {
    let column = |field: &Arc<Field>| {
        let unknown = || Error::internal(format!("no Delta type for {field}"));
        Ok((field.name().clone(), column_type(field.data_type()).ok_or_else(unknown)?))
    };
    let columns: Vec<_> = schema.fields().iter().map(column).collect::<Result<_>>()?;
    serde_json::to_string(&DeltaNested::of_fields(&columns)).map_err(Error::internal)
}

pub(crate) fn from_delta(json: &str) -> Result<SchemaRef> {
    let DeltaNested::Struct { fields } = serde_json::from_str(json).map_err(Error::internal)?
    else {
        return Err(Error::internal("a Delta schema that is no struct"));
    };
    let field = |(name, column_type)| Field::new(name, arrow_type(column_type), true);
    Ok(Arc::new(Schema::new(Fields::from_iter(columns(fields)?.into_iter().map(field)))))
}

/// The type of one column in any engine's schema, if Weir has that type.
pub(crate) fn type_of(json: &str, column: &str) -> Option<ColumnType> {
    let DeltaNested::Struct { fields } = serde_json::from_str(json).ok()? else { return None };
    match fields.into_iter().find(|field| field.name == column)?.delta_type {
        DeltaType::Plain(name) if name == "short" || name == "byte" => Some(ColumnType::Int32),
        other => other.column_type().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_back() {
        let levels = ColumnType::MAX_DEPTH;
        let deep = format!("{}date{}", "struct<a: ".repeat(levels), ">".repeat(levels));
        let names =
            ColumnType::NAMES.map(|name| name.replace("p,s", "18,2").replace("T>", "int64>"));
        let field = |name: &String| Field::new(name, arrow_type(name.parse().unwrap()), true);
        let schema = Schema::new(Fields::from_iter(names.iter().chain([&deep]).map(field)));
        assert_eq!(*from_delta(&to_delta(&schema).unwrap()).unwrap(), schema);
    }
}
