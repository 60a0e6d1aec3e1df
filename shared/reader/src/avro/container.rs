//! The blocks of an Avro container file.
//!
//! arrow-avro's own reader of these takes a file that is cut short for a whole one, and holds a
//! block of any size in memory.

use std::{
    io::{self, BufRead, BufReader, Read},
    sync::Arc,
};

use arrow_avro::{compression::CompressionCodec, reader::HeaderInfo};
use flate2::bufread::DeflateDecoder;
use parking_lot::Mutex;
use weir_dataset::Compression;

use crate::{
    compression::{self, Stream, snappy},
    input::lock,
};

/// The rest of a file, after its header.
pub(super) struct Container {
    file: Shared,
    codec: Option<CompressionCodec>,
    marker: [u8; 16],
    is_in_block: bool,
}

/// The file, up to the end of the current block, which that block's decoder reads too.
#[derive(Clone)]
struct Shared(Arc<Mutex<io::Take<BufReader<Stream>>>>);

impl Read for Shared {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        lock(&self.0).read(out)
    }
}

impl Container {
    pub(super) fn new(file: BufReader<Stream>, header: &HeaderInfo) -> io::Result<Self> {
        Ok(Self {
            file: Shared(Arc::new(Mutex::new(file.take(0)))),
            codec: header.compression().map_err(io::Error::other)?,
            marker: header.sync(),
            is_in_block: false,
        })
    }

    /// How many rows the next block has, and their bytes.
    pub(super) fn next_block(&mut self) -> io::Result<Option<(u64, Stream)>> {
        let (rows, size_bytes) = {
            let mut block = lock(&self.file.0);
            io::copy(&mut *block, &mut io::sink())?;
            let file = block.get_mut();
            if std::mem::replace(&mut self.is_in_block, true) {
                let mut marker = [0; 16];
                file.read_exact(&mut marker)?;
                if marker != self.marker {
                    return Err(io::Error::other("a block does not end in the file's marker"));
                }
            }
            if file.fill_buf()?.is_empty() {
                self.is_in_block = false;
                return Ok(None);
            }
            let (rows, size_bytes) = (count(file)?, count(file)?);
            block.set_limit(size_bytes);
            (rows, size_bytes)
        };
        let mut packed = BufReader::new(self.file.clone());
        let stream: Stream = match self.codec {
            None => Box::new(packed),
            Some(CompressionCodec::Deflate) => Box::new(DeflateDecoder::new(packed)),
            Some(CompressionCodec::ZStandard) => compression::decoder(Compression::Zstd, packed)?,
            Some(CompressionCodec::Bzip2) => compression::decoder(Compression::Bzip2, packed)?,
            Some(CompressionCodec::Xz) => compression::decoder(Compression::Xz, packed)?,
            Some(CompressionCodec::Snappy) => {
                let block = snappy::block(packed.by_ref().take(size_bytes.saturating_sub(4)))?;
                let (mut stated, mut found) = ([0; 4], flate2::Crc::new());
                packed.read_exact(&mut stated)?;
                found.update(&block);
                if found.sum() != u32::from_be_bytes(stated) {
                    return Err(io::Error::other("a block's checksum does not match"));
                }
                Box::new(io::Cursor::new(block))
            }
        };
        Ok(Some((rows, stream)))
    }
}

/// Reads one of Avro's integers, which must not be negative.
fn count(file: &mut impl Read) -> io::Result<u64> {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        file.read_exact(&mut byte)?;
        zigzag |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 && zigzag % 2 == 0 {
            return Ok(zigzag / 2);
        } else if byte[0] < 0x80 {
            break;
        }
    }
    Err(io::Error::other("a block has no size"))
}
