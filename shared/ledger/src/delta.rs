//! A dataset's silver or gold tables, and Weir's note on each of their commits.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use weir_lake::{DeliveryId, Error, Path, Result, RunId, Store, TableNo};
use weir_table::{Commit, Metadata, Part, Snapshot, Table};

use crate::{
    Absences, Catalog, Dataset, Lineage, Manifest, NewData, TableEntry, Tally, Zone,
    dataset::locked, reserve::Reserve,
};

/// What each commit carries, so that the newest one alone says where the table stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeltaNote {
    /// The run that it commits; none for version 0.
    pub run: Option<RunId>,
    /// The deliveries whose passes it commits.
    pub deliveries: Vec<DeliveryId>,
    /// The decisions that those passes carry out.
    pub decisions: BTreeSet<u64>,
    /// How many rows are in the files that it adds.
    pub rows_added: u64,
    /// How many rows are in the files that it removes.
    pub rows_removed: u64,
    /// The catalog revision whose columns the table has.
    pub definition: u32,
    /// The running totals.
    pub totals: Tally,
    /// The last version, up to this one, that changed the rows or the reserve.
    pub rows_version: u64,
    /// See [`DeltaTable::new_data`], which also knows it where this is absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_data: Option<NewData>,
    /// The last version, up to this one, that had verdicts.
    pub verdicts_version: u64,
    /// The run whose manifest lists the reserve.
    pub reserve: Option<RunId>,
    /// The latest of the deliveries that stand refused, oldest first.
    pub refused: Vec<DeliveryId>,
    /// Some of the undeclared fields that files have had.
    pub rescued: BTreeSet<String>,
    /// The declared columns that the latest delivery lacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub absences: Option<Absences>,
    /// What a gold table was computed from.
    #[serde(default, skip_serializing_if = "Lineage::is_empty")]
    pub lineage: Lineage,
}

/// A silver or gold table at one version.
pub type DeltaVersion = Snapshot<DeltaNote>;

/// The content of `_LATEST.json`: the table in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latest {
    /// Rises each time another table comes into force.
    pub epoch: u64,
    /// That table.
    pub schema_v: u32,
    /// Its number, which changes when it is rebuilt.
    pub table: TableNo,
    /// A recent version of it. Only a hint, which may lag.
    pub version: u64,
    /// The catalog revision that the epoch began under.
    pub revision: u32,
}

weir_lake::records!(Latest);

/// One of a dataset's silver or gold tables.
#[derive(Debug)]
pub struct DeltaTable {
    /// Its Delta log.
    pub log: Table<DeltaNote>,
    store: Store,
}

impl DeltaTable {
    /// The newest version.
    pub async fn latest(&self) -> Result<Arc<DeltaVersion>> {
        self.log.latest().await.map_err(|error| match error {
            Error::Missing { key } if key == self.log.keys().commit(0) => Error::Invalid(format!(
                "the table {} has no log; run `weir apply` again if that was interrupted, or `weir rebuild` if the table was lost",
                self.log.uri()
            )),
            other => other,
        })
    }

    /// The manifest of a run that must exist.
    pub async fn manifest(&self, run: RunId) -> Result<Manifest> {
        self.store.require(&self.log.keys().manifest(run)).await
    }

    /// The data files of a version.
    pub fn parts(&self, version: &DeltaVersion) -> Result<Vec<Part>> {
        version.files.values().map(|add| add.part(self.log.keys().root())).collect()
    }

    /// The reserve of a version.
    pub async fn reserve(&self, version: &DeltaVersion) -> Result<Reserve> {
        let Some(run) = version.commit.note.reserve else { return Ok(Reserve::default()) };
        Ok(self.manifest(run).await?.reserve.unwrap_or_default())
    }

    /// The files of a version that may hold rows of `delivery`, in the table or superseded.
    pub async fn parts_of(
        &self,
        version: &DeltaVersion,
        delivery: DeliveryId,
    ) -> Result<Vec<Part>> {
        let id = delivery.to_string();
        let likely =
            |stats: weir_table::Stats| stats.may_hold(weir_dataset::system::DELIVERY_ID, &id);
        let live = version
            .files
            .values()
            .filter(|add| likely(add.stats()))
            .map(|add| add.part(self.log.keys().root()));
        let reserve = self.reserve(version).await?;
        live.chain(
            reserve
                .superseded
                .iter()
                .filter(|file| likely(file.stats()))
                .map(|file| Ok(file.part())),
        )
        .collect()
    }
}

impl Dataset {
    /// The Delta table that `table` describes.
    pub fn delta(&self, table: TableEntry) -> Arc<DeltaTable> {
        let store = self.store();
        let open = || {
            let root = match table.zone {
                Zone::Silver => self.keys.silver(table.schema_v),
                Zone::Gold => self.keys.gold(table.schema_v),
            };
            Arc::new(DeltaTable { log: Table::at(store.clone(), root), store: store.clone() })
        };
        locked(&self.tables).entry(table.no).or_insert_with(open).clone()
    }

    /// Creates version 0 of a table, unless it has one.
    pub async fn begin_delta(&self, table: TableEntry) -> Result<()> {
        let definition = self.definition(table.definition).await?;
        let metadata = Metadata::new(
            &self.lake,
            self.name.to_string(),
            &definition.table_schema(),
            definition.partition_columns(),
        )?;
        let note = DeltaNote { definition: table.definition, ..DeltaNote::default() };
        self.delta(table)
            .log
            .begin(&Commit {
                metadata: Some(metadata),
                ..Commit::new(self.lake.now(), "create", note)
            })
            .await
    }

    /// Where `_LATEST.json` is, given any of the dataset's tables.
    pub fn latest_key(&self, table: TableEntry) -> Path {
        match table.zone {
            Zone::Silver => self.keys.latest(),
            Zone::Gold => self.keys.gold_latest(),
        }
    }

    /// The newest version, unless the log ends before a version that is known to have been committed.
    ///
    /// To go on then would use that version's number again, and take its files for abandoned.
    pub async fn latest_of_whole_log(&self, table: TableEntry) -> Result<Arc<DeltaVersion>> {
        // The pointer first, as it is written after the log.
        let pointer = self.store().read::<Latest>(&self.latest_key(table)).await;
        let known = match pointer {
            Ok(pointer) => pointer
                .filter(|pointer| pointer.table == table.no)
                .map_or(0, |pointer| pointer.version),
            Err(Error::Damaged { .. }) => 0,
            Err(error) => return Err(error),
        };
        let delta = self.delta(table);
        match delta.latest().await? {
            newest if newest.version < known => {
                Err(Error::Missing { key: delta.log.keys().commit(newest.version + 1) })
            }
            newest => Ok(newest),
        }
    }

    /// The table that readers should use.
    pub async fn in_force(&self, catalog: &Catalog) -> Result<TableEntry> {
        let latest: Option<Latest> =
            self.store().read(&self.latest_key(catalog.promoted()?)).await?;
        latest
            .and_then(|latest| catalog.with_schema_v(latest.schema_v))
            .map_or_else(|| catalog.promoted(), Ok)
    }
}
