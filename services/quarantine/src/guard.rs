//! Keeps a cut-off snapshot, or a header that has lost a column, from wiping out stored values.
//!
//! A load is compared with the table as the deliveries before it leave it. Most are harmless
//! whatever those do, and are approved at once. The others wait until those are committed.

use std::{collections::BTreeSet, sync::Arc};

use weir_commit::{DeltaVersion, Fate, OperationKind, absent_from_headers};
use weir_dataset::{Definition, WriteMode};
use weir_journal::{Delivery, Hold, TableEntry};
use weir_ledger::{Dataset, Staged};
use weir_store::Result;
use weir_table::{Add, Part};

use crate::loss::Comparison;

/// What a load would do to its table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    Harmless,
    Harmful(Hold),
    /// That depends on work which is not committed yet.
    Unknown,
}

/// Whether a load is of a kind that can do harm.
pub(crate) fn concerns(definition: &Definition, staged: &Staged) -> bool {
    match definition.write.mode {
        WriteMode::Append => false,
        WriteMode::Upsert => !absent_from_headers(&staged.detected).is_empty(),
        WriteMode::Snapshot => true,
    }
}

/// What the earlier deliveries that are not committed yet may do to the table.
#[derive(Default)]
struct Ahead {
    /// Nothing is known of one.
    has_unknown: bool,
    /// The columns that all of them lack, if there are any of them.
    lacking: Option<BTreeSet<String>>,
    has_approved: bool,
    /// The most rows that one of them has.
    most_rows: u64,
    /// The rows of those that may keep stored rows beside their own.
    added_rows: u64,
}

impl Ahead {
    fn add(&mut self, staged: Option<&Staged>, is_approved: bool) {
        // A replacement gets its rows by a decision, and a correction may do anything.
        let is_known = |it: &&Staged| {
            it.account.fate != Fate::Deferred && it.operation.kind == OperationKind::Load
        };
        let Some(staged) = staged.filter(is_known) else {
            return self.has_unknown = true;
        };
        if staged.account.fate != Fate::Loaded {
            return;
        }
        let (rows, theirs) = (staged.account.rows, absent_from_headers(&staged.detected));
        let all =
            self.lacking.get_or_insert_with(|| theirs.iter().map(|it| (*it).into()).collect());
        all.retain(|column| theirs.contains(column.as_str()));
        self.has_approved |= is_approved;
        self.most_rows = self.most_rows.max(rows.published);
        self.added_rows += if rows.published < rows.received { rows.published } else { 0 };
    }

    fn is_empty(&self) -> bool {
        self.lacking.is_none()
    }

    /// Whether one of them may bring values of `columns`, or an approval of their absence.
    fn bears_on(&self, columns: &[&str]) -> bool {
        let has_any = |lacking: &BTreeSet<String>| columns.iter().any(|it| !lacking.contains(*it));
        self.has_approved || self.lacking.as_ref().is_some_and(has_any)
    }
}

/// Looks at the loads of one table. They must come in the order of the journal.
pub(crate) struct Guard<'a> {
    dataset: &'a Dataset,
    table: TableEntry,
    version: Arc<DeltaVersion>,
    ahead: Ahead,
}

impl<'a> Guard<'a> {
    pub(crate) fn new(dataset: &'a Dataset, table: TableEntry, version: Arc<DeltaVersion>) -> Self {
        Self { dataset, table, version, ahead: Ahead::default() }
    }

    /// Takes in work that is not held: with what it will commit, if that is known.
    pub(crate) fn follow(&mut self, staged: Option<&Staged>, is_approved: bool) {
        self.ahead.add(staged, is_approved);
    }

    /// Whether every delivery so far is committed.
    pub(crate) fn is_caught_up(&self) -> bool {
        !self.ahead.has_unknown && self.ahead.is_empty()
    }

