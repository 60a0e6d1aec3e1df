//! Measures an Avro schema before a decoder is built from it, and makes it one of a record.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::Refusal;
use crate::request::Request;

/// Far more would overflow the decoder's stack.
const MAX_DEPTH: usize = 64;
/// About what a decoder sets aside for a value, even a null.
const VALUE_BYTES: usize = 16;

/// What a type comes to, with each of its names spelled out.
#[derive(Clone, Copy, Default)]
struct Size {
    leaves: usize,
    depth: usize,
    bytes: usize,
}

/// The schema to decode with, and the least memory that a row takes.
pub(super) fn prepare(text: &str, request: &Request) -> Result<(String, usize), Refusal> {
    let mut schema: Value = serde_json::from_str(text).map_err(|error| {
        match error.to_string().starts_with("recursion limit") {
            true => too_deep(),
            false => super::damaged(error),
        }
    })?;
    if schema["type"] != "record" {
        // A record of one field is written just as that field is.
        schema =
            json!({"type": "record", "name": "_", "fields": [{"name": "value", "type": schema}]});
    }
    let size = measure(&mut schema, &mut HashMap::new())?;
    request.check_width(size.leaves)?;
    if size.bytes > request.largest_row_bytes() {
        return Err(super::row_too_large(request));
    }
    Ok((schema.to_string(), size.bytes))
}

fn too_deep() -> Refusal {
    let way_out = "flatten them, or send them as JSON text";
    Refusal::new(
        "too_deep",
        format!("the file's fields nest more than {MAX_DEPTH} deep; {way_out}"),
    )
}

/// `named` has the types that were met, by their short names, and `None` for those still open.
fn measure(schema: &mut Value, named: &mut HashMap<String, Option<Size>>) -> Result<Size, Refusal> {
    let short = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    let leaf = Size { leaves: 1, depth: 0, bytes: VALUE_BYTES };
    let object = match schema {
        Value::String(name) if name == "null" => return Ok(Size::default()),
        Value::String(name) => {
            let recursive = || Refusal::unsupported(&format!("Avro whose {name:?} holds itself"));
            return named.get(&short(name)).copied().unwrap_or(Some(leaf)).ok_or_else(recursive);
        }
        Value::Array(branches) => return sum(branches.iter_mut(), named),
        Value::Object(object) => object,
        _ => return Ok(leaf),
    };
    let kind = object.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
    let name = object.get("name").and_then(Value::as_str).map(short);
    let mut size = match kind.as_str() {
        "record" | "error" => {
            named.extend(name.clone().map(|name| (name, None)));
            let fields = object.get_mut("fields").and_then(Value::as_array_mut);
            sum(fields.into_iter().flatten().filter_map(|field| field.get_mut("type")), named)?
        }
        "array" => sum(object.get_mut("items").into_iter(), named)?,
        "map" => sum(object.get_mut("values").into_iter(), named)?,
        "enum" => leaf,
        "fixed" => {
            Size { bytes: object.get("size").and_then(Value::as_u64).unwrap_or(0) as usize, ..leaf }
        }
        _ => {
            // As text, a value that is no UUID is for its column to validate, and costs no other
            // row.
            if kind == "string" {
                object.remove("logicalType");
            }
            return sum(object.get_mut("type").into_iter(), named);
        }
    };
    (size.leaves, size.depth) = (size.leaves.max(1), size.depth + 1);
    named.extend(name.map(|name| (name, Some(size))));
    if size.depth > MAX_DEPTH { Err(too_deep()) } else { Ok(size) }
}

fn sum<'a>(
    parts: impl Iterator<Item = &'a mut Value>,
    named: &mut HashMap<String, Option<Size>>,
) -> Result<Size, Refusal> {
    let mut sum = Size::default();
    for part in parts {
        let Size { leaves, depth, bytes } = measure(part, named)?;
        sum.leaves = sum.leaves.saturating_add(leaves);
        sum.bytes = sum.bytes.saturating_add(bytes);
        sum.depth = sum.depth.max(depth);
    }
    Ok(sum)
}
