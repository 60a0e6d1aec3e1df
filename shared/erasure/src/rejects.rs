//! Takes the text of erased rows out of every reject record, whichever table or delivery it is of.

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use futures::TryStreamExt;
use weir_dataset::system;
use weir_ledger::Dataset;
use weir_rejects::{Quarantine, RejectRecord};
use weir_store::{Result, RunId};
use weir_table::{Add, Commit, FileWriter, Snapshot, Table};

use crate::{rows::Among, target::Target};

type RejectTable = Table<Option<RunId>>;

pub(crate) async fn blank(target: &Target) -> Result<()> {
    let (dataset, erasures) = (&*target.dataset, target.erasures().await?);
    let erased = Among::new(&erasures.rows);
    for (table, _) in dataset.quarantine.tables().into_iter().filter(|_| !erasures.rows.is_empty())
    {
        loop {
            let (read, now) = (table.latest().await?, dataset.lake.now());
            let commit = match Box::pin(rewrite(dataset, table, &read, &erased)).await? {
                Some(commit) => commit,
                None if read.oldest_retained().min(read.fence()) + 1 >= read.version
                    && read.commit.removes.is_empty() =>
                {
                    break;
                }
                None => {
                    let txns = read.raise(read.version, read.version);
                    Commit { txns, ..Commit::new(now, "expire", None) }
                }
            };
            let expires = commit.removes.is_empty();
            if table.commit(&read, commit).await?.is_some() && expires {
                break;
            }
        }
    }
    Ok(())
}

/// For each of `records`, whether it is of an erased row, and has any text.
pub(crate) fn quote(records: &RecordBatch, erased: &Among) -> Vec<bool> {
    let [original, cells, reason] =
        ["original", "cells", "reason"].map(|it| records[it].as_string::<i32>());
    let has_text = |row| {
        !original.value(row).is_empty() || cells.value(row) != "{}" || !reason.value(row).is_empty()
    };
    erased
        .each(records)
        .into_iter()
        .enumerate()
        .map(|(row, is_erased)| is_erased && has_text(row))
        .collect()
}

/// The commit that replaces the files of `read` which have such text, if any has.
async fn rewrite(
    dataset: &Dataset,
    table: &RejectTable,
    read: &Snapshot<Option<RunId>>,
    erased: &Among<'_>,
) -> Result<Option<Commit<Option<RunId>>>> {
    let (root, now, run) =
        (table.keys().root(), dataset.lake.now(), dataset.lake.fresh_run(read.version));
    let records =
        async |file: &Add| file.part(root)?.read(dataset.store(), RejectRecord::schema()).await;
    let mut writer = FileWriter::new(
        &dataset.lake,
        table.keys().run(run),
        "part",
        vec![Quarantine::PARTITION.into()],
    );
    let mut commit = Commit::new(now, "erase", Some(run));
    for file in read.files.values() {
        let stats = file.stats();
        if !erased.deliveries().any(|id| stats.may_hold(system::DELIVERY_ID, id))
            || !records(file)
                .await?
                .try_any(async |batch| quote(&batch, erased).contains(&true))
                .await?
        {
            continue;
        }
        let mut batches = records(file).await?;
        while let Some(batch) = batches.try_next().await? {
            writer
                .write(&RejectRecord::blank_where(
                    &batch,
                    &BooleanArray::from(erased.each(&batch)),
                )?)
                .await?;
        }
        commit.removes.push(file.removal(now, true));
    }
    commit.adds = Quarantine::adds(writer.finish().await?, root, now, true)?;
    Ok((!commit.removes.is_empty()).then_some(commit))
}
