//! What a local folder needs beyond `object_store`: compare-and-swap, and tidy folders.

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
