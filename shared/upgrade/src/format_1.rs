//! The keys and records of format 1, as far as they hold what the journal needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use weir_commit::{Account, DeltaTable, PendingRun};
use weir_journal::{
    Act, Action, Decision, Delivery, GoldAction, Hold, Point, Revision, TableEntry, Trip,
};
use weir_ledger::Dataset;
use weir_store::{DeliveryId, Error, Path, Result, RunId, TableNo, each, keys};
use weir_table::DataFile;

/// The folder of a dataset's records of one `kind`.
pub(crate) fn folder(dataset: &Dataset, kind: &str) -> Path {
    dataset.keys.within(&keys::control().join(kind))
}

/// Where the record of its upgrade is.
pub(crate) fn upgrade(dataset: &Dataset) -> Path {
    keys::numbered(&folder(dataset, "upgrade"), 1)
}

/// The record at `key`, unless there is none or it is of a later format.
pub(crate) async fn read(dataset: &Dataset, key: &Path) -> Result<Option<Value>> {
    let Some(seen) = dataset.store().get(key).await? else { return Ok(None) };
    let record: Value =
        serde_json::from_slice(&seen.bytes).map_err(|cause| Error::damaged(key, cause))?;
    Ok((record["format"] == 1).then_some(record))
}

pub(crate) fn parse<T: DeserializeOwned>(key: &Path, record: &Value) -> Result<T> {
    T::deserialize(record).map_err(|cause| Error::damaged(key, cause))
}

async fn named<T: DeserializeOwned>(
    dataset: &Dataset,
    kind: &str,
    name: &str,
) -> Result<Option<T>> {
    let key = keys::join(&folder(dataset, kind), &format!("{name}.json"))?;
    read(dataset, &key).await?.map(|record| parse(&key, &record)).transpose()
}

/// The records of format 1 in `folder`, by the order of their names.
async fn all(dataset: &Dataset, folder: &Path) -> Result<Vec<(Path, Value)>> {
    let listed = dataset.store().list(folder).await?;
    let record =
        |key: Path| async move { Ok(read(dataset, &key).await?.map(|record| (key, record))) };
    let keys = listed.into_iter().map(|it| it.location).filter(|it| it.extension() == Some("json"));
    Ok(each(Vec::from_iter(keys), record).await?.into_iter().flatten().collect())
}

/// The records of `kind` that are numbered from 1.
async fn sequence(dataset: &Dataset, kind: &str) -> Result<Vec<(Path, Value)>> {
    let folder = folder(dataset, kind);
    let mut records = all(dataset, &folder).await?;
    records.retain(|(key, _)| keys::record_name::<u64>(key).is_some());
    let lost =
        (1..).map(|n| keys::numbered(&folder, n)).zip(&records).find(|(key, it)| *key != it.0);
    lost.map(|(key, _)| Error::Missing { key }).map_or(Ok(records), Err)
}

/// The revisions of the catalog, of which there is at least one.
pub(crate) async fn revisions(dataset: &Dataset) -> Result<Vec<Revision>> {
    let (mut revisions, mut born) = (Vec::<Revision>::new(), BTreeMap::new());
    for (key, mut record) in sequence(dataset, "catalog").await? {
        for table in record["tables"].as_array_mut().into_iter().flatten() {
            table["born"] =
                born.entry(table["schema_v"].as_u64()).or_insert(table["no"].clone()).clone();
        }
        let mut revision: Revision = parse(&key, &record)?;
        if revision.text.is_some() {
            let mut tables = revisions.last().into_iter().flat_map(|last| &last.tables);
            let table = tables.find(|table| table.schema_v == revision.schema_v);
            let old = table.and_then(|table| revisions.get(table.definition as usize - 1));
            let old = old.map(|old| old.definition(&key)).transpose()?;
            revision.fields = Some(revision.definition(&key)?.after(old.as_ref()).fields);
        }
        revisions.push(revision);
    }
    match revisions.is_empty() {
        true => Err(Error::Missing { key: keys::numbered(&dataset.keys.catalog(), 1) }),
        false => Ok(revisions),
    }
}

/// The unit of work of format 1: one delivery in one table.
#[derive(Deserialize)]
pub(crate) struct Pass {
    /// Its delivery, its table and its number, with dots between them.
    id: String,
    pub(crate) kind: String,
    /// For a restore: the pass that it goes back to.
    pub(crate) as_after: Option<usize>,
    pub(crate) definition: u32,
    /// The decision that it carries out, unless it is a load.
    pub(crate) decision: u64,
}

