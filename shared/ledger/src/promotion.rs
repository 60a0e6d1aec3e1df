//! What readers would lose if another table became current.

use std::{collections::BTreeMap, fmt};

use weir_commit::{DeltaVersion, History};
use weir_dataset::Write;
use weir_journal::TableEntry;
use weir_reader::Refusal;
use weir_store::{DeliveryId, Error, Result};

use crate::Dataset;

/// A message names at most this many files.
const NAMED_FILES: usize = 3;

/// Why a table does not become current unless a person insists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It has refused or cannot read these files, and maybe more, whose rows the current table has.
    Files(Vec<String>),
    /// It has published none of the rows, or under half.
    Rows {
        /// How many it has published.
        published: u64,
        /// How many the current table has.
        of: u64,
    },
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(files) => {
                let named = files[..files.len().min(NAMED_FILES)].join(", ");
                let more = if files.len() > NAMED_FILES { " and more" } else { "" };
                write!(f, "it refuses {named}{more}, whose rows are in the current table")
            }
            Self::Rows { published, of } => {
                write!(f, "it has published {published} rows, and the current table {of}")
            }
        }
    }
}

impl Dataset {
    /// What `new` is known to lack of `old`, the current table.
    pub async fn shortfall(&self, new: TableEntry, old: TableEntry) -> Result<Option<Shortfall>> {
        let theirs = self.delta(old);
        // Nobody reads a table that is lost.
        if new == old || new.is_gold() || !theirs.log.exists().await? {
            return Ok(None);
        }
        let (theirs, work) = (theirs.latest().await?, self.open_work(new, 1).await?);
        let (note, is_built) = (&work.version.commit.note, work.is_built());
        let held =
            self.held(&work.fold, new).await?.into_values().filter(|(_, it)| it.hold.is_fault());
        let mut lacking: Vec<DeliveryId> = held.map(|(_, held)| held.delivery).collect();
        lacking.extend(self.refused(new, &work.version).await?.into_keys());
        let histories = self.delta(old).histories(&theirs, &lacking).await?;
        lacking.retain(|id| histories[id].account().is_some_and(|it| it.rows.published > 0));
        let lacking = self.journal.deliveries(lacking).await?;
        let files: Vec<String> = lacking.iter().map(|it| it.source().to_owned()).collect();
        if !files.is_empty() {
            return Ok(Some(Shortfall::Files(files)));
        }
        let (ours, of) = (note.totals.rows, theirs.commit.note.totals.rows.published);
        // Rows that it has yet to get are no loss, unless it has rejected any.
        let falls_short = is_built
            && ours.published < ours.received - ours.withdrawn
            && Write::default().shrinks_too_far(of, ours.published);
        Ok(falls_short.then_some(Shortfall::Rows { published: ours.published, of }))
    }

    /// The deliveries that stand refused in `version` of `table`, and why.
    pub async fn refused(
        &self,
        table: TableEntry,
        version: &DeltaVersion,
    ) -> Result<BTreeMap<DeliveryId, Refusal>> {
        let (note, delta) = (&version.commit.note, self.delta(table));
        let refusals = |ids: Vec<DeliveryId>| {
            let delta = delta.clone();
            async move {
                let mut histories = delta.histories(version, &ids).await?;
                histories.retain(|_, history| history.refusal().is_some());
                Ok::<_, Error>(histories)
            }
        };
        let mut refused = refusals(note.refused.clone()).await?;
        // A commit remembers only the latest.
        let files: u64 = refused.values().filter_map(History::account).map(|it| it.files).sum();
        if files < note.totals.files.refused {
            refused = refusals(Vec::from_iter(
                self.journal.all_deliveries().await?.iter().map(|it| it.id),
            ))
            .await?;
        }
        Ok(refused
            .iter()
            .filter_map(|(id, history)| Some((*id, history.refusal()?.clone())))
            .collect())
    }
}
