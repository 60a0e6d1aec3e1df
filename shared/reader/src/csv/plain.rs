//! Splits a run of ordinary records by looking at 64 bytes at a time.
//!
//! A record is ordinary if it is one whole line, and has quotes only around whole fields. Where the
//! fields end then follows from a few operations on bit masks, with no branch for each byte.

use std::{mem::take, ops::Range};

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

use super::split::Dialect;

const STRIDE: usize = 64;
/// How many strides are scanned at a time.
const STRETCH: usize = 16;

/// The records at the start of a text, up to the first that is not ordinary.
pub(super) struct Plain<'a> {
    text: &'a [u8],
    delimiter: u8,
    quote: Option<u8>,
    width: usize,
    /// Where each field starts, from the first record that is not passed to where the scan is.
    starts: Vec<u32>,
    /// Those of them that follow a line feed.
    lines: Vec<u32>,
    next_stride: usize,
    before: Before,
}

/// What the byte before a stride was, each as 0 or 1.
#[derive(Clone, Copy)]
struct Before {
    in_quotes: u64,
    stop: u64,
    closing_quote: u64,
    carriage_return: u64,
}

impl<'a> Plain<'a> {
    /// For records of `width` fields. `None` if no record is ordinary in this dialect.
    ///
    /// `text` must stop short of the dialect's first escape.
    pub(super) fn new(dialect: &Dialect, text: &'a [u8], width: usize) -> Option<Self> {
        let Dialect { delimiter, quote, padded, .. } = *dialect;
        let &[delimiter] = delimiter.as_bytes() else { return None };
        let before = Before { in_quotes: 0, stop: 1, closing_quote: 0, carriage_return: 0 };
        let (mut starts, lines) = (Vec::with_capacity(2_048), Vec::with_capacity(256));
        starts.push(0);
        let plain = Self { text, delimiter, quote, width, starts, lines, next_stride: 0, before };
        (!padded).then_some(plain)
    }

    /// Where the text of record `row` lies, if it is ordinary. All before it must have been.
    #[inline]
    pub(super) fn record(&mut self, row: usize) -> Option<Range<usize>> {
        while self.lines.len() <= row {
            self.scan()?;
        }
        let (start, next) = (self.starts[row * self.width] as usize, self.lines[row]);
        let line = self.text.get(start..next as usize - 1)?;
        let length = line.strip_suffix(b"\r").unwrap_or(line).len();
        (self.starts.get((row + 1) * self.width) == Some(&next)).then_some(start..start + length)
    }

    /// How far the first `rows` records go, with their line breaks.
    #[inline]
    pub(super) fn end_of(&self, rows: usize) -> usize {
        self.starts[rows * self.width] as usize
    }

    /// The first byte of each field of a record, or of what follows if it has none.
    #[inline]
    pub(super) fn initials(&self, row: usize) -> impl ExactSizeIterator<Item = u8> {
        self.starts[row * self.width..][..self.width].iter().map(|at| self.text[*at as usize])
    }

    /// The fields of the records that have been found.
    #[inline]
    pub(super) fn fields(&self) -> Ranges<'_> {
        let Self { text, width, quote, .. } = *self;
        Ranges { text, starts: &self.starts, width, quote: quote.map_or(u16::MAX, u16::from) }
    }

    /// Forgets the first `rows` records, so that the next is number 0.
    pub(super) fn pass(&mut self, rows: usize) {
        self.starts.drain(..rows * self.width);
        self.lines.drain(..rows);
    }

    /// Finds the fields in the next few strides, up to anything that is out of the ordinary.
    fn scan(&mut self) -> Option<()> {
        let rest = self.text.get(self.next_stride..)?;
        let (mut strides, mut last) = (rest.as_chunks().0, [[0; STRIDE]]);
        if strides.is_empty() {
            last[0][..rest.len()].copy_from_slice(rest);
            strides = &last;
        }
        let strides = &strides[..strides.len().min(STRETCH)];
        dispatch!(Level::new(), simd => self.scan_strides(simd, strides));
        Some(())
    }

    #[inline(always)]
    fn scan_strides<S: Simd>(&mut self, simd: S, strides: &[[u8; STRIDE]]) {
        // Copies, which can stay in registers.
        let Self { delimiter, quote, mut before, mut next_stride, .. } = *self;
        let (mut starts, mut lines) = (take(&mut self.starts), take(&mut self.lines));
        for stride in strides {
            let stride = u8x64::from_slice(simd, stride);
            let delimiters = stride.simd_eq(delimiter).to_bitmask();
            let feeds = stride.simd_eq(b'\n').to_bitmask();
            let returns = stride.simd_eq(b'\r').to_bitmask();
            let quotes = stride.simd_eq(quote.unwrap_or(0)).to_bitmask();

            let quotes = if quote.is_some() { quotes } else { 0 };
            let in_quotes = odd_so_far(quotes) ^ before.in_quotes.wrapping_neg();
            let (opening, closing) = (quotes & in_quotes, quotes & !in_quotes);
            let stops = (delimiters | feeds) & !in_quotes;
            let unusual = opening & !(stops << 1 | before.stop)
                | (closing << 1 | before.closing_quote) & !(stops | returns)
                | (returns << 1 | before.carriage_return) & !feeds
                | (feeds | returns) & in_quotes;
            before = Before {
                in_quotes: in_quotes >> 63,
                stop: stops >> 63,
                closing_quote: closing >> 63,
                carriage_return: returns >> 63,
            };
            let stops = stops & unusual.wrapping_sub(1) & !unusual;
            push_places::<8>(stops, next_stride as u32 + 1, &mut starts);
            push_places::<1>(stops & feeds, next_stride as u32 + 1, &mut lines);
            if unusual != 0 {
                next_stride = usize::MAX;
                break;
            }
            next_stride += STRIDE;
        }
        (self.starts, self.lines, self.before, self.next_stride) =
            (starts, lines, before, next_stride);
    }
}

