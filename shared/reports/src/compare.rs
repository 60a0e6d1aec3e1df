//! What a dataset file would change.

use weir_dataset::{Change, Definition};
use weir_journal::Catalog;
use weir_ledger::Dataset;
use weir_store::{Error, Result};

/// What `new` changes, and whether it begins a table.
pub async fn compare(
    dataset: &Dataset,
    catalog: &Catalog,
    new: &Definition,
) -> Result<(Vec<Change>, bool)> {
    let newest = catalog.entry.tables.iter().map(|table| table.schema_v).max().unwrap_or(0);
    let same = catalog.with_schema_v(new.schema_v);
    let old =
        dataset.journal.definition(same.map_or_else(|| catalog.promoted(), Ok)?.definition).await?;
    if new.gold.is_some() != catalog.is_gold() {
        let is = if catalog.is_gold() { "is computed by a query" } else { "is loaded from files" };
        return Err(Error::Invalid(format!(
            "{} {is}, and that cannot change; give this dataset another name",
            dataset.name
        )));
    }
    let changes = new.changes_from(&old);
    let breaking: Vec<String> =
        changes.iter().filter(|change| change.needs_new_table()).map(ToString::to_string).collect();
    let (name, next) = (&dataset.name, newest + 1);
    if same.is_none() && new.schema_v <= newest {
        return Err(Error::Invalid(format!(
            "{name} has no live table with schema_v {}, and numbers are not used again; set \
             `schema_v: {next}`",
            new.schema_v
        )));
    }
    if same.is_some() && !breaking.is_empty() {
        return Err(Error::Invalid(format!(
            "the table of {name} cannot take this change as it is ({}); set `schema_v: {next}` to \
             build a new one beside it",
            breaking.join("; ")
        )));
    }
    Ok((changes, same.is_none()))
}

/// Each of `changes` as a line.
pub fn lines(changes: &[Change]) -> Vec<String> {
    changes.iter().map(ToString::to_string).collect()
}
