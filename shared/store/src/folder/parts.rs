//! A large file that is written a part at a time.
//!
//! Parts go to the disk as they come, so that little is left to wait for at the end. If they can,
//! they go straight there: a copy in the page cache would cost more than all the checksums.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use futures::FutureExt;
use object_store::{MultipartUpload, PutPayload, PutResult, Result, UploadPart};
use parking_lot::Mutex;
use tempfile::TempPath;

use super::{
    WRITING, failure,
    write::{Writer, locked},
    written,
};

/// What a direct write's memory, length and place must be multiples of.
pub(super) const ALIGNMENT: usize = 4096;

/// The disk's own cache is flushed this often.
/// It takes no writes meanwhile, so that should be brief.
const FLUSH_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub(super) struct Parts {
    shared: Arc<Shared>,
    size_bytes: u64,
}

#[derive(Debug)]
struct Shared {
    writer: Arc<Writer>,
    path: PathBuf,
    /// The first part opens it. A new folder must be flushed, and the caller should not
    /// wait for that.
    open: Mutex<Option<(Arc<Open>, TempPath)>>,
}

#[derive(Debug)]
struct Open {
    file: File,
    /// The same file, if its file system can write past the page cache.
    direct: Option<File>,
}

impl Parts {
    pub(super) fn new(writer: Arc<Writer>, path: PathBuf) -> Self {
        Self { shared: Arc::new(Shared { writer, path, open: Mutex::default() }), size_bytes: 0 }
    }

    fn trip(&self, work: impl FnOnce(&Shared) -> io::Result<()> + Send + 'static) -> UploadPart {
        let shared = self.shared.clone();
        WRITING.trip(move || work(&shared).map_err(|cause| failure(&shared.path, cause))).boxed()
    }
}

impl Shared {
    fn open(&self) -> io::Result<Arc<Open>> {
        let mut open = locked(&self.open);
        if let Some((open, _)) = &*open {
            return Ok(open.clone());
        }
        let (file, temporary) = self.writer.begin(&self.path)?;
        let opened = Arc::new(Open { file, direct: open_direct(&temporary) });
        Ok(open.insert((opened, temporary)).0.clone())
    }

    fn end(&self) -> io::Result<()> {
        self.open()?;
        let (open, temporary) = locked(&self.open).take().ok_or(io::ErrorKind::NotFound)?;
        self.writer.end(&open.file, temporary, &self.path, true)
    }
}

#[cfg(target_os = "linux")]
fn open_direct(path: &Path) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    File::options().write(true).custom_flags(libc::O_DIRECT).open(path).ok()
}

#[cfg(not(target_os = "linux"))]
fn open_direct(_: &Path) -> Option<File> {
    None
}

impl Open {
    fn write(&self, part: &PutPayload, mut at: u64) -> io::Result<()> {
        if let ([bytes], Some(direct)) = (part.as_ref(), &self.direct)
            && (bytes.as_ptr().addr() | bytes.len() | at as usize).is_multiple_of(ALIGNMENT)
            // Some file systems refuse only now. A real failure comes again below.
            && direct.write_all_at(bytes, at).is_ok()
        {
            return Ok(());
        }
        for bytes in part {
            self.file.write_all_at(bytes, at)?;
            at += bytes.len() as u64;
        }
        Ok(())
    }
}

#[async_trait]
impl MultipartUpload for Parts {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let at = self.size_bytes;
        self.size_bytes += part.content_length() as u64;
        let flushes = self.size_bytes / FLUSH_BYTES > at / FLUSH_BYTES;
        self.trip(move |shared| {
            let open = shared.open()?;
            open.write(&part, at)?;
            if flushes { open.file.sync_data() } else { Ok(()) }
        })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.trip(Shared::end).await.map(|()| written())
    }

    async fn abort(&mut self) -> Result<()> {
        let close = |(_, temporary): (_, TempPath)| temporary.close();
        self.trip(move |shared| locked(&shared.open).take().map_or(Ok(()), close)).await
    }
}
