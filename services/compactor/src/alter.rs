//! Writes a table's files again for a definition that has another layout.
//!
//! That is a job like a decision's: every earlier one is committed first, and no later one overtakes
//! it. So the files of a version, and the staged rows that join them, always have one layout.

use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use weir_commit::{
    Applies, JobProgress, Manifest, Purpose,
    superseded_files::{SupersededFiles, marks_schema},
};
use weir_dataset::{Definition, system};
use weir_journal::TableEntry;
use weir_ledger::{Dataset, OpenWork};
use weir_reader::{convert, only_fills};
use weir_store::{Error, JobId, Result, RunId};
use weir_table::{Add, DataFile, FileWriter, Part, Stats, read_parts};

/// Proposes the run of `job`, the first of `work`, which brings the `definition` of that revision.
pub(crate) async fn propose(
    dataset: &Dataset,
    work: &OpenWork,
    job: JobId,
    definition: u32,
) -> Result<RunId> {
    let (table, read) = (TableEntry { definition, ..work.table }, &work.version);
    let (delta, run) = (dataset.delta(table), dataset.lake.fresh_run(read.version));
    let from = &*dataset.journal.definition(read.commit.note.definition).await?;
    let to = &*dataset.journal.definition(definition).await?;
    let stays = |stats: Stats| {
        only_fills(from, to) && stats.null_count.get(system::RESCUED) == Some(&stats.num_records)
    };
    let rewrite = Rewrite { dataset, from, to };
    let writer = |stem, partitions| {
        FileWriter::new(&dataset.lake, delta.log.keys().run(run), stem, partitions).of_table(to)
    };

    let mut removed: Vec<&Add> = read.files.values().filter(|it| !stays(it.stats())).collect();
    removed.sort_by_key(|file| &file.partition_values);
    let parts = removed.iter().map(|file| file.part(delta.log.keys().root()));
    let files =
        (parts.collect::<Result<_>>()?, removed.iter().map(|it| it.stats().num_records).sum());
    let rows =
        writer("part", to.partition_columns()).with_file_bytes(to.compaction.target_size_bytes);
    let adds = rewrite.run(files, Definition::table_schema, rows).await?;

    let mut stored = delta.superseded_files(read).await?;
    let SupersededFiles { superseded, marks, .. } = &mut stored;
    let table_schema: fn(&Definition) -> SchemaRef = Definition::table_schema;
    for (all, stem, schema) in
        [(superseded, "_superseded", table_schema), (marks, "_marks", marks_schema)]
    {
        let old: Vec<DataFile> = all.extract_if(.., |file| !stays(file.stats())).collect();
        let files = (old.iter().map(DataFile::part).collect(), old.iter().map(|it| it.rows).sum());
        all.extend(rewrite.run(files, schema, writer(stem, Vec::new())).await?);
    }

    let jobs = vec![JobProgress { job, stops_at: None, freed: Default::default() }];
    let manifest = Manifest {
        depends_on_rows: true,
        adds,
        removes: removed.iter().map(|file| file.path.clone()).collect(),
        superseded_files: read.commit.note.superseded_files.map(|_| stored),
        applies: Applies { jobs, skipped: work.skipped.clone(), journal: work.fold.end },
        ..Manifest::new(run, table, to, Purpose::Alter, ())?
    };
    dataset.staging.propose(&delta, &manifest).await.map(|()| run)
}

struct Rewrite<'a> {
    dataset: &'a Dataset,
    from: &'a Definition,
    to: &'a Definition,
}

impl Rewrite<'_> {
    /// Has `writer` write the `rows` of `parts`, whose columns `schema` gives for each definition.
    async fn run(
        &self,
        (parts, rows): (Vec<Part>, u64),
        schema: fn(&Definition) -> SchemaRef,
        mut writer: FileWriter,
    ) -> Result<Vec<DataFile>> {
        let Self { dataset, from, to } = *self;
        let (gauge, after) =
            (dataset.lake.meter().begin(format!("rewriting {}", dataset.name), rows), schema(to));
        let mut batches = read_parts(dataset.store(), parts, &schema(from));
        while let Some((_, batch)) = batches.try_next().await? {
            writer.write(&convert(&batch, (from, to), &after).map_err(Error::internal)?).await?;
            gauge.advance(batch.num_rows() as u64);
        }
        let files = writer.finish().await?;
        match files.iter().map(|file| file.rows).sum::<u64>() == rows {
            true => Ok(files),
            false => Err(Error::Invalid(format!(
                "the files of {} do not hold the {rows} rows that they should, and were not \
                 rewritten; run `weir audit --deep`",
                dataset.name
            ))),
        }
    }
}
