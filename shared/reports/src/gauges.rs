//! The figures that monitoring watches.

use std::collections::BTreeMap;

use futures::FutureExt;
use weir_dataset::DatasetName;
use weir_ledger::Landing;
use weir_store::{Result, each};

use crate::{Backlog, Queue, Reports, Status};

/// How a whole lake stands.
#[derive(Clone, Debug)]
pub struct LakeGauges {
    /// Each dataset, and the work that waits for each service in it.
    pub datasets: Vec<(Status, Backlog<Queue>)>,
    /// Why that cannot be said of the other datasets.
    pub unreadable: BTreeMap<DatasetName, String>,
    /// How many dead letters there are, if the broker answers.
    pub dead_letters: Option<usize>,
}

impl Reports {
    /// How the lake stands. Unlike a status, this lists each landing however full it is.
    pub async fn lake_gauges(&self) -> Result<LakeGauges> {
        let (statuses, unreadable) = self.statuses(&self.datasets.names().await?).await?;
        let backlogs = each(&statuses, |status| self.whole_backlog(status, &statuses));
        let letters = self.given_up().map(|letters| Ok(letters.ok().map(|all| all.len())));
        let (backlogs, dead_letters) = futures::try_join!(backlogs, letters)?;
        let datasets = statuses.into_iter().zip(backlogs).collect();
        Ok(LakeGauges { datasets, unreadable, dead_letters })
    }

    async fn whole_backlog(&self, status: &Status, all: &[Status]) -> Result<Backlog<Queue>> {
        let mut backlog = self.queues(status, all).await?;
        if status.gold.is_none() && status.files.waiting != Some(0) {
            let dataset = self.datasets.get(&status.dataset);
            let Landing { mut files, tables, .. } = dataset.landing().await?;
            files.retain(|file| !tables.hold(&file.name));
            let waiting = dataset.unrecorded(&*dataset.journal.latest().await?, &files).await?;
            backlog.ingestor = waiting.iter().map(|file| Some(file.object.last_modified)).collect();
        }
        Ok(backlog)
    }
}
