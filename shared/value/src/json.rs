//! JSON cells, which are checked and otherwise kept as they are.

use serde::de::IgnoredAny;

use crate::Failure;

pub(crate) fn check(text: &str, limit: usize) -> Result<&str, Failure> {
    // Skipping a value neither recurses nor converts numbers, so no valid JSON fails here.
    serde_json::from_str::<IgnoredAny>(text).map_err(|_| Failure::NotJson)?;
    if nests_deeper_than(text, limit) { Err(Failure::TooDeep { limit }) } else { Ok(text) }
}

fn nests_deeper_than(valid_json: &str, limit: usize) -> bool {
    let mut depth = 0;
    let mut in_string = false;
    let mut bytes = valid_json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string && depth == limit => return true,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_json_keeps_its_text() {
        for text in [r#"{"n": 9007199254740993}"#, "[]", "1e999", "null", r#""[[[\"[[[""#] {
            assert_eq!(check(text, 2), Ok(text));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "{'a': 1}", "[1,]", "{} {}", "NaN", "]", "\"a\nb\""] {
            assert_eq!(check(text, 2), Err(Failure::NotJson), "{text}");
        }
    }

    #[test]
    fn nesting_stops_at_the_limit_and_not_before() {
        let nested = "[".repeat(100_000) + &"]".repeat(100_000);
        assert!(check(&nested, 100_000).is_ok());
        assert_eq!(check(&nested, 99_999), Err(Failure::TooDeep { limit: 99_999 }));
    }
}
