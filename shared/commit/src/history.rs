//! What has come of a delivery in one table, read from the commits that name it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use weir_journal::Point;
use weir_journal::{Log, Reading};
use weir_reader::Refusal;
use weir_store::{CONCURRENT_REQUESTS, DeliveryId, Path, Result, RunId, digest, each};

use crate::{Account, DeltaTable, DeltaVersion, Fate, Manifest, OperationKind, Outcome};

/// An outcome, with the commit that holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Committed {
    /// The version.
    pub version: u64,
    /// When it was committed.
    pub committed_at: DateTime<Utc>,
    /// Its run.
    pub run: RunId,
    /// The outcome.
    pub outcome: Outcome,
}

/// All the outcomes of one delivery in one table, first to last. None means that it is not loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(pub Vec<Committed>);

impl History {
    /// The first version whose outcome a rollback `to` that point undoes.
    pub fn undone_by(&self, to: Point) -> Option<u64> {
        self.0.iter().skip(1).find(|it| !to.follows(it.outcome.job)).map(|it| it.version)
    }

    /// Where the delivery stands.
    pub fn account(&self) -> Option<&Account> {
        self.0.last().map(|last| &last.outcome.account)
    }

    /// Why it stands refused, if it does.
    pub fn refusal(&self) -> Option<&Refusal> {
        if let Fate::Refused(why) = &self.account()?.fate { Some(why) } else { None }
    }

    /// The last outcome up to `version`.
    pub fn at(&self, version: u64) -> Option<&Committed> {
        self.0.iter().rfind(|it| it.version <= version)
    }

    /// The outcomes that no rollback has undone, the latest first.
    pub fn lasting(&self) -> impl Iterator<Item = &Committed> {
        let mut before = u64::MAX;
        self.0.iter().rev().filter(move |it| match it.outcome.operation.kind {
            _ if it.version >= before => false,
            OperationKind::Restore { undone } => {
                before = undone.unwrap_or(before);
                false
            }
            _ => true,
        })
    }

    /// The reading that its rows are numbered by.
    pub fn reading(&self) -> Option<Reading> {
        let Committed { version, outcome, .. } = self.lasting().find(|it| it.outcome.read_all)?;
        Some(Reading {
            job: outcome.job,
            version: *version,
            definition: outcome.operation.definition,
            rows: outcome.account.rows.received,
            detected: outcome.detected.clone(),
            divisions: outcome.divisions.clone(),
        })
    }
}

impl DeltaTable {
    /// The history of each of `ids` up to `version`.
    pub async fn histories(
        &self,
        version: &DeltaVersion,
        ids: &[DeliveryId],
    ) -> Result<BTreeMap<DeliveryId, History>> {
        let keys: Vec<u64> = ids.iter().map(key).collect();
        let versions: BTreeSet<u64> =
            self.index.find(self, version.version, &keys).await?.into_iter().flatten().collect();
        let mut histories: BTreeMap<_, History> =
            ids.iter().map(|id| (*id, History::default())).collect();
        for versions in Vec::from_iter(versions).chunks(CONCURRENT_REQUESTS) {
            for (&version, found) in
                versions.iter().zip(each(versions, |it| self.run_of(*it)).await?)
            {
                let Some((committed_at, manifest)) = found else { continue };
                for outcome in &manifest.outcomes {
                    histories.entry(outcome.operation.delivery).and_modify(|history| {
                        history.0.push(Committed {
                            version,
                            committed_at,
                            run: manifest.run,
                            outcome: outcome.clone(),
                        })
                    });
                }
            }
        }
        Ok(histories)
    }

    /// The history of one delivery, up to the newest version.
    pub async fn history(&self, id: DeliveryId) -> Result<History> {
        Ok(self.histories(&*self.latest().await?, &[id]).await?.remove(&id).unwrap_or_default())
    }

    /// The time and the manifest of `version`, unless it commits no run.
    pub async fn run_of(&self, version: u64) -> Result<Option<(DateTime<Utc>, Arc<Manifest>)>> {
        let (at, run) = match self.runs.get(&version) {
            Some(known) => known,
            None => self.log.commit_of(version).await.map(|it| (it.at, it.note.run))?,
        };
        self.runs.insert(version, (at, run));
        let Some(run) = run else { return Ok(None) };
        Ok(Some((at, self.manifest(run).await?)))
    }

    /// The version, up to `newest`, that committed `run`. Only the first few after the one that it
    /// read are asked, as a run that waits longer is hardly ever committed.
    pub async fn version_of(&self, run: RunId, newest: &DeltaVersion) -> Result<Option<u64>> {
        for version in (run.read_version + 1..=newest.version).take(256) {
            if self.log.commit_of(version).await?.note.run == Some(run) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// Stores the parts of its index up to `version` that are missing.
    pub async fn write_index(&self, version: u64) -> Result<()> {
        self.index.write(self, version).await.map(drop)
    }

    /// The parts of its index that do not hold what the commits up to `version` say.
    pub async fn wrong_segments(&self, version: u64) -> Result<Vec<Path>> {
        self.index.wrong(self, version).await
    }
}

fn key(id: &DeliveryId) -> u64 {
    digest(&id.to_string())
}

impl Log for DeltaTable {
    async fn keys(&self, version: u64) -> Result<Vec<u64>> {
        let commit = self.log.commit_of(version).await?;
        self.runs.insert(version, (commit.at, commit.note.run));
        Ok(commit.note.deliveries.iter().map(key).collect())
    }
}