/// A view of [`Plain`] that a loop can keep in registers.
#[derive(Clone, Copy)]
pub(super) struct Ranges<'a> {
    text: &'a [u8],
    starts: &'a [u32],
    width: usize,
    /// No byte is this if the dialect has none.
    quote: u16,
}

impl Ranges<'_> {
    /// Where a field's text lies, without any quotes.
    #[inline(always)]
    pub(super) fn range(self, row: usize, field: usize) -> Range<usize> {
        let next = row * self.width + field + 1;
        let (mut end, start) = (self.starts[next] as usize - 1, self.starts[next - 1] as usize);
        if field + 1 == self.width {
            end -= usize::from(self.text[start..end].ends_with(b"\r"));
        }
        let quotes = usize::from(u16::from(self.text[start]) == self.quote);
        start + quotes..end - quotes
    }
}

/// Appends the place of each of `bits`, counted from `first`.
///
/// It writes `AT_ONCE` of them whether there are that many or not, as no processor
/// can foresee that.
#[inline(always)]
fn push_places<const AT_ONCE: usize>(mut bits: u64, first: u32, places: &mut Vec<u32>) {
    let length = places.len() + bits.count_ones() as usize;
    loop {
        let mut next = [first; AT_ONCE];
        for place in &mut next {
            *place += bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        places.extend_from_slice(&next);
        if bits == 0 {
            return places.truncate(length);
        }
    }
}

/// For each bit, whether an odd number of `bits` are set up to it.
#[inline(always)]
fn odd_so_far(bits: u64) -> u64 {
    let bits = bits ^ bits << 1;
    let bits = bits ^ bits << 2;
    let bits = bits ^ bits << 4;
    let bits = bits ^ bits << 8;
    let bits = bits ^ bits << 16;
    bits ^ bits << 32
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::vec,
        prelude::*,
        sample::select,
        test_runner::{Config, RngSeed},
    };
    use weir_dataset::Delimiter;

    use super::{
        super::split::{Extent, Fields, Split, Stray},
        *,
    };

    const CSV: Dialect = Dialect {
        delimiter: Delimiter::COMMA,
        quote: Some(b'"'),
        escape: None,
        escapes_only_in_quotes: false,
        bare_cr: false,
        padded: false,
    };

    #[test]
    fn records_are_plain_up_to_the_first_that_needs_care() {
        let ordinary = format!("1,\"a, b\",,{}\r\n", "x".repeat(100));
        for odd in ["1,2,3", "1,2,3,4,5", "1,\"a\nb\",3,4", "1,\"a\"\"b\",3,4", "1,2\r,3,4"] {
            let text = [&ordinary, &ordinary, odd, "\n", &ordinary].concat();
            let mut plain = Plain::new(&CSV, text.as_bytes(), 4).unwrap();
            let found: Vec<_> = (0..).map_while(|row| plain.record(row)).collect();
            assert_eq!((found.len(), plain.end_of(2)), (2, 2 * ordinary.len()), "{odd:?}");
        }
    }

    proptest! {
        #![proptest_config(Config {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn a_plain_record_is_split_as_it_would_be_field_by_field(
            lead in 0..130_usize,
            pieces in vec(select(&["\"", "\"a,b\"", "\"\"", ",", ",", "\n", "\n", "\r\n", "\r", " ", "\0", "thirty-one bytes of plain text."][..]), 0..16),
            delimiter in select(&[b',', b',', b' ', 0][..]),
            width in 1..4_usize,
            [has_quote, bare_cr, padded] in any::<[bool; 3]>(),
        ) {
            // An ordinary first record moves the others to every place in a stride.
            let first = "x".repeat(lead) + &char::from(delimiter).to_string().repeat(width - 1);
            let text = format!("{first}\n{}\n", pieces.concat());
            let dialect = Dialect { delimiter: Delimiter::ascii(delimiter), quote: CSV.quote.filter(|_| has_quote), bare_cr, padded, ..CSV };
            let Some(mut plain) = Plain::new(&dialect, text.as_bytes(), width) else { return Ok(()) };
            let (mut row, mut fields) = (0, Fields::new(5));
            while let Some(Range { start, end }) = plain.record(row) {
                let split = dialect.split(&text.as_bytes()[start..], false, Stray::Fails, &mut fields);
                let found = Extent { end: end - start, next: plain.end_of(row + 1) - start };
                prop_assert_eq!(format!("{:?}", Split::Record(found)), format!("{split:?}"));
                let careful = fields.kept.iter().map(|it| (start + it.start..start + it.end, it.escaped));
                prop_assert!(careful.eq((0..width).map(|field| (plain.fields().range(row, field), false))));
                row += 1;
            }
            prop_assert!(row > 0);
        }
    }
}