    /// What the load of `delivery` would do.
    pub(crate) async fn examine(
        &self,
        definition: &Definition,
        delivery: &Delivery,
        staged: &Staged,
    ) -> Result<Finding> {
        let absences = self.version.commit.note.absences.as_ref();
        let is_approved = |column: &str| absences.is_some_and(|it| it.is_approved(column));
        let lacking: Vec<&str> = absent_from_headers(&staged.detected)
            .into_iter()
            .filter(|it| !is_approved(it))
            .collect();
        let is_snapshot = definition.write.mode == WriteMode::Snapshot;
        let may_shrink = is_snapshot && definition.write.min_share > 0.0;
        if !may_shrink && lacking.is_empty() {
            return Ok(Finding::Harmless);
        }

        let awaits_values = !lacking.is_empty() && self.ahead.bears_on(&lacking);
        if self.ahead.has_unknown || awaits_values {
            return Ok(Finding::Unknown);
        }
        let mut finding = Finding::Harmless;
        if may_shrink {
            finding = self.shrinkage(definition, staged).await?;
        }
        if finding == Finding::Harmless {
            finding = self.nulled(definition, staged, &lacking).await?;
        }
        let is_harmful = matches!(finding, Finding::Harmful(_));
        if is_harmful && is_snapshot && self.is_superseded(definition, delivery, staged).await? {
            return Ok(Finding::Harmless);
        }
        Ok(finding)
    }

    async fn shrinkage(&self, definition: &Definition, staged: &Staged) -> Result<Finding> {
        let (dataset, write) = (self.dataset, &definition.write);
        let rows_before = self.version.files.values().map(|file| file.stats().num_records).sum();
        let at_most = self.ahead.most_rows.max(rows_before) + self.ahead.added_rows;
        if !write.shrinks_too_far(at_most, staged.account.rows.published.min(1)) {
            return Ok(Finding::Harmless);
        }
        let alone = Comparison { dataset, definition, staged, stored: Vec::new() };
        if !write.shrinks_too_far(at_most, alone.rows_left().await?) {
            return Ok(Finding::Harmless);
        }
        if !self.ahead.is_empty() {
            return Ok(Finding::Unknown);
        }
        let rows_after = Comparison { stored: self.parts(|_| true)?, ..alone }.rows_left().await?;
        Ok(match write.shrinks_too_far(rows_before, rows_after) {
            true => Finding::Harmful(Hold::Shrink { rows_before, rows_after }),
            false => Finding::Harmless,
        })
    }

    async fn nulled(
        &self,
        definition: &Definition,
        staged: &Staged,
        lacking: &[&str],
    ) -> Result<Finding> {
        if lacking.is_empty() {
            return Ok(Finding::Harmless);
        }
        let stored = self.parts(|file| {
            let stats = file.stats();
            lacking.iter().any(|column| match file.partition_values.get(*column) {
                Some(value) => value.is_some(),
                None => stats.null_count.get(*column).is_none_or(|it| *it < stats.num_records),
            })
        })?;
        if stored.is_empty() {
            return Ok(Finding::Harmless);
        }
        let comparison = Comparison { dataset: self.dataset, definition, staged, stored };
        let nulled = comparison.values_nulled(lacking).await?;
        let lost = lacking.iter().zip(&nulled).filter(|(_, values)| **values > 0);
        let columns: Vec<String> = lost.map(|(column, _)| (*column).to_owned()).collect();
        Ok(match nulled.iter().sum() {
            0 => Finding::Harmless,
            values => Finding::Harmful(Hold::LostColumn { columns, values }),
        })
    }

    fn parts(&self, wanted: impl Fn(&Add) -> bool) -> Result<Vec<Part>> {
        let (delta, files) = (self.dataset.delta(self.table), self.version.files.values());
        files.filter(|file| wanted(file)).map(|file| file.part(delta.log.keys().root())).collect()
    }

    /// Whether a later snapshot already says what the table is.
    async fn is_superseded(
        &self,
        definition: &Definition,
        delivery: &Delivery,
        staged: &Staged,
    ) -> Result<bool> {
        let stored = self.dataset.delta(self.table).superseded_files(&self.version).await?;
        let Some(ours) = self.dataset.snapshots(definition, &staged.marks).await?.pop() else {
            return Ok(false);
        };
        let mut whole = self.dataset.snapshots(definition, &stored.marks).await?;
        whole.retain(|it| !it.keeps_all && !delivery.replaces.contains(&it.delivery.id));
        Ok(whole.last().is_some_and(|last| last.rank() > ours.rank()))
    }
}
