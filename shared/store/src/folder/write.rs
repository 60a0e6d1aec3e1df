//! Writes that appear whole, and are on the disk when they return. They block.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use object_store::PutPayload;
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempPath;

/// A holder keeps the lock for one small write, so one that keeps it this long is paused.
const LOCK_ATTEMPTS: u32 = 2_000;
const LOCK_PAUSE: Duration = Duration::from_millis(2);

/// How often a folder is made again that a deletion took away, empty, before it got its file.
const FOLDER_ATTEMPTS: usize = 8;

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

/// The flushes of one folder. Writers that wait together share the next one.
#[derive(Debug, Default)]
struct Flushes {
    begun: AtomicU64,
    /// The number of the last that succeeded. It is locked for the length of each.
    ended: Mutex<u64>,
}

impl Flushes {
    /// Returns once a flush has succeeded that began after this call did.
    fn join(&self, flush: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        // One that is under way may have missed the caller's change, so it does not count.
        let too_early = self.begun.load(Ordering::SeqCst);
        self.after(too_early, flush)
    }

    fn after(&self, too_early: u64, flush: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut ended = locked(&self.ended);
        if *ended <= too_early {
            let number = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
            flush()?;
            *ended = number;
        }
        Ok(())
    }
}

/// What the writes of one process share.
#[derive(Debug, Default)]
pub(super) struct Writer {
    flushes: Mutex<HashMap<PathBuf, Weak<Flushes>>>,
    /// Held from making folders until they are on the disk.
    making: Mutex<()>,
}

impl Writer {
    /// Writes a file beside `path`, flushes it, renames it and flushes the folder.
    pub(super) fn put(&self, path: &Path, body: &PutPayload, replaces: bool) -> io::Result<()> {
        let (mut file, temporary) = self.begin(path)?;
        body.iter().try_for_each(|bytes| file.write_all(bytes))?;
        self.end(&file, temporary, path, replaces)
    }

    /// Makes `file`, which has been written as `temporary`, appear at `path`.
    pub(super) fn end(
        &self,
        file: &File,
        temporary: TempPath,
        path: &Path,
        replaces: bool,
    ) -> io::Result<()> {
        file.sync_all()?;
        if replaces {
            temporary.persist(path)?
        } else {
            temporary.persist_noclobber(path)?
        }
        // Another thread may have made the folder, and not yet have flushed the one above it.
        drop(locked(&self.making));
        self.flush(path.parent().unwrap_or(path))
    }

    /// Makes an empty file beside `path`, which goes again unless it is [ended](Self::end).
    pub(super) fn begin(&self, path: &Path) -> io::Result<(File, TempPath)> {
        let (mut number, mut attempts) = (1, 0);
        loop {
            let temporary = unfinished(path, number);
            match File::create_new(&temporary) {
                Ok(file) => return Ok((file, TempPath::try_from_path(temporary)?)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(error) if error.kind() == ErrorKind::NotFound && attempts < FOLDER_ATTEMPTS => {
                    attempts += 1;
                    unless_gone(self.make(path.parent().unwrap_or(path)))?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn make(&self, folder: &Path) -> io::Result<()> {
        let _making = locked(&self.making);
        let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(folder)?;
        // The new folder itself is flushed once it has its file.
        folder.ancestors().skip(1).take(missing).try_for_each(|above| self.flush(above))
    }

    fn flush(&self, folder: &Path) -> io::Result<()> {
        let flushes = {
            let mut all = locked(&self.flushes);
            all.get(folder).and_then(Weak::upgrade).unwrap_or_else(|| {
                let flushes = Arc::default();
                all.retain(|_, flushes| flushes.strong_count() > 0);
                all.insert(folder.to_owned(), Arc::downgrade(&flushes));
                flushes
            })
        };
        // If the folder has gone, then so has what was written there.
        flushes.join(|| unless_gone(File::open(folder).and_then(|folder| folder.sync_all())))
    }
}

fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Listings hide such a name for its number, and other engines for its dot. Swaps use number 0, and
/// other writes the first that is free from 1.
fn unfinished(path: &Path, number: u32) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".{name}#{number}"))
}

/// Deletes a file, and the `name=value` folders that this leaves empty.
///
/// Other folders stay, because they are written to again and again.
pub(super) fn delete(root: &Path, key: &object_store::path::Path) -> io::Result<()> {
    let key = Path::new(key.as_ref());
    let deleted = fs::remove_file(root.join(key));
    let folders = key.ancestors().skip(1);
    for folder in folders.take_while(|folder| folder.to_string_lossy().contains('=')) {
        if fs::remove_dir(root.join(folder)).is_err() {
            break;
        }
    }
    deleted
}

pub(super) fn swap(path: &Path, expected: &[u8], bytes: &[u8]) -> io::Result<bool> {
    // The lock is on the folder, as the file itself is replaced.
    let folder = File::open(path.parent().unwrap_or(path))?;
    lock(&folder)?;
    match fs::read(path) {
        Ok(found) if found == expected => {}
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => return Ok(false),
    }
    let temporary = unfinished(path, 0);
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
    Err(io::Error::new(ErrorKind::TimedOut, "another process holds the lock on its folder"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a writer that arrived when `too_early` flushes had begun must make one itself.
    fn must_flush(flushes: &Flushes, too_early: u64) -> bool {
        let mut flushed = false;
        let flush = || {
            flushed = true;
            Ok(())
        };
        flushes.after(too_early, flush).unwrap();
        flushed
    }

    #[test]
    fn writers_share_a_flush_only_if_it_began_after_they_came() {
        let flushes = Flushes::default();
        assert!(must_flush(&flushes, 0));
        assert!(!must_flush(&flushes, 0));
        assert!(must_flush(&flushes, 1));
    }

    #[test]
    fn a_flush_that_fails_counts_for_nobody() {
        let flushes = Flushes::default();
        flushes.join(|| Err(ErrorKind::StorageFull.into())).unwrap_err();
        assert!(must_flush(&flushes, 0));
    }

    #[test]
    fn a_create_that_loses_leaves_the_winner_and_what_a_crash_left() {
        let scratch = tempfile::tempdir().unwrap();
        let (writer, path) = (Writer::default(), scratch.path().join("a/b/record"));
        writer.put(&path, &"first".into(), false).unwrap();
        fs::write(unfinished(&path, 1), "crashed").unwrap();

        let lost = writer.put(&path, &"second".into(), false).unwrap_err();
        assert_eq!(lost.kind(), ErrorKind::AlreadyExists);
        let files = fs::read_dir(path.parent().unwrap()).unwrap();
        let mut left: Vec<_> =
            files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        left.sort();
        assert_eq!(left, ["crashed", "first"]);
    }
}
