//! Splits an ordinary record by looking at 64 bytes at a time.

use wide::u8x16;

use super::split::{Dialect, Extent, Field, Fields};

const STRIDE: usize = 64;

/// The places of the bytes that can end a field, in order.
struct Stops<'a> {
    text: &'a [u8],
    bytes: [u8x16; 4],
    /// Where the stride that `bits` describes ends.
    end: usize,
    bits: u64,
}

impl Stops<'_> {
    #[inline]
    fn bits_of(&self, stride: &[u8; STRIDE]) -> u64 {
        stride.as_chunks().0.iter().rev().fold(0, |bits, lane| {
            let [a, b, c, d] = self.bytes.map(|byte| u8x16::from_array(*lane).simd_eq(byte));
            bits << 16 | u64::from((a | b | c | d).to_bitmask())
        })
    }

    #[inline]
    fn next(&mut self) -> Option<(usize, u8)> {
        while self.bits == 0 {
            let rest = self.text.get(self.end..)?;
            self.bits = match rest.first_chunk() {
                Some(stride) => self.bits_of(stride),
                None => {
                    let mut last = [0; STRIDE];
                    last[..rest.len()].copy_from_slice(rest);
                    self.bits_of(&last)
                }
            };
            self.end += STRIDE;
        }
        let at = self.end - STRIDE + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some((at, *self.text.get(at)?))
    }
}

impl Dialect {
    /// Splits the record at the start of `text`, if it is one whole line with nothing amiss.
    pub(super) fn split_plain(&self, text: &[u8], out: &mut Fields) -> Option<Extent> {
        if self.escape.is_some() || self.padded && self.delimiter == b' ' {
            return None;
        }
        let bytes = [self.delimiter, b'\n', b'\r', self.quote.unwrap_or(b'\n')].map(u8x16::splat);
        let (mut stops, mut start) = (Stops { text, bytes, end: 0, bits: 0 }, 0);
        out.kept.clear();
        while out.kept.len() < out.limit {
            let (mut at, mut byte) = stops.next()?;
            let mut field = Field { start, end: at, quoted: false, escaped: false };
            // Each turn reads from an opening quote, or the second of a pair, to the next quote.
            while Some(byte) == self.quote && (field.quoted || at == start) {
                (field.start, field.escaped, field.quoted) = (start + 1, field.quoted, true);
                field.end = loop {
                    match stops.next()? {
                        (_, b'\n' | b'\r') => return None,
                        (at, byte) if Some(byte) == self.quote => break at,
                        _ => {}
                    }
                };
                (at, byte) = stops.next().filter(|(at, _)| *at == field.end + 1)?;
            }
            out.kept.push(field);
            let next = match byte {
                _ if byte == self.delimiter => {
                    start = at + 1;
                    continue;
                }
                b'\n' => at + 1,
                b'\r' if text.get(at + 1) == Some(&b'\n') => at + 2,
                _ => return None,
            };
            out.count = out.kept.len();
            return Some(Extent { end: at, next });
        }
        None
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

    use super::{
        super::split::{Split, Stray},
        *,
    };

    const CSV: Dialect =
        Dialect { delimiter: b',', quote: Some(b'"'), escape: None, bare_cr: false, padded: false };

    #[test]
    fn an_ordinary_record_is_plain() {
        let text = format!("1,\"a, \"\"b\"\"\",,{}\r\n2", "x".repeat(100));
        let mut fields = Fields::new(9);
        let found = CSV.split_plain(text.as_bytes(), &mut fields).unwrap();
        assert_eq!((fields.count, found.next), (4, text.len() - 1));
    }

    proptest! {
        #![proptest_config(Config {
            cases: 5_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn a_plain_record_is_split_as_it_would_be_field_by_field(
            pieces in vec(select(&["\"", "\"a,b\"", ",", ",", "\n", "\r", " ", "\0", "thirty-one bytes of plain text."][..]), 0..16),
            delimiter in select(&[b',', b' ', 0][..]),
            [has_quote, bare_cr, padded] in any::<[bool; 3]>(),
        ) {
            let text = pieces.concat() + "\n";
            let dialect = Dialect { delimiter, quote: CSV.quote.filter(|_| has_quote), bare_cr, padded, ..CSV };
            let (mut plain, mut careful) = (Fields::new(5), Fields::new(5));
            if let Some(found) = dialect.split_plain(text.as_bytes(), &mut plain) {
                let split = dialect.split_any(text.as_bytes(), false, Stray::Fails, &mut careful);
                prop_assert_eq!(format!("{:?}", (Split::Record(found), plain)), format!("{:?}", (split, careful)));
            }
        }
    }
}
