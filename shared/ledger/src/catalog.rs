//! A dataset's definitions and tables, revision by revision.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};
use weir_dataset::{DatasetName, Definition};
use weir_lake::{BoxError, Error, Result, TableNo, keys};

use crate::{Act, Dataset, Delivery, Planned, dataset::locked};

/// One change to a dataset's catalog entry, and the whole entry after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// Who made it.
    #[serde(flatten)]
    pub act: Act,
    /// What it did.
    pub kind: RevisionKind,
    /// The `schema_v` that it did it to.
    pub schema_v: u32,
    /// The dataset file that it brought, exactly as written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// What planning found, if that file is a gold dataset's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned: Option<Planned>,
    /// The tables, in order of `schema_v`.
    pub tables: Vec<TableEntry>,
    /// The `schema_v` that is in force, or will be once its table has caught up.
    pub promoted: u32,
    /// Whether it comes into force even with a [shortfall](Dataset::shortfall).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forced: bool,
    /// The revision whose dataset file waits for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<u32>,
}

weir_lake::records!(Revision);

/// What a [`Revision`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevisionKind {
    /// Put a dataset file into effect.
    Apply,
    /// Offered a dataset file for approval.
    Propose,
    /// Put the waiting dataset file into effect.
    Approve,
    /// Turned the waiting dataset file down.
    Reject,
    /// Chose the table in force.
    Promote,
    /// Stopped a table from taking deliveries.
    Retire,
    /// Began a table again, to be filled from bronze.
    Rebuild,
}

/// Where a table is kept, which says how it gets its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Zone {
    /// From deliveries.
    #[default]
    Silver,
    /// From a query over other tables.
    Gold,
}

/// One of a dataset's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableEntry {
    /// The revision that began it.
    pub no: TableNo,
    /// Its zone, which all of a dataset's tables share.
    #[serde(default)]
    pub zone: Zone,
    /// Its `schema_v`, which also names its folder.
    pub schema_v: u32,
    /// The revision that holds its present definition.
    pub definition: u32,
    /// The revision that holds the first definition of its `schema_v`.
    pub first_definition: u32,
    /// How many decisions were made before it began. It replays those.
    pub earlier_decisions: u64,
    /// Whether it has stopped taking deliveries.
    pub retired: bool,
}

weir_lake::records!(TableEntry);

impl TableEntry {
    /// Whether a query computes it.
    pub fn is_gold(&self) -> bool {
        self.zone == Zone::Gold
    }

    /// Whether it began with the dataset, and so had nothing to catch up with.
    pub fn is_original(&self) -> bool {
        self.no == TableNo(1)
    }

    /// Whether `delivery` came before it began, so that it gets that delivery by replay.
    pub fn began_after(&self, delivery: &Delivery) -> bool {
        delivery.catalog < self.no.0
    }
}

/// A dataset's catalog entry at one revision.
#[derive(Clone, Debug)]
pub struct Catalog {
    /// The revision's number.
    pub revision: u32,
    /// The revision.
    pub entry: Arc<Revision>,
}

impl Catalog {
    /// Whether a query computes the dataset, so that it takes no files.
    pub fn is_gold(&self) -> bool {
        self.entry.tables.iter().any(TableEntry::is_gold)
    }

    /// The tables that take deliveries.
    pub fn live(&self) -> impl Iterator<Item = TableEntry> {
        self.entry.tables.iter().copied().filter(|table| !table.retired)
    }

    /// The live table with this number.
    pub fn numbered(&self, no: TableNo) -> Option<TableEntry> {
        self.live().find(|table| table.no == no)
    }

    /// Whether the table `no` was retired or begun again. One that is newer than this has not.
    pub fn has_ended(&self, no: TableNo) -> bool {
        no.0 <= self.revision && self.numbered(no).is_none()
    }

    /// The live table with this `schema_v`.
    pub fn with_schema_v(&self, schema_v: u32) -> Option<TableEntry> {
        self.live().find(|table| table.schema_v == schema_v)
    }

