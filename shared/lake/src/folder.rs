//! What a local folder needs beyond `object_store`: compare-and-swap, a lenient listing and
//! tidy folders.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use bytes::Bytes;
use object_store::path::Path;

use crate::{Error, Result, blocking};

/// A holder keeps the lock for one small write, so one that keeps it this long is paused.
const LOCK_ATTEMPTS: u32 = 2_000;
const LOCK_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub(crate) root: PathBuf,
}

impl Folder {
    pub(crate) fn path(&self, key: &Path) -> PathBuf {
        self.root.join(key.as_ref())
    }

    /// Compares content under a lock: a file's ETag can stay the same across a quick rewrite.
    pub(crate) async fn swap(&self, key: &Path, expected: Bytes, bytes: Bytes) -> Result<bool> {
        let path = self.path(key);
        blocking(move || {
            swap(&path, &expected, &bytes).map_err(|cause| {
                Error::unavailable(format!("cannot write {}", path.display()), cause)
            })
        })
        .await
    }

    /// The keys of the files below `prefix`, passing over names that cannot be keys.
    pub(crate) async fn keys_below(&self, prefix: &Path) -> Result<Vec<Path>> {
        let (root, start) = (self.root.clone(), self.path(prefix));
        blocking(move || {
            keys_below(&root, start.clone()).map_err(|cause| {
                Error::unavailable(format!("cannot list {}", start.display()), cause)
            })
        })
        .await
    }

    /// Removes the `name=value` folders that deleting `keys` left empty.
    ///
    /// Other folders stay, because they are written to again and again.
    pub(crate) async fn prune(&self, keys: Vec<Path>) -> Result<()> {
        let root = self.root.clone();
        blocking(move || {
            for key in keys {
                let folders = std::path::Path::new(key.as_ref()).ancestors().skip(1);
                for folder in folders.take_while(|folder| folder.to_string_lossy().contains('=')) {
                    if fs::remove_dir(root.join(folder)).is_err() {
                        break;
                    }
                }
            }
            Ok(())
        })
        .await
    }
}

fn keys_below(root: &std::path::Path, start: PathBuf) -> io::Result<Vec<Path>> {
    let (mut folders, mut keys) = (vec![start], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.strip_prefix(root).ok().and_then(|name| name.to_str());
            match name.and_then(|name| Path::parse(name).ok()) {
                None => {
                    tracing::warn!(?path, "passing over a name that cannot be a key; rename it")
                }
                Some(_) if path.is_dir() => folders.push(path),
                Some(key) if path.is_file() && !crate::keys::is_unfinished(key.as_ref()) => {
                    keys.push(key)
                }
                Some(_) => {}
            }
        }
    }
    Ok(keys)
}

fn swap(path: &std::path::Path, expected: &[u8], bytes: &[u8]) -> io::Result<bool> {
    // The lock is on the folder, as the file itself is replaced.
    let folder = File::open(path.parent().unwrap_or(path))?;
    lock(&folder)?;
    match fs::read(path) {
        Ok(found) if found == expected => {}
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => return Ok(false),
    }
    // Listings hide names that end in `#` and digits, and `object_store` counts from 1.
    let mut temporary = path.as_os_str().to_owned();
    temporary.push("#0");
    let mut file = File::create(&temporary)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&temporary, path)?;
    folder.sync_all()?;
    Ok(true)
}

fn lock(folder: &File) -> io::Result<()> {
    for _ in 0..LOCK_ATTEMPTS {
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            outcome => return Ok(outcome?),
        }
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, "another process holds the lock on its folder"))
}
