//! What nothing needs, and its deletion.

pub(crate) mod all;
mod closed;
mod iceberg;
mod landing;
mod plan;
mod survey;
mod temporary;

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::Serialize;
use weir_commit::{Manifest, Purpose};
use weir_journal::{Action, TableEntry};
use weir_ledger::{Dataset, Pin};
use weir_store::{Error, Lease, ObjectMeta, Path, Result, RunId, each, keys};
use weir_table::Commit;

pub(crate) use self::{closed::Closed, landing::Removable};
use self::{
    plan::Line,
    survey::{InUse, Survey},
};

/// Why an object can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// It is a data file that no retained or pinned version has.
    Replaced,
    /// It belongs to a run that can no longer be committed.
    Abandoned,
    /// It is the checkpoint of a version that has expired.
    OldCheckpoint,
    /// It is Iceberg metadata of a version that has expired, or of a table that no longer asks for it.
    OldIceberg,
    /// It is a lease whose worker has gone.
    ExpiredLease,
    /// It is a pin whose time is up.
    ExpiredPin,
    /// It is what a write to a local folder left when it was cut short.
    Temporary,
    /// It was staged for a job that is closed.
    Staging,
    /// It is the result of a step of a job that is closed.
    ClosedPass,
    /// It is a file in landing that bronze has had for `retention.landing`, or that has erased rows.
    Landed,
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Replaced => "replaced file",
            Self::Abandoned => "abandoned run",
            Self::OldCheckpoint => "old checkpoint",
            Self::OldIceberg => "old Iceberg metadata",
            Self::ExpiredLease => "expired lease",
            Self::ExpiredPin => "expired pin",
            Self::Temporary => "temporary file",
            Self::Staging => "staging of a closed job",
            Self::ClosedPass => "closed job",
            Self::Landed => "landed file",
        })
    }
}

/// An object that nothing needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Garbage {
    /// Why.
    pub reason: Reason,
    /// Its key.
    #[serde(with = "weir_store::record::key")]
    pub key: Path,
    /// Its length.
    pub size_bytes: u64,
}

impl Garbage {
    fn of(object: &ObjectMeta, reason: Reason) -> Self {
        Self { reason, key: object.location.clone(), size_bytes: object.size }
    }

    /// Deletes all of `garbage`.
    pub async fn delete(dataset: &Dataset, garbage: &[Self]) -> Result<()> {
        let keys = |temporary: bool| {
            let alike =
                garbage.iter().filter(move |it| (it.reason == Reason::Temporary) == temporary);
            alike.map(|object| object.key.clone()).collect()
        };
        temporary::delete(dataset.store(), keys(true)).await?;
        dataset.store().delete(keys(false)).await
    }
}

/// One look at all that a dataset stores, apart from its [`Closed`] jobs.
#[derive(Debug, Default)]
pub struct Sweep {
    /// What can be deleted now, or at any later time.
    pub garbage: Vec<Garbage>,
    /// What a later sweep can delete, once the commits of [`Sweep::expire`] are made.
    pub expiring: Vec<Garbage>,
    /// Keys that Weir did not write. They are left alone.
    pub strays: Vec<Path>,
    tables: Vec<(TableEntry, Line)>,
    /// By their place among the quarantine tables.
    histories: Vec<(usize, Line)>,
}

/// What [`Sweep::expire`] did.
#[derive(Debug, Default)]
pub struct Expired {
    /// Whether a quarantine table has a new version. Those have no publisher.
    pub committed: bool,
    /// The runs that wait for the publisher.
    pub proposed: Vec<(TableEntry, RunId)>,
}

impl Sweep {
    /// Looks at a dataset. This changes nothing.
    pub async fn of(dataset: &Dataset) -> Result<Self> {
        let (store, now) = (dataset.store(), dataset.lake.now());
        let catalog = dataset.journal.catalog().await?;
        // The oldest retained versions first, the pins second. A reader does the reverse, so
        // whichever of us is slower sees the other; swapped, a pin written between the two would
        // lose its files.
        let tables = each(catalog.live().collect::<Vec<_>>(), |table| async move {
            Ok((table, dataset.delta(table).latest_of_whole_log().await?))
        })
        .await?;
        let mut sweep = Self::default();
        let pins = sweep.pins(dataset, now).await?;
        let busy_since = sweep.leases(dataset, now).await?;

        for (table, latest) in &tables {
            let in_use = in_use(dataset, *table, &pins, busy_since).await?;
            let survey = Survey::take(store, &dataset.delta(*table).log, latest, &in_use).await?;
            let line = sweep.take(survey);
            sweep.tables.extend(line.map(|line| (*table, line)));
        }
        let grace =
            dataset.journal.definition(catalog.promoted()?.definition).await?.retention.grace;
        // The newest version of a history has every reject record, so the older ones are of use
        // only to a read that is under way. They may hold text that was purged since, so they go
        // early.
        let in_use = InUse { busy_since, ..InUse::new(now, Some(grace), grace) };
        for (place, (history, _)) in dataset.quarantine.tables().into_iter().enumerate() {
            if history.exists().await? {
                let latest = history.latest().await?;
                let survey = Survey::take(store, history, &latest, &in_use).await?;
                let line = sweep.take(survey);
                sweep.histories.extend(line.map(|line| (place, line)));
            }
        }
        sweep.garbage.extend(temporary::find(dataset, &catalog, now, grace).await?);

        Ok(sweep)
    }

