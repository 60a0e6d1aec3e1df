//! Finds what has arrived in landing, and is not in the journal yet.

use std::collections::HashMap;

use futures::TryStreamExt;
use md5::Md5;
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use weir_dataset::Definition;
use weir_journal::{Arrival, Fold};
use weir_ledger::{Dataset, Landed, Landing};
use weir_store::{ArrivalId, Lake, Result, each};

use crate::{
    bundle::{Bundle, arrival},
    copy::pieces,
    manifest, marker,
};

/// The journal's answers for this many files take a few megabytes.
const LOOKED_UP_AT_ONCE: usize = 16 << 10;

/// What one look at landing found.
#[derive(Default)]
pub(crate) struct Found {
    /// What is to be copied, in order.
    pub(crate) bundles: Vec<Bundle>,
    /// The objects that bring nothing new, and only need recording.
    pub(crate) passed_over: Vec<Arrival>,
}

/// One look at a dataset's landing, which began when the journal was as `fold` has it.
pub(crate) struct Look<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) definition: &'a Definition,
    pub(crate) fold: &'a Fold,
    pub(crate) digests: &'a Digests,
}

/// The objects that are the last arrival under their name again, each with its own arrival.
pub(crate) type Copies = HashMap<ArrivalId, Arrival>;

impl Look<'_> {
    /// What `landing` holds, given its `markers` that are new.
    pub(crate) async fn find(&self, landing: &Landing, markers: &[Landed]) -> Result<Found> {
        let (mut new, mut again) = (Vec::new(), Vec::new());
        for files in landing.files.chunks(LOOKED_UP_AT_ONCE) {
            let objects = Vec::from_iter(files.iter().map(|file| (file.name.as_str(), file.id)));
            let seen = self.dataset.journal.last_seen(self.fold, &objects).await?;
            for (file, (last, _)) in files.iter().zip(seen).filter(|(_, (_, is_same))| !is_same) {
                new.push(file);
                again.extend((last > 0).then_some(file));
            }
        }
        let copies = each(again, |file| self.copy_of(file)).await?;
        let copies: Copies = copies.into_iter().flatten().map(|copy| (copy.id, copy)).collect();
        if !self.definition.source.manifest {
            return Box::pin(marker::bundles(self, landing, &new, markers, copies)).await;
        }
        let passed_over = new.iter().filter_map(|file| copies.get(&file.id).cloned()).collect();
        new.retain(|file| !copies.contains_key(&file.id));
        Ok(Found { bundles: manifest::bundles(self, &landing.files, &new).await?, passed_over })
    }

    /// The arrival of `file` if it only has a new ETag, as in a lake that was copied.
    async fn copy_of(&self, file: &Landed) -> Result<Option<Arrival>> {
        let last = self.dataset.journal.last_arrival(self.fold, &file.name).await?;
        let Some(last) = last.filter(|last| last.size_bytes == file.object.size) else {
            return Ok(None);
        };
        let is_same = last.blake3.is_some()
            && self.digests.blake3(&self.dataset.lake, file).await? == last.blake3;
        Ok(is_same.then(|| Arrival {
            blake3: last.blake3,
            delivery: last.delivery,
            is_copy: true,
            ..arrival(file)
        }))
    }
}

const CACHED_DIGESTS: usize = 10_000;

/// The checksums of files that wait, so that each look does not read them again.
pub(crate) struct Digests {
    blake3: Cache<ArrivalId, String>,
    promised: Cache<ArrivalId, [String; 2]>,
}

impl Default for Digests {
    fn default() -> Self {
        Self { blake3: Cache::new(CACHED_DIGESTS), promised: Cache::new(CACHED_DIGESTS) }
    }
}

impl Digests {
    /// BLAKE3, or `None` if the file changed meanwhile.
    async fn blake3(&self, lake: &Lake, file: &Landed) -> Result<Option<String>> {
        if let Some(hash) = self.blake3.get(&file.id) {
            return Ok(Some(hash));
        }
        let mut hash = Box::<blake3::Hasher>::default();
        let is_whole = read(lake, file, |bytes| _ = hash.update(bytes)).await?;
        Ok(is_whole
            .then(|| hash.finalize().to_string())
            .inspect(|hash| self.blake3.insert(file.id, hash.clone())))
    }

    /// SHA-256 and MD5, or `None` if the file changed meanwhile.
    pub(crate) async fn promised(&self, lake: &Lake, file: &Landed) -> Result<Option<[String; 2]>> {
        if let Some(digests) = self.promised.get(&file.id) {
            return Ok(Some(digests));
        }
        let (mut sha256, mut md5) = (Sha256::new(), Md5::new());
        let update = |bytes: &[u8]| {
            sha256.update(bytes);
            md5.update(bytes);
        };
        if !read(lake, file, update).await? {
            return Ok(None);
        }
        let digests = [hex::encode(sha256.finalize()), hex::encode(md5.finalize())];
        self.promised.insert(file.id, digests.clone());
        Ok(Some(digests))
    }
}

/// Shows `visit` the bytes of `file`. False means that it changed meanwhile.
async fn read(lake: &Lake, file: &Landed, mut visit: impl FnMut(&[u8])) -> Result<bool> {
    let _room = lake.memory().for_copy(file.object.size).await;
    let mut pieces = std::pin::pin!(pieces(lake, file));
    while let Some(piece) = pieces.try_next().await? {
        let Some(bytes) = piece else { return Ok(false) };
        visit(&bytes);
    }
    Ok(true)
}
