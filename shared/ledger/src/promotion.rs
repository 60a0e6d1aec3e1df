//! What readers would lose if another table came into force.

use std::fmt;

use weir_dataset::Write;
use weir_lake::{DeliveryId, Result, each};

use crate::{Dataset, Fate, Receipt, TableEntry};

/// A message names at most this many files.
const NAMED_FILES: usize = 3;

/// Why a table does not come into force unless a person insists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It has refused these files, and maybe more, whose rows the table in force has.
    Files(Vec<String>),
    /// It has published none of the rows, or under half.
    Rows {
        /// How many it has published.
        published: u64,
        /// How many the table in force has.
        of: u64,
    },
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(files) => {
                let named = files[..files.len().min(NAMED_FILES)].join(", ");
                let more = if files.len() > NAMED_FILES { " and more" } else { "" };
                write!(f, "it refuses {named}{more}, whose rows are in the table in force")
            }
            Self::Rows { published, of } => {
                write!(f, "it has published {published} rows, and the table in force {of}")
            }
        }
    }
}

impl Dataset {
    /// What `new` is known to lack of `old`, the table in force.
    pub async fn shortfall(&self, new: TableEntry, old: TableEntry) -> Result<Option<Shortfall>> {
        let (theirs, ours) = (self.delta(old), self.delta(new));
        // Nobody reads a table that is lost.
        if new == old || new.is_gold() || !theirs.log.exists().await? {
            return Ok(None);
        }
        let is_built = self.cursor(new).await?.built;
        let (theirs, ours) = (theirs.latest().await?, ours.latest().await?);
        let note = &ours.commit.note;
        let mut files = self.loaded_only_by(old, new, note.refused.clone()).await?;
        // A commit remembers only the latest.
        if files.is_empty() && note.totals.files.refused > note.refused.len() as u64 {
            files = self.loaded_only_by(old, new, self.arrival_ids().await?).await?;
        }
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

    /// The names of those of `ids` that `new` has refused, and of which `old` has rows.
    async fn loaded_only_by(
        &self,
        old: TableEntry,
        new: TableEntry,
        ids: Vec<DeliveryId>,
    ) -> Result<Vec<String>> {
        let name_if_so = |id| async move {
            let is_refused = |it: &Receipt| matches!(it.outcome.account.fate, Fate::Refused(_));
            let has_rows = |it: &Receipt| it.outcome.account.rows.published > 0;
            let is_so = self.receipts(id, new.no).await?.last().is_some_and(is_refused)
                && self.receipts(id, old.no).await?.last().is_some_and(has_rows);
            Ok(if is_so { Some(self.delivery(id).await?.source().to_owned()) } else { None })
        };
        Ok(each(ids, name_if_so).await?.into_iter().flatten().collect())
    }
}
