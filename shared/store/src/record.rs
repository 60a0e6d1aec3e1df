//! Records: small JSON objects that carry their format version.

#[doc(hidden)]
pub use bytes::Bytes;
use object_store::path::Path;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Created, Error, Result, Seen, Store};

/// The format that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 2;

/// How often a compare-and-swap is tried before the contention is reported.
const SWAP_ATTEMPTS: usize = 64;

/// Refuses what a newer Weir wrote, before any attempt to understand it.
pub fn check_format(key: &Path, found: u32) -> Result<()> {
    if found > FORMAT {
        Err(Error::FormatTooNew { key: key.clone(), found, supported: FORMAT })
    } else {
        Ok(())
    }
}

/// A type that is stored as a record. [`records!`](crate::records) implements it.
///
/// A bound on serde's own traits would have every service compile each type's JSON code again.
pub trait Record: Sized {
    /// Its stored form.
    fn encode(&self) -> Result<Bytes>;

    /// The record that was stored at `key` as `json`.
    fn decode(key: &Path, json: &[u8]) -> Result<Self>;
}

/// Makes [`Record`]s of types that serde can write and read as objects.
#[macro_export]
macro_rules! records {
    ($($record:ty),+ $(,)?) => {$(
        impl $crate::record::Record for $record {
            fn encode(&self) -> $crate::Result<$crate::record::Bytes> {
                $crate::record::encode(self)
            }

            fn decode(key: &$crate::Path, json: &[u8]) -> $crate::Result<Self> {
                $crate::record::decode(key, json)
            }
        }
    )+};
}

#[doc(hidden)]
pub fn encode<T: Serialize>(record: &T) -> Result<Bytes> {
    #[derive(Serialize)]
    struct Versioned<'r, T> {
        format: u32,
        #[serde(flatten)]
        record: &'r T,
    }
    let mut json = serde_json::to_vec_pretty(&Versioned { format: FORMAT, record })
        .map_err(Error::internal)?;
    json.push(b'\n');
    Ok(json.into())
}

#[doc(hidden)]
pub fn decode<T: DeserializeOwned>(key: &Path, json: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |cause| Error::damaged(key, cause);
    check_format(key, serde_json::from_slice::<Header>(json).map_err(damaged)?.format)?;
    serde_json::from_slice(json).map_err(damaged)
}

impl Seen {
    /// The record that this is, given the `key` that it was read at.
    pub fn record<T: Record>(&self, key: &Path) -> Result<T> {
        T::decode(key, &self.bytes)
    }
}

impl Store {
    /// The record at `key`, if there is one.
    pub async fn read<T: Record>(&self, key: &Path) -> Result<Option<T>> {
        self.get(key).await?.map(|seen| seen.record(key)).transpose()
    }

    /// The record at `key`, which must exist.
    pub async fn require<T: Record>(&self, key: &Path) -> Result<T> {
        self.read(key).await?.ok_or_else(|| Error::Missing { key: key.clone() })
    }

    /// Writes a record without a condition. See [`Store::put`].
    pub async fn write<T: Record>(&self, key: &Path, record: &T) -> Result<()> {
        self.put(key, record.encode()?).await
    }

    /// Creates a record unless there is one.
    pub async fn put_if_absent<T: Record>(&self, key: &Path, record: &T) -> Result<Created<T>> {
        Ok(match self.create(key, record.encode()?).await? {
            Created::Won => Created::Won,
            Created::Lost(json) => Created::Lost(T::decode(key, &json)?),
        })
    }

    /// Creates a record unless there is one, and gives the one that counts.
    pub async fn get_or_put<T: Record>(&self, key: &Path, record: T) -> Result<T> {
        Ok(match self.put_if_absent(key, &record).await? {
            Created::Won => record,
            Created::Lost(first) => first,
        })
    }

    /// Changes by compare-and-swap a record that was last `seen` so, or is expected to be absent.
    /// Gives the ticket for the next change, if it has one.
    ///
    /// `change` runs again after a lost race. It may then be shown its own earlier result, if only
    /// the reply was lost, so applying it twice must be the same as applying it once.
    pub async fn update<T: Record>(
        &self,
        key: &Path,
        mut seen: Option<Seen>,
        change: impl Fn(Option<T>) -> T,
    ) -> Result<Option<Seen>> {
        for _ in 0..SWAP_ATTEMPTS {
            let json = change(seen.as_ref().map(|seen| seen.record(key)).transpose()?).encode()?;
            match &seen {
                Some(same) if same.bytes == json => return Ok(seen),
                Some(seen) => {
                    if let Some(next) = self.swap(key, seen, json).await? {
                        return Ok(Some(next));
                    }
                }
                None if self.create(key, json).await? == Created::Won => return Ok(None),
                None => {}
            }
            seen = self.get(key).await?;
        }
        Err(Error::unavailable(
            format!("cannot write {}", self.url_of(key)),
            "other writers keep changing it",
        ))
    }
}

/// A key as a field of a record, for `#[serde(with)]`.
pub mod key {
    use object_store::path::Path;
    use serde::{Deserialize, Deserializer, Serializer};

    /// Writes the key as text.
    pub fn serialize<S: Serializer>(key: &Path, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(key.as_ref())
    }

    /// Reads the key from text.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Path, D::Error> {
        Path::parse(String::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Note {
        rows: u64,
    }

    #[test]
    fn a_record_carries_its_format() {
        let json = encode(&Note { rows: 3 }).unwrap();
        assert_eq!(json, "{\n  \"format\": 2,\n  \"rows\": 3\n}\n");
        assert_eq!(decode::<Note>(&"note".into(), &json).unwrap(), Note { rows: 3 });
    }

    #[test]
    fn a_newer_format_is_refused_whatever_its_shape() {
        let error =
            decode::<Note>(&"note".into(), br#"{"format": 3, "rows": "many"}"#).unwrap_err();
        assert_eq!(error.to_string(), "note uses record format 3, newer than 2; upgrade weir");
    }
}
