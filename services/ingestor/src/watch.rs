//! Watches the landing of a lake that is a local folder.

use std::{
    path::{Path, PathBuf},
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
use weir_store::{Store, keys};

use crate::Task;

/// Hints past this many are dropped. The looks already asked for will find their files too.
const PENDING_HINTS: usize = 1024;

/// A new folder is watched only after its event, and what is put in it before then raises none.
/// So it is searched a moment later.
const SETTLE: Duration = Duration::from_millis(100);

/// Something appeared at this path, below landing.
struct Hint {
    path: PathBuf,
    due: tokio::time::Instant,
}

/// A look at each dataset in whose landing something happens. Without a watcher, sweeps find it.
pub(crate) fn landing(store: &Store) -> BoxStream<'static, Task> {
    let Some(root) = store.local_path(&keys::landing()) else { return stream::pending().boxed() };
    let (sender, hints) = mpsc::channel(PENDING_HINTS);
    match watch(&root, sender) {
        // The watcher stops when it is dropped, so the stream owns it.
        Ok(watcher) => hints
            .inspect(move |_| _ = &watcher)
            .then(async |hint| {
                tokio::time::sleep_until(hint.due).await;
                hint.path
            })
            .flat_map(move |path| stream::iter(looks(&root, &path)))
            .boxed(),
        Err(error) => {
            tracing::warn!(%error, "cannot watch the landing folder, so new files wait for a sweep");
            stream::pending().boxed()
        }
    }
}

fn watch(root: &Path, mut hints: mpsc::Sender<Hint>) -> notify::Result<RecommendedWatcher> {
    std::fs::create_dir_all(root)?;
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let Some(event) = event.ok().filter(|event| is_arrival(event.kind)) else { return };
        let is_folder = event.kind == EventKind::Create(CreateKind::Folder);
        let due = tokio::time::Instant::now() + if is_folder { SETTLE } else { Duration::ZERO };
        for path in event.paths {
            _ = hints.try_send(Hint { path, due });
        }
    })?;
    watcher.watch(root, RecursiveMode::Recursive)?;
    Ok(watcher)
}

/// The dataset that `path` is in, or all those in it if it is the folder of a domain.
fn looks(root: &Path, path: &Path) -> Vec<Task> {
    let mut folders = path.strip_prefix(root).into_iter().flatten();
    match (folders.next(), folders.next()) {
        (Some(domain), Some(name)) => {
            let dataset = format!("{}.{}", domain.display(), name.display());
            dataset.parse().map(Task::all).into_iter().collect()
        }
        (Some(_), None) => {
            let datasets = std::fs::read_dir(path).into_iter().flatten().flatten();
            datasets.flat_map(|dataset| looks(root, &dataset.path())).collect()
        }
        (None, _) => Vec::new(),
    }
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
