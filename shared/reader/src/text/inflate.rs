//! A file's bytes, in pieces.

use std::io::{BufRead, Read};

use crate::Refusal;
use crate::content::Content;
use crate::input::Cursor;

/// Small enough to stay in the processor's cache while it is decoded and split.
const PIECE_BYTES: usize = 256 << 10;

/// Decompressed bytes, in pieces that never end inside a UTF-8 sequence.
pub(super) struct Pieces {
    stream: Stream,
    content: Content,
    piece: Vec<u8>,
    given: usize,
    piece_bytes: usize,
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
    pub(super) fn new(content: &Content) -> Result<Self, Refusal> {
        let stream = match content.plain() {
            Some(cursor) => Stream::Plain { cursor, lent: 0 },
            None => Stream::Inflated(content.stream()?),
        };
        let piece_bytes = PIECE_BYTES.min(content.page_bytes());
        Ok(Self { stream, content: content.clone(), piece: Vec::new(), given: 0, piece_bytes })
    }

    /// The next piece, of at least `min_bytes` if there are that many. It is empty at the end.
    pub(super) fn next(&mut self, min_bytes: usize) -> Result<&[u8], Refusal> {
        self.piece.drain(..std::mem::take(&mut self.given));
        let wanted = self.piece_bytes.max(min_bytes);
        let damaged = |error| self.content.refusal(error);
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
            self.given =
                if read < wanted { self.piece.len() } else { whole_sequences(&self.piece) };
            if self.given >= min_bytes.max(1) || read < wanted {
                return Ok(&self.piece[..self.given]);
            }
        }
    }
}

/// The length of `bytes` without a last UTF-8 sequence that may go on.
fn whole_sequences(bytes: &[u8]) -> usize {
    let tail = bytes.len().saturating_sub(3)..bytes.len();
    let lead = tail.rev().find(|at| bytes[*at] >= 0xc0);
    lead.filter(|at| at + bytes[*at].leading_ones() as usize > bytes.len()).unwrap_or(bytes.len())
}
