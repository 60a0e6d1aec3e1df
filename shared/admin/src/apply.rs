//! Registers datasets, and changes their definitions.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use weir_dataset::{Approval, DatasetName, Definition};
use weir_lake::{Error, PassId, Result, TableNo, keys};
use weir_ledger::{Act, Catalog, Dataset, Latest, Revision, RevisionKind, TableEntry, Zone};

use crate::{
    Admin, Asker,
    lineage::{self, Draft},
};

/// The text of a dataset file, and what to call it in messages.
#[derive(Clone, Debug)]
pub struct DatasetFile {
    /// Its path, or another name that the person knows it by.
    pub label: String,
    /// Its text.
    pub text: String,
}

/// What applying one dataset file came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Applied {
    /// The dataset.
    pub dataset: DatasetName,
    /// The table that the file defines.
    pub schema_v: u32,
    /// What happened.
    pub outcome: ApplyOutcome,
    /// How it differs from the definition before, a line each.
    pub changes: Vec<String>,
}

/// What happened to a dataset file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyOutcome {
    /// It made a new dataset.
    Created,
    /// It says what is already in effect.
    Unchanged,
    /// It changed an existing table's definition.
    Changed,
    /// It began a new table beside the old one.
    NewTable,
    /// It waits for approval.
    Waiting,
}

/// Why nothing was applied.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The files have these mistakes, each with its place.
    #[error("{}\nnothing was registered", .0.join("\n"))]
    Mistakes(Vec<String>),
    /// The lake failed.
    #[error(transparent)]
    Lake(#[from] Error),
}

/// What a file would do to the catalog as it was read.
struct Step {
    applied: Applied,
    after: u64,
    revision: Option<Revision>,
}

impl Admin {
    /// Registers or changes datasets. If any file has a mistake, none is applied.
    pub async fn apply(
        &self,
        files: &[DatasetFile],
        asker: &Asker,
    ) -> Result<Vec<Applied>, ApplyError> {
        let (mut mistakes, mut parsed, mut labels) = (Vec::new(), Vec::new(), BTreeMap::new());
        for file in files {
            let at = |what: &dyn fmt::Display| format!("{}: {what}", file.label);
            match Definition::parse(&file.text) {
                Err(problems) => mistakes.extend(lineage::placed(file, &problems)),
                Ok(definition)
                    if let Some(other) = labels.insert(definition.name.clone(), &file.label) =>
                {
                    mistakes.push(at(&format_args!(
                        "{other} also defines {}; apply only one of them",
                        definition.name
                    )));
                }
                Ok(definition) => parsed.push(Draft { file, definition, planned: None }),
            }
        }
        // A query on a file that did not parse would only repeat that mistake.
        if mistakes.is_empty() {
            parsed = lineage::plan(&self.datasets, parsed).await?;
        } else {
            parsed.retain(|draft| draft.definition.gold.is_none());
        }
        for draft in &parsed {
            match self.step(draft, asker).await {
                Ok(_) => {}
                Err(Error::Invalid(why)) => mistakes.push(format!("{}: {why}", draft.file.label)),
                Err(error) => return Err(error.into()),
            }
        }
        if !mistakes.is_empty() {
            return Err(ApplyError::Mistakes(mistakes));
        }
        let mut applied = Vec::new();
        for draft in &parsed {
            applied.push(self.apply_one(draft, asker).await?);
        }
        Ok(applied)
    }

    async fn apply_one(&self, draft: &Draft<'_>, asker: &Asker) -> Result<Applied> {
        let dataset = self.datasets.get(&draft.definition.name);
        loop {
            let Step { applied, after, revision } = self.step(draft, asker).await?;
            if asker.dry_run {
                return Ok(applied);
            }
            if let Some(revision) = revision
                && !dataset.revisions.append(after, &revision).await?
            {
                continue;
            }
            // Also when nothing changed, which completes an apply that was interrupted.
            self.begin_tables(&dataset).await?;
            return Ok(applied);
        }
    }

    async fn step(&self, draft: &Draft<'_>, asker: &Asker) -> Result<Step> {
        let (new, planned) = (&draft.definition, draft.planned.clone());
        let dataset = self.datasets.get(&new.name);
        let applied = |outcome, changes| Applied {
            dataset: new.name.clone(),
            schema_v: new.schema_v,
            outcome,
            changes,
        };
        let text = Some(draft.file.text.clone());
        let Some(catalog) = dataset.find_catalog().await? else {
            let zone = if new.gold.is_some() { Zone::Gold } else { Zone::Silver };
            let tables = vec![new_table(zone, 1, new.schema_v, 1, 0)];
            let revision = Revision {
                act: self.act(asker),
                kind: RevisionKind::Apply,
                schema_v: new.schema_v,
                text,
                planned,
                tables,
                promoted: new.schema_v,
                forced: false,
                waiting: None,
            };
            return Ok(Step {
                applied: applied(ApplyOutcome::Created, Vec::new()),
                after: 0,
                revision: Some(revision),
            });
        };

        let (changes, is_new_table) = compare(&dataset, &catalog, new).await?;
        let is_waiting = match catalog.entry.waiting {
            Some(waiting) => *dataset.definition(waiting).await? == *new,
            None => false,
        };
        let (act, next) = (self.act(asker), catalog.revision + 1);
        let (outcome, revision) = if changes.is_empty() {
            (ApplyOutcome::Unchanged, None)
        } else if is_waiting {
            (ApplyOutcome::Waiting, None)
        } else if dataset.definition(catalog.promoted()?.definition).await?.approval
            == Approval::Manual
        {
            (
                ApplyOutcome::Waiting,
                Some(Revision {
                    text,
                    planned,
                    waiting: Some(next),
                    ..catalog.next(act, RevisionKind::Propose, new.schema_v)
                }),
            )
        } else {
            let revision =
                in_effect(&dataset, &catalog, act, RevisionKind::Apply, new.schema_v, next).await?;
            (
                if is_new_table { ApplyOutcome::NewTable } else { ApplyOutcome::Changed },
                Some(Revision { text, planned, ..revision }),
            )
        };
        Ok(Step { applied: applied(outcome, changes), after: catalog.revision.into(), revision })
    }

