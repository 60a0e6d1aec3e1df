//! How far a file may expand.

use std::io::{self, Read};

use weir_dataset::Limits;

use super::Stream;
use crate::Refusal;

/// A million equal rows shrink to a few kilobytes, so a smaller file counts as this large. That
/// gives nobody more than padding the file would.
const SMALL_FILE_BYTES: u64 = 512 << 10;

/// The most bytes that a file may come to once it is decompressed.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub(crate) bytes: u64,
    ratio: u64,
}

impl Allowance {
    pub(crate) fn new(size_bytes: u64, ratio: u64) -> Self {
        // Whoever lowers the limit means it for small files too.
        let is_lowered = ratio < Limits::default().decompression_ratio;
        let size_bytes = if is_lowered { size_bytes } else { size_bytes.max(SMALL_FILE_BYTES) };
        Self { bytes: size_bytes.saturating_mul(ratio), ratio }
    }

    /// The same limit, with another number of bytes left.
    pub(crate) fn with(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    pub(crate) fn check(self, expanded_bytes: u64) -> Result<(), Refusal> {
        if expanded_bytes <= self.bytes {
            return Ok(());
        }
        let message = format!(
            "the file expands to more than {} times its size; \
             compress it less, or raise `limits.decompression_ratio`",
            self.ratio
        );
        Err(Refusal::new("decompression_ratio", message))
    }

    /// The same stream, which fails once it has given too much.
    pub(crate) fn enforce(self, stream: Stream) -> Stream {
        Box::new(Counted { stream, allowance: self, given_bytes: 0 })
    }
}

struct Counted {
    stream: Stream,
    allowance: Allowance,
    given_bytes: u64,
}

impl Read for Counted {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(out)?;
        self.given_bytes += read as u64;
        self.allowance.check(self.given_bytes).map_err(io::Error::other)?;
        Ok(read)
    }
}
