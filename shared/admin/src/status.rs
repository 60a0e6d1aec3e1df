//! Where a dataset stands. It costs what is open, not what is stored.

use chrono::{DateTime, Utc};
use serde::{Serialize, Serializer, ser};
use weir_dataset::DatasetName;
use weir_lake::{
    DeliveryId, Error, PassId, Result, each,
    keys::{Entry, Step},
};
use weir_ledger::{
    Catalog, Dataset, DeltaVersion, Fate, FileCounts, Freshness, Held, Hold, RowCounts, TableEntry,
    Trip,
};

use crate::{Admin, GoldStatus, gold_status, tables::way_out_of_shortfall, untaken::Untaken};

/// A status tells why for at most this many refused files.
const REFUSALS: usize = 10;

/// Landing is searched for waiting files only while it fits in one page of a listing.
pub(crate) const LANDING_PAGE: usize = 1_000;

/// Where a dataset stands, by the table in force.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(remote = "Self")]
pub struct Status {
    /// The dataset.
    pub dataset: DatasetName,
    /// Where a Delta reader finds the table.
    pub table_uri: String,
    /// Its newest version.
    pub version: u64,
    /// The last version that changed its rows.
    #[serde(skip)]
    pub rows_version: u64,
    /// Its `schema_v`.
    pub schema_v: u32,
    /// When that version was committed.
    pub committed_at: DateTime<Utc>,
    /// Who answers for the data.
    pub owner: Option<String>,
    /// How sensitive it is.
    pub classification: Option<String>,
    /// How long ago it had new data, against its target.
    pub freshness: Freshness,
    /// Where it stands if a query computes it. It then has no ledger and no files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gold: Option<GoldStatus>,
    /// The ledger.
    pub rows: RowStatus,
    /// The files.
    pub files: FileStatus,
    /// Why files in its landing cannot be taken, if any has a name that cannot be a key.
    pub unlistable: Option<String>,
    /// Why other files stay in its landing: they wait for a marker, or are a table's.
    pub in_landing: Vec<String>,
    /// The latest files that were refused.
    pub refused: Vec<RefusedFile>,
    /// The deliveries that wait for a person.
    pub held: Vec<HeldFile>,
    /// Undeclared fields that went to `_rescued`.
    pub rescued: Vec<String>,
    /// Declared columns that files have stopped bringing, and whose absence nobody has approved.
    pub stopped: Vec<String>,
    /// Why the circuit breaker is open, if it is.
    pub breaker: Option<Trip>,
    /// Whether a changed definition waits for approval.
    pub definition_waiting: bool,
    /// How many decisions are not yet carried out.
    pub decisions_pending: u64,
    /// The live tables, the one in force among them.
    pub tables: Vec<TableStatus>,
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut fields =
            Self::serialize(self, serde_json::value::Serializer).map_err(ser::Error::custom)?;
        // Zeros would say that a gold table is empty.
        if let Some(fields) = fields.as_object_mut().filter(|_| self.gold.is_some()) {
            fields.retain(|field, _| !matches!(field.as_str(), "rows" | "files"));
        }
        fields.serialize(to)
    }
}

/// Rows by fate. `received` is the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct RowStatus {
    /// Those that a commit has decided; `received` also counts the pending.
    #[serde(flatten)]
    pub counts: RowCounts,
    /// Validated, and not yet committed.
    pub pending: u64,
}

/// Files by fate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FileStatus {
    /// Those that were taken from landing.
    #[serde(flatten)]
    pub counts: FileCounts,
    /// Of those, the ones that wait for a person.
    pub held: u64,
    /// In landing and not yet taken; `None` if landing is too full to tell cheaply.
    pub waiting: Option<u64>,
}

/// A delivery that was set aside whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RefusedFile {
    /// Its id.
    pub delivery: DeliveryId,
    /// Its name.
    pub file: String,
    /// A short, stable name for the cause.
    pub code: String,
    /// The cause and the way out.
    pub reason: String,
}

