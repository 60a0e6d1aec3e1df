//! What a change of columns or partitions costs, and whether the rows allow it.

use futures::TryStreamExt;
use serde::Serialize;
use weir_dataset::{Definition, header_key};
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
    /// That of `table` for the definition `new`, unless its rows rule that out.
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
        for column in new.columns.iter().filter(|it| old.column_for(&it.name).is_none()) {
            let mut fields = version.commit.note.rescued.iter();
            if let Some(former) = new.name_in(&column.name, &old)
                && let Some(field) = fields.find(|it| header_key(it) == header_key(&column.name))
            {
                require_never_both(datasets, new, former, field).await?;
            }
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
        let column = quoted(new.name_in(&partition.column, old)?);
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
    let query = format!("SELECT DISTINCT {values} FROM {} LIMIT {}", table_of(new), most + 1);
    match rows_of(datasets, &query).await? > most {
        false => Ok(()),
        true => Err(Error::Invalid(format!(
            "the rows of {} would fill more than {most} partitions; partition by columns with \
             fewer values, or raise `limits.partitions`",
            new.name
        ))),
    }
}

/// A column that is renamed to `field` would take that field's values in a backfill, and lose its own.
async fn require_never_both(
    datasets: &Datasets,
    new: &Definition,
    column: &str,
    field: &str,
) -> Result<()> {
    let query = format!(
        "SELECT 1 FROM {} WHERE {} IS NOT NULL AND array_has(json_keys(_rescued), '{}') LIMIT 1",
        table_of(new),
        quoted(column),
        field.replace('\'', "''")
    );
    match rows_of(datasets, &query).await? {
        0 => Ok(()),
        _ => Err(Error::Invalid(format!(
            "files have had both {column} and {field}, so those are two columns; give {column} \
             another name, or add {field} without `renamed_from`"
        ))),
    }
}

fn quoted(column: &str) -> String {
    format!("\"{}\"", column.replace('"', "\"\""))
}

fn table_of(definition: &Definition) -> String {
    let (name, schema_v) = (definition.name.clone(), Some(definition.schema_v));
    Relation { schema_v, ..Relation::rows(name) }.reference().to_quoted_string()
}

async fn rows_of(datasets: &Datasets, query: &str) -> Result<usize> {
    let batches = Sql::new(datasets).query(query).await?.batches;
    batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await
}
