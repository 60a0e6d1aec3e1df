//! The quarantine tables hold exactly the rows that the ledger counts as set aside.

use std::collections::{BTreeMap, BTreeSet};

use arrow::{
    array::AsArray,
    datatypes::{Int32Type, Int64Type},
};
use futures::TryStreamExt;
use weir_dataset::system;
use weir_lake::{DeliveryId, Error, Path, Result, RunId, Store, TableNo};
use weir_ledger::{Quarantine, State, Verdict};
use weir_table::{Part, Snapshot, read_parts};

use crate::{
    Depth,
    books::Books,
    log::Replay,
    report::{Auditor, Log},
    rows::hashes,
};

const IDENTITY: [&str; 4] = ["table_no", system::DELIVERY_ID, system::SOURCE, system::ROW];

/// What one quarantine table says.
struct History {
    version: Snapshot<Option<RunId>>,
    entry: Path,
    state: State,
    /// How many rows of each delivery are in it now.
    counts: BTreeMap<(TableNo, DeliveryId), u64>,
}

/// What the quarantine tables say.
pub(crate) struct Verdicts(Vec<History>);

impl Verdicts {
    /// Checks both tables, and gives what they say unless one cannot be read.
    pub(crate) async fn check(auditor: &mut Auditor<'_>) -> Result<Option<Self>> {
        let mut histories = Vec::new();
        for place in 0..auditor.dataset.quarantine.tables().len() {
            let history = History::check(auditor, place).await;
            histories.push(auditor.readable(history)?.flatten());
        }
        Ok(histories.into_iter().collect::<Option<_>>().map(Self))
    }

    /// The newest version of `table` that either has followed.
    pub(crate) fn followed(&self, table: TableNo) -> u64 {
        self.0.iter().map(|it| it.version.txn(&Quarantine::counter(table))).max().unwrap_or(0)
    }

    pub(crate) fn compare(&self, auditor: &mut Auditor<'_>, table: TableNo, books: &Books) {
        for History { version, entry, state, counts } in &self.0 {
            let followed = version.txn(&Quarantine::counter(table));
            for (delivery, page) in
                books.pages.iter().filter(|(_, page)| page.verdicts_version <= followed)
            {
                let rows = page.account.rows;
                let counted =
                    if *state == State::Quarantined { rows.quarantined } else { rows.condemned };
                let found = counts.get(&(table, *delivery)).copied().unwrap_or(0);
                if found != counted {
                    let problem = format_args!(
                        "the table has {found} {} rows of delivery {delivery}, and the ledger counts {counted}",
                        state.name()
                    );
                    auditor.damage(entry, problem);
                }
            }
        }
    }
}

impl History {
    async fn check(auditor: &mut Auditor<'_>, place: usize) -> Result<Option<Self>> {
        let (dataset, store) = (auditor.dataset, auditor.dataset.store());
        let (log, states) = dataset.quarantine.tables()[place];
        let mut replay = Replay::begin(auditor, log, Log::History(place)).await?;
        while replay.at.version < replay.newest {
            for commit in replay.next().await? {
                replay.apply(auditor, commit).await?;
            }
        }
        let present = replay.check_files(auditor, &BTreeSet::new()).await?;
        if auditor.depth == Depth::Checksums {
            // These files have no manifest, and so no checksum. Reading them is the next best thing.
            for part in &present {
                let outcome = read_through(store, part).await;
                replay.readable(auditor, outcome).await?;
            }
        }
        let parts = replay.at.files.values().map(|file| file.part(log.keys().root()));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let present: BTreeSet<&Path> = present.iter().map(|part| &part.key).collect();
        if !parts.iter().all(|part| present.contains(&part.key)) {
            return Ok(None);
        }
        let counts = count(store, parts, states).await;
        let Some(counts) = replay.readable(auditor, counts).await? else { return Ok(None) };
        let entry = log.keys().commit(replay.newest);
        Ok(Some(Self { version: replay.at, entry, state: states[0], counts }))
    }
}

async fn read_through(store: &Store, part: &Part) -> Result<()> {
    part.read(store, Verdict::schema()).await?.try_for_each(async |_| Ok(())).await
}

/// How many rows of each delivery have their latest verdict in one of `states`.
async fn count(
    store: &Store,
    parts: Vec<Part>,
    states: &[State],
) -> Result<BTreeMap<(TableNo, DeliveryId), u64>> {
    let columns = IDENTITY.iter().chain(&["version", "state"]);
    let places =
        columns.map(|name| Verdict::schema().index_of(name)).collect::<Result<Vec<_>, _>>();
    let schema =
        places.and_then(|places| Verdict::schema().project(&places)).map_err(Error::internal)?;
    let mut latest = BTreeMap::<(TableNo, DeliveryId), BTreeMap<u128, (i64, bool)>>::new();
    let mut batches = read_parts(store, parts.clone(), &schema.into());
    while let Some((place, batch)) = batches.try_next().await? {
        let damaged = |cause: &str| Error::damaged(&parts[place].key, cause);
        let [deliveries, names] =
            [system::DELIVERY_ID, "state"].map(|name| batch[name].as_string::<i32>());
        let tables = batch["table_no"].as_primitive::<Int32Type>();
        let versions = batch["version"].as_primitive::<Int64Type>();
        for (row, identity) in hashes(&batch, &IDENTITY)?.into_iter().enumerate() {
            let delivery =
                deliveries.value(row).parse().map_err(|_| damaged("it names no delivery"))?;
            let rows =
                latest.entry((TableNo(tables.value(row).cast_unsigned()), delivery)).or_default();
            let verdict =
                (versions.value(row), states.iter().any(|it| it.name() == names.value(row)));
            let known = rows.entry(identity).or_insert((-1, false));
            if known.0 == verdict.0 {
                return Err(damaged("it repeats a verdict"));
            }
            *known = verdict.max(*known);
        }
    }
    let here = |rows: BTreeMap<u128, (i64, bool)>| {
        rows.values().filter(|(_, is_here)| *is_here).count() as u64
    };
    Ok(latest.into_iter().map(|(delivery, rows)| (delivery, here(rows))).collect())
}
