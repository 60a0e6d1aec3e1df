//! Where bytes come from.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, Read, Seek, SeekFrom},
    ops::Range,
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use crate::{ReadError, Refusal};

/// The bytes of one file, which must not change while it is read.
pub trait Input: Send + Sync {
    /// The size in bytes.
    fn size(&self) -> u64;

    /// Exactly the bytes in `range`. Ranges are megabytes long, so each may cost a request.
    fn read(&self, range: Range<u64>) -> io::Result<Bytes>;

    /// Where they came from, if that is known.
    fn origin(&self) -> crate::Origin {
        crate::Origin::default()
    }

    /// Whether they are what [`clean`](crate::clean) made of a file. No producer's bytes can pass for that.
    fn is_cleaned(&self) -> bool {
        false
    }
}

impl Input for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.size() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

/// A file on a local disk.
#[derive(Debug)]
pub struct LocalFile {
    file: Mutex<File>,
    size: u64,
}

impl LocalFile {
    /// Opens the regular file at `path`.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        // A pipe reports no size, and would pass for an empty file.
        if !std::fs::metadata(&path)?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
        }
        let file = File::open(path)?;
        Ok(Self { size: file.metadata()?.len(), file: Mutex::new(file) })
    }
}

impl Input for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

const PAGE_BYTES: usize = 4 << 20;
const MIN_PAGE_BYTES: usize = 64 << 10;
const MAX_CACHE_BYTES: usize = 64 << 20;

/// An [`Input`] read in cached pages.
///
/// Decoders wrap, reword and sometimes swallow I/O errors, so the input's own error is kept here,
/// and [`Pages::blame`] puts it before whatever a decoder made of it.
#[derive(Clone)]
pub(crate) struct Pages {
    input: Arc<dyn Input>,
    page_bytes: usize,
    capacity: usize,
    /// Pages by their offset, the most recently used first.
    cache: Arc<Mutex<VecDeque<(u64, Bytes)>>>,
    outage: Arc<Mutex<Option<io::Error>>>,
}

impl Pages {
    pub(crate) fn new(input: Arc<dyn Input>) -> Self {
        Self::sized(input, PAGE_BYTES)
    }

    pub(crate) fn sized(input: Arc<dyn Input>, page_bytes: usize) -> Self {
        Self { input, page_bytes, capacity: 2, cache: Arc::default(), outage: Arc::default() }
    }

    pub(crate) fn origin(&self) -> crate::Origin {
        self.input.origin()
    }

    pub(crate) fn is_cleaned(&self) -> bool {
        self.input.is_cleaned()
    }

    /// The same input, cached for a decoder that reads in `places` places by turns.
    pub(crate) fn interleaved(&self, places: usize) -> Self {
        let capacity = places + 2;
        let page_bytes = (MAX_CACHE_BYTES / capacity).max(MIN_PAGE_BYTES);
        if self.size() <= self.page_bytes as u64 {
            return self.clone();
        }
        let page_bytes = page_bytes.min(self.page_bytes);
        Self { page_bytes, capacity, cache: Arc::default(), ..self.clone() }
    }

    /// The same input, for a reading on another thread, whose failures are its own.
    pub(crate) fn apart(&self) -> Self {
        // With the pages that are at hand, so that a small file is not fetched again.
        let cache = Arc::new(Mutex::new(lock(&self.cache).clone()));
        Self { cache, outage: Arc::default(), ..self.clone() }
    }

    /// Pages of something that was made from this input, whose failures are this one's.
    pub(crate) fn derive(&self, input: Arc<dyn Input>) -> Self {
        Self { input, cache: Arc::default(), ..self.clone() }
    }

    pub(crate) fn size(&self) -> u64 {
        self.input.size()
    }

    pub(crate) fn page_bytes(&self) -> usize {
        self.page_bytes
    }

    pub(crate) fn cursor(&self, position: u64) -> Cursor {
        Cursor { pages: self.clone(), position, ahead: Bytes::new() }
    }

    /// Settles whose fault `outcome` is: the input's if it failed meanwhile, else the file's.
    pub(crate) fn blame<T>(&self, outcome: Result<T, Refusal>) -> Result<T, ReadError> {
        match lock(&self.outage).take() {
            Some(error) => Err(ReadError::Input(error)),
            None => Ok(outcome?),
        }
    }

    /// The bytes from `position` to the end of its page.
    fn page_from(&self, position: u64) -> io::Result<Bytes> {
        let start = position - position % self.page_bytes as u64;
        let mut cache = lock(&self.cache);
        let cached = cache.iter().position(|(offset, _)| *offset == start);
        let page = match cached.and_then(|index| cache.remove(index)) {
            Some((_, page)) => page,
            None => self.fetch(start..self.size().min(start + self.page_bytes as u64))?,
        };
        cache.push_front((start, page.clone()));
        cache.truncate(self.capacity);
        Ok(page.slice((position - start) as usize..))
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let error = match self.input.read(range.clone()) {
            Ok(page) if page.size() == range.end - range.start => return Ok(page),
            Ok(page) => io::Error::other(format!("asked for {range:?}, got {} bytes", page.len())),
            Err(error) => error,
        };
        Err(self.fail(error))
    }

    /// Keeps an error that is not the file's fault, and gives one to pass through a decoder.
    pub(crate) fn fail(&self, error: io::Error) -> io::Error {
        lock(&self.outage).get_or_insert(error);
        io::Error::other("the input failed")
    }
}

/// A position in [`Pages`], for decoders that want `Read` and `Seek`.
pub(crate) struct Cursor {
    pages: Pages,
    position: u64,
    ahead: Bytes,
}

impl BufRead for Cursor {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.ahead.is_empty() && self.position < self.pages.size() {
            self.ahead = self.pages.page_from(self.position)?;
        }
        Ok(&self.ahead)
    }

    fn consume(&mut self, count: usize) {
        bytes::Buf::advance(&mut self.ahead, count);
        self.position += count as u64;
    }
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = Read::read(&mut self.fill_buf()?, out)?;
        self.consume(count);
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.pages.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        self.ahead = Bytes::new();
        Ok(self.position)
    }
}

/// No lock here guards an invariant that a panic could break.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}
