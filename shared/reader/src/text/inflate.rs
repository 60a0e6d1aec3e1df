//! A file's bytes, decompressed.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;
use weir_dataset::Compression;

use crate::Refusal;
use crate::input::{Cursor, Pages};

/// Small enough to stay in the processor's cache while it is decoded and split.
const PIECE_BYTES: usize = 256 << 10;

/// The compression that a file's first bytes announce.
pub(crate) fn compression(head: &[u8]) -> Compression {
    match head {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        // The second is a skippable frame, with which parallel compressors start.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
        _ => Compression::None,
    }
}

/// Refuses a file of `size_bytes` that expands to `expanded_bytes`, if that is past the limit.
pub(crate) fn check_ratio(size_bytes: u64, expanded_bytes: u64, ratio: u64) -> Result<(), Refusal> {
    if expanded_bytes <= size_bytes.saturating_mul(ratio) {
        return Ok(());
    }
    let message = format!(
        "the file expands to more than {ratio} times its size; \
         compress it less, or raise `limits.decompression_ratio`"
    );
    Err(Refusal::new("decompression_ratio", message))
}

/// Decompressed bytes, in pieces that never end inside a UTF-8 sequence.
pub(super) struct Pieces {
    stream: Stream,
    what: &'static str,
    piece: Vec<u8>,
    given: usize,
    piece_bytes: usize,
    size_bytes: u64,
    expanded_bytes: u64,
    ratio: u64,
}

enum Stream {
    /// It has `lent` this many bytes as the last piece, and not yet passed them.
    Plain {
        cursor: Cursor,
        lent: usize,
    },
    Inflated(Box<dyn Read + Send>),
}

impl Pieces {
    pub(super) fn new(
        pages: &Pages,
        compression: Compression,
        ratio: u64,
    ) -> Result<Self, Refusal> {
        let cursor = pages.cursor(0);
        let (what, stream) = match compression {
            Compression::None => ("file", Stream::Plain { cursor, lent: 0 }),
            Compression::Gzip => {
                ("gzip file", Stream::Inflated(Box::new(Members(Some(GzDecoder::new(cursor))))))
            }
            Compression::Zstd => {
                let decoder = zstd::Decoder::with_buffer(cursor);
                let decoder = decoder.map_err(|e| Refusal::damaged("zstd file", e))?;
                ("zstd file", Stream::Inflated(Box::new(decoder)))
            }
        };
        Ok(Self {
            stream,
            what,
            piece: Vec::new(),
            given: 0,
            piece_bytes: PIECE_BYTES.min(pages.page_bytes()),
            size_bytes: pages.size(),
            expanded_bytes: 0,
            ratio,
        })
    }

    /// The next piece, of at least `min_bytes` if there are that many. It is empty at the end.
    pub(super) fn next(&mut self, min_bytes: usize) -> Result<&[u8], Refusal> {
        self.piece.drain(..std::mem::take(&mut self.given));
        let (wanted, what) = (self.piece_bytes.max(min_bytes), self.what);
        let damaged = |error| Refusal::damaged(what, error);
        let stream: &mut dyn Read = match &mut self.stream {
            Stream::Inflated(stream) => stream,
            Stream::Plain { cursor, lent } => {
                cursor.consume(std::mem::take(lent));
                // What lies within one page need not be copied.
                let ahead = cursor.fill_buf().map_err(damaged)?;
                let whole = whole_sequences(&ahead[..ahead.len().min(wanted)]);
                if self.piece.is_empty() && whole >= min_bytes.max(1) {
                    *lent = whole;
                    return Ok(&cursor.fill_buf().map_err(damaged)?[..whole]);
                }
                cursor
            }
        };
        loop {
            let read = stream.take(wanted as u64).read_to_end(&mut self.piece).map_err(damaged)?;
            self.expanded_bytes += read as u64;
            check_ratio(self.size_bytes, self.expanded_bytes, self.ratio)?;
            self.given =
                if read < wanted { self.piece.len() } else { whole_sequences(&self.piece) };
            if self.given >= min_bytes.max(1) || read < wanted {
                return Ok(&self.piece[..self.given]);
            }
        }
    }
}

/// The members of a gzip file. Unlike flate2's reader of these, it passes the zeros with which
/// some writers pad a file to a whole block, as `gzip` itself does.
struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(out)?;
            if read > 0 || out.is_empty() {
                return Ok(read);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 =
                self.0.take().filter(|_| has_more).map(|done| GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
}

/// The length of `bytes` without a last UTF-8 sequence that may go on.
fn whole_sequences(bytes: &[u8]) -> usize {
    let tail = bytes.len().saturating_sub(3)..bytes.len();
    let lead = tail.rev().find(|at| bytes[*at] >= 0xc0);
    lead.filter(|at| at + bytes[*at].leading_ones() as usize > bytes.len()).unwrap_or(bytes.len())
}
