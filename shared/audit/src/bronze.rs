//! Every delivery's bytes are in bronze.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use weir_journal::{Action, BronzeFile};
use weir_store::{CONCURRENT_REQUESTS, Error, Path, Result, Store, Stored};

use crate::{Depth, journal::Said, report::Auditor};

/// A checksum is taken over this many bytes at a time.
const CHUNK_BYTES: u64 = 4 << 20;

/// Checks the files of every delivery and every fix.
pub(crate) async fn check(auditor: &mut Auditor<'_>, said: &Said) -> Result<()> {
    let (dataset, Said { deliveries, decisions, .. }) = (auditor.dataset, said);
    let fixes = decisions.iter().flat_map(|(_, decision)| match &decision.action {
        Action::Fix { file, cells, .. } => file.iter().chain(cells).collect(),
        _ => Vec::new(),
    });
    let files = deliveries
        .iter()
        .flat_map(|delivery| delivery.files.iter().map(BronzeFile::kept).chain(&delivery.manifest));

    let listed = dataset.store().list(&dataset.keys.all_bronze()).await?;
    let sizes: BTreeMap<Path, u64> = listed.into_iter().map(|o| (o.location, o.size)).collect();
    // After the listing: an object is deleted only once the journal says what took its place.
    let erasures = dataset.journal.erasures(&*dataset.journal.latest().await?).await;
    let (erasures, mut present) = (auditor.readable(erasures)?.unwrap_or_default(), Vec::new());
    for file in files.chain(fixes).filter_map(|file| erasures.kept(file)) {
        auditor.report.files += 1;
        match size_problem(sizes.get(&file.key), file.size_bytes) {
            Some(problem) => auditor.damage(&file.key, problem),
            None => present.push(file),
        }
    }
    if auditor.depth == Depth::Checksums {
        for outcome in verify_all(dataset.store(), present).await? {
            auditor.readable(outcome)?;
        }
    }
    auditor.report.deliveries = deliveries.len() as u64;
    Ok(())
}

/// What is wrong with a file that was written with `size_bytes`, and is listed with `found`.
pub(crate) fn size_problem(found: Option<&u64>, size_bytes: u64) -> Option<String> {
    match found {
        None => Some("it is missing".into()),
        Some(found) if *found != size_bytes => {
            Some(format!("it has {found} bytes, and was written with {size_bytes}"))
        }
        Some(_) => None,
    }
}

/// Whether each of `files` has the bytes that it was written with.
pub(crate) async fn verify_all(store: &Store, files: Vec<&Stored>) -> Result<Vec<Result<()>>> {
    let checks: Vec<_> = files.into_iter().map(|file| verify(store, file)).collect();
    let outage_ends_it = |outcome: Result<()>| match outcome {
        Err(error) if error.is_transient() => Err(error),
        outcome => Ok(outcome),
    };
    stream::iter(checks).buffered(CONCURRENT_REQUESTS).map(outage_ends_it).try_collect().await
}

async fn verify(store: &Store, file: &Stored) -> Result<()> {
    let mut hasher = blake3::Hasher::new();
    for start in (0..file.size_bytes).step_by(CHUNK_BYTES as usize) {
        let range = start..file.size_bytes.min(start + CHUNK_BYTES);
        hasher.update(&store.ranges(&file.key, &[range]).await?[0]);
    }
    if hasher.finalize().to_hex().as_str() == file.blake3 {
        return Ok(());
    }
    Err(Error::damaged(&file.key, "its checksum is not the one recorded"))
}
