//! Keeps a cut-off snapshot, or a header that has lost a column, from wiping out stored values.
//!
//! A load is compared with the table as the deliveries before it leave it. Most are harmless
//! whatever those do, and pass at once. The others wait until those are committed.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use weir_dataset::{Definition, WriteMode};
use weir_lake::{PassId, Result, each, keys::Step};
use weir_ledger::{
    Action, Dataset, Decision, Delivery, DeltaVersion, Dossier, Fate, Hold, OpenWork, Staged,
    Standing, TableEntry, absent_from_headers, reserve::Mark,
};
use weir_table::{Add, DataFile, Part};

use crate::loss::{Comparison, marked};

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
        // A replacement gets its rows by a decision.
        let Some(staged) = staged.filter(|staged| staged.account.fate != Fate::Deferred) else {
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

/// Looks at the loads that are at the gate of one table. They must come in delivery order.
pub(crate) struct Guard<'a> {
    dataset: &'a Dataset,
    table: TableEntry,
    version: Arc<DeltaVersion>,
    decisions: &'a [(u64, Arc<Decision>)],
    /// Whether a decision is about to change the table.
    is_correcting: bool,
    /// The loads that have yet to reach the gate or have passed it, and are not in `ahead` yet.
    elsewhere: VecDeque<(Arc<Delivery>, Option<Staged>)>,
    ahead: Ahead,
}

impl<'a> Guard<'a> {
    pub(crate) async fn new(
        dataset: &'a Dataset,
        table: TableEntry,
        work: &OpenWork,
        decisions: &'a [(u64, Arc<Decision>)],
    ) -> Result<Self> {
        let load = |(id, step): (PassId, Step)| async move {
            // An entry that a paused worker brought back is never going to be committed.
            if dataset.closes_at(id).await?.is_some() {
                return Ok(None);
            }
            Ok(match step {
                Step::Cleared => (dataset.dossier(id, step).await?)
                    .map(|Dossier { delivery, staged, .. }| (delivery, Some(staged))),
                _ => Some((dataset.delivery(id.delivery).await?, None)),
            })
        };
        let open = [Step::Opened, Step::Cleared]
            .into_iter()
            .flat_map(|step| work.at_step(step).into_iter().map(move |id| (id, step)))
            .filter(|(id, _)| id.table == table.no && id.n == 0);
        let open = each(open.collect::<Vec<_>>(), load).await?;
        let intakes = dataset.intakes(work).await?.into_iter();
        let intakes = intakes.filter(|it| work.reached(PassId::first(it.id, table.no)).is_none());
        let mut elsewhere: Vec<_> =
            open.into_iter().flatten().chain(intakes.map(|it| (it.into(), None))).collect();
        elsewhere.sort_by(|(a, _), (b, _)| a.rank().cmp(&b.rank()));

        // The receipts and the cursor first, the table second: what they show as done is then in it.
        let cursor = dataset.cursor(table).await?;
        let version = dataset.delta(table).latest().await?;
        let pending = decisions.get(cursor.decisions as usize..).unwrap_or_default();
        // A backfill can take long, and both that and a replay wait for loads themselves.
        let is_backfill =
            |(_, it): &(u64, Arc<Decision>)| matches!(it.action, Action::Backfill { .. });
        let is_correcting = cursor.built && !pending.is_empty() && !pending.iter().any(is_backfill);
        let (elsewhere, ahead) = (elsewhere.into(), Ahead::default());
        Ok(Self { dataset, table, version, decisions, is_correcting, elsewhere, ahead })
    }

    /// Takes in a load that is not held: with what it will commit, if that is known.
    pub(crate) fn follow(&mut self, delivery: &Delivery, staged: Option<&Staged>) {
        self.ahead.add(staged, Standing::of(delivery.id, self.decisions).approved);
    }

    /// What the load of `delivery` would do. `held` is what was found before.
    pub(crate) async fn examine(
        &mut self,
        definition: &Definition,
        delivery: &Delivery,
        staged: &Staged,
        held: Option<&Hold>,
    ) -> Result<Finding> {
        let absences = self.version.commit.note.absences.as_ref();
        let is_approved = |column: &str| {
            absences.and_then(|it| it.columns.get(column)).is_some_and(|absence| absence.approved)
        };
        let lacking: Vec<&str> = absent_from_headers(&staged.detected)
            .into_iter()
            .filter(|it| !is_approved(it))
            .collect();
        // It stays held though later files make it harmless, as they could be withdrawn.
        match held {
            Some(hold @ Hold::Shrink { .. }) => return Ok(Finding::Harmful(hold.clone())),
            Some(hold @ Hold::LostColumn { .. }) if !lacking.is_empty() => {
                return Ok(Finding::Harmful(hold.clone()));
            }
            _ => {}
        }
        let is_snapshot = definition.write.mode == WriteMode::Snapshot;
        let may_shrink = is_snapshot && definition.write.min_share > 0.0;
        if !may_shrink && lacking.is_empty() {
            return Ok(Finding::Harmless);
        }

        while let Some((earlier, staged)) =
            self.elsewhere.pop_front_if(|(other, _)| other.rank() < delivery.rank())
        {
            self.follow(&earlier, staged.as_ref());
        }
        let awaits_values = !lacking.is_empty() && self.ahead.bears_on(&lacking);
        if self.is_correcting || self.ahead.has_unknown || awaits_values {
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
        if is_harmful && is_snapshot && self.is_superseded(definition, delivery).await? {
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
                None => stats.null_count.get(*column).is_some_and(|it| *it < stats.num_records),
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
    async fn is_superseded(&self, definition: &Definition, delivery: &Delivery) -> Result<bool> {
        let dataset = self.dataset;
        let reserve = dataset.delta(self.table).reserve(&self.version).await?;
        let with = |mark| {
            marked(dataset, definition, reserve.marks.iter().map(DataFile::part).collect(), mark)
        };
        let mut whole = &with(Mark::Snapshot).await? - &with(Mark::AllKept).await?;
        whole.retain(|id| !delivery.replaces.contains(id));
        Ok(dataset
            .deliveries(whole)
            .await?
            .last()
            .is_some_and(|last| last.rank() > delivery.rank()))
    }
}
