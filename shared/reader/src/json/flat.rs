//! Splits an ordinary object: one with no escape and no nested value, so that each quote counts.

use fearless_simd::{Level, dispatch, prelude::*, u8x32};
use serde::de::IgnoredAny;

use super::value::Members;

const LANE: usize = 32;

/// The members of `text`, if it is such an object. Anything amiss is for a full parser to explain.
pub(super) fn members(text: &str) -> Option<Members<'_>> {
    dispatch!(Level::new(), simd => members_with(simd, text))
}

#[inline(always)]
fn members_with<S: Simd>(simd: S, text: &str) -> Option<Members<'_>> {
    let mut is_odd = false;
    for byte in text.bytes() {
        is_odd |= (byte < b' ') | (byte == b'\\');
    }
    if is_odd {
        return None;
    }
    let (mut cursor, mut members) = (Cursor { text, at: 0 }, Vec::with_capacity(32));
    cursor.pass(b'{')?;
    loop {
        let name = cursor.string(simd)?;
        cursor.pass(b':')?;
        let value = cursor.string(simd).or_else(|| cursor.word())?;
        members.push((name[1..name.len() - 1].into(), value));
        if cursor.pass(b',').is_none() {
            cursor.pass(b'}')?;
            return (cursor.at == text.len()).then_some(members);
        }
    }
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Passes `byte` if that is next, and the spaces after it.
    #[inline]
    fn pass(&mut self, byte: u8) -> Option<()> {
        let (_, after) = self.rest().split_first().filter(|(first, _)| **first == byte)?;
        self.at += 1 + after.iter().take_while(|byte| **byte == b' ').count();
        Some(())
    }

    #[inline]
    fn take(&mut self, length: usize) -> &'a str {
        self.at += length;
        &self.text[self.at - length..self.at]
    }

    /// The string that is next, with its quotes.
    #[inline(always)]
    fn string<S: Simd>(&mut self, simd: S) -> Option<&'a str> {
        let inside = self.rest().strip_prefix(b"\"")?;
        let (lanes, last) = inside.as_chunks::<LANE>();
        for (place, lane) in lanes.iter().enumerate() {
            let quotes = u8x32::from_slice(simd, lane).simd_eq(b'"').to_bitmask();
            if quotes != 0 {
                return Some(self.take(place * LANE + quotes.trailing_zeros() as usize + 2));
            }
        }
        let length = lanes.len() * LANE + last.iter().position(|byte| *byte == b'"')?;
        Some(self.take(length + 2))
    }

    /// The number, `true`, `false` or `null` that is next.
    fn word(&mut self) -> Option<&'a str> {
        let belongs = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = self.take(self.rest().iter().take_while(belongs).count());
        serde_json::from_str::<IgnoredAny>(word).ok().map(|_| word)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        sample::select,
        test_runner::{Config, RngSeed},
    };

    use super::{super::value, *};

    #[test]
    fn an_ordinary_object_is_flat() {
        let found =
            members(r#"{"a": "é, and more than sixteen bytes", "b":-1.5e3,"":null}"#).unwrap();
        let values: Vec<_> = found.iter().map(|(name, value)| (&**name, *value)).collect();
        assert_eq!(
            values,
            [("a", "\"é, and more than sixteen bytes\""), ("b", "-1.5e3"), ("", "null")]
        );
    }

    proptest! {
        #![proptest_config(Config {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn a_flat_object_has_the_members_that_a_full_parser_finds(
            pieces in vec(select(&[",\"k\":", ", \"a key of some twenty bytes\": ", "\"v\"", "\"é\"", "\"", "1", "0", "-", ".", "e", "null", "tru", " ", "\t", "\\", "{", "}", "[", ","][..]), 0..7),
        ) {
            let text = format!("{{\"first\":{}}}", pieces.concat());
            if let Some(found) = members(&text) {
                prop_assert_eq!(Some(found), value::members(&text).ok());
            }
        }
    }
}
