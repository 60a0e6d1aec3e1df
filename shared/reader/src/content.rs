//! The bytes of a file, or of a member of an archive, from inside whatever compresses them.

use std::{
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;
use weir_dataset::Compression;

use crate::{
    Input, Refusal,
    archive::Member,
    compression::{self, Allowance, Stream},
    input::{Cursor, Pages, lock},
};

/// How many bytes a format is recognised by.
const HEAD_BYTES: u64 = 512;
/// More than this is spooled to the temporary folder.
const SPOOL_BYTES: usize = 8 << 20;

/// Bytes that can be streamed any number of times.
#[derive(Clone)]
pub(crate) struct Content {
    pages: Pages,
    member: Option<Member>,
    pub(crate) compression: Compression,
    pub(crate) allowance: Allowance,
}

impl Content {
    /// The bytes of a file, as they are.
    pub(crate) fn of_file(pages: &Pages, ratio: u64) -> Self {
        let allowance = Allowance::new(pages.size(), ratio);
        Self { pages: pages.clone(), member: None, compression: Compression::None, allowance }
    }

    /// The bytes of a member of the archive in `pages`.
    pub(crate) fn of_member(pages: &Pages, member: Member, allowance: Allowance) -> Self {
        let compression = Compression::None;
        Self { pages: pages.clone(), member: Some(member), compression, allowance }
    }

    /// The size before [`Content::compression`] is undone.
    pub(crate) fn packed_size(&self) -> u64 {
        self.member.as_ref().map_or(self.pages.size(), |member| member.size_bytes)
    }

    pub(crate) fn page_bytes(&self) -> usize {
        self.pages.page_bytes()
    }

    /// The file's own bytes, if there is nothing to decompress.
    pub(crate) fn plain(&self) -> Option<Cursor> {
        let is_plain = self.member.is_none() && self.compression == Compression::None;
        is_plain.then(|| self.pages.cursor(0))
    }

    /// The bytes from their start. Its errors are for [`Content::refusal`].
    pub(crate) fn stream(&self) -> Result<Stream, Refusal> {
        let open = || {
            let stream = match &self.member {
                None => compression::decoder(self.compression, self.pages.cursor(0))?,
                Some(member) => {
                    let packed = io::BufReader::new(member.stream(&self.pages)?);
                    compression::decoder(self.compression, packed)?
                }
            };
            Ok(self.allowance.enforce(stream))
        };
        open().map_err(|error| self.refusal(error))
    }

    /// What an error of [`Content::stream`] says about the file.
    pub(crate) fn refusal(&self, error: io::Error) -> Refusal {
        match compression::name(self.compression) {
            Some(name) => Refusal::from_io(&format!("{name} file"), error),
            None => Refusal::from_io("file", error),
        }
    }

    /// The first bytes.
    pub(crate) fn head(&self) -> Result<Vec<u8>, Refusal> {
        let mut head = Vec::new();
        self.stream()?.take(HEAD_BYTES).read_to_end(&mut head).map_err(|e| self.refusal(e))?;
        Ok(head)
    }

    /// The bytes for a decoder that reads them out of order.
    pub(crate) fn pages(&self) -> Result<Pages, Refusal> {
        if self.plain().is_some() {
            return Ok(self.pages.clone());
        }
        let (mut stream, mut file) = (self.stream()?, SpooledTempFile::new(SPOOL_BYTES));
        let (mut piece, mut size) = (vec![0; 64 << 10], 0);
        while let read @ 1.. = stream.read(&mut piece).map_err(|error| self.refusal(error))? {
            // A full disk is no fault of the file's.
            file.write_all(&piece[..read])
                .map_err(|e| self.refusal(self.pages.fail(no_room(e))))?;
            size += read as u64;
        }
        Ok(self.pages.derive(Arc::new(Spooled { file: Mutex::new(file), size })))
    }
}

fn no_room(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    io::Error::other(format!("cannot unpack to {folder}: {cause}; make room there, or set TMPDIR"))
}

struct Spooled {
    file: Mutex<SpooledTempFile>,
    size: u64,
}

impl Input for Spooled {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
