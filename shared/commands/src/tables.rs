//! Chooses among a dataset's tables: promotes, retires and rebuilds them.

use serde::Serialize;
use weir_dataset::DatasetName;
use weir_journal::{Catalog, Revision, RevisionKind, TableEntry};
use weir_ledger::Dataset;
use weir_reports::way_out_of_shortfall;
use weir_store::{Error, Result, TableNo, each};

use crate::{Asker, Commands, Forecast, dry_run::Workspace};

/// What was, or in a dry run would be, done to a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TableChange {
    /// The dataset.
    pub dataset: DatasetName,
    /// The tables concerned, by `schema_v`. Empty if there was nothing to do.
    pub schema_vs: Vec<u32>,
    /// Where readers find each of those, in the same order.
    pub table_uris: Vec<String>,
    /// What it would change, if this was a dry run.
    pub forecast: Option<Forecast>,
}

/// What a rebuild did, or in a dry run would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rebuilt {
    /// To which tables.
    #[serde(flatten)]
    pub change: TableChange,
    /// Whether they kept their logs and addresses, and are done. If not, the services fill them.
    pub in_place: bool,
}

impl TableChange {
    async fn at(workspace: &Workspace, name: &DatasetName, schema_vs: Vec<u32>) -> Result<Self> {
        let forecast = workspace.forecast(!schema_vs.is_empty()).await?;
        let dataset = workspace.commands.datasets.get(name);
        let catalog = dataset.journal.catalog().await?;
        let tables = schema_vs
            .iter()
            .filter_map(|it| catalog.entry.tables.iter().find(|table| table.schema_v == *it));
        let table_uris = tables.map(|table| dataset.delta(*table).log.uri()).collect();
        Ok(Self { dataset: name.clone(), schema_vs, table_uris, forecast })
    }
}

impl Commands {
    /// Makes a table current, once it has caught up. The default is the newest.
    ///
    /// Unless it is `forced`, one that lacks much of the current table is refused, now or then.
    pub async fn promote(
        &self,
        name: &DatasetName,
        schema_v: Option<u32>,
        forced: bool,
        asker: &Asker,
    ) -> Result<TableChange> {
        let workspace = self.workspace(name, asker).await?;
        let (commands, asker) = (&workspace.commands, &workspace.asker);
        let dataset = commands.datasets.get(name);
        let changed = commands
            .revise(&dataset, asker, async |catalog| {
                let newest = catalog.live().map(|table| table.schema_v).max();
                let table @ TableEntry { schema_v, .. } =
                    dataset.journal.table(schema_v.or(newest)).await?;
                let current = catalog.current()?;
                let is_promoted = catalog.entry.promoted == schema_v;
                if is_promoted && (table == current || catalog.entry.forced) {
                    return Ok(None);
                }
                if !forced && let Some(shortfall) = dataset.shortfall(table, current).await? {
                    return Err(Error::Invalid(format!(
                        "schema_v {schema_v} of {name} does not become current, as {shortfall}; {}",
                        way_out_of_shortfall(name, schema_v)
                    )));
                }
                let revision = Revision {
                    promoted: schema_v,
                    forced,
                    ..catalog.next(self.act(asker), RevisionKind::Promote, schema_v)
                };
                Ok((forced || !is_promoted).then_some((revision, schema_v)))
            })
            .await?;
        let promoted = dataset.journal.catalog().await?.entry.promoted;
        if !asker.dry_run && commands.history_has(name, promoted).await? {
            Box::pin(commands.promote(&name.history(), Some(promoted), true, asker)).await?;
        }
        TableChange::at(&workspace, name, Vec::from_iter(changed)).await
    }