    /// The next revision, so far with the same entry.
    pub fn next(&self, act: Act, kind: RevisionKind, schema_v: u32) -> Revision {
        Revision { act, kind, schema_v, text: None, planned: None, ..Revision::clone(&self.entry) }
    }

    /// The table whose settings govern the dataset as a whole.
    pub fn promoted(&self) -> Result<TableEntry> {
        self.with_schema_v(self.entry.promoted)
            .ok_or_else(|| Error::internal("the promoted table is not live"))
    }
}

impl Dataset {
    /// The newest catalog entry, if the dataset is registered.
    pub async fn find_catalog(&self) -> Result<Option<Catalog>> {
        match self.revisions.newest().await? {
            0 => Ok(None),
            newest => self.catalog_at(newest as u32).await.map(Some),
        }
    }

    /// A catalog entry that may be out of date, for a caller that checks later or need not.
    pub async fn recent_catalog(&self) -> Result<Option<Catalog>> {
        match self.revisions.newest_seen() {
            None | Some(0) => self.find_catalog().await,
            Some(seen) => self.catalog_at(seen as u32).await.map(Some),
        }
    }

    /// The newest catalog entry.
    pub async fn catalog(&self) -> Result<Catalog> {
        self.find_catalog().await?.ok_or_else(|| {
            Error::Invalid(format!(
                "there is no dataset {} in {}; `weir status` lists the datasets and `weir apply` registers one",
                self.name,
                self.store().url()
            ))
        })
    }

    /// The live table with this `schema_v`, or else the one in force.
    pub async fn table(&self, schema_v: Option<u32>) -> Result<TableEntry> {
        let catalog = self.catalog().await?;
        let Some(schema_v) = schema_v else { return self.in_force(&catalog).await };
        catalog.with_schema_v(schema_v).ok_or_else(|| {
            let live: Vec<_> = catalog.live().map(|table| table.schema_v.to_string()).collect();
            Error::Invalid(format!(
                "{} has no live table with schema_v {schema_v}; it has {}",
                self.name,
                live.join(" and ")
            ))
        })
    }

    /// The catalog entry as it was at `revision`.
    pub async fn catalog_at(&self, revision: u32) -> Result<Catalog> {
        Ok(Catalog { revision, entry: self.revisions.get(revision.into()).await? })
    }

    /// The definition that `revision` brought.
    pub async fn definition(&self, revision: u32) -> Result<Arc<Definition>> {
        if let Some(definition) = locked(&self.definitions).get(&revision) {
            return Ok(definition.clone());
        }
        let key = keys::numbered(&self.keys.catalog(), revision.into());
        let entry = self.revisions.get(revision.into()).await?;
        let text = entry
            .text
            .as_deref()
            .ok_or_else(|| Error::damaged(&key, "it holds no dataset file"))?;
        let outputs = entry.planned.iter().flat_map(|planned| &planned.columns);
        let outputs = outputs
            .map(|(name, column_type)| Ok((name.clone(), column_type.parse()?)))
            .collect::<Result<Vec<_>, BoxError>>()
            .map_err(|cause| Error::damaged(&key, cause))?;
        let definition = Definition::parse_with_outputs(text, &outputs);
        let definition = Arc::new(definition.map_err(|problems| Error::damaged(&key, problems))?);
        locked(&self.definitions).insert(revision, definition.clone());
        Ok(definition)
    }

    /// The datasets that the definition in `revision` reads; none for a silver dataset.
    pub async fn sources(&self, revision: u32) -> Result<BTreeSet<DatasetName>> {
        let revision = self.revisions.get(revision.into()).await?;
        Ok(revision.planned.iter().flat_map(|planned| planned.sources.clone()).collect())
    }

    /// The revision whose definition `table` applies to work that was asked for at `revision`.
    pub async fn definition_then(&self, table: TableEntry, revision: u32) -> Result<u32> {
        let then = self.catalog_at(revision).await?.with_schema_v(table.schema_v);
        Ok(then.map_or(table.first_definition, |then| then.definition))
    }
}
