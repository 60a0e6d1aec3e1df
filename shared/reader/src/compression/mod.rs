//! Recognises and undoes the compression of a stream.

mod allowance;
pub(crate) mod snappy;

use std::io::{self, BufRead, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Error as XzError};
use weir_dataset::Compression;

pub(crate) use self::allowance::Allowance;
use crate::Refusal;

/// The most that a decoder may hold at once, which is also zstd's own limit.
pub(crate) const MAX_WINDOW_BYTES: usize = 128 << 20;

/// Decompressed bytes. An error may carry a [`Refusal`], for [`Refusal::from_io`] to find.
pub(crate) type Stream = Box<dyn Read + Send>;

/// The compression that a file's first bytes announce.
pub(crate) fn announced(head: &[u8]) -> Compression {
    match head {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        // The second is a skippable frame, with which parallel compressors start.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
        // A first block, or the end of a stream that has none.
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, b'r', ..] => {
            Compression::Bzip2
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Compression::Xz,
        _ if snappy::is_framed(head) => Compression::Snappy,
        _ => Compression::None,
    }
}

/// As it is spelled under `source:`.
pub(crate) fn name(compression: Compression) -> Option<&'static str> {
    match compression {
        Compression::None => None,
        Compression::Gzip => Some("gzip"),
        Compression::Zstd => Some("zstd"),
        Compression::Bzip2 => Some("bzip2"),
        Compression::Xz => Some("xz"),
        Compression::Snappy => Some("snappy"),
        Compression::Zip => Some("zip"),
    }
}

pub(crate) fn decoder(
    compression: Compression,
    packed: impl BufRead + Send + 'static,
) -> io::Result<Stream> {
    Ok(match compression {
        Compression::None => Box::new(packed),
        Compression::Gzip => Box::new(Gzip(Some(GzDecoder::new(packed)))),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        Compression::Bzip2 => Box::new(MultiBzDecoder::new(packed)),
        Compression::Xz => {
            let limit = MAX_WINDOW_BYTES as u64;
            let stream = liblzma::stream::Stream::new_stream_decoder(limit, CONCATENATED)?;
            Box::new(Xz(XzDecoder::new_stream(packed, stream)))
        }
        Compression::Snappy => snappy::decoder(packed)?,
        Compression::Zip => return Err(io::Error::other("it does not start as one")),
    })
}

/// For a file that cannot be decompressed in pieces.
pub(crate) fn window_too_large() -> io::Error {
    let message = format!(
        "the file takes more than {} MiB to decompress; compress it in smaller blocks, or with gzip",
        MAX_WINDOW_BYTES >> 20
    );
    io::Error::other(Refusal::new("unsupported_format", message))
}

struct Xz<R>(XzDecoder<R>);

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(|error| match error.get_ref().and_then(|e| e.downcast_ref()) {
            Some(XzError::MemLimit) => window_too_large(),
            _ => error,
        })
    }
}

/// The members of a gzip file. Unlike flate2's reader of these, it passes the zeros with which
/// some writers pad a file to a whole block, as `gzip` itself does.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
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
