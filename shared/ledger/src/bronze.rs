//! Lets the reader, which blocks, read a file in bronze.

use std::{collections::BTreeSet, io, ops::Range, sync::Arc};

use bytes::Bytes;
use tokio::runtime::Handle;
use weir_dataset::Definition;
use weir_lake::{Error, Gauge, Result, Store, Stored, blocking};
use weir_reader::{Input, Original, ReadError, Refusal, originals};

use crate::{BronzeFile, Dataset, Delivery, RowId};

/// A file up to this size is fetched in one request, however often the reader goes over it.
const WHOLE_BYTES: u64 = 4 << 20;

impl Dataset {
    /// The bytes of `file`, to be read inside [`weir_lake::blocking`] only.
    pub async fn bronze(&self, file: &BronzeFile, verb: &str) -> Result<Arc<dyn Input>> {
        let Stored { key, size_bytes, blake3, .. } = &file.stored;
        if *size_bytes > WHOLE_BYTES {
            let gauge = self.lake.meter().begin(format!("{verb} {}", file.source), *size_bytes);
            let (store, stored) = (self.store().clone(), file.stored.clone());
            return Ok(Arc::new(Ranged { store, stored, gauge, runtime: Handle::current() }));
        }
        let bytes =
            self.store().get(key).await?.ok_or_else(|| Error::Missing { key: key.clone() })?.bytes;
        if blake3::hash(&bytes).to_hex().as_str() != blake3 {
            return Err(Error::damaged(key, "its checksum is not the one recorded"));
        }
        Ok(Arc::new(bytes))
    }

    /// These rows of a delivery as its files have them, each with its file's name.
    ///
    /// The rows of a file that `definition` cannot read are left out.
    pub async fn originals(
        &self,
        delivery: &Delivery,
        definition: &Arc<Definition>,
        rows: &BTreeSet<RowId>,
    ) -> Result<Vec<(String, Original)>> {
        let mut found = Vec::new();
        for file in &delivery.files {
            let wanted: BTreeSet<u64> =
                rows.iter().filter(|id| id.source == file.source).map(|id| id.row).collect();
            if wanted.is_empty() {
                continue;
            }
            let (input, definition) =
                (self.bronze(file, "quoting rows of").await?, definition.clone());
            let read = move || match originals(input, definition, wanted)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            {
                Ok(originals) => Ok(originals),
                Err(error) => refusal(error).map(|_| Vec::new()),
            };
            found.extend(
                blocking(read).await?.into_iter().map(|original| (file.source.clone(), original)),
            );
        }
        Ok(found)
    }
}

/// Why a file is refused; or the store's failure, which says nothing about the file.
pub fn refusal(error: ReadError) -> Result<Refusal> {
    match error {
        ReadError::Refused(refusal) => Ok(refusal),
        ReadError::Input(cause) => Err(cause
            .downcast()
            .unwrap_or_else(|cause| Error::unavailable("cannot read bronze", cause))),
    }
}

struct Ranged {
    store: Store,
    stored: Stored,
    gauge: Arc<Gauge>,
    runtime: Handle,
}

impl Input for Ranged {
    fn size(&self) -> u64 {
        self.stored.size_bytes
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let bytes = self
            .runtime
            .block_on(self.store.exact_range(&self.stored.key, range))
            .map_err(io::Error::other)?;
        self.gauge.advance(bytes.len() as u64);
        Ok(bytes)
    }
}
