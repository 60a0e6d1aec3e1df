//! Reads exactly the object that was seen in landing.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use weir_dataset::Definition;
use weir_ledger::{Landed, Listed, Tee};
use weir_reader::{Origin, added_by_origin};
use weir_store::{Error, Lake, Path, Result, Stored, ahead, blocking};

const PIECE_BYTES: u64 = 4 << 20;
const PIECES_AHEAD: usize = 2;

/// The file's bytes in order. A `None` means that it was changed or removed meanwhile.
pub(crate) fn pieces<'a>(
    lake: &'a Lake,
    file: &'a Landed,
) -> impl Stream<Item = Result<Option<Bytes>>> + Send + 'a {
    let size = file.object.size;
    let ranges = (0..size)
        .step_by(PIECE_BYTES as usize)
        .map(move |start| start..size.min(start + PIECE_BYTES));
    let piece = |range| {
        let (store, object) = (lake.store().clone(), file.object.clone());
        async move { store.range_of(&object, range).await }
    };
    ahead(PIECES_AHEAD, ranges.map(piece))
}

/// Copies a file to `key`. `None` means that it changed, and so is another arrival by now.
pub(crate) async fn copy(
    lake: &Lake,
    file: &Landed,
    key: Path,
    mut tee: Tee,
) -> Result<Option<Stored>> {
    let gauge = lake
        .meter()
        .begin(format!("copying {}", weir_store::keys::split_put(&file.name).1), file.object.size);
    let mut upload = lake.store().upload(key);
    let whole = async {
        let mut pieces = std::pin::pin!(pieces(lake, file));
        while let Some(piece) = pieces.try_next().await? {
            let Some(bytes) = piece else { return Ok(false) };
            gauge.advance(bytes.len() as u64);
            tee.offer(&bytes).await;
            upload.write(bytes).await?;
        }
        if file.object.size > 0 {
            return Ok(true);
        }
        // An empty file has no piece to show that it has changed.
        let now = lake.store().head(&file.object.location).await?;
        Ok(now.is_some_and(|now| now.e_tag == file.object.e_tag))
    };
    match whole.await {
        Ok(true) => upload.finish().await.map(Some),
        failed => {
            upload.abandon().await;
            failed.map(|_| None)
        }
    }
}

/// The hash of a file's bytes. `None` means that it changed.
pub(crate) async fn checksum(lake: &Lake, file: &Landed) -> Result<Option<String>> {
    let (mut pieces, mut hasher) =
        (std::pin::pin!(pieces(lake, file)), Box::<blake3::Hasher>::default());
    while let Some(piece) = pieces.try_next().await? {
        let Some(bytes) = piece else { return Ok(None) };
        hasher.update(&bytes);
    }
    Ok(Some(hasher.finalize().to_hex().to_string()))
}

/// What the `origin` of a file adds to its rows. `None` means that it changed.
pub(crate) async fn added(
    lake: &Lake,
    file: &Landed,
    origin: Origin,
    definition: &Arc<Definition>,
) -> Result<Option<BTreeMap<String, String>>> {
    if !origin.matters_to(definition) {
        return Ok(Some(BTreeMap::new()));
    }
    let (input, definition) = (Listed::input(lake.store(), &file.object), definition.clone());
    match blocking(move || Ok(added_by_origin(origin.of(input), &definition))).await? {
        Ok(added) => Ok(Some(added)),
        Err(cause) => cause.downcast::<Error>().map_or(Ok(None), Err),
    }
}
