//! Reads and listings. They block.

use std::{
    fs::{File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
    time::UNIX_EPOCH,
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::{
    Error, GetOptions, GetResult, GetResultPayload, ObjectMeta, Result, path::Path,
};
use walkdir::{DirEntry, WalkDir};

use super::{failure, parts::ALIGNMENT};
use crate::keys;

/// Up to this much is read as the file is opened. More is left for the caller to stream, unless the
/// read is conditional.
const AT_ONCE_BYTES: u64 = 4 << 20;

/// From here on, not having to zero a buffer is worth a second system call.
const LARGE_BYTES: u64 = 256 << 10;

fn describe(location: Path, file: &Metadata) -> ObjectMeta {
    let modified = file.modified().unwrap_or(UNIX_EPOCH);
    let micros = modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    // The ids of deliveries are made of this, so it must never be spelled otherwise.
    let e_tag = Some(format!("\"{:x}-{micros:x}-{:x}\"", file.ino(), file.len()));
    ObjectMeta { location, last_modified: modified.into(), size: file.len(), e_tag, version: None }
}

pub(super) fn get(path: PathBuf, key: Path, how: &GetOptions) -> Result<GetResult> {
    let failed = |cause| failure(&path, cause);
    let file = File::open(&path).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    if metadata.is_dir() {
        return Err(failed(io::Error::new(io::ErrorKind::NotFound, "it is a folder")));
    }
    let meta = describe(key, &metadata);
    how.check_preconditions(&meta)?;
    let range = match &how.range {
        Some(range) => {
            range.as_range(meta.size).map_err(|cause| failed(io::Error::other(cause)))?
        }
        None => 0..meta.size,
    };
    let is_streamed = range.end - range.start > AT_ONCE_BYTES && how.if_match.is_none();
    let payload = if how.head || is_streamed {
        GetResultPayload::File(file, path)
    } else {
        let bytes = exactly(&file, range.clone());
        // Unlike an object, a file can be written in place while it is being read.
        if how.if_match.is_some() {
            let now = file.metadata().map_err(failed)?;
            how.check_preconditions(&describe(meta.location.clone(), &now))?;
        }
        GetResultPayload::Stream(stream::iter([Ok(bytes.map_err(failed)?)]).boxed())
    };
    let (attributes, extensions) = Default::default();
    Ok(GetResult { payload, meta, range, attributes, extensions })
}

/// These parts of a file, which must have them all.
pub(super) fn ranges(path: &std::path::Path, ranges: Vec<Range<u64>>) -> io::Result<Vec<Bytes>> {
    let file = File::open(path)?;
    ranges.into_iter().map(|range| exactly(&file, range)).collect()
}

fn exactly(mut file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let length = range.end - range.start;
    if length < LARGE_BYTES {
        let mut bytes = vec![0; length as usize];
        return file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into());
    }
    // Aligned, so that a copy of it can go straight to the disk.
    let mut bytes = Vec::<u8>::with_capacity(length as usize + ALIGNMENT);
    let padding = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
    bytes.resize(padding, 0);
    file.seek(SeekFrom::Start(range.start))?;
    if (file.take(length).read_to_end(&mut bytes)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(Bytes::from(bytes).slice(padding..))
}

/// The files below `start`, but for unfinished writes.
pub(super) fn below(root: PathBuf, start: PathBuf) -> impl Iterator<Item = Result<ObjectMeta>> {
    let object = move |entry: DirEntry| {
        let path = entry.path();
        let name = path.strip_prefix(&root).unwrap_or(path);
        if !entry.file_type().is_file() || keys::is_unfinished(&name.to_string_lossy()) {
            return Ok(None);
        }
        let key = name.to_str().and_then(|name| Path::parse(name).ok());
        let key = key.unwrap_or_else(|| keys::stand_in(&name.to_string_lossy()));
        Ok(Some(describe(key, &entry.metadata()?)))
    };
    let is_gone = |cause: &io::Error| cause.kind() == io::ErrorKind::NotFound;
    WalkDir::new(start).min_depth(1).follow_links(true).into_iter().filter_map(move |entry| {
        match entry.and_then(&object) {
            Ok(object) => object.map(Ok),
            // It was deleted just now, or it is a link that leads nowhere.
            Err(error) if error.io_error().is_some_and(is_gone) => None,
            Err(error) => Some(Err(Error::Generic { store: "folder", source: error.into() })),
        }
    })
}

#[cfg(test)]
mod tests {
    use object_store::{ObjectStoreExt, local::LocalFileSystem};

    use super::*;

    #[test]
    fn a_conditional_read_never_gives_bytes_that_were_written_meanwhile() {
        const BYTES: usize = 2 * AT_ONCE_BYTES as usize;
        let scratch = tempfile::tempdir().unwrap();
        let (path, key) = (scratch.path().join("a.csv"), Path::from("a.csv"));
        for _ in 0..20 {
            std::fs::write(&path, vec![b'a'; BYTES]).unwrap();
            let file = File::options().write(true).open(&path).unwrap();
            file.set_modified(UNIX_EPOCH).unwrap();
            let if_match = describe(key.clone(), &file.metadata().unwrap()).e_tag;
            let how = GetOptions { if_match, ..GetOptions::default() };
            let read = std::thread::scope(|threads| {
                threads.spawn(|| file.write_all_at(b"b", BYTES as u64 - 1).unwrap());
                get(path.clone(), key.clone(), &how)
            });
            match read {
                Ok(read) => {
                    let bytes = futures::executor::block_on(read.bytes()).unwrap();
                    assert_eq!(bytes.last(), Some(&b'a'));
                }
                Err(error) => assert!(matches!(error, Error::Precondition { .. }), "{error}"),
            }
        }
    }

    #[tokio::test]
    async fn a_file_is_described_as_object_store_describes_it() {
        let scratch = tempfile::tempdir().unwrap();
        let (root, key) = (scratch.path().to_owned(), Path::from("a.csv"));
        std::fs::write(root.join("a.csv"), "id\n1\n").unwrap();
        std::os::unix::fs::symlink("nowhere", root.join("broken")).unwrap();
        let theirs = LocalFileSystem::new_with_prefix(&root).unwrap().head(&key).await.unwrap();

        assert_eq!(get(root.join("a.csv"), key, &GetOptions::default()).unwrap().meta, theirs);
        assert_eq!(below(root.clone(), root).collect::<Result<Vec<_>>>().unwrap(), [theirs]);
    }
}
