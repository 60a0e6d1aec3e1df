//! Writes an object of any size in bounded memory, and checksums it on the way.

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectStoreExt, PutPayload, WriteMultipart, path::Path};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Store};

/// An object up to this size is one request. Cloud stores allow 10,000 parts, so 160 GiB in all.
const PART_BYTES: usize = 16 << 20;
/// A folder has no such limit.
const LOCAL_PART_BYTES: usize = 4 << 20;
const PARTS_IN_FLIGHT: usize = 2;

/// An object that was written whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    /// Its key in the lake.
    #[serde(with = "crate::record::key")]
    pub key: Path,
    /// Its length.
    pub size_bytes: u64,
    /// The BLAKE3 hash of its bytes, in hexadecimal.
    pub blake3: String,
    /// The version that a versioned bucket gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object_version: Option<String>,
}

/// An object being written. It appears whole at [`Upload::finish`], or not at all.
#[derive(Debug)]
pub struct Upload {
    store: Store,
    key: Path,
    /// Boxed, as its 2 KB would be copied into every future that an upload passes through.
    hasher: Box<blake3::Hasher>,
    part_bytes: usize,
    held: Vec<Bytes>,
    parts: Option<WriteMultipart>,
}

impl Upload {
    pub(crate) fn new(store: Store, key: Path) -> Self {
        let part_bytes = store.part_bytes(&key);
        Self { store, key, hasher: Box::default(), part_bytes, held: Vec::new(), parts: None }
    }

    /// How many bytes were written so far.
    pub fn size_bytes(&self) -> u64 {
        self.hasher.count()
    }

    /// At most how many of them are still in memory.
    pub fn held_bytes(&self) -> usize {
        (self.size_bytes() as usize).min(self.part_bytes)
    }

    /// Appends to the object.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.hasher.update(&bytes);
        self.held.push(bytes);
        self.send().await.map_err(|cause| self.store.failure("write", &self.key, cause))
    }

    async fn send(&mut self) -> object_store::Result<()> {
        if self.parts.is_none() && self.size_bytes() > self.part_bytes as u64 {
            let upload = self.store.objects().put_multipart(&self.key).await?;
            self.parts = Some(WriteMultipart::new_with_chunk_size(upload, self.part_bytes));
        }
        if let Some(parts) = &mut self.parts {
            for bytes in self.held.drain(..) {
                parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
                parts.put(bytes);
            }
        }
        Ok(())
    }

    /// Makes the object appear.
    pub async fn finish(self) -> Result<Stored> {
        let reply = match self.parts {
            Some(parts) => parts.finish().await,
            None => self.store.objects().put(&self.key, PutPayload::from_iter(self.held)).await,
        };
        Ok(Stored {
            object_version: reply
                .map_err(|cause| self.store.failure("write", &self.key, cause))?
                .version,
            key: self.key,
            size_bytes: self.hasher.count(),
            blake3: self.hasher.finalize().to_hex().to_string(),
        })
    }

    /// Gives up, and frees the parts already sent.
    pub async fn abandon(self) {
        if let Some(parts) = self.parts
            && let Err(error) = parts.abort().await
        {
            tracing::warn!(key = %self.key, %error, "cannot abort an upload");
        }
    }
}

impl Store {
    fn part_bytes(&self, key: &Path) -> usize {
        if self.local_path(key).is_some() { LOCAL_PART_BYTES } else { PART_BYTES }
    }

    /// Copies an object that never changes to `key`, which nobody else writes, if it is intact.
    pub async fn copy(&self, from: &Stored, key: Path) -> Result<Stored> {
        if self.local_path(&key).is_some() {
            self.read_intact(from, None).await?;
            return match self.objects().copy(&from.key, &key).await {
                Ok(()) => Ok(Stored { key, ..from.clone() }),
                Err(object_store::Error::NotFound { .. }) => {
                    Err(Error::Missing { key: from.key.clone() })
                }
                Err(cause) => Err(self.failure("write", &key, cause)),
            };
        }
        // Not by the store's own copy, which cannot leave a bucket and on Azure may end later.
        let mut upload = self.upload(key);
        match self.read_intact(from, Some(&mut upload)).await {
            Ok(()) => upload.finish().await,
            Err(error) => {
                upload.abandon().await;
                Err(error)
            }
        }
    }

    /// Reads all of an object, perhaps `into` an upload, and fails unless it is as it was written.
    async fn read_intact(&self, object: &Stored, mut into: Option<&mut Upload>) -> Result<()> {
        let Stored { key, size_bytes, blake3: recorded, .. } = object;
        let found = self.head(key).await?.ok_or_else(|| Error::Missing { key: key.clone() })?;
        if found.size != *size_bytes {
            return Err(Error::damaged(key, "its size is not the one recorded"));
        }
        let (mut hasher, step) = (Box::<blake3::Hasher>::default(), self.part_bytes(key));
        let piece = |start| {
            let (store, key) = (self.clone(), key.clone());
            async move { store.exact_range(&key, start..found.size.min(start + step as u64)).await }
        };
        let mut pieces = crate::ahead(2, (0..*size_bytes).step_by(step).map(piece));
        while let Some(bytes) = pieces.try_next().await? {
            match &mut into {
                Some(upload) => upload.write(bytes).await?,
                None => _ = hasher.update(&bytes),
            }
        }
        let hash = into.as_ref().map_or(&hasher, |upload| &upload.hasher).finalize();
        match hash.to_hex().as_str() == recorded {
            true => Ok(()),
            false => Err(Error::damaged(key, "its checksum is not the one recorded")),
        }
    }
}
