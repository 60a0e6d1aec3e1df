//! Snappy compresses one block. Those who write files of it have each framed the blocks their way.

use std::io::{self, BufRead, Read};

use snap::raw::{Decoder, decompress_len, max_compress_len};

use super::{MAX_WINDOW_BYTES, Stream, window_too_large};

/// Snappy's own framing, as `snzip`, Go and Python's streams write it.
const FRAMES: &[u8] = b"\xff\x06\0\0sNaPpY";
/// That of snappy-java, and so of Kafka. Two version numbers follow.
const JAVA: &[u8] = b"\x82SNAPPY\0";
/// Hadoop divides a block only where it outgrows a buffer of at least this size.
const MIN_HADOOP_CHUNK_BYTES: usize = 16 << 10;
/// A bare block is at most this many times smaller than its contents.
const MAX_RATIO: u64 = 22;

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    /// Each block follows its size.
    Java,
    /// The same, in groups that follow the size of their contents. Spark and Hive write this.
    Hadoop,
    /// The file is one block.
    Bare,
}

pub(super) fn is_framed(head: &[u8]) -> bool {
    head.starts_with(FRAMES) || head.starts_with(JAVA) || is_hadoop(head)
}

/// Hadoop's framing has no mark, but it gives the size of the first block's contents twice.
fn is_hadoop(head: &[u8]) -> bool {
    let Some((&[group, packed], block)) = head.as_chunks().0.first_chunk().zip(head.get(8..))
    else {
        return head == [0; 4];
    };
    let [group, packed] = [group, packed].map(|size| u32::from_be_bytes(size) as usize);
    decompress_len(block).is_ok_and(|size| {
        (1..MAX_WINDOW_BYTES).contains(&group)
            && (size == group || (MIN_HADOOP_CHUNK_BYTES..group).contains(&size))
            && (1..=max_compress_len(size)).contains(&packed)
    })
}

/// Whether a file could be one bare block. Only decompressing it can tell for sure.
pub(crate) fn may_be_bare(head: &[u8], size_bytes: u64) -> bool {
    let is_text = |chunk: std::str::Utf8Chunk| {
        !chunk.valid().contains(|c: char| c.is_control() && !c.is_whitespace())
            && chunk.valid().len() + 3 >= head.len()
    };
    let starts_with_literal = head.iter().skip_while(|byte| **byte >= 0x80).nth(1);
    starts_with_literal.is_some_and(|tag| tag % 4 == 0)
        && decompress_len(head).is_ok_and(|size| {
            size as u64 <= size_bytes * MAX_RATIO && size_bytes <= max_compress_len(size) as u64
        })
        && (size_bytes < 0x80 || !head.utf8_chunks().next().is_some_and(is_text))
}

pub(super) fn decoder(mut packed: impl BufRead + Send + 'static) -> io::Result<Stream> {
    let mut head = Vec::new();
    packed.by_ref().take(16).read_to_end(&mut head)?;
    let framing = match &head {
        head if head.starts_with(FRAMES) => None,
        head if head.starts_with(JAVA) => Some(Framing::Java),
        head if is_hadoop(head) => Some(Framing::Hadoop),
        _ => Some(Framing::Bare),
    };
    let packed = io::Cursor::new(head).chain(packed);
    Ok(match framing {
        None => Box::new(snap::read::FrameDecoder::new(packed)),
        Some(framing) => Box::new(Blocks { packed, framing, block: <_>::default(), due_bytes: 0 }),
    })
}

/// Reads one block, which is all of `packed`.
pub(crate) fn block(packed: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    packed.take(MAX_WINDOW_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len().max(decompress_len(&bytes)?) > MAX_WINDOW_BYTES {
        return Err(window_too_large());
    }
    Ok(Decoder::new().decompress_vec(&bytes)?)
}

struct Blocks<R> {
    packed: R,
    framing: Framing,
    block: io::Cursor<Vec<u8>>,
    /// What Hadoop's current group has yet to give.
    due_bytes: usize,
}

impl<R: BufRead> Blocks<R> {
    fn size(&mut self) -> io::Result<[u8; 4]> {
        let mut size = [0; 4];
        self.packed.read_exact(&mut size).map(|()| size)
    }

    /// The next block, which is empty where there was only a header.
    fn next(&mut self) -> io::Result<Vec<u8>> {
        if self.framing == Framing::Bare {
            return block(&mut self.packed);
        }
        let size = self.size()?;
        if self.framing == Framing::Java && JAVA.starts_with(&size) {
            return self.packed.read_exact(&mut [0; 12]).map(|()| Vec::new());
        }
        let size = u32::from_be_bytes(size);
        if self.framing == Framing::Hadoop && self.due_bytes == 0 {
            self.due_bytes = size as usize;
            return Ok(Vec::new());
        }
        let block = block(self.packed.by_ref().take(size.into()))?;
        if self.framing == Framing::Hadoop {
            let due = self.due_bytes.checked_sub(block.len());
            self.due_bytes = due.ok_or_else(|| io::Error::other("a block is too long"))?;
        }
        Ok(block)
    }
}

impl<R: BufRead> Read for Blocks<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty()
            && (self.due_bytes > 0 || !self.packed.fill_buf()?.is_empty())
        {
            self.block = io::Cursor::new(self.next()?);
        }
        self.block.read(out)
    }
}
