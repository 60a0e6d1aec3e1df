//! Reads what is needed to tell one table's garbage.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use weir_commit::{RunNote, files_of};
use weir_store::{
    CONCURRENT_REQUESTS, ObjectMeta, Path, Result, RunId, Store, each,
    keys::{self, InTable},
};
use weir_table::{Snapshot, Table};

use super::{
    Garbage, Reason, iceberg,
    plan::{Keep, Line, Runs, old_checkpoints},
};

/// What holds back a table's fence and oldest retained version, and keeps its files in place.
pub(super) struct InUse {
    /// Versions that were the newest at this time or later are retained.
    pub(super) retained_since: DateTime<Utc>,
    /// Runs that began at this time or later are within their grace.
    pub(super) grace_since: DateTime<Utc>,
    /// When the oldest work began that is under a live lease.
    pub(super) busy_since: Option<DateTime<Utc>>,
    /// The runs that wait for the publisher or for a person.
    pub(super) proposed: BTreeSet<RunId>,
    pub(super) pinned: BTreeSet<u64>,
    /// Whether any version may yet be read.
    pub(super) everything: bool,
    pub(super) has_iceberg: bool,
}

/// The time `span` before `now`, or the beginning of time.
pub(super) fn ago(now: DateTime<Utc>, span: Option<Duration>) -> DateTime<Utc> {
    span.and_then(|span| now.checked_sub_signed(TimeDelta::from_std(span).ok()?))
        .unwrap_or(DateTime::<Utc>::MIN_UTC)
}

impl InUse {
    /// What time alone keeps in use.
    pub(super) fn new(now: DateTime<Utc>, versions: Option<Duration>, grace: Duration) -> Self {
        Self {
            retained_since: ago(now, versions),
            grace_since: ago(now, Some(grace)),
            busy_since: None,
            proposed: BTreeSet::new(),
            pinned: BTreeSet::new(),
            everything: false,
            has_iceberg: false,
        }
    }
}

#[derive(Default)]
pub(super) struct Survey {
    /// What lies behind the fence and the oldest retained version that are committed.
    pub(super) garbage: Vec<Garbage>,
    /// What else lies behind `raise`.
    pub(super) expiring: Vec<Garbage>,
    /// Set only if it frees something, so that an idle table gets no commits.
    pub(super) raise: Option<Line>,
    pub(super) strays: Vec<Path>,
}

impl Survey {
    /// Surveys a table by `latest`, which must have been read before `in_use` was.
    pub(super) async fn take<N: RunNote>(
        store: &Store,
        log: &Table<N>,
        latest: &Snapshot<N>,
        in_use: &InUse,
    ) -> Result<Self> {
        let (mut survey, mut iceberg) = (Self::default(), iceberg::Files::default());
        let (mut runs, mut checkpoints) = (Runs::new(), BTreeMap::<u64, ObjectMeta>::new());
        for object in store.list(log.keys().root()).await? {
            match log.keys().parse(&object.location) {
                Some(InTable::Data(run)) => runs.entry(run).or_default().data.push(object),
                Some(InTable::Manifest(run)) => {
                    runs.entry(run).or_default().manifest = Some(object)
                }
                Some(InTable::Success(run)) => runs.entry(run).or_default().is_settled = true,
                Some(InTable::Checkpoint(version)) => drop(checkpoints.insert(version, object)),
                Some(InTable::Iceberg(kind)) => iceberg.0.push((kind, object)),
                Some(InTable::Commit(_) | InTable::LastCheckpoint) => {}
                None => survey.strays.push(object.location),
            }
        }

        let table = Surveyor { store, log, latest, in_use };
        let exported = iceberg.oldest_retained(store, log, latest, in_use.has_iceberg).await?;
        let oldest_retained = if in_use.everything { 0 } else { exported };
        survey.garbage = match in_use.has_iceberg {
            true => iceberg.expired(store, exported).await?,
            false => iceberg.unwanted(latest.version),
        };
        let (now, wanted) =
            (Line { fence: latest.fence(), oldest_retained }, table.wanted(&runs).await?);
        let keep = table.keep(now, &runs).await?;
        let then = if wanted == now { None } else { Some(table.keep(wanted, &runs).await?) };
        let doubtful = [&keep].into_iter().chain(&then).flat_map(|keep| keep.doubtful(&runs));
        let committed = table.commits_of(doubtful.map(|(run, _)| *run).collect()).await?;

        survey.garbage.extend(keep.garbage(&runs, &committed).into_iter().map(|(_, file)| file));
        let due: BTreeSet<&Garbage> = survey.garbage.iter().collect();
        let mut expiring = then.map(|then| then.garbage(&runs, &committed)).unwrap_or_default();
        expiring.retain(|(_, file)| !due.contains(file));
        // No further than it must go: any run that it passes has to be computed again.
        let fence = expiring.iter().map(|(run, _)| run.read_version + 1).max();
        survey.raise = fence.map(|fence| Line { fence, ..wanted });
        survey.expiring = expiring.into_iter().map(|(_, file)| file).collect();

        let versions = checkpoints.keys().copied().collect();
        let old = old_checkpoints(&versions, in_use.pinned.iter().copied(), oldest_retained);
        let old =
            old.iter().map(|version| Garbage::of(&checkpoints[version], Reason::OldCheckpoint));
        survey.garbage.extend(old);
        Ok(survey)
    }
}

