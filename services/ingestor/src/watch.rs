//! Watches the landing of a lake that is a local folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::{
    StreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use notify::{
    Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, CreateKind, ModifyKind},
};
use tokio::time::Instant;
use walkdir::WalkDir;
use weir_dataset::DatasetName;
use weir_ledger::Landed;
use weir_store::{
    Path as Key, Store, blocking,
    keys::{self, Keys},
};

use crate::Task;

/// Hints past this many are dropped. So many lead to a listing, which finds their files too.
const PENDING_HINTS: usize = 1024;
/// A look at more files than this lists their landing.
const MOST_NAMED: usize = 64;
/// The time between looks, in which the hints of a burst gather.
const GATHER: Duration = Duration::from_millis(100);

/// A new folder is watched only after its event, and what is put in it before then raises none.
/// So it is searched a moment later.
const SETTLE: Duration = Duration::from_millis(100);

/// Something appeared at this path, below landing.
struct Hint {
    path: PathBuf,
    due: Instant,
}

/// A look at what appears in landing. Without a watcher, sweeps find it.
pub(crate) fn landing(store: &Store) -> BoxStream<'static, Task> {
    let Some(root) = store.local_path(&keys::landing()) else { return stream::pending().boxed() };
    let (sender, hints) = mpsc::channel(PENDING_HINTS);
    let watcher = match watch(&root, sender) {
        Ok(watcher) => watcher,
        Err(error) => {
            tracing::warn!(%error, "cannot watch the landing folder, so new files wait for a sweep");
            return stream::pending().boxed();
        }
    };
    let (root, mut next) = (Arc::<Path>::from(root), Instant::now());
    let gather = move |hints: Vec<Hint>| {
        // The watcher stops when it is dropped, so the stream owns it.
        let (root, _) = (root.clone(), &watcher);
        let due = hints.iter().map(|hint| hint.due).fold(next, Ord::max);
        next = due + GATHER;
        async move {
            tokio::time::sleep_until(due).await;
            let looks = blocking(move || Ok(looks(&root, hints.iter().map(|hint| &*hint.path))));
            stream::iter(looks.await.unwrap_or_default())
        }
    };
    hints.ready_chunks(PENDING_HINTS).then(gather).flatten().boxed()
}

fn watch(root: &Path, mut hints: mpsc::Sender<Hint>) -> notify::Result<RecommendedWatcher> {
    std::fs::create_dir_all(root)?;
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let Some(event) = event.ok().filter(|event| is_arrival(event.kind)) else { return };
        let is_folder = event.kind == EventKind::Create(CreateKind::Folder);
        let due = Instant::now() + if is_folder { SETTLE } else { Duration::ZERO };
        for path in event.paths {
            _ = hints.try_send(Hint { path, due });
        }
    })?;
    watcher.watch(root, RecursiveMode::Recursive)?;
    Ok(watcher)
}

/// One look for each dataset that has files at or below `paths`. It names them, if they are few.
fn looks<'p>(root: &Path, paths: impl Iterator<Item = &'p Path>) -> Vec<Task> {
    let mut found = BTreeMap::<DatasetName, Option<BTreeSet<Key>>>::new();
    let files = paths.flat_map(|path| WalkDir::new(path).follow_links(true)).flatten();
    for file in files.filter(|file| file.file_type().is_file()) {
        let Ok(below) = file.path().strip_prefix(root) else { continue };
        let folders: Vec<_> = below.iter().take(2).map(|it| it.to_string_lossy()).collect();
        let Ok(dataset) = folders.join(".").parse() else { continue };
        let named = found.entry(dataset).or_insert_with(|| Some(BTreeSet::new()));
        // A listing says what is wrong with a name that cannot be a key.
        match (named.as_mut(), below.to_str().map(|name| keys::join(&keys::landing(), name))) {
            (Some(named), Some(Ok(key))) if named.len() < MOST_NAMED => _ = named.insert(key),
            _ => *named = None,
        }
    }
    let look = |(dataset, keys): (_, Option<BTreeSet<Key>>)| {
        let Some(mut keys) = keys else { return Some(Task::all(dataset)) };
        let folder = Keys::of(&dataset).landing();
        keys.retain(|key| {
            keys::below(&folder, key)
                .is_some_and(|it| Landed::is_marker(it) || !Landed::is_ignored(it))
        });
        (!keys.is_empty()).then_some(Task { dataset, keys, is_notified: false })
    };
    found.into_iter().filter_map(look).collect()
}

/// Reads are left out, or each look would cause the next.
fn is_arrival(kind: EventKind) -> bool {
    matches!(
        kind,
        EventKind::Create(_)
            | EventKind::Modify(ModifyKind::Name(_))
            | EventKind::Access(AccessKind::Close(AccessMode::Write))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_new_files_are_named_and_many_are_listed() {
        let root = tempfile::tempdir().unwrap();
        let named = |files: &[&str], hints: &[&str]| {
            for file in files.iter().map(|file| root.path().join(file)) {
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, "id").unwrap();
            }
            let hints: Vec<_> = hints.iter().map(|hint| root.path().join(hint)).collect();
            let looks = looks(root.path(), hints.iter().map(PathBuf::as_path));
            Vec::from_iter(
                looks.iter().map(|it| Vec::from_iter(it.keys.iter().map(Key::to_string))),
            )
        };
        assert_eq!(named(&["a/b/old.csv", "a/b/1.csv"], &["a/b/1.csv"]), [["landing/a/b/1.csv"]]);
        assert_eq!(named(&["a/b/day/2.csv"], &["a/b/day"]), [["landing/a/b/day/2.csv"]]);
        assert_eq!(named(&["a/b/3.tmp"], &["a/b/3.tmp", "a/b/gone.csv"]), [[""; 0]; 0]);
        let many = Vec::from_iter((0..=MOST_NAMED).map(|n| format!("a/c/{n}.csv")));
        assert_eq!(named(&Vec::from_iter(many.iter().map(String::as_str)), &["a/c"]), [[""; 0]]);
    }
}
