//! What is about to become one delivery.

use chrono::{DateTime, Utc};
use weir_lake::DeliveryId;
use weir_ledger::Landed;
use weir_reader::Refusal;

/// One landed file, or a producer's manifest or a marker with its parts.
#[derive(Clone, Debug)]
pub(crate) struct Bundle {
    pub(crate) id: DeliveryId,
    /// The file, the manifest or the marker.
    pub(crate) head: Landed,
    pub(crate) contents: Option<Contents>,
}

/// What a manifest or a marker came to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    pub(crate) as_of: Option<DateTime<Utc>>,
    pub(crate) parts: Vec<Part>,
    pub(crate) refusal: Option<Refusal>,
    /// Files that waited for a marker, and were sent again before it came.
    pub(crate) superseded: Vec<DeliveryId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// The name that its rows have.
    pub(crate) name: String,
    pub(crate) landed: Landed,
    pub(crate) promised_rows: Option<u64>,
}

impl Bundle {
    pub(crate) fn lone(file: Landed) -> Self {
        Self { id: file.id, head: file, contents: None }
    }

    /// A manifest with one part mended is another delivery, so the parts are in its id.
    pub(crate) fn of_manifest(manifest: Landed, contents: Contents) -> Self {
        let ids = [&manifest].into_iter().chain(contents.parts.iter().map(|part| &part.landed));
        let identity: String = ids.map(|file| file.id.to_string()).collect();
        Self {
            id: DeliveryId::of(&manifest.name, &identity),
            head: manifest,
            contents: Some(contents),
        }
    }

    pub(crate) fn base_name(&self) -> &str {
        self.head.object.location.filename().unwrap_or_default()
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.files().map(|file| file.object.size).sum()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Landed> {
        let parts = self.contents.iter().flat_map(|contents| &contents.parts);
        [&self.head].into_iter().chain(parts.map(|part| &part.landed))
    }
}
