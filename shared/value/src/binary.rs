//! Bytes that are written as text.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::Failure;

/// How text spells bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryEncoding {
    /// With `+`, `/` and padding.
    Base64,
    /// Two digits for each byte, perhaps after `0x` or `\x`.
    Hex,
}

pub(crate) fn read(cell: &[u8], encoding: Option<BinaryEncoding>) -> Result<Vec<u8>, Failure> {
    let cell = cell.trim_ascii();
    let marked = cell.strip_prefix(b"\\x").or_else(|| cell.strip_prefix(b"0x"));
    let (hex, base64) = (|digits| hex::decode(digits).ok(), || BASE64_STANDARD.decode(cell).ok());
    match (encoding, marked.and_then(hex)) {
        (Some(BinaryEncoding::Hex), bytes) => bytes.or_else(|| hex(cell)).ok_or(Failure::NotHex),
        (None, Some(_)) if base64().is_some() => Err(Failure::HexOrBase64),
        (None, Some(bytes)) => Ok(bytes),
        _ => base64().ok_or(Failure::NotBase64),
    }
}

#[cfg(test)]
mod tests {
    use super::{BinaryEncoding::*, *};

    #[test]
    fn text_is_base64_unless_it_is_marked_or_declared_as_hex() {
        for (text, encoding, expected) in [
            ("3q0=", None, Ok(vec![0xde, 0xad])),
            ("\\xdead", None, Ok(vec![0xde, 0xad])),
            ("0xDEAD", None, Ok(vec![0xde, 0xad])),
            ("dead", Some(Hex), Ok(vec![0xde, 0xad])),
            ("0xde", Some(Hex), Ok(vec![0xde])),
            ("0xde", Some(Base64), Ok(vec![0xd3, 0x17, 0x5e])),
            ("0xde", None, Err(Failure::HexOrBase64)),
            ("3q0=", Some(Hex), Err(Failure::NotHex)),
            ("hello", None, Err(Failure::NotBase64)),
        ] {
            assert_eq!(read(text.as_bytes(), encoding), expected, "{text}");
        }
    }
}