    fn take(&mut self, survey: Survey) -> Option<Line> {
        self.garbage.extend(survey.garbage);
        self.expiring.extend(survey.expiring);
        self.strays.extend(survey.strays);
        survey.raise
    }

    /// The pins that stand.
    async fn pins(&mut self, dataset: &Dataset, now: DateTime<Utc>) -> Result<Vec<Pin>> {
        let listed = dataset.store().list(&dataset.keys.pins()).await?;
        let (ours, strays): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|pin| keys::record_name::<u64>(&pin.location).is_some());
        self.strays.extend(strays.into_iter().map(|object| object.location));
        let pins = each(&ours, |object| dataset.store().read::<Pin>(&object.location)).await?;
        let mut live = Vec::new();
        for (object, pin) in ours.iter().zip(pins) {
            match pin {
                Some(pin) if pin.has_expired(now) => {
                    self.garbage.push(Garbage::of(object, Reason::ExpiredPin));
                }
                pin => live.extend(pin),
            }
        }
        Ok(live)
    }

    /// When the oldest work began that is still under way.
    async fn leases(
        &mut self,
        dataset: &Dataset,
        now: DateTime<Utc>,
    ) -> Result<Option<DateTime<Utc>>> {
        let mut taken = Vec::new();
        for object in dataset.store().list(&dataset.keys.leases()).await? {
            match dataset.store().read::<Lease>(&object.location).await {
                Ok(Some(lease)) if lease.is_live(now) => taken.push(lease.taken_at),
                Ok(Some(_)) => self.garbage.push(Garbage::of(&object, Reason::ExpiredLease)),
                Ok(None) => {}
                Err(Error::Damaged { .. }) => self.strays.push(object.location),
                Err(error) => return Err(error),
            }
        }
        Ok(taken.into_iter().min())
    }

    /// Asks for the commits that turn [`Sweep::expiring`] into garbage.
    pub async fn expire(&self, dataset: &Dataset) -> Result<Expired> {
        let (now, mut expired) = (dataset.lake.now(), Expired::default());
        for &(place, line) in &self.histories {
            let (history, _) = dataset.quarantine.tables()[place];
            let read = history.latest().await?;
            if !line.is_reached_by(&read) {
                let txns = read.raise(line.fence, line.oldest_retained);
                history.commit(&read, Commit { txns, ..Commit::new(now, "expire", None) }).await?;
                expired.committed = true;
            }
        }
        for &(table, line) in &self.tables {
            let waiting = dataset.staging.proposed(table.no, &dataset.delta(table)).await?;
            if waiting.iter().any(|run| matches!(run.purpose, Purpose::Expire { .. })) {
                continue;
            }
            let delta = dataset.delta(table);
            let read = delta.latest().await?;
            if line.is_reached_by(&read) {
                continue;
            }
            // The columns that the table has: new ones are for a load to bring.
            let entry = TableEntry { definition: read.commit.note.definition, ..table };
            let definition = dataset.journal.definition(entry.definition).await?;
            let (run, purpose) = (
                dataset.lake.fresh_run(read.version),
                Purpose::Expire { fence: line.fence, oldest_retained: line.oldest_retained },
            );
            dataset
                .staging
                .propose(&delta, &Manifest::new(run, entry, &definition, purpose, ())?)
                .await?;
            expired.proposed.push((table, run));
        }
        Ok(expired)
    }
}

/// Who still uses the old versions and the unfinished runs of `table`.
async fn in_use(
    dataset: &Dataset,
    table: TableEntry,
    pins: &[Pin],

    busy_since: Option<DateTime<Utc>>,
) -> Result<InUse> {
    // After the pins: a rollback is pinned until it is recorded, so it is seen in one or the other.
    let work = dataset.open_work(table, 1).await?;
    let pending: BTreeSet<u64> = work.pending_decisions().into_iter().collect();
    let coming = dataset.journal.decisions(&work.fold, |entry| pending.contains(&entry)).await?;
    let rolls_back = coming.iter().any(|(_, next)| matches!(next.action, Action::Rollback { .. }));
    let gold = dataset.gold_in_use(table).await?;
    let retention = &dataset.journal.definition(table.definition).await?.retention;
    let proposed = dataset.staging.proposals(table.no).await?.into_iter();
    let newest = dataset.journal.catalog_at(work.fold.revision()).await?.numbered(table.no);
    Ok(InUse {
        has_iceberg: dataset.journal.definition(newest.unwrap_or(table).definition).await?.iceberg,
        everything: rolls_back || gold.rolls_back || pins.iter().any(|pin| pin.onward),
        pinned: pins.iter().filter(|pin| pin.table == table.no).map(|pin| pin.version).collect(),
        proposed: proposed.map(|(_, run)| run).chain(gold.runs).collect(),
        busy_since,
        ..InUse::new(dataset.lake.now(), retention.versions, retention.grace)
    })
}

/// When rows were last erased. What was left lying about before then may have them, and gets no grace.
async fn erased_at(dataset: &Dataset) -> Result<Option<DateTime<Utc>>> {
    let erasures = dataset.journal.erasures(&*dataset.journal.cached().await?).await?;
    Ok(erasures.last.map(|(_, at)| at))
}
