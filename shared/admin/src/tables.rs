//! Chooses among a dataset's tables: promotes, retires and rebuilds them.

use serde::Serialize;
use weir_dataset::DatasetName;
use weir_lake::{Error, Result, TableNo};
use weir_ledger::{Catalog, Dataset, Revision, RevisionKind, TableEntry};

use crate::{Admin, Asker, Forecast, rehearsal::Venue};

/// What was, or in a dry run would be, done to a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TableChange {
    /// The dataset.
    pub dataset: DatasetName,
    /// The tables concerned, by `schema_v`. Empty if there was nothing to do.
    pub schema_vs: Vec<u32>,
    /// What it would change, if it was rehearsed.
    pub forecast: Option<Forecast>,
}

impl TableChange {
    async fn at(venue: &Venue, name: &DatasetName, schema_vs: Vec<u32>) -> Result<Self> {
        let forecast = venue.forecast(!schema_vs.is_empty()).await?;
        Ok(Self { dataset: name.clone(), schema_vs, forecast })
    }
}

impl Admin {
    /// Puts a table in force, once it has caught up. The default is the newest.
    ///
    /// Unless it is `forced`, one that lacks much of the table in force is refused, now or then.
    pub async fn promote(
        &self,
        name: &DatasetName,
        schema_v: Option<u32>,
        forced: bool,
        asker: &Asker,
    ) -> Result<TableChange> {
        let venue = self.venue(name, asker).await?;
        let (admin, asker) = (&venue.admin, &venue.asker);
        let dataset = admin.datasets.get(name);
        let changed = admin
            .revise(&dataset, asker, async |catalog| {
                let newest = catalog.live().map(|table| table.schema_v).max();
                let table @ TableEntry { schema_v, .. } = dataset.table(schema_v.or(newest)).await?;
                let in_force = dataset.in_force(catalog).await?;
                let is_promoted = catalog.entry.promoted == schema_v;
                if is_promoted && (table == in_force || catalog.entry.forced) {
                    return Ok(None);
                }
                if !forced && let Some(shortfall) = dataset.shortfall(table, in_force).await? {
                    return Err(Error::Invalid(format!(
                        "schema_v {schema_v} of {name} does not come into force, as {shortfall}; {}",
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
        TableChange::at(&venue, name, Vec::from_iter(changed)).await
    }

    /// Stops a table from taking deliveries. Its files stay where they are.
    pub async fn retire(
        &self,
        name: &DatasetName,
        schema_v: u32,
        asker: &Asker,
    ) -> Result<TableChange> {
        let venue = self.venue(name, asker).await?;
        let (admin, asker) = (&venue.admin, &venue.asker);
        let dataset = admin.datasets.get(name);
        let changed = admin.revise(&dataset, asker, async |catalog| {
            if catalog.entry.tables.iter().any(|table| table.schema_v == schema_v && table.retired) {
                return Ok(None);
            }
            let table = dataset.table(Some(schema_v)).await?;
            if [catalog.promoted()?, dataset.in_force(catalog).await?].contains(&table) {
                return Err(Error::Invalid(format!("schema_v {schema_v} of {name} is in force or about to be; `weir promote` another first, and let it catch up")));
            }
            let mut revision = catalog.next(self.act(asker), RevisionKind::Retire, schema_v);
            revision.tables.iter_mut().for_each(|other| other.retired |= other.no == table.no);
            Ok(Some((revision, schema_v)))
        })
        .await?;
        TableChange::at(&venue, name, Vec::from_iter(changed)).await
    }

    /// Begins each table whose log is gone again, to be filled from bronze by the same history.
    pub async fn rebuild(&self, name: &DatasetName, asker: &Asker) -> Result<TableChange> {
        let venue = self.venue(name, asker).await?;
        let (admin, asker) = (&venue.admin, &venue.asker);
        let dataset = admin.datasets.get(name);
        let mut lost = Vec::new();
        for table in dataset.catalog().await?.live() {
            if !dataset.delta(table).log.exists().await? {
                require_empty(&dataset, table).await?;
                lost.push(table);
            }
        }
        // A table is numbered by the revision that begins it, so each needs its own.
        for table in &lost {
            admin
                .revise(&dataset, asker, async |catalog| {
                    let mut revision =
                        catalog.next(self.act(asker), RevisionKind::Rebuild, table.schema_v);
                    let Some(entry) = revision.tables.iter_mut().find(|entry| entry.no == table.no)
                    else {
                        return Ok(None);
                    };
                    (entry.no, entry.earlier_decisions) =
                        (TableNo(catalog.revision + 1), dataset.decisions.newest().await?);
                    Ok(Some((revision, ())))
                })
                .await?;
        }
        TableChange::at(&venue, name, lost.iter().map(|table| table.schema_v).collect()).await
    }

    /// Appends the revision that `change` makes of the newest, and gives what it says of that.
    pub(crate) async fn revise<T>(
        &self,
        dataset: &Dataset,
        asker: &Asker,
        change: impl AsyncFn(&Catalog) -> Result<Option<(Revision, T)>>,
    ) -> Result<Option<T>> {
        loop {
            let catalog = dataset.catalog().await?;
            let Some((revision, said)) = change(&catalog).await? else { return Ok(None) };
            if asker.dry_run {
                return Ok(Some(said));
            }
            if dataset.revisions.append(catalog.revision.into(), &revision).await? {
                self.begin_tables(dataset).await?;
                return Ok(Some(said));
            }
        }
    }
}

/// What to do about a table that lacks much of the one in force.
pub(crate) fn way_out_of_shortfall(name: &DatasetName, schema_v: u32) -> String {
    let table = format!("{name} --schema-v {schema_v}");
    format!(
        "`weir quarantine list {table}` says why. Apply a mended definition and run `weir quarantine retry {table}`, or do without those rows by `weir promote {table} --force`"
    )
}

/// What is left of an old log would be taken for later versions of the new one.
async fn require_empty(dataset: &Dataset, table: TableEntry) -> Result<()> {
    let log = &dataset.delta(table).log;
    if dataset.store().list(&log.keys().log()).await?.is_empty() {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{} still has part of its log; delete that whole folder, then run `weir rebuild` again",
        log.uri()
    )))
}
