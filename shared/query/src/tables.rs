//! Finds the table that a name in a query means.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    catalog::{CatalogProvider, SchemaProvider, TableProvider},
    common::DataFusionError,
};
use weir_lake::{Error, Result, each, keys::Step};
use weir_ledger::{Dataset, Datasets, TableEntry, Verdict};
use weir_table::{DataFile, Part};

use crate::{Relation, View, failure, parts::Parts, session};

/// The columns of a `__rejects` view, most telling first.
const REJECTS: &str = "_source, line, state, rule, column_name, reason, original, reasons, cells, attempt, definition, \
                       duplicate_of, duplicate_of_source, duplicate_of_row, version, decided_at, ingest_date, _delivery_id, _row";

/// Every name is taken for a domain, as only looking in the lake can tell.
#[derive(Debug)]
pub(crate) struct Domains(pub(crate) Datasets);

impl CatalogProvider for Domains {
    fn schema_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Domain { datasets: self.0.clone(), name: name.to_owned() }))
    }
}

#[derive(Debug)]
struct Domain {
    datasets: Datasets,
    name: String,
}

#[async_trait]
impl SchemaProvider for Domain {
    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn table_exist(&self, _: &str) -> bool {
        false
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>, DataFusionError> {
        let Some(relation) = Relation::parse(&self.name, name) else { return Ok(None) };
        match open(&self.datasets, &relation).await {
            Ok(table) => Ok(Some(table)),
            Err(error) => Err(DataFusionError::External(Box::new(error))),
        }
    }
}

async fn open(datasets: &Datasets, relation: &Relation) -> Result<Arc<dyn TableProvider>> {
    let dataset = datasets.get(&relation.dataset);
    let table = dataset.table(relation.schema_v).await?;
    let parts = match relation.view {
        View::Rejects => return rejects(datasets, &dataset, table).await,
        View::Held => held(&dataset, table).await?,
        View::Rows => {
            let silver = dataset.silver(table);
            silver.parts(&*silver.latest().await?)?
        }
    };
    // The definition's columns, not the log's, so that a new one can be named as soon as it is applied.
    let definition = dataset.definition(table.definition).await?;
    Ok(Arc::new(Parts::new(definition.table_schema(), &definition.partition_columns(), parts)))
}

async fn held(dataset: &Dataset, table: TableEntry) -> Result<Vec<Part>> {
    let held = dataset
        .open_work()
        .await?
        .at_step(Step::Held)
        .into_iter()
        .filter(|pass| pass.table == table.no);
    let staged = each(held.collect::<Vec<_>>(), |pass| dataset.staged(pass)).await?;
    Ok(staged.iter().flatten().flat_map(|staged| &staged.rows).map(DataFile::part).collect())
}

async fn rejects(
    datasets: &Datasets,
    dataset: &Dataset,
    table: TableEntry,
) -> Result<Arc<dyn TableProvider>> {
    let context = session(datasets)?;
    let mut selects = Vec::new();
    for (history, states) in dataset.quarantine.tables() {
        let version = history.latest().await?;
        let parts = version
            .files
            .values()
            .map(|file| file.part(history.keys().root()))
            .collect::<Result<_>>()?;
        let name = states[0].name();
        let verdicts =
            Parts::new(Verdict::schema().clone(), &version.metadata.partition_columns, parts);
        context.register_table(name, Arc::new(verdicts)).map_err(Error::internal)?;
        let states: Vec<String> =
            states.iter().map(|state| format!("'{}'", state.name())).collect();
        selects.push(format!(
            "SELECT {REJECTS} FROM (
                 SELECT *, row_number() OVER (PARTITION BY _delivery_id, _source, _row ORDER BY version DESC) AS age
                 FROM {name} WHERE table_no = {}
             ) WHERE age = 1 AND state IN ({})",
            table.no,
            states.join(", ")
        ));
    }
    Ok(context.sql(&selects.join(" UNION ALL ")).await.map_err(failure)?.into_view())
}