impl Pass {
    pub(crate) fn delivery(&self, key: &Path) -> Result<DeliveryId> {
        self.id
            .split('.')
            .next()
            .unwrap_or_default()
            .parse()
            .map_err(|bad| Error::damaged(key, bad))
    }
}

/// The manifests that a table has committed, each with its version. Some may be converted already.
pub(crate) async fn manifests(
    dataset: &Dataset,
    delta: &DeltaTable,
    versions: std::ops::RangeInclusive<u64>,
) -> Result<Vec<(u64, Path, Value)>> {
    let manifest = |version| async move {
        let note = delta.log.commit_of(version).await?.note;
        let Some(run): Option<RunId> = note.run.filter(|_| !note.deliveries.is_empty()) else {
            return Ok(None);
        };
        let key = delta.log.keys().manifest(run);
        let seen =
            dataset.store().get(&key).await?.ok_or_else(|| Error::Missing { key: key.clone() })?;
        let json =
            serde_json::from_slice(&seen.bytes).map_err(|cause| Error::damaged(&key, cause))?;
        Ok(Some((version, key, json)))
    };
    Ok(each(versions, manifest).await?.into_iter().flatten().collect())
}

/// What became of an object in landing.
#[derive(Deserialize)]
#[serde(tag = "arrival", rename_all = "snake_case")]
enum Arrival {
    Delivery(Box<Numbered>),
    #[serde(alias = "part")]
    Copy {
        of: DeliveryId,
    },
}

/// A delivery, and how many decisions had been made when it came.
#[derive(Clone, Deserialize)]
pub(crate) struct Numbered {
    #[serde(flatten)]
    pub(crate) delivery: Delivery,
    pub(crate) decisions: u64,
}

/// What was staged for a delivery that is held.
#[derive(Deserialize)]
pub(crate) struct Staged {
    pub(crate) account: Account,
    pub(crate) rows: Vec<DataFile>,
}

#[derive(Deserialize)]
pub(crate) struct Validated {
    pub(crate) pass: Pass,
    pub(crate) staged: Staged,
}

/// One table that has its log.
pub(crate) struct Table {
    pub(crate) entry: TableEntry,
    pub(crate) manifests: Vec<(u64, Path, Value)>,
    /// How many decisions it has carried out in full.
    pub(crate) decisions: u64,
    pub(crate) held: BTreeMap<DeliveryId, (Hold, Validated)>,
    pub(crate) pending_run: Option<PendingRun>,
}

/// All of a dataset's state.
pub(crate) struct Format1 {
    pub(crate) revisions: Vec<Revision>,
    /// A rollback lacks its point so far, and each lacks its readings.
    pub(crate) decisions: Vec<Decision>,
    /// For each rollback: the last decision that had been heeded for each delivery that it keeps.
    pub(crate) rewinds: BTreeMap<u64, BTreeMap<DeliveryId, u64>>,
    pub(crate) deliveries: BTreeMap<DeliveryId, Numbered>,
    /// The objects in landing that are a copy or a part of another.
    pub(crate) copies: BTreeMap<DeliveryId, DeliveryId>,
    pub(crate) tables: Vec<Table>,
    pub(crate) trip: Option<Trip>,
}

impl Format1 {
    pub(crate) async fn read(dataset: &Dataset) -> Result<Self> {
        let (decisions, rewinds, deliveries, copies, tables) = Default::default();
        let breaker: Option<Value> = named(dataset, "gate", "breaker").await?;
        let trip = breaker.and_then(|it| Trip::deserialize(&it["open"]).ok());
        let revisions = revisions(dataset).await?;
        let mut state = Self { revisions, decisions, rewinds, deliveries, copies, tables, trip };
        state.read_decisions(dataset).await?;
        let is_resumed = |trip: &mut Trip| {
            state.decisions.iter().any(|it| it.action == Action::Resume { trip: trip.number })
        };
        state.trip.take_if(is_resumed);
        // The tables first, the deliveries second: so each that a table names is found.
        for entry in state.newest().tables.clone() {
            if dataset.delta(entry).log.exists().await? {
                state.tables.push(Table::read(dataset, entry).await?);
            }
        }
        state.read_deliveries(dataset).await?;
        Ok(state)
    }

    pub(crate) fn newest(&self) -> &Revision {
        &self.revisions[self.revisions.len() - 1]
    }

