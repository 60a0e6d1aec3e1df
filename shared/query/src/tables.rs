//! Finds the table that a name in a query means.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use datafusion::{
    catalog::{CatalogProvider, SchemaProvider, TableProvider},
    common::DataFusionError,
};
use weir_lake::{Error, Result, each, keys::Step};
use weir_ledger::{Candidate, CandidateState, Dataset, Datasets, TableEntry, Verdict};

use crate::{File, Options, Relation, View, When, failure, locked, parts::Parts, session};

/// The columns of a `__rejects` view, most telling first.
const REJECTS: &str = "_source, line, state, rule, column_name, reason, original, reasons, cells, attempt, definition, \
                       duplicate_of, duplicate_of_source, duplicate_of_row, version, decided_at, ingest_date, _delivery_id, _row";

/// The tables of a session.
#[derive(Debug)]
pub(crate) struct Tables {
    pub(crate) datasets: Datasets,
    pub(crate) options: Options,
    /// What stands in for a relation, whatever the lake has.
    pub(crate) bound: Mutex<BTreeMap<Relation, Arc<Parts>>>,
    /// What the query in hand has opened, so that each mention of a table sees one version.
    pub(crate) opened: Mutex<BTreeMap<Relation, Arc<Parts>>>,
}

/// Every name is taken for a domain, as only looking in the lake can tell.
#[derive(Debug)]
pub(crate) struct Domains(pub(crate) Arc<Tables>);

impl CatalogProvider for Domains {
    fn schema_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Domain { tables: self.0.clone(), name: name.to_owned() }))
    }
}

#[derive(Debug)]
struct Domain {
    tables: Arc<Tables>,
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
        match self.tables.open(relation).await {
            Ok(table) => Ok(Some(table)),
            Err(error) => Err(DataFusionError::External(Box::new(error))),
        }
    }
}

impl Tables {
    /// The size of the files that the query in hand may read.
    pub(crate) fn size_bytes(&self) -> u64 {
        locked(&self.opened).values().map(|parts| parts.size_bytes()).sum()
    }

    async fn open(&self, relation: Relation) -> Result<Arc<dyn TableProvider>> {
        let known =
            [&self.opened, &self.bound].iter().find_map(|map| locked(map).get(&relation).cloned());
        let parts = match known {
            Some(parts) => parts,
            None => {
                self.check_travel(&relation)?;
                let dataset = self.datasets.get(&relation.dataset);
                let table = dataset.table(relation.schema_v).await?;
                Arc::new(match relation.view {
                    View::Rejects => return rejects(&self.datasets, &dataset, table).await,
                    View::Held => self.held(&dataset, table).await?,
                    View::Rows => self.rows(&dataset, table).await?,
                })
            }
        };
        locked(&self.opened).insert(relation, parts.clone());
        Ok(parts)
    }

    fn check_travel(&self, relation: &Relation) -> Result<()> {
        let why = match self.options.when {
            When::Now => return Ok(()),
            _ if relation.view != View::Rows => {
                "only published rows have versions; leave out __rejects and __held"
            }
            When::Version(_) if !locked(&self.opened).is_empty() => {
                "each table numbers its own versions, so a query on several needs a time; use --as-of"
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(why.into()))
    }

    async fn rows(&self, dataset: &Arc<Dataset>, table: TableEntry) -> Result<Parts> {
        let Options { when, pins, .. } = &self.options;
        let version = when.open(dataset, table, pins.as_ref()).await?;
        // The definition's columns, not the log's, so that a new one can be named as soon as it is applied.
        let columns =
            if *when == When::Now { table.definition } else { version.commit.note.definition };
        let files = File::all(&dataset.delta(table), &version)?;
        Ok(Parts::of(&*dataset.definition(columns).await?, files))
    }

    async fn held(&self, dataset: &Arc<Dataset>, table: TableEntry) -> Result<Parts> {
        let files = if table.is_gold() {
            let version = When::Now.open(dataset, table, self.options.pins.as_ref()).await?;
            match dataset.candidate(table, &version).await? {
                None | Some(Candidate { state: CandidateState::Broken { .. }, .. }) => Vec::new(),
                Some(Candidate { run, .. }) => {
                    let delta = dataset.delta(table);
                    File::after(&delta, &version, &delta.manifest(run).await?)?
                }
            }
        } else {
            held(dataset, table).await?
        };
        Ok(Parts::staged(dataset.store(), &*dataset.definition(table.definition).await?, files))
    }
}

async fn held(dataset: &Dataset, table: TableEntry) -> Result<Vec<File>> {
    let held = dataset
        .open_work()
        .await?
        .at_step(Step::Held)
        .into_iter()
        .filter(|pass| pass.table == table.no);
    let staged = each(held.collect::<Vec<_>>(), |pass| dataset.staged(pass)).await?;
    Ok(staged.iter().flatten().flat_map(|staged| &staged.rows).map(File::from).collect())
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
            .map(|file| file.part(history.keys().root()).map(File::from))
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
