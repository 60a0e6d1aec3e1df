//! Arrow schemas in Delta's spelling.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};
use weir_store::{Error, Result};

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "struct")]
struct Struct {
    fields: Vec<StructField>,
}

#[derive(Serialize, Deserialize)]
struct StructField {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    nullable: bool,
    metadata: serde_json::Map<String, serde_json::Value>,
}

fn plain_types() -> [(&'static str, DataType); 7] {
    [
        ("string", DataType::Utf8),
        ("boolean", DataType::Boolean),
        ("integer", DataType::Int32),
        ("long", DataType::Int64),
        ("double", DataType::Float64),
        ("date", DataType::Date32),
        ("timestamp", DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
    ]
}

fn type_name(data_type: &DataType) -> Option<String> {
    match data_type {
        DataType::Decimal128(precision, scale) => Some(format!("decimal({precision},{scale})")),
        _ => plain_types()
            .into_iter()
            .find(|(_, plain)| plain == data_type)
            .map(|(name, _)| name.to_owned()),
    }
}

fn data_type(name: &str) -> Option<DataType> {
    let Some(digits) = name.strip_prefix("decimal(") else {
        return plain_types()
            .into_iter()
            .find(|(plain, _)| *plain == name)
            .map(|(_, data_type)| data_type);
    };
    let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
    Some(DataType::Decimal128(precision.parse().ok()?, scale.parse().ok()?))
}

pub(crate) fn to_delta(schema: &Schema) -> Result<String> {
    let field = |field: &Arc<Field>| {
        let type_name = type_name(field.data_type())
            .ok_or_else(|| Error::internal(format!("no Delta type for {field}")))?;
        Ok(StructField {
            name: field.name().clone(),
            type_name,
            nullable: true,
            metadata: Default::default(),
        })
    };
    let fields = schema.fields().iter().map(field).collect::<Result<_>>()?;
    serde_json::to_string(&Struct { fields }).map_err(Error::internal)
}

pub(crate) fn from_delta(json: &str) -> Result<SchemaRef> {
    let field = |StructField { name, type_name, .. }| {
        let data_type = data_type(&type_name)
            .ok_or_else(|| Error::internal(format!("unknown Delta type {type_name}")))?;
        Ok(Field::new(name, data_type, true))
    };
    let fields = serde_json::from_str::<Struct>(json).map_err(Error::internal)?.fields;
    Ok(Arc::new(Schema::new(fields.into_iter().map(field).collect::<Result<Vec<_>>>()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_reads_back() {
        let types = plain_types().into_iter().chain([("money", DataType::Decimal128(18, 2))]);
        let schema = Schema::new(
            types.map(|(name, data_type)| Field::new(name, data_type, true)).collect::<Vec<_>>(),
        );
        assert_eq!(*from_delta(&to_delta(&schema).unwrap()).unwrap(), schema);
    }
}