    /// Stops a table from taking deliveries. Its files stay where they are.
    pub async fn retire(
        &self,
        name: &DatasetName,
        schema_v: u32,
        asker: &Asker,
    ) -> Result<TableChange> {
        let workspace = self.workspace(name, asker).await?;
        let (commands, asker) = (&workspace.commands, &workspace.asker);
        let dataset = commands.datasets.get(name);
        let changed = commands
            .revise(&dataset, asker, async |catalog| {
                if catalog
                    .entry
                    .tables
                    .iter()
                    .any(|table| table.schema_v == schema_v && table.retired)
                {
                    return Ok(None);
                }
                let table = dataset.journal.table(Some(schema_v)).await?;
                if [catalog.promoted()?, catalog.current()?].contains(&table) {
                    return Err(Error::Invalid(format!(
                        "schema_v {schema_v} of {name} is current or about to be; `weir promote` \
                         another first, and let it catch up"
                    )));
                }
                let mut revision = catalog.next(self.act(asker), RevisionKind::Retire, schema_v);
                revision.tables.iter_mut().for_each(|other| other.retired |= other.no == table.no);
                Ok(Some((revision, schema_v)))
            })
            .await?;
        if !asker.dry_run && commands.history_has(name, schema_v).await? {
            Box::pin(commands.retire(&name.history(), schema_v, asker)).await?;
        }
        TableChange::at(&workspace, name, Vec::from_iter(changed)).await
    }

    /// Makes a dataset's tables again from bronze, by the same history.
    ///
    /// If any has lost its log, only those are begun again, at new addresses, for the
    /// services to fill. Otherwise each gets new files by one commit. `publish` must see the
    /// dataset's proposals through.
    pub async fn rebuild(
        &self,
        name: &DatasetName,
        asker: &Asker,
        publish: impl AsyncFn() -> Result<()>,
    ) -> Result<Rebuilt> {
        let dataset = self.datasets.get(name);
        let tables: Vec<_> = dataset.journal.catalog().await?.live().collect();
        let has_log =
            each(&tables, |table| async { dataset.delta(*table).log.exists().await }).await?;
        if has_log.contains(&false) {
            return Ok(Rebuilt { change: self.begin_again(name, asker).await?, in_place: false });
        } else if tables.iter().any(TableEntry::is_gold) {
            return Err(Error::Invalid(format!(
                "{name} has its log, and a query computes it; `weir refresh {name}` makes its \
                 files again"
            )));
        }
        for table in &tables {
            Box::pin(self.rebuild_in_place(&dataset, *table, asker, &publish)).await?;
        }
        let (schema_vs, table_uris) =
            tables.iter().map(|table| (table.schema_v, dataset.delta(*table).log.uri())).unzip();
        Ok(Rebuilt {
            change: TableChange { dataset: name.clone(), schema_vs, table_uris, forecast: None },
            in_place: true,
        })
    }

    /// Begins each table whose log is gone again.
    async fn begin_again(&self, name: &DatasetName, asker: &Asker) -> Result<TableChange> {
        let workspace = self.workspace(name, asker).await?;
        let (commands, asker) = (&workspace.commands, &workspace.asker);
        let dataset = commands.datasets.get(name);
        let mut lost = Vec::new();
        for table in dataset.journal.catalog().await?.live() {
            if !dataset.delta(table).log.exists().await? {
                lost.push(table);
            }
        }
        // A table is numbered by the revision that begins it, so each needs its own.
        for table in &lost {
            commands
                .revise(&dataset, asker, async |catalog| {
                    let mut revision =
                        catalog.next(self.act(asker), RevisionKind::Rebuild, table.schema_v);
                    let Some(entry) = revision.tables.iter_mut().find(|entry| entry.no == table.no)
                    else {
                        return Ok(None);
                    };
                    (entry.no, entry.is_moved) = (TableNo(catalog.revision + 1), true);
                    // What the lost table let through since is not known, and is looked at again.
                    revision.vetted = dataset.journal.revision(table.no.0).await?.vetted.clone();
                    Ok(Some((revision, ())))
                })
                .await?;
        }
        TableChange::at(&workspace, name, lost.iter().map(|table| table.schema_v).collect()).await
    }

    /// Appends the revision that `change` makes of the newest, and gives what it says of that.
    pub(crate) async fn revise<T>(
        &self,
        dataset: &Dataset,
        asker: &Asker,
        change: impl AsyncFn(&Catalog) -> Result<Option<(Revision, T)>>,
    ) -> Result<Option<T>> {
        loop {
            let catalog = dataset.journal.catalog().await?;
            let Some((revision, said)) = change(&catalog).await? else { return Ok(None) };
            if asker.dry_run {
                return Ok(Some(said));
            }
            if dataset.journal.revise(catalog.revision, &revision).await? {
                self.begin_tables(dataset).await?;
                return Ok(Some(said));
            }
        }
    }
}
