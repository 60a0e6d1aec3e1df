//! What lies in a dataset's landing and has not been taken, and why.

use weir_dataset::{Definition, WriteMode};
use weir_journal::layout;
use weir_ledger::{Dataset, Landing};
use weir_store::Result;

#[derive(Default)]
pub(crate) struct Untaken {
    /// How many files, unless landing is too full to tell cheaply.
    pub(crate) waiting: Option<u64>,
    pub(crate) unlistable: Option<String>,
    pub(crate) in_landing: Vec<String>,
}

impl Untaken {
    /// `landing` is there if it was cheap to list.
    /// Where files may wait for good, it is listed anyway.
    pub(crate) async fn of(
        dataset: &Dataset,
        definition: &Definition,
        landing: Option<Landing>,
    ) -> Result<Self> {
        let is_snapshot = definition.write.mode == WriteMode::Snapshot;
        let landing = match landing {
            Some(landing) => landing,
            None if definition.source.wait_for_marker.unwrap_or(is_snapshot) => {
                dataset.landing().await?
            }
            None => return Ok(Self::default()),
        };
        let (landing, tables) = landing.under(definition, &dataset.keys.landing());
        let new = dataset.unrecorded(&*dataset.journal.latest().await?, &landing.files).await?;
        let parts: Vec<_> = new.iter().filter(|file| file.waits_for_marker(definition)).collect();
        let for_marker = parts.first().map(|first| {
            let files = match parts.len() {
                1 => format!("{} waits", first.source()),
                count => format!("{count} files, such as {}, wait", first.source()),
            };
            format!(
                "{files} for a {} in the folder or above it; land one when all the parts are there, \
                 or set `source.wait_for_marker: false` if each file stands alone",
                layout::MARKER
            )
        });
        Ok(Self {
            waiting: Some(new.len() as u64),
            unlistable: landing.unlistable,
            in_landing: for_marker.into_iter().chain(tables).collect(),
        })
    }
}
