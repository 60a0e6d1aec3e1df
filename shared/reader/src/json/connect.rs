//! Kafka Connect's decimals, which are the bytes of an integer in base64, with a scale kept elsewhere.

use std::collections::BTreeMap;

use arrow::datatypes::i256;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use weir_dataset::{ColumnType, Nested};

use super::value;
use super::wrappers::{member, object};
use crate::reject::quote;

const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

/// The part of an event's `schema` that leads to its decimals.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Schema {
    name: Option<String>,
    field: Option<String>,
    parameters: BTreeMap<String, String>,
    fields: Vec<Schema>,
    items: Option<Box<Schema>>,
}

/// What an event says of how a value is spelled.
#[derive(Clone, Copy)]
pub(super) enum Spelling<'a> {
    /// Nothing.
    Unknown,
    /// That no decimal in it has its scale elsewhere.
    Plain,
    Described(&'a Schema),
}

impl Schema {
    /// The schema `json`, if it has a decimal. Most have none, and are not worth parsing.
    pub(super) fn with_decimals(json: &str) -> Option<serde_json::Result<Self>> {
        json.contains(DECIMAL).then(|| serde_json::from_str(json))
    }
}

impl Spelling<'_> {
    /// That of a field, or of an element.
    pub(super) fn inner(self, name: &str) -> Self {
        let Self::Described(schema) = self else { return self };
        let field = || schema.fields.iter().find(|it| it.field.as_deref() == Some(name));
        schema.items.as_deref().or_else(field).map_or(Self::Unknown, Self::Described)
    }

    /// `json` with its decimals as numbers, if it has any. `to` is the type that it is read as.
    pub(super) fn decode(
        self,
        json: &str,
        to: Option<ColumnType>,
    ) -> Result<Option<String>, String> {
        let is_number = to.is_some_and(ColumnType::is_number);
        if let Some(text) = json.starts_with('"').then(|| value::unquote(json)).flatten() {
            return match self {
                Self::Described(schema) if schema.name.as_deref() == Some(DECIMAL) => {
                    let scale = schema.parameters.get("scale").map_or("", String::as_str);
                    (to != Some(ColumnType::Binary)).then(|| number(&text, scale)).transpose()
                }
                Self::Unknown if is_number && !text.is_empty() && is_base64(&text) => Err(format!(
                    "{} may be base64, as Debezium sends decimals by default, and the event has \
                     no schema to say so; set `value.converter.schemas.enable=true` in the \
                     connector, or if it has `decimal.handling.mode=string`, give the dataset \
                     `source.decimal: \".\"`",
                    quote(&text)
                )),
                _ => Ok(None),
            };
        }
        let Some(parts) = json.starts_with(['{', '[']).then(|| value::parts(json)).flatten() else {
            return Ok(None);
        };
        // A NUMERIC that was declared with no scale brings its own.
        if let Some((scale, bytes)) = member(&parts, "scale").zip(member(&parts, "value"))
            && (is_number || to == Some(ColumnType::String))
        {
            return number(bytes.trim_matches('"'), scale).map(Some);
        }
        let Some(ColumnType::Nested(nested)) = to else { return Ok(None) };
        let mut decoded = Vec::new();
        for (name, part) in &parts {
            let inner = match nested {
                Nested::Array(item) | Nested::Map(item) => Some(*item),
                Nested::Struct(fields) => {
                    fields.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1)
                }
            };
            decoded.push(self.inner(name).decode(part, inner)?.unwrap_or_else(|| (*part).into()));
        }
        Ok(Some(match json.starts_with('[') {
            true => format!("[{}]", decoded.join(",")),
            false => object(parts.iter().map(|(name, _)| name).zip(&decoded)),
        }))
    }
}

/// "Infinity" is left to be read as a number, which it is far more often than six bytes.
fn is_base64(text: &str) -> bool {
    text != "Infinity" && BASE64_STANDARD.decode(text).is_ok()
}

/// The JSON number whose digits are in `base64`, with `scale` of them after the point.
fn number(base64: &str, scale: &str) -> Result<String, String> {
    let bytes = BASE64_STANDARD.decode(base64).ok().filter(|it| (1..=32).contains(&it.len()));
    let (bytes, scale) = bytes.zip(scale.parse::<i8>().ok()).ok_or_else(|| {
        format!("{} is not a decimal of up to 76 digits in base64; correct it", quote(base64))
    })?;
    let mut extended = [if bytes[0] < 0x80 { 0 } else { 0xff }; 32];
    extended[32 - bytes.len()..].copy_from_slice(&bytes);
    let (unscaled, places) = (i256::from_be_bytes(extended), usize::from(scale.unsigned_abs()));
    let text = unscaled.to_string();
    if scale <= 0 {
        return Ok(text + &"0".repeat(if unscaled == i256::ZERO { 0 } else { places }));
    }
    let (sign, digits) = text.split_at(usize::from(unscaled.is_negative()));
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Ok(format!("{sign}{whole}.{fraction}"))
}