/// A delivery that waits for a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HeldFile {
    /// Its id.
    pub delivery: DeliveryId,
    /// Its name.
    pub file: String,
    /// How many rows it has.
    pub rows: u64,
    /// How many of those would be set aside.
    pub rejected: u64,
    /// What holds it.
    #[serde(flatten)]
    pub hold: Hold,
}

/// One live table of a dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TableStatus {
    /// Its `schema_v`.
    pub schema_v: u32,
    /// Where a Delta reader finds it.
    pub table_uri: String,
    /// Whether it has replayed all that came before it began; for gold, published a run.
    pub built: bool,
    /// Whether it is in force, or will be once it has caught up.
    pub promoted: bool,
    /// If it is not in force: why it stands still, or cannot come into force, and the way out.
    pub problem: Option<String>,
    /// Its ledger, without pending rows.
    pub rows: RowCounts,
}

impl Admin {
    /// Where a dataset stands.
    pub async fn status(&self, name: &DatasetName) -> Result<Status> {
        let dataset = self.datasets.get(name);
        let has_many = dataset.store().has_more_than(&dataset.keys.landing(), LANDING_PAGE).await?;
        let landing = if has_many { None } else { Some(dataset.landing().await?) };
        let catalog = match (dataset.catalog().await, landing.as_ref().map(|it| it.files.len())) {
            (Err(Error::Invalid(_)), Some(files @ 1..)) => {
                return Err(Error::Invalid(format!(
                    "there is no dataset {name} yet, and files wait for it in landing ({files}); `weir apply` a definition to load them"
                )));
            }
            (catalog, _) => catalog?,
        };
        let table = dataset.in_force(&catalog).await?;
        let (delta, definition) =
            (dataset.delta(table), dataset.definition(table.definition).await?);
        let Untaken { waiting, unlistable, in_landing } =
            Box::pin(Untaken::of(&dataset, &definition, landing)).await?;
        // The open work first, the table second: a pass that has left the one is then in the other.
        let work = dataset.open_work().await?;
        let loads = work
            .passes
            .keys()
            .filter(|pass| pass.table == table.no && pass.n == 0 && work.reached(**pass).is_some());
        let loads = each(loads.collect::<Vec<_>>(), |pass| {
            open_load(&dataset, *pass, work.reached(*pass) == Some(Step::Held))
        })
        .await?;
        let version = delta.latest().await?;
        let note = &version.commit.note;

        let mut rows = RowStatus { counts: note.totals.rows, pending: 0 };
        let mut files = FileStatus { counts: note.totals.files, held: 0, waiting };
        let mut held = Vec::new();
        let committed = each(&loads, |load| is_committed(&dataset, load.pass, &version)).await?;
        for (load, _) in loads.into_iter().zip(committed).filter(|(_, committed)| !committed) {
            rows.counts.received += load.rows;
            rows.pending += load.rows;
            files.counts.received += load.files;
            files.held += if load.held.is_some() { load.files } else { 0 };
            held.extend(load.held);
        }
        held.sort_by(|a, b| a.file.cmp(&b.file));

        let cursors =
            each(catalog.live().collect::<Vec<_>>(), |table| dataset.cursor(table)).await?;
        let carried_out = cursors.iter().map(|cursor| cursor.decisions).min().unwrap_or(0);

        Ok(Status {
            dataset: name.clone(),
            table_uri: delta.log.uri(),
            version: version.version,
            rows_version: note.rows_version,
            schema_v: table.schema_v,
            committed_at: version.commit.at,
            owner: definition.owner.clone(),
            classification: definition.classification.clone(),
            freshness: dataset.freshness(table, &version).await?,
            gold: if table.is_gold() { Some(GoldStatus::of(&dataset).await?) } else { None },
            rows,
            files,
            unlistable,
            in_landing,
            refused: each(note.refused.iter().rev().take(REFUSALS), |id| {
                refused(&dataset, table, *id)
            })
            .await?
            .into_iter()
            .flatten()
            .collect(),
            held,
            rescued: note
                .rescued
                .iter()
                .filter(|field| definition.column_for(field).is_none())
                .cloned()
                .collect(),
            stopped: (note.absences.iter().flat_map(|absences| &absences.columns))
                .filter(|(_, absence)| absence.since.is_some() && !absence.approved)
                .map(|(column, _)| column.clone())
                .collect(),
            breaker: dataset.open_breaker().await?,
            definition_waiting: catalog.entry.waiting.is_some(),
            decisions_pending: dataset.decisions.newest().await?.saturating_sub(carried_out),
            tables: each(catalog.live().collect::<Vec<_>>(), |other| {
                table_status(&dataset, &catalog, other, table)
            })
            .await?,
        })
    }
}

