//! Tells a local file that is finished from one that is still being written.
//!
//! An object in a bucket appears whole, and so does a file that `weir put` lands. Any other local
//! file must have been left alone for a while, and no process that we can see may be writing it.

use std::{collections::HashSet, fs, os::unix::fs::PermissionsExt, path::PathBuf, time::Duration};

use weir_ledger::Landed;
use weir_store::{Lake, Result, blocking, keys};

use crate::bundle::Bundle;

/// How long a file must go unchanged. This is all that guards against a writer on another machine.
pub(crate) const QUIET: Duration = Duration::from_secs(2);

/// What keeps some files from being taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unready {
    None,
    /// A process has one open for writing, and may keep it for as long as it likes.
    Open,
    /// One was changed a moment ago.
    Fresh,
}

/// The bundles whose files are all finished, and what is the matter with the others.
pub(crate) async fn finished(
    lake: &Lake,
    mut bundles: Vec<Bundle>,
) -> Result<(Vec<Bundle>, Unready)> {
    let doubtful = |file: &Landed| {
        lake.store()
            .local_path(&file.object.location)
            .filter(|_| keys::split_put(&file.name).0.is_none())
    };
    if !bundles.iter().flat_map(Bundle::files).any(|file| doubtful(file).is_some()) {
        return Ok((bundles, Unready::None));
    }
    let open = blocking(|| Ok(open_for_writing())).await?;
    let state = |file: &Landed| match doubtful(file) {
        None => Unready::None,
        Some(path) if open.contains(&path.canonicalize().unwrap_or_default()) => Unready::Open,
        // A time far ahead comes from a wrong clock, and waiting would not fix it.
        Some(_)
            if (lake.now() - file.object.last_modified)
                .abs()
                .to_std()
                .is_ok_and(|age| age < QUIET) =>
        {
            Unready::Fresh
        }
        Some(_) => Unready::None,
    };
    let mut unready = Unready::None;
    bundles.retain(|bundle| {
        let state = bundle.files().map(state).max().unwrap_or(Unready::None);
        unready = unready.max(state);
        state == Unready::None
    });
    Ok((bundles, unready))
}

/// The files that processes have open for writing, where `/proc` tells.
fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors =
        entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    // A descriptor's link has the owner's write bit exactly when it was opened for writing.
    let writes = |link: &fs::DirEntry| {
        link.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0)
    };
    descriptors.filter(writes).filter_map(|link| fs::read_link(link.path()).ok()).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_as_open_only_while_it_has_a_writer() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().join("growing.csv");
        let writer = fs::File::create(&path).unwrap();
        let _reader = fs::File::open(&path).unwrap();
        assert!(open_for_writing().contains(&path));
        drop(writer);
        assert!(!open_for_writing().contains(&path));
    }
}
