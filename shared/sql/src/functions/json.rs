//! Functions of JSON text. A number stays as it is written, and so loses no digit.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder,
    },
    datatypes::{
        DataType::{self, Boolean, Int64, Utf8},
        Field,
    },
    json::writer::{EncoderOptions, make_encoder},
};
use datafusion::{
    common::{Result, exec_datafusion_err},
    logical_expr::{Signature, Volatility},
};
use serde_json::value::RawValue;

use super::{Function, takes};

pub(super) fn functions() -> [Function; 8] {
    let with_path = || takes(&[&[Utf8], &[Utf8, Utf8]]);
    let texts = DataType::new_list(Utf8, true);
    [
        Function {
            usage: "json_extract(json, path)",
            gives: "the JSON at a path such as `'$.lines[0].sku'`, or under a key such as `'sku'`",
            signature: with_path(),
            returns: Utf8,
            run: |args| Ok(Arc::new(each::<_, StringArray>(args, |json| Ok(Some(json)))?)),
        },
        Function {
            usage: "json_extract_string(json, path)",
            gives: "that value as text, which `CAST` can read: a string loses its quotes",
            signature: with_path(),
            returns: Utf8,
            run: |args| Ok(Arc::new(each::<_, StringArray>(args, as_text)?)),
        },
        Function {
            usage: "json_array_length(json[, path])",
            gives: "how many items an array has; NULL for any other value",
            signature: with_path(),
            returns: Int64,
            run: |args| {
                let length = |json| Ok(items(json).map(|items| items.len() as i64));
                Ok(Arc::new(each::<_, Int64Array>(args, length)?))
            },
        },
        Function {
            usage: "json_array_elements(json[, path])",
            gives: "an array of the JSON of each item, which `unnest` makes rows of",
            signature: with_path(),
            returns: texts.clone(),
            run: |args| {
                lists(args, |json| Some(items(json)?.iter().map(|it| it.get().into()).collect()))
            },
        },
        Function {
            usage: "json_keys(json[, path])",
            gives: "an array of an object's keys, sorted",
            signature: with_path(),
            returns: texts,
            run: |args| lists(args, |json| Some(members(json)?.into_keys().collect())),
        },
        Function {
            usage: "json_type(json[, path])",
            gives: "`object`, `array`, `string`, `number`, `boolean` or `null`",
            signature: with_path(),
            returns: Utf8,
            run: |args| Ok(Arc::new(each::<_, StringArray>(args, |json| Ok(Some(kind(json))))?)),
        },
        Function {
            usage: "json_valid(text)",
            gives: "whether it is JSON. The other functions fail on text that is not",
            signature: takes(&[&[Utf8]]),
            returns: Boolean,
            run: |args| {
                let texts = args[0].as_string::<i32>();
                Ok(Arc::new(BooleanArray::from_unary(texts, |text| whole(text).is_ok())))
            },
        },
        Function {
            usage: "to_json(value)",
            gives: "any value as JSON",
            signature: Signature::any(1, Volatility::Immutable),
            returns: Utf8,
            run: |args| to_json(&args[0]),
        },
    ]
}

/// Each of `values` as JSON text.
pub fn to_json(values: &ArrayRef) -> Result<ArrayRef> {
    let field = Arc::new(Field::new("", values.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, values, &options)?;
    let text = |row| {
        let mut json = Vec::new();
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut json))?;
        String::from_utf8(json).ok()
    };
    Ok(Arc::new(StringArray::from_iter((0..values.len()).map(text))))
}

/// What `work` makes of the value that each row's path leads to.
fn each<'a, T, A: FromIterator<Option<T>>>(
    args: &'a [ArrayRef],
    work: impl Fn(&'a str) -> Result<Option<T>>,
) -> Result<A> {
    let row = |row: usize| {
        if args.iter().any(|arg| arg.is_null(row)) {
            return Ok(None);
        }
        let path = args.get(1).map_or("$", |paths| paths.as_string::<i32>().value(row));
        follow(whole(args[0].as_string::<i32>().value(row))?, path)?.map_or(Ok(None), &work)
    };
    (0..args[0].len()).map(row).collect()
}

fn lists(args: &[ArrayRef], list: fn(&str) -> Option<Vec<String>>) -> Result<ArrayRef> {
    let rows: Vec<_> = each(args, |json| Ok(list(json)))?;
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend(rows.into_iter().map(|row| Some(row?.into_iter().map(Some))));
    Ok(Arc::new(lists.finish()))
}

fn whole(text: &str) -> Result<&str> {
    let json = serde_json::from_str::<&RawValue>(text).map_err(|error| {
        exec_datafusion_err!("a text is not JSON ({error}); pass over such rows with json_valid()")
    });
    json.map(RawValue::get)
}

fn follow<'a>(json: &'a str, path: &str) -> Result<Option<&'a str>> {
    let member = |json: &'a str, key: &str| Some(members(json)?.get(key)?.get());
    let Some(mut rest) = path.strip_prefix('$') else { return Ok(member(json, path)) };
    let mistaken =
        || exec_datafusion_err!("{path:?} is not a path; write it like $.lines[0].\"unit price\"");
    let mut found = Some(json);
    while !rest.is_empty() {
        let step;
        if let Some(inside) = rest.strip_prefix('[') {
            (step, rest) = inside.split_once(']').ok_or_else(mistaken)?;
            let place: usize = step.parse().map_err(|_| mistaken())?;
            found = found.and_then(|json| Some(items(json)?.get(place)?.get()));
            continue;
        }
        let after =
            rest.strip_prefix('.').filter(|it| !it.starts_with(['*', '.'])).ok_or_else(mistaken)?;
        (step, rest) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').ok_or_else(mistaken)?,
            None => after.split_at(after.find(['.', '[']).unwrap_or(after.len())),
        };
        found = found.and_then(|json| member(json, step));
    }
    Ok(found)
}

fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

fn as_text(json: &str) -> Result<Option<Cow<'_, str>>> {
    Ok(match kind(json) {
        "null" => None,
        "string" => Some(Cow::Owned(serde_json::from_str(json).map_err(|_| {
            exec_datafusion_err!(
                "a JSON string is not text that UTF-8 can hold; use json_extract()"
            )
        })?)),
        _ => Some(json.into()),
    })
}

fn kind(json: &str) -> &'static str {
    match json.as_bytes().first() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}