struct OpenLoad {
    pass: PassId,
    files: u64,
    rows: u64,
    held: Option<HeldFile>,
}

async fn open_load(dataset: &Dataset, pass: PassId, is_held: bool) -> Result<OpenLoad> {
    let (delivery, staged) =
        futures::try_join!(dataset.delivery(pass.delivery), dataset.staged(pass))?;
    let rows = staged.map(|staged| staged.account.rows).unwrap_or_default();
    let held: Option<Held> = if is_held {
        dataset.store().read(&dataset.keys.entry(Entry::Pass(pass, Step::Held))).await?
    } else {
        None
    };
    let file = delivery.source().to_owned();
    let held = held.map(|Held { hold }| HeldFile {
        delivery: pass.delivery,
        file,
        rows: rows.received,
        rejected: rows.received - rows.published,
        hold,
    });
    Ok(OpenLoad { pass, files: delivery.file_count(), rows: rows.received, held })
}

/// Only the newest version can lack its receipts.
async fn is_committed(dataset: &Dataset, load: PassId, version: &DeltaVersion) -> Result<bool> {
    Ok(version.commit.note.deliveries.contains(&load.delivery)
        || dataset.receipt(load).await?.is_some_and(|receipt| receipt.version <= version.version))
}

/// Why a delivery is refused, if it is.
pub(crate) async fn refused(
    dataset: &Dataset,
    table: TableEntry,
    id: DeliveryId,
) -> Result<Option<RefusedFile>> {
    let Some(Fate::Refused(refusal)) =
        dataset.receipts(id, table.no).await?.pop().map(|receipt| receipt.outcome.account.fate)
    else {
        return Ok(None);
    };
    Ok(Some(RefusedFile {
        delivery: id,
        file: dataset.delivery(id).await?.source().to_owned(),
        code: refusal.code,
        reason: refusal.message,
    }))
}

async fn table_status(
    dataset: &Dataset,
    catalog: &Catalog,
    table: TableEntry,
    in_force: TableEntry,
) -> Result<TableStatus> {
    let delta = dataset.delta(table);
    let newest = delta.latest().await?;
    let has_run = table.is_original() || !newest.commit.note.lineage.is_empty();
    let is_promoted = table.schema_v == catalog.entry.promoted;
    let problem = if table == in_force {
        None
    } else if table.is_gold() {
        gold_status::standstill(dataset, table, &newest).await?
    } else if is_promoted && catalog.entry.forced {
        None
    } else {
        let way_out = way_out_of_shortfall(&dataset.name, table.schema_v);
        let shortfall = dataset.shortfall(table, in_force).await?;
        shortfall.map(|shortfall| format!("cannot come into force, as {shortfall}; {way_out}"))
    };
    Ok(TableStatus {
        problem,
        schema_v: table.schema_v,
        table_uri: delta.log.uri(),
        built: if table.is_gold() { has_run } else { dataset.cursor(table).await?.built },
        promoted: is_promoted,
        rows: newest.commit.note.totals.rows,
    })
}
