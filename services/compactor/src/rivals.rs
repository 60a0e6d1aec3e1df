//! Finds the rows that may share a key, by the fingerprints of their keys alone.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use weir_lake::{CONCURRENT_REQUESTS, Path, Result, blocking, keys};
use weir_table::index::{Entry, INDEXED_ROWS, LAST_FINGERPRINT, Sought};

use crate::{
    run::{Home, Run, Source},
    spots::{Spot, Spots},
};

/// What a fingerprint takes, in all the forms that it has meanwhile, with room to spare.
const BYTES_PER_PROBE: u64 = 128;
/// To take more at a time gains nothing.
const MOST_PROBES: u64 = 512 << 10;

/// How many indexes are searched at a time. A store may hand over whole segments of each.
const INDEXES_AT_ONCE: usize = 4;

/// The keys of a stored file of up to this many rows are kept in memory, if there is room.
const REMEMBERED_ROWS: u64 = 64 << 10;

/// The entries of tables' smaller files, each of which would cost every run a request or two.
#[derive(Default)]
pub(crate) struct Remembered(Mutex<Files>);

#[derive(Default)]
struct Files {
    entries: HashMap<Path, Arc<[Entry]>>,
    size_bytes: usize,
}

impl Remembered {
    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets the files of the run's table that have gone.
    fn prune(&self, run: &Run<'_>) {
        let live: HashSet<&Path> = run.sources.iter().map(|source| &source.part.key).collect();
        let is_ours = |file: &Path| keys::below(run.delta.log.keys().root(), file).is_some();
        let Files { entries, size_bytes } = &mut *self.files();
        for (file, gone) in entries.extract_if(|file, _| is_ours(file) && !live.contains(file)) {
            *size_bytes -= weight(&file, gone.len());
        }
    }

    /// Forgets all when it is full. Much of that is then of tables that have gone quiet.
    fn keep(&self, file: &Path, entries: &Arc<[Entry]>, most_bytes: usize) {
        let mut files = self.files();
        if files.size_bytes > most_bytes {
            *files = Files::default();
        }
        if files.entries.insert(file.clone(), entries.clone()).is_none() {
            files.size_bytes += weight(file, entries.len());
        }
    }
}

fn weight(file: &Path, entries: usize) -> usize {
    entries * size_of::<Entry>() + 2 * file.as_ref().len()
}

/// Adds to `rows` each staged row that may have a rival, and all rivals in `homes` of those and of
/// the stored rows that it has already. It takes as many turns as memory makes it.
pub(crate) async fn add_rivals(
    run: &Run<'_>,
    key_columns: &SchemaRef,
    homes: &[Home],
    rows: &mut Spots,
) -> Result<()> {
    run.remembered.prune(run);
    let is_staged = |source: u32| run.sources[source as usize].pass().is_some();
    let mut seeds = run.sources_where(|source| source.pass().is_some());
    seeds.extend(rows.sources().filter(|source| !is_staged(*source)));
    let stored =
        run.sources_where(|source| source.pass().is_none() && homes.contains(&source.home));

    let count: u64 = seeds.iter().map(|it| u64::from(run.sources[*it as usize].rows)).sum();
    let fitting = run.dataset.lake.memory().step_bytes() as u64 / BYTES_PER_PROBE;
    let turns = count.div_ceil(fitting.clamp(1, MOST_PROBES));
    let width = LAST_FINGERPRINT / turns.max(1) + 1;
    for turn in 0..turns {
        let mut probes = Vec::<(u64, Spot)>::new();
        let sought = Sought::Within(turn * width..=(turn + 1) * width - 1);
        find(run, key_columns, &seeds, &sought, |fingerprint, spot| {
            if is_staged(spot.source) || rows.contains(spot) {
                probes.push((fingerprint, spot));
            }
        })
        .await?;
        // They come in sorted runs, which this sort merges.
        let probes = blocking(move || {
            probes.sort_by_key(|(fingerprint, _)| *fingerprint);
            Ok(probes)
        })
        .await?;
        let alike = || probes.chunk_by(|(one, _), (other, _)| one == other);
        alike().filter(|it| it.len() > 1).flatten().for_each(|(_, spot)| rows.insert(*spot));
        if stored.is_empty() || probes.is_empty() {
            continue;
        }
        let sought = Sought::Among(alike().map(|it| it[0].0).collect());
        find(run, key_columns, &stored, &sought, |fingerprint, spot| {
            rows.insert(spot);
            rows.insert(probes[probes.partition_point(|(it, _)| *it < fingerprint)].1);
        })
        .await?;
    }
    Ok(())
}

/// Gives `visit` the rows of `sources` that are `sought`.
async fn find(
    run: &Run<'_>,
    key_columns: &SchemaRef,
    sources: &[u32],
    sought: &Sought,
    mut visit: impl FnMut(u64, Spot),
) -> Result<()> {
    let is_indexed = |it: &u32| u64::from(run.sources[*it as usize].rows) >= INDEXED_ROWS;
    let (large, small): (Vec<u32>, Vec<u32>) = sources.iter().copied().partition(is_indexed);
    for (sources, at_once) in [(large, INDEXES_AT_ONCE), (small, CONCURRENT_REQUESTS)] {
        let search = |source: u32| async move {
            let found = entries(run, key_columns, &run.sources[source as usize], sought).await;
            found.map(|found| (source, found))
        };
        let mut searches = stream::iter(sources).map(search).buffered(at_once);
        while let Some((source, found)) = searches.try_next().await? {
            for Entry { fingerprint, place } in found {
                visit(fingerprint, Spot { source, place });
            }
        }
    }
    Ok(())
}

async fn entries(
    run: &Run<'_>,
    key_columns: &SchemaRef,
    source: &Source,
    sought: &Sought,
) -> Result<Vec<Entry>> {
    let (store, part, rows) = (run.dataset.store(), &source.part, u64::from(source.rows));
    let most_bytes = run.dataset.lake.memory().step_bytes() / 16;
    let (known, size_bytes) = {
        let files = run.remembered.files();
        (files.entries.get(&part.key).cloned(), files.size_bytes)
    };
    // A file with an index must not crowd out those without.
    let is_welcome =
        rows < INDEXED_ROWS || (rows <= REMEMBERED_ROWS && size_bytes < most_bytes / 2);
    if source.pass().is_some() || !(known.is_some() || is_welcome) {
        return part.entries(store, rows, key_columns, sought).await;
    }
    let all = match known {
        Some(all) => all,
        None => {
            let everything = Sought::Within(0..=LAST_FINGERPRINT);
            let mut all = part.entries(store, rows, key_columns, &everything).await?;
            all.sort_unstable();
            let all = Arc::from(all);
            run.remembered.keep(&part.key, &all, most_bytes);
            all
        }
    };
    Ok(sought.filter(&all))
}
