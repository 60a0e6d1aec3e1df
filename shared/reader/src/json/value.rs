//! JSON values, kept as the text that the file has, so that no number loses a digit.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::block::Kind;

/// Names and values, in the order written and with any repeats.
pub(crate) type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// What Python and DuckDB write, without quotes, for floats that JSON has no number for.
pub(super) const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// The members of the object that `text` is.
pub(crate) fn members(text: &str) -> serde_json::Result<Members<'_>> {
    struct Object;

    impl<'a> Visitor<'a> for Object {
        type Value = Members<'a>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::with_capacity(32);
            while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                let name = unquote(name.get()).ok_or_else(|| A::Error::custom("invalid key"))?;
                members.push((name, value.get()));
            }
            Ok(members)
        }
    }

    let mut deserializer = serde_json::Deserializer::from_str(text);
    let members = deserializer.deserialize_map(Object)?;
    deserializer.end().map(|()| members)
}

/// The members of an object, or the elements of an array under their positions.
pub(crate) fn parts(text: &str) -> Option<Members<'_>> {
    if !text.trim_start().starts_with('[') {
        return members(text).ok();
    }
    let elements: Vec<&RawValue> = serde_json::from_str(text).ok()?;
    let numbered = elements.into_iter().enumerate();
    Some(numbered.map(|(index, value)| (index.to_string().into(), value.get())).collect())
}

/// The kind of a valid value.
pub(crate) fn kind(value: &str) -> Kind {
    match value.as_bytes().first() {
        Some(b'"') => Kind::JsonString,
        Some(b'{' | b'[') => Kind::Nested,
        Some(b't' | b'f') => Kind::Bool,
        Some(b'n') | None => Kind::Missing,
        Some(_) => Kind::Number,
    }
}

/// The text of a valid string, unless it escapes half of a surrogate pair.
#[inline]
pub(crate) fn unquote(string: &str) -> Option<Cow<'_, str>> {
    match string.as_bytes().contains(&b'\\') {
        true => serde_json::from_str(string).ok().map(Cow::Owned),
        false => string.get(1..string.len() - 1).map(Cow::Borrowed),
    }
}

/// Appends a cell to `out` as JSON.
pub(crate) fn write(kind: Kind, text: &str, out: &mut String) {
    let is_finite = || text.ends_with(|c: char| c.is_ascii_digit());
    match kind {
        Kind::Missing => out.push_str("null"),
        Kind::JsonString | Kind::Nested | Kind::Bool | Kind::Number => out.push_str(text),
        Kind::Float32 | Kind::Float64 | Kind::SheetNumber if is_finite() => out.push_str(text),
        // With no early exit, the compiler looks at many bytes at a time.
        _ if text.bytes().fold(false, |any, it| any | (it < b' ' || it == b'"' || it == b'\\')) => {
            out.push_str(&serde_json::to_string(text).expect("any text is a JSON string"));
        }
        _ => out.extend(["\"", text, "\""]),
    }
}

/// Follows JSON a byte at a time, just closely enough to know what is inside what.
#[derive(Default)]
pub(super) struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Whether the next byte is outside every string, object and array.
    pub(super) fn is_outside(&self) -> bool {
        self.depth == 0 && !self.in_string
    }

    #[inline]
    pub(super) fn step(&mut self, byte: u8) {
        match byte {
            // No string holds a raw line break, so one that is left open ends with its line.
            b'\n' => (self.in_string, self.escaped) = (false, false),
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

/// `text` with quotes around each bare word of [`NON_FINITE`], if it has any.
pub(super) fn quote_non_finite(text: &str) -> Option<String> {
    let (mut out, mut nesting, mut copied) = (String::new(), Nesting::default(), 0);
    for (at, byte) in text.bytes().enumerate() {
        if matches!(byte, b'N' | b'I' | b'-')
            && !nesting.in_string
            && at >= copied
            && let Some(word) = NON_FINITE.iter().find(|word| text[at..].starts_with(**word))
        {
            out.extend([&text[copied..at], "\"", word, "\""]);
            copied = at + word.len();
        }
        nesting.step(byte);
    }
    (copied > 0).then(|| out + &text[copied..])
}

/// Whether `value` nests more than `limit` levels deep.
pub(super) fn is_deeper(value: &str, limit: usize) -> bool {
    let mut nesting = Nesting::default();
    value.len() > limit
        && value.bytes().any(|byte| {
            nesting.step(byte);
            nesting.depth > limit
        })
}
