//! What exports wrap rows and values in: GeoJSON's features, and the types of DynamoDB and MongoDB.

use chrono::{DateTime, Datelike};
use serde::de::IgnoredAny;

use super::value::{self, Members};
use crate::block::Kind;
use crate::request::{Destination, Request};

/// As deep as DynamoDB lets a value nest.
const MAX_DEPTH: usize = 32;
/// Each key of a feature is compared with each of its properties.
const MAX_FEATURE_KEYS: usize = 64;
/// Where DynamoDB's exports and streams put an item.
const IMAGES: [&str; 4] = ["Item", "Keys", "NewImage", "OldImage"];

pub(crate) fn object<'a>(
    members: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str> + 'a)>,
) -> String {
    let mut out = String::from("{");
    for (name, value) in members {
        out.push_str(if out.len() == 1 { "" } else { "," });
        value::write(Kind::Text, name.as_ref(), &mut out);
        out.extend([":", value.as_ref()]);
    }
    out + "}"
}

pub(super) fn member<'a>(members: &Members<'a>, name: &str) -> Option<&'a str> {
    members.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
}

/// The plain object that a record stands for, if it is a feature or an item.
pub(super) fn plain_row(request: &Request, members: &Members) -> Option<String> {
    if let [(name, item)] = &members[..]
        && name == "Item"
    {
        let attributes = value::members(item).ok()?;
        // Paths that go through `Item` are followed as they are written.
        let has_paths = request.root.inner(name).is_some_and(|to| !to.parts.is_empty());
        return plain_item(&attributes, Some(&request.root), 0).filter(|_| !has_paths);
    }
    plain_item(members, Some(&request.root), 0).or_else(|| plain_feature(request, members))
}

/// A feature's properties, beside its `id` and its `geometry`.
fn plain_feature(request: &Request, members: &Members) -> Option<String> {
    member(members, "type")
        .filter(|kind| *kind == "\"Feature\"" && members.len() <= MAX_FEATURE_KEYS)?;
    let mut properties = value::members(member(members, "properties")?).unwrap_or_default();
    if request.root.part("properties").is_some() {
        // The dataset knows the feature's layout, and lacks only the properties it names bare.
        properties
            .retain(|(key, _)| request.root.part(key).is_some() && member(members, key).is_none());
        return Some(object(members.iter().chain(&properties).map(|(key, value)| (key, value))));
    }
    let own = members.iter().filter(|(key, _)| key != "type" && key != "properties");
    let own = own.map(|(key, value)| {
        match properties.iter().any(|(property, _)| property.eq_ignore_ascii_case(key)) {
            true => (format!("feature.{key}").into(), *value),
            false => (key.clone(), *value),
        }
    });
    Some(object(properties.iter().cloned().chain(own)))
}

/// The plain object for `text`, if the last step of `name` and its members say that it is an item.
pub(crate) fn plain_image(name: &str, text: &str, to: &Destination) -> Option<String> {
    name.rsplit('.').next().filter(|step| IMAGES.contains(step))?;
    plain_item(&value::members(text).ok()?, Some(to), 0)
}

/// `None` unless every member is one of DynamoDB's typed values.
fn plain_item(attributes: &Members, to: Option<&Destination>, depth: usize) -> Option<String> {
    let plain = attributes.iter().map(|(name, value)| {
        Some((name, plain_attribute(value, to.and_then(|to| to.inner(name)), depth)?))
    });
    plain.collect::<Option<Vec<_>>>().map(|members| object(members.into_iter()))
}

fn plain_attribute(text: &str, to: Option<&Destination>, depth: usize) -> Option<String> {
    let inside = text.strip_prefix('{')?.trim_start().strip_prefix('"')?;
    if depth > MAX_DEPTH || !inside.starts_with(['S', 'N', 'B', 'M', 'L']) {
        return None;
    }
    let [(tag, inner)] = <[_; 1]>::try_from(value::members(text).ok()?).ok()?;
    let list = |plain: &dyn Fn(&str, &str) -> Option<String>| {
        let elements = value::parts(inner)?;
        let elements = elements.iter().map(|(index, element)| plain(index, element));
        Some(format!("[{}]", elements.collect::<Option<Vec<_>>>()?.join(",")))
    };
    let plain = match (&*tag, inner.as_bytes()[0]) {
        ("S" | "B", b'"') | ("SS" | "BS", b'[') | ("BOOL", b't' | b'f') => inner.to_owned(),
        ("NULL", b't') => return Some("null".to_owned()),
        ("N", b'"') => number(inner).unwrap_or(inner).to_owned(),
        ("NS", b'[') => list(&|_, element| Some(number(element).unwrap_or(element).to_owned()))?,
        ("L", b'[') => list(&|index, element| {
            plain_attribute(element, to.and_then(|to| to.inner(index)), depth + 1)
        })?,
        ("M", b'{') => plain_item(&value::members(inner).ok()?, to, depth + 1)?,
        _ => return None,
    };
    // A path such as `price.N` asks for the wrapper.
    Some(if to.is_some_and(|to| to.part(&tag).is_some()) { text.to_owned() } else { plain })
}

/// The JSON number that a string holds.
fn number(string: &str) -> Option<&str> {
    let digits = string.strip_prefix('"')?.strip_suffix('"')?;
    let is_number = digits.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    (is_number && serde_json::from_str::<IgnoredAny>(digits).is_ok()).then_some(digits)
}

/// The value that `text` wraps, if it is one of MongoDB's, such as `{"$oid": "…"}`.
pub(crate) fn plain_value(text: &str) -> Option<(Kind, String)> {
    text.strip_prefix('{')?.trim_start().strip_prefix("\"$")?;
    let members = value::members(text).ok()?;
    let string = |value: &str| {
        value.starts_with('"').then(|| value::unquote(value).map(String::from)).flatten()
    };
    let [(tag, inner)] = &members[..] else { return None };
    match &**tag {
        "$oid" | "$uuid" | "$symbol" => Some((Kind::Text, string(inner)?)),
        "$numberDouble" => Some((Kind::Float64, string(inner)?)),
        "$numberInt" | "$numberLong" | "$numberDecimal" => match number(inner) {
            Some(digits) => Some((Kind::Number, digits.to_owned())),
            None if value::kind(inner) == Kind::Number => Some((Kind::Number, (*inner).to_owned())),
            None => Some((Kind::Text, string(inner)?)),
        },
        "$date" => plain_date(inner),
        "$undefined" => Some((Kind::Missing, String::new())),
        "$binary" => {
            let binary = value::members(inner).ok()?;
            Some((Kind::Text, string(member(&binary, "base64")?)?))
        }
        _ => None,
    }
}

/// The instant under a `$date`, which is text from 1970 on and milliseconds otherwise.
pub(crate) fn plain_date(value: &str) -> Option<(Kind, String)> {
    let millis: i64 = match value::kind(value) {
        Kind::JsonString => return Some((Kind::Moment, value::unquote(value)?.into_owned())),
        Kind::Nested => {
            number(member(&value::members(value).ok()?, "$numberLong")?)?.parse().ok()?
        }
        _ => value.parse().ok()?,
    };
    Some(match DateTime::from_timestamp_millis(millis) {
        Some(instant) if (1..=9999).contains(&instant.year()) => {
            (Kind::Moment, format!("{instant:?}"))
        }
        _ => (Kind::FarMoment, format!("{millis} milliseconds from 1970")),
    })
}
