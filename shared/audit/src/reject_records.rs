//! The quarantine tables hold exactly the rows that the ledger counts as rejected.

use std::collections::{BTreeMap, BTreeSet};

use arrow::{
    array::AsArray,
    datatypes::{Int32Type, Int64Type},
};
use bytes::{Buf, BufMut};
use futures::TryStreamExt;
use weir_commit::State;
use weir_dataset::system;
use weir_rejects::{Quarantine, RejectRecord};
use weir_spill::{Sorter, Spill};
use weir_store::{BoxError, DeliveryId, Error, Lake, Path, Result, RunId, Store, TableNo};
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
pub(crate) struct RejectRecords(Vec<History>);

impl RejectRecords {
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
                books.pages.iter().filter(|(_, page)| page.rejects_version <= followed)
            {
                let rows = page.account.rows;
                let counted =
                    if *state == State::Quarantined { rows.quarantined } else { rows.condemned };
                let found = counts.get(&(table, *delivery)).copied().unwrap_or(0);
                if found != counted {
                    let problem = format_args!(
                        "the table has {found} {} rows of delivery {delivery}, and the ledger \
                         counts {counted}",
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
        let present = replay.check_files(auditor).await?;
        if auditor.depth == Depth::Checksums {
            // These files have no manifest, and so no checksum.
            // Reading them is the next best thing.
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
        let counts = count(&dataset.lake, parts, states).await;
        let Some(counts) = replay.readable(auditor, counts).await? else { return Ok(None) };
        let entry = log.keys().commit(replay.newest);
        Ok(Some(Self { version: replay.at, entry, state: states[0], counts }))
    }
}

async fn read_through(store: &Store, part: &Part) -> Result<()> {
    part.read(store, RejectRecord::schema()).await?.try_for_each(async |_| Ok(())).await
}

/// What counts of a reject record.
struct Step {
    /// The hash of its row's identity.
    row: u128,
    version: u64,
    /// Its number among all reject records, and the place of its file.
    number: u64,
    file: u32,
    /// The number of its table and delivery, if it leaves its row in the table that is checked.
    counts_for: Option<u32>,
}

/// By row, and the latest first.
impl Spill for Step {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_u128(self.row);
        key.put_u64(!self.version);
        key.put_u64(self.number);
        value.put_u32(self.file);
        self.counts_for.into_iter().for_each(|number| value.put_u32(number));
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        Ok(Self {
            row: key.try_get_u128()?,
            version: !key.try_get_u64()?,
            number: key.try_get_u64()?,
            file: value.try_get_u32()?,
            counts_for: value.try_get_u32().ok(),
        })
    }
}

/// How many rows of each delivery have their latest reject record in one of `states`.
async fn count(
    lake: &Lake,
    parts: Vec<Part>,
    states: &[State],
) -> Result<BTreeMap<(TableNo, DeliveryId), u64>> {
    let columns = IDENTITY.iter().chain(&["version", "state"]);
    let places =
        columns.map(|name| RejectRecord::schema().index_of(name)).collect::<Result<Vec<_>, _>>();
    let schema = places
        .and_then(|places| RejectRecord::schema().project(&places))
        .map_err(Error::internal)?;
    let (mut numbers, mut steps) = (BTreeMap::new(), Sorter::new(lake.memory()));
    let (mut batches, mut number) = (read_parts(lake.store(), parts.clone(), &schema.into()), 0);
    while let Some((file, batch)) = batches.try_next().await? {
        let [deliveries, names] =
            [system::DELIVERY_ID, "state"].map(|name| batch[name].as_string::<i32>());
        let tables = batch["table_no"].as_primitive::<Int32Type>();
        let versions = batch["version"].as_primitive::<Int64Type>();
        for (place, row) in hashes(&batch, &IDENTITY)?.into_iter().enumerate() {
            let delivery = deliveries.value(place).parse::<DeliveryId>();
            let delivery =
                delivery.map_err(|_| Error::damaged(&parts[file].key, "it names no delivery"))?;
            let (table, fresh) = (TableNo(tables.value(place).cast_unsigned()), numbers.len());
            let whose = *numbers.entry((table, delivery)).or_insert(fresh) as u32;
            let counts_for =
                states.iter().any(|it| it.name() == names.value(place)).then_some(whose);
            let (version, file) = (versions.value(place).cast_unsigned(), file as u32);
            steps.push(&Step { row, version, number, file, counts_for }).await?;
            number += 1;
        }
    }
    let (mut steps, mut last) = (steps.finish().await?.cursor()?, None);
    let mut counts = vec![0; numbers.len()];
    while let Some(Step { row, version, file, counts_for, .. }) = steps.next().await? {
        match last.replace((row, version)) {
            Some(last) if last == (row, version) => {
                return Err(Error::damaged(
                    &parts[file as usize].key,
                    "it repeats a reject record",
                ));
            }
            Some((last, _)) if last == row => {}
            _ => counts_for.into_iter().for_each(|whose| counts[whose as usize] += 1),
        }
    }
    Ok(numbers.into_iter().map(|(whose, number)| (whose, counts[number])).collect())
}
