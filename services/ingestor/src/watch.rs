//! Watches the landing of a lake that is a local folder.

use futures::{
    StreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use notify::{
    Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, ModifyKind},
};
use weir_lake::{Store, keys};

use crate::Look;

/// Hints past this many are dropped. The looks already asked for will find their files too.
const PENDING_HINTS: usize = 1024;

/// A look at each dataset in whose landing something happens. Without a watcher, sweeps find it.
pub(crate) fn landing(store: &Store) -> BoxStream<'static, Look> {
    let Some(folder) = store.local_path(&keys::landing()) else { return stream::pending().boxed() };
    let (hints, looks) = mpsc::channel(PENDING_HINTS);
    match watch(folder, hints) {
        // The watcher stops when it is dropped, so the stream owns it.
        Ok(watcher) => looks.inspect(move |_| _ = &watcher).boxed(),
        Err(error) => {
            tracing::warn!(%error, "cannot watch the landing folder, so new files wait for a sweep");
            stream::pending().boxed()
        }
    }
}

fn watch(
    folder: std::path::PathBuf,
    mut hints: mpsc::Sender<Look>,
) -> notify::Result<RecommendedWatcher> {
    std::fs::create_dir_all(&folder)?;
    let root = folder.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let Some(event) = event.ok().filter(|event| is_arrival(event.kind)) else { return };
        for path in event.paths {
            let mut folders =
                path.strip_prefix(&root).into_iter().flatten().filter_map(|part| part.to_str());
            if let (Some(domain), Some(name)) = (folders.next(), folders.next())
                && let Ok(dataset) = format!("{domain}.{name}").parse()
            {
                _ = hints.try_send(Look::all(dataset));
            }
        }
    })?;
    watcher.watch(&folder, RecursiveMode::Recursive)?;
    Ok(watcher)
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
