//! What stands between the fields of delimited text.

use std::fmt;
use std::str::FromStr;

const MAX_BYTES: usize = 15;

/// One character or a few, none of them an ASCII letter, a digit or a line end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Delimiter {
    bytes: [u8; MAX_BYTES],
    length: u8,
}

impl Delimiter {
    /// A comma.
    pub const COMMA: Self = Self::ascii(b',');
    /// A tab.
    pub const TAB: Self = Self::ascii(b'\t');
    /// A space.
    pub const SPACE: Self = Self::ascii(b' ');

    /// One ASCII character.
    pub const fn ascii(byte: u8) -> Self {
        let mut bytes = [0; MAX_BYTES];
        bytes[0] = byte;
        Self { bytes, length: 1 }
    }

    /// Its text, which is never empty.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        str::from_utf8(self.as_bytes()).unwrap_or_default()
    }

    /// Its first byte.
    #[inline]
    pub fn first(&self) -> u8 {
        self.bytes[0]
    }
}

impl FromStr for Delimiter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_wrong = |c: char| c.is_ascii_alphanumeric() || c == '\r' || c == '\n';
        if text == "tab" || text == r"\t" {
            return Ok(Self::TAB);
        } else if !(1..=MAX_BYTES).contains(&text.len()) || text.contains(is_wrong) {
            return Err(format!(
                "{text:?} is not allowed; write `tab`, or up to {MAX_BYTES} bytes in quotes, with no \
                 letter, digit or line end"
            ));
        }
        let mut bytes = [0; MAX_BYTES];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Ok(Self { bytes, length: text.len() as u8 })
    }
}

/// In single quotes, such as `'||'` or `'\t'`.
impl fmt::Debug for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.as_str().escape_debug())
    }
}
