//! Commits loads while their table is written again, in the layout that it still has.
//!
//! They were validated by the new definition. One goes ahead only if its rows come back from the old
//! layout just as they were, so the table ends as it would have if the load had waited.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use weir_bus::Bus;
use weir_commit::{DeltaVersion, Manifest, superseded_files::marks_schema};
use weir_dataset::{Definition, WriteMode};
use weir_ledger::{Dataset, OpenWork, StagedJob};
use weir_reader::convert;
use weir_store::{JobId, Result};
use weir_table::{DataFile, FileWriter, Partition, index::IndexCache, read_parts};

use crate::{
    merge::{run::Run, select},
    proposed,
};

/// The rewrite waits this often and this long for the publisher to commit the last of them.
const LOOKS: u32 = 600;
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The loads behind the first job of some work, which alters the table.
pub(super) struct Overtaking<'a> {
    dataset: &'a Dataset,
    bus: &'a dyn Bus,
    index_cache: &'a IndexCache,
    work: &'a OpenWork,
    /// The definition by which the table's files were written.
    old: &'a Definition,
    has_proposed: bool,
    is_stopped: bool,
}

impl<'a> Overtaking<'a> {
    pub(super) fn new(
        dataset: &'a Dataset,
        bus: &'a dyn Bus,
        index_cache: &'a IndexCache,
        work: &'a OpenWork,
        old: &'a Definition,
    ) -> Self {
        // A snapshot would replace every file that has been written so far.
        let is_stopped = old.write.mode == WriteMode::Snapshot;
        Self { dataset, bus, index_cache, work, old, has_proposed: false, is_stopped }
    }

    /// From now on, loads wait for the switch.
    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Proposes a run of the loads that are approved, if there are any and they fit.
    pub(super) async fn let_through(&mut self) -> Result<()> {
        let (dataset, table) = (self.dataset, self.work.table);
        if self.is_stopped || self.has_proposed && !self.is_settled().await? {
            return Ok(());
        }
        let work = dataset.open_work(table, OpenWork::WINDOW).await?;
        if work.jobs.first().map(|job| job.id) != self.work.jobs.first().map(|job| job.id) {
            return Ok(());
        }
        let mut jobs = Vec::new();
        for job in select::behind_alter(dataset, self.old, &work).await? {
            let Some(fitted) = self.in_old_layout(&job).await? else {
                self.stop();
                break;
            };
            jobs.push(Arc::new(fitted));
        }
        if jobs.is_empty() {
            return Ok(());
        }
        let delta = dataset.delta(table);
        let mut run = Run::open(dataset, &delta, &work, jobs, self.index_cache).await?;
        self.has_proposed = true;
        // So that it is declined if another worker's rewrite is switched in first.
        let manifest = Manifest { depends_on_rows: true, ..Box::pin(run.build()).await? };
        dataset.staging.propose(&delta, &manifest).await?;
        proposed(self.bus, dataset, table, run.id).await;
        Ok(())
    }

    async fn is_settled(&self) -> Result<bool> {
        Ok(self.dataset.staging.proposals(self.work.table.no).await?.is_empty())
    }

    /// The table's version once those runs are committed, if it has other rows than `read`.
    pub(super) async fn since(&mut self, read: &DeltaVersion) -> Result<Option<Arc<DeltaVersion>>> {
        // If the publisher takes longer, it declines the rewrite, which then begins again.
        for _ in 0..if std::mem::take(&mut self.has_proposed) { LOOKS } else { 0 } {
            if self.is_settled().await? {
                break;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let newest = self.dataset.delta(self.work.table).latest().await?;
        let (then, now) = (&read.commit.note, &newest.commit.note);
        let has_loaded = now.rows_version > read.version && now.definition == then.definition;
        Ok(has_loaded.then_some(newest))
    }

    /// `job` with its rows and marks staged again, unless the old layout cannot hold one of them.
    async fn in_old_layout(&self, job: &StagedJob) -> Result<Option<StagedJob>> {
        let mut job = job.clone();
        for staged in &mut job.staged {
            let new = &self.dataset.journal.definition(staged.operation.definition).await?;
            let partitions = self.old.partition_columns();
            let rows =
                self.restage(job.job, new, &staged.rows, Definition::table_schema, partitions);
            let marks = self.restage(job.job, new, &staged.marks, marks_schema, Vec::new());
            let (Some(rows), Some(marks)) = (rows.await?, marks.await?) else { return Ok(None) };
            staged.partitions =
                BTreeSet::<Partition>::from_iter(rows.iter().map(|file| file.partition.clone()));
            (staged.rows, staged.marks) = (rows, marks);
        }
        Ok(Some(job))
    }

    async fn restage(
        &self,
        job: JobId,
        new: &Definition,
        files: &[DataFile],
        schema: fn(&Definition) -> SchemaRef,
        partitions: Vec<String>,
    ) -> Result<Option<Vec<DataFile>>> {
        let (Dataset { lake, keys, .. }, old) = (self.dataset, self.old);
        let (folder, before, after) =
            (keys.staged(job, lake.fresh_run(0)), schema(old), schema(new));
        let mut writer = FileWriter::new(lake, folder, "old", partitions).of_table(old);
        let mut batches =
            read_parts(lake.store(), files.iter().map(DataFile::part).collect(), &after);
        while let Some((_, batch)) = batches.try_next().await? {
            let comes_back =
                |rows: &_| convert(rows, (old, new), &after).is_ok_and(|it| it == batch);
            match convert(&batch, (new, old), &before).ok().filter(comes_back) {
                Some(rows) => writer.write(&rows).await?,
                None => {
                    writer.abandon().await;
                    return Ok(None);
                }
            }
        }
        writer.finish().await.map(Some)
    }
}
