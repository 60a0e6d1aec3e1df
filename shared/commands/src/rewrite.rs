//! What a change of columns or partitions costs, and whether the rows allow it.

use futures::TryStreamExt;
use serde::Serialize;
use weir_dataset::Definition;
use weir_journal::TableEntry;
use weir_ledger::Datasets;
use weir_query::{Relation, Sql};
use weir_store::{Error, Result};

/// The files of a table that are written again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Rewrite {
    /// How many they are.
    pub files: u64,
    /// Their rows.
    pub rows: u64,
    /// Their size.
    pub size_bytes: u64,
}

impl Rewrite {
    /// That of `table` for the definition `new`, unless it would have too many partitions.
    pub(crate) async fn of(
        datasets: &Datasets,
        table: TableEntry,
        new: &Definition,
    ) -> Result<Self> {
        let dataset = datasets.get(&new.name);
        let version = dataset.delta(table).latest().await?;
        let old = dataset.definition_of(table, &version).await?;
        if !table.is_gold() && new.partition_by != old.partition_by {
            require_few_partitions(datasets, &old, new).await?;
        }
        let files = || version.files.values();
        Ok(Self {
            files: files().count() as u64,
            rows: files().map(|file| file.stats().num_records).sum(),
            size_bytes: files().map(|file| file.size).sum(),
        })
    }
}

/// Once the change is in the journal, loads wait for it, however many files it makes.
async fn require_few_partitions(
    datasets: &Datasets,
    old: &Definition,
    new: &Definition,
) -> Result<()> {
    let values = new.partition_by.iter().filter_map(|partition| {
        let column = format!("\"{}\"", new.name_in(&partition.column, old)?.replace('"', "\"\""));
        Some(
            partition
                .part
                .map_or(column.clone(), |it| format!("date_part('{}', {column})", it.name())),
        )
    });
    let (values, most) = (Vec::from_iter(values).join(", "), new.limits.partitions);
    if values.is_empty() {
        return Ok(());
    }
    let table = Relation { schema_v: Some(new.schema_v), ..Relation::rows(new.name.clone()) };
    let query = format!(
        "SELECT DISTINCT {values} FROM {} LIMIT {}",
        table.reference().to_quoted_string(),
        most + 1
    );
    let batches = Sql::new(datasets).query(&query).await?.batches;
    match batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await? > most {
        false => Ok(()),
        true => Err(Error::Invalid(format!(
            "the rows of {} would fill more than {most} partitions; partition by columns with \
             fewer values, or raise `limits.partitions`",
            new.name
        ))),
    }
}
