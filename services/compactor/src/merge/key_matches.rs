//! Finds the rows that may share a key, by the fingerprints of their keys alone.

use std::{collections::HashSet, sync::Arc};

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use weir_store::{CONCURRENT_REQUESTS, Path, Result, computing, keys};
use weir_table::index::{Entry, INDEXED_ROWS, LAST_FINGERPRINT, Sought};

use crate::merge::{
    positions::{RowPosition, RowPositions},
    run::{Home, Run, Source},
};

/// What a fingerprint takes, in all the forms that it has meanwhile, with room to spare.
const BYTES_PER_PROBE: u64 = 128;
/// To take more at a time gains nothing.
const MOST_PROBES: u64 = 512 << 10;

/// How many indexes are searched at a time. A store may hand over whole segments of each.
const INDEXES_AT_ONCE: usize = 4;

/// The keys of a stored file of up to this many rows are kept in memory, if there is room.
const CACHED_ROWS: u64 = 64 << 10;

/// Adds to `rows` each staged row that may share a key, and all key matches in `homes` of those and
/// of the stored rows that it has already. It takes as many turns as memory makes it.
pub(crate) async fn add_key_matches(
    run: &Run<'_>,
    key_columns: &SchemaRef,
    homes: &[Home],
    rows: &mut RowPositions,
) -> Result<()> {
    let live: HashSet<&Path> = run.sources.iter().map(|source| &source.part.key).collect();
    let root = run.delta.log.keys().root();
    run.index_cache.0.retain(|file, _| live.contains(file) || keys::below(root, file).is_none());
    let is_staged = |source: u32| run.sources[source as usize].staged_by().is_some();
    let mut seeds = run.sources_where(|source| source.staged_by().is_some());
    seeds.extend(rows.sources().filter(|source| !is_staged(*source)));
    let stored =
        run.sources_where(|source| source.staged_by().is_none() && homes.contains(&source.home));

    let count: u64 = seeds.iter().map(|it| u64::from(run.sources[*it as usize].rows)).sum();
    let fitting = run.dataset.lake.memory().step_bytes() as u64 / BYTES_PER_PROBE;
    let turns = count.div_ceil(fitting.clamp(1, MOST_PROBES));
    let width = LAST_FINGERPRINT / turns.max(1) + 1;
    for turn in 0..turns {
        let mut probes = Vec::<(u64, RowPosition)>::new();
        let sought = Sought::within(turn * width..=(turn + 1) * width - 1);
        find(run, key_columns, &seeds, &sought, |fingerprint, position| {
            if is_staged(position.source) || rows.contains(position) {
                probes.push((fingerprint, position));
            }
        })
        .await?;
        // They come in sorted runs, which this sort merges.
        let probes = computing(move || {
            probes.sort_by_key(|(fingerprint, _)| *fingerprint);
            Ok(probes)
        })
        .await?;
        let alike = || probes.chunk_by(|(one, _), (other, _)| one == other);
        alike()
            .filter(|it| it.len() > 1)
            .flatten()
            .for_each(|(_, position)| rows.insert(*position));
        if stored.is_empty() || probes.is_empty() {
            continue;
        }
        let sought = Sought::among(alike().map(|it| it[0].0).collect());
        find(run, key_columns, &stored, &sought, |fingerprint, position| {
            rows.insert(position);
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
    mut visit: impl FnMut(u64, RowPosition),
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
                visit(fingerprint, RowPosition { source, place });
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
    let cache = &run.index_cache.0;
    let known = cache.get(&part.key);
    // A file with an index must not crowd out those without.
    let is_welcome =
        rows < INDEXED_ROWS || (rows <= CACHED_ROWS && cache.weight() < cache.capacity() / 2);
    if source.staged_by().is_some() || !(known.is_some() || is_welcome) {
        return part.entries(store, rows, key_columns, sought).await;
    }
    let all: Arc<[Entry]> = match known {
        Some(all) => all,
        None => {
            let all = Arc::from(part.entries(store, rows, key_columns, &Sought::ALL).await?);
            cache.insert(part.key.clone(), Arc::clone(&all));
            all
        }
    };
    Ok(sought.filter(all.iter().copied()).collect())
}
