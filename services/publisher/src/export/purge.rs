//! Takes the text of purged rows out of their earlier reject records.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use futures::TryStreamExt;
use weir_commit::State;
use weir_dataset::system;
use weir_journal::{RowSet, identities};
use weir_rejects::RejectRecord;
use weir_store::{Path, Result, Store};
use weir_table::{Add, FileWriter};

/// The rows that new reject records purge, by delivery.
#[derive(Default)]
pub(crate) struct Purged(BTreeMap<String, RowSet>);

impl Purged {
    pub(crate) fn note(&mut self, reject_records: &RecordBatch) {
        for ((delivery, source, row), state) in
            identities(reject_records).zip(reject_records["state"].as_string::<i32>())
        {
            if state == Some(State::Purged.name()) {
                self.0.entry(delivery.to_owned()).or_default().insert(source, row);
            }
        }
    }

    /// Writes `file` again without their text if it may have any, and says whether it did.
    pub(crate) async fn blank(
        &self,
        store: &Store,
        file: &Add,
        root: &Path,
        writer: &mut FileWriter,
    ) -> Result<bool> {
        if !self.0.keys().any(|delivery| file.stats().may_hold(system::DELIVERY_ID, delivery)) {
            return Ok(false);
        }
        let is_purged = |(delivery, source, row): (&str, &str, u64)| {
            self.0.get(delivery).is_some_and(|rows| rows.contains(source, row))
        };
        let mut batches = file.part(root)?.read(store, RejectRecord::schema()).await?;
        while let Some(batch) = batches.try_next().await? {
            let purged = identities(&batch).map(is_purged).collect();
            writer.write(&RejectRecord::blank_where(&batch, &purged)?).await?;
        }
        Ok(true)
    }
}