    async fn read_decisions(&mut self, dataset: &Dataset) -> Result<()> {
        let newest = self.revisions.len();
        let is_gold = self.newest().tables.iter().any(TableEntry::is_gold);
        for (number, (key, mut record)) in
            (1..).zip(sequence(dataset, if is_gold { "steering" } else { "decisions" }).await?)
        {
            if is_gold {
                let (act, action): (Act, Value) = (parse(&key, &record)?, record["action"].take());
                record["run_action"] = action;
                let action = Action::Gold(parse::<GoldAction>(&key, &record)?);
                record = json!({"catalog": newest, "deliveries": []});
                for part in [json!(act), json!(action)] {
                    part.as_object()
                        .into_iter()
                        .flatten()
                        .for_each(|(field, it)| record[field] = it.clone());
                }
            } else if record["action"] == "rollback" {
                let rewinds: BTreeMap<DeliveryId, BTreeMap<String, u64>> =
                    parse(&key, &record["rewinds"])?;
                record["to"] = json!(Point { entry: 0, parts: 0 });
                record["kept"] = json!(Vec::from_iter(rewinds.keys()));
                let heeded = rewinds
                    .into_iter()
                    .map(|(id, it)| (id, it.get("decision").copied().unwrap_or(0)));
                self.rewinds.insert(number, heeded.collect());
            }
            let then = (record["catalog"].as_u64().unwrap_or(0) as usize).wrapping_sub(1);
            let then = self
                .revisions
                .get(then)
                .ok_or_else(|| Error::damaged(&key, "it names no revision"))?;
            let schema_v = record["schema_v"].as_u64().unwrap_or(then.promoted.into());
            let seen = then.tables.iter().find(|table| u64::from(table.schema_v) == schema_v);
            (record["number"], record["seen"]) =
                (json!(number), json!(seen.map_or(TableNo(1), |it| it.no)));
            self.decisions.push(parse(&key, &record)?);
        }
        Ok(())
    }

    async fn read_deliveries(&mut self, dataset: &Dataset) -> Result<()> {
        // A file that a person handed in is nowhere else. Any other is still in landing.
        for (key, mut record) in all(dataset, &folder(dataset, "open").join("intake")).await? {
            record["entry"] = json!(0);
            let begun: Numbered = parse(&key, &record)?;
            self.deliveries.extend(begun.delivery.by_hand.then_some((begun.delivery.id, begun)));
        }
        for (key, mut record) in all(dataset, &folder(dataset, "deliveries")).await? {
            let Some(id) = keys::record_name(&key) else { continue };
            record["entry"] = json!(0);
            match parse(&key, &record)? {
                Arrival::Delivery(delivery) => _ = self.deliveries.insert(id, *delivery),
                Arrival::Copy { of } => _ = self.copies.insert(id, of),
            }
        }
        Ok(())
    }
}

impl Table {
    async fn read(dataset: &Dataset, entry: TableEntry) -> Result<Self> {
        let (delta, no) = (dataset.delta(entry), entry.no);
        let cursor: Option<Value> = named(dataset, "gate", &format!("decisions.{no}")).await?;
        let (open, mut held) = (folder(dataset, "open"), BTreeMap::new());
        let approved = dataset.store().list(&open.clone().join("cleared")).await?;
        let approved: BTreeSet<_> =
            approved.iter().filter_map(|it| it.location.filename()).collect();
        for (key, record) in all(dataset, &open.join("held")).await? {
            let name = key.filename().filter(|name| !approved.contains(name));
            let Some(id) = name.and_then(|name| name.strip_suffix(&format!(".{no}.0.json"))) else {
                continue;
            };
            if let Some(validated) =
                named::<Validated>(dataset, "open", &format!("validated/{id}.{no}.0")).await?
            {
                held.insert(validated.pass.delivery(&key)?, (parse(&key, &record)?, validated));
            }
        }
        Ok(Self {
            entry,
            manifests: manifests(dataset, &delta, 1..=delta.latest().await?.version).await?,
            decisions: cursor.and_then(|cursor| cursor["decisions"].as_u64()).unwrap_or(0),
            held,
            pending_run: named(dataset, "candidates", &no.to_string()).await?,
        })
    }

    /// Its passes in the order of their commits, each with its delivery.
    pub(crate) fn passes(&self) -> Result<Vec<(DeliveryId, Pass)>> {
        let mut passes = Vec::new();
        for (_, key, manifest) in &self.manifests {
            for outcome in manifest["passes"].as_array().into_iter().flatten() {
                let pass: Pass = parse(key, &outcome["pass"])?;
                passes.push((pass.delivery(key)?, pass));
            }
        }
        Ok(passes)
    }
}