    /// Creates the tables that the catalog names and that never were, and wakes the services.
    pub(crate) async fn begin_tables(&self, dataset: &Dataset) -> Result<()> {
        let catalog = dataset.catalog().await?;
        for table in catalog.live() {
            // One that had commits was lost, and an empty table in its place would hide that.
            if !dataset.delta(table).log.exists().await? && !was_used(dataset, table).await? {
                dataset.begin_delta(table).await?;
            }
            if table.is_gold() {
                dataset.store().offer(&dataset.keys.begun(table.no), &table).await?;
            }
        }
        dataset.begin_quarantine().await?;
        let promoted @ TableEntry { no: table, schema_v, .. } = catalog.promoted()?;
        // Each epoch begins under a revision of its own, so this is past any that a lost pointer had.
        let epoch = catalog.revision.into();
        dataset
            .store()
            .offer(
                &dataset.latest_key(promoted),
                &Latest { epoch, schema_v, table, version: 0, revision: catalog.revision },
            )
            .await?;
        self.decided(dataset).await;
        Ok(())
    }
}

async fn was_used(dataset: &Dataset, table: TableEntry) -> Result<bool> {
    if table.is_gold() {
        return Ok(dataset.store().head(&dataset.keys.begun(table.no)).await?.is_some());
    }
    let receipts = dataset.store().list(&dataset.keys.receipts()).await?;
    Ok(receipts
        .iter()
        .filter_map(|object| keys::record_name::<PassId>(&object.location))
        .any(|pass| pass.table == table.no))
}

fn new_table(
    zone: Zone,
    revision: u32,
    schema_v: u32,
    definition: u32,
    earlier_decisions: u64,
) -> TableEntry {
    TableEntry {
        no: TableNo(revision),
        zone,
        schema_v,
        definition,
        first_definition: definition,
        earlier_decisions,
        retired: false,
    }
}

/// What `new` changes, and whether it begins a table.
pub(crate) async fn compare(
    dataset: &Dataset,
    catalog: &Catalog,
    new: &Definition,
) -> Result<(Vec<String>, bool)> {
    let newest = catalog.entry.tables.iter().map(|table| table.schema_v).max().unwrap_or(0);
    let same = catalog.with_schema_v(new.schema_v);
    let old = dataset.definition(same.map_or_else(|| catalog.promoted(), Ok)?.definition).await?;
    if new.gold.is_some() != catalog.is_gold() {
        let is = if catalog.is_gold() { "is computed by a query" } else { "is loaded from files" };
        return Err(Error::Invalid(format!(
            "{} {is}, and that cannot change; give this dataset another name",
            dataset.name
        )));
    }
    let changes = new.changes_from(&old);
    let breaking: Vec<String> =
        changes.iter().filter(|change| !change.is_additive()).map(ToString::to_string).collect();
    let (name, next) = (&dataset.name, newest + 1);
    if same.is_none() && new.schema_v <= newest {
        return Err(Error::Invalid(format!(
            "{name} has no live table with schema_v {}, and numbers are not used again; set `schema_v: {next}`",
            new.schema_v
        )));
    }
    if same.is_some() && !breaking.is_empty() {
        return Err(Error::Invalid(format!(
            "the table of {name} cannot take this change as it is ({}); set `schema_v: {next}` to build a new one beside it",
            breaking.join("; ")
        )));
    }
    Ok((changes.iter().map(ToString::to_string).collect(), same.is_none()))
}

/// The revision after `catalog` that gives `schema_v` the definition in the revision `definition`.
pub(crate) async fn in_effect(
    dataset: &Dataset,
    catalog: &Catalog,
    act: Act,
    kind: RevisionKind,
    schema_v: u32,
    definition: u32,
) -> Result<Revision> {
    let mut revision = Revision { waiting: None, ..catalog.next(act, kind, schema_v) };
    match revision.tables.iter_mut().find(|table| table.schema_v == schema_v) {
        Some(table) => table.definition = definition,
        None => revision.tables.push(new_table(
            catalog.promoted()?.zone,
            catalog.revision + 1,
            schema_v,
            definition,
            dataset.decisions.newest().await?,
        )),
    }
    Ok(revision)
}
