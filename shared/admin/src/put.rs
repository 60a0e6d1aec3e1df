//! Lands local files.

use std::path::{Path as LocalPath, PathBuf};

use bytes::BytesMut;
use serde::Serialize;
use tokio::io::AsyncReadExt;
use weir_dataset::DatasetName;
use weir_lake::{Error, Lake, Path, PutId, Result, Stored, keys};
use weir_ledger::Landed;

use crate::Admin;

const PIECE_BYTES: usize = 2 << 20;

/// One wake-up call names at most this many files.
const KEYS_PER_CALL: usize = 500;

/// A file that was landed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Put {
    /// Where it came from.
    pub file: PathBuf,
    /// Its key in the lake.
    pub key: String,
    /// Its length.
    pub size_bytes: u64,
}

impl Admin {
    /// Lands files whole, one after another, each in a fresh folder, and wakes the ingestor.
    ///
    /// If one of them could not be taken, none is landed.
    pub async fn put(&self, name: &DatasetName, files: &[PathBuf]) -> Result<Vec<Put>> {
        let dataset = self.datasets.get(name);
        if dataset.find_catalog().await?.is_some_and(|catalog| catalog.is_gold()) {
            return Err(Error::Invalid(format!(
                "{name} is computed by a query, and takes no files; put them in one of its sources"
            )));
        }
        // Or the files would lie in a landing that no ingestor lists.
        dataset.store().ensure_same_zones().await?;
        let names = files.iter().map(|file| landing_name(file)).collect::<Result<Vec<_>>>()?;
        let (mut landed, mut last) = (Vec::new(), None::<PutId>);
        for (file, name) in files.iter().zip(names) {
            let fresh = dataset.lake.fresh_put();
            let folder = *last.insert(last.map_or(fresh, |last| last.followed_by(fresh)));
            let stored = upload(
                &dataset.lake,
                file,
                keys::join(&dataset.keys.landing(), &format!("{folder}/{name}"))?,
            )
            .await?;
            landed.push(Put {
                file: file.clone(),
                key: stored.key.to_string(),
                size_bytes: stored.size_bytes,
            });
        }
        for files in landed.chunks(KEYS_PER_CALL) {
            self.wake(weir_proto::Landed {
                dataset: name.to_string(),
                keys: files.iter().map(|put| put.key.clone()).collect(),
            })
            .await;
        }
        Ok(landed)
    }
}

fn unreadable(file: &LocalPath, cause: &dyn std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot read {}: {cause}", file.display()))
}

/// The name that `file` would have in the lake, if it is a readable file and that name will do.
pub(crate) fn landing_name(file: &LocalPath) -> Result<&str> {
    // The kind first, because opening a pipe waits for a writer.
    let kind = std::fs::metadata(file).map_err(|cause| unreadable(file, &cause))?;
    if kind.is_dir() {
        return Err(unreadable(file, &"it is a folder; name the files in it instead"));
    }
    if !kind.is_file() {
        return Err(unreadable(file, &"it is a pipe or a device; save its bytes in a file first"));
    }
    std::fs::File::open(file).map_err(|cause| unreadable(file, &cause))?;
    let name = file
        .file_name()
        .and_then(|name| name.to_str())
        .ok_or_else(|| unreadable(file, &"its name is not UTF-8; rename it"))?;
    keys::parse(name)?;
    if Landed::is_ignored(name) {
        return Err(Error::Invalid(format!(
            "{name} looks like a hidden or temporary file, which Weir never takes; rename it"
        )));
    }
    Ok(name)
}

/// Copies a local file to `key`.
pub(crate) async fn upload(lake: &Lake, file: &LocalPath, key: Path) -> Result<Stored> {
    let failed = |cause: std::io::Error| unreadable(file, &cause);
    let mut open = tokio::fs::File::open(file).await.map_err(failed)?;
    let size_bytes = open.metadata().await.map_err(failed)?.len();
    let gauge = lake.meter().begin(format!("landing {}", file.display()), size_bytes);
    let mut upload = lake.store().upload(key);
    loop {
        let mut piece = BytesMut::with_capacity(PIECE_BYTES.min(size_bytes as usize + 1));
        let written = match open.read_buf(&mut piece).await {
            Ok(0) => return upload.finish().await,
            Ok(bytes) => upload.write(piece.freeze()).await.map(|()| gauge.advance(bytes as u64)),
            Err(cause) => Err(failed(cause)),
        };
        if let Err(error) = written {
            upload.abandon().await;
            return Err(error);
        }
    }
}