struct Surveyor<'a, N> {
    store: &'a Store,
    log: &'a Table<N>,
    latest: &'a Snapshot<N>,
    in_use: &'a InUse,
}

impl<N: RunNote> Surveyor<'_, N> {
    /// How far the fence and the oldest retained version may be raised. Clocks decide this, and
    /// nothing else.
    async fn wanted(&self, runs: &Runs) -> Result<Line> {
        let (in_use, latest) = (self.in_use, self.latest);
        let is_young = |object: &ObjectMeta| object.last_modified > in_use.grace_since;
        let unfinished = runs.iter().filter(|(_, folder)| {
            !folder.is_settled && folder.data.iter().chain(&folder.manifest).any(is_young)
        });
        let waiting = unfinished.map(|(run, _)| run).chain(&in_use.proposed);
        let waiting = waiting.map(|run| run.read_version).filter(|read| *read >= latest.fence());
        let mut fence =
            waiting.fold(self.made_by(in_use.grace_since, latest.fence()).await?, u64::min);
        if let Some(since) = in_use.busy_since {
            fence = fence.min(self.made_by(since, latest.fence()).await?.saturating_sub(1));
        }
        let oldest_retained = if in_use.everything {
            0
        } else {
            let made = self.made_by(in_use.retained_since, latest.oldest_retained()).await?;
            made.saturating_sub(1).max(latest.oldest_retained())
        };
        Ok(Line { fence: fence.max(latest.fence()), oldest_retained })
    }

    /// How many versions had been made by `time`, or `at_least` if that is more.
    async fn made_by(&self, time: DateTime<Utc>, at_least: u64) -> Result<u64> {
        if self.latest.commit.at <= time {
            return Ok(self.latest.version + 1);
        }
        let (mut low, mut high) = (at_least, self.latest.version);
        while low < high {
            let middle = low.midpoint(high);
            if self.log.commit_of(middle).await?.at <= time {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    async fn keep(&self, line: Line, runs: &Runs) -> Result<Keep> {
        let mut parts = files_of(self.store, self.log, self.latest).await?;
        for &version in
            self.in_use.pinned.range(..line.oldest_retained).chain([&line.oldest_retained])
        {
            if version < self.latest.version {
                parts.extend(
                    files_of(self.store, self.log, &self.log.version(version).await?).await?,
                );
            }
        }
        let listed: BTreeSet<&Path> =
            runs.values().flat_map(|folder| &folder.data).map(|file| &file.location).collect();
        let unlisted = parts.iter().filter(|part| !listed.contains(&part.key));
        let runs = unlisted.filter_map(|part| Some(self.log.keys().in_run(&part.key)?.0)).collect();
        let files = parts.into_iter().flat_map(|part| [keys::index_of(&part.key), part.key]);
        Ok(Keep { line, files: files.collect(), runs })
    }

    /// The version that committed each of `runs`, for those that were.
    ///
    /// The log is asked, and not `_SUCCESS`, so that the loss of a mark cannot lose the rows too.
    /// A run is committed soon after the version that it read, so this reads few entries.
    async fn commits_of(&self, mut runs: BTreeSet<RunId>) -> Result<BTreeMap<RunId, u64>> {
        let (mut found, mut next) = (BTreeMap::new(), 0);
        while let Some(first) = runs.first() {
            next = next.max(first.read_version + 1);
            let versions = next..(next + CONCURRENT_REQUESTS as u64).min(self.latest.version + 1);
            if versions.is_empty() {
                break;
            }
            next = versions.end;
            let commits = each(versions.clone(), |version| self.log.commit_of(version)).await?;
            for (version, commit) in versions.zip(commits) {
                found.extend(
                    commit.note.run().filter(|run| runs.remove(run)).map(|run| (run, version)),
                );
            }
        }
        Ok(found)
    }
}
