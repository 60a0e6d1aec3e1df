//! The audit of one silver or gold table.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use weir_lake::{
    DeliveryId, PassId, Path, Result, Stored, each, keys,
    keys::{Entry, Step},
};
use weir_ledger::{
    Catalog, Delivery, DeltaNote, DeltaTable, Latest, Manifest, TableEntry, Verdict,
};
use weir_table::Commit;

use crate::{
    Depth, Severity,
    books::{Books, Settlement},
    bronze::verify_all,
    log::Replay,
    report::{Auditor, Log, QUOTES_ROWS, Repair, intact},
    rows,
    verdicts::Verdicts,
};

/// Reads `_LATEST.json`.
pub(crate) async fn pointer(
    auditor: &mut Auditor<'_>,
    catalog: &Catalog,
) -> Result<Option<Latest>> {
    let (dataset, table) = (auditor.dataset, catalog.promoted()?);
    let key = dataset.latest_key(table);
    let pointer = intact(dataset.store().read(&key).await)?;
    if pointer.is_none() {
        // A revision raises the epoch by one at most, so this is not below the one that was lost.
        let (revision, schema_v) = (catalog.revision, table.schema_v);
        let version = dataset.delta(table).log.latest().await.map_or(0, |latest| latest.version);
        let latest =
            Latest { epoch: revision.into(), schema_v, table: table.no, version, revision };
        auditor.derived(
            Severity::Damage,
            &key,
            "it is missing or cannot be read",
            Repair::Pointer(latest),
        );
    }
    Ok(pointer)
}

/// `deliveries`, `verdicts` and `pointer` must have been read before this is called.
pub(crate) async fn check(
    auditor: &mut Auditor<'_>,
    table: TableEntry,
    deliveries: &[Arc<Delivery>],
    verdicts: Option<&Verdicts>,
    pointer: Option<Latest>,
) -> Result<()> {
    let (dataset, store) = (auditor.dataset, auditor.dataset.store());
    let delta = dataset.delta(table);
    let is_built = dataset.cursor(table).await?.built;
    let receipts = store.list(&dataset.keys.receipts()).await?;
    let receipts =
        receipts.iter().filter_map(|object| keys::record_name::<PassId>(&object.location));
    let receipts: Vec<PassId> = receipts.filter(|pass| pass.table == table.no).collect();

    let mut replay = Replay::begin(auditor, &delta.log, Log::Table(table)).await?;
    let (books, checksums) = read_books(auditor, &delta, &mut replay).await?;
    let known_versions = [
        pointer.filter(|pointer| pointer.table == table.no).map(|pointer| pointer.version),
        verdicts.map(|verdicts| verdicts.followed(table.no)),
    ];
    let is_cut_short = known_versions.into_iter().flatten().any(|known| known > replay.newest)
        || (!books.has_gap && receipts.iter().any(|pass| !books.has(*pass)));
    if is_cut_short {
        let problem = "it is missing, though other records tell of it";
        auditor.damage(&delta.log.keys().commit(replay.newest + 1), problem);
    }

    let now = dataset.lake.now();
    let pins = dataset.pins().await;
    let mut pins = auditor.readable(pins)?.unwrap_or_default();
    pins.retain(|pin| pin.table == table.no && !pin.has_expired(now));
    let present =
        replay.check_files(auditor, &pins.iter().map(|pin| pin.version).collect()).await?;
    if auditor.depth == Depth::Checksums {
        let files = present.iter().filter_map(|part| checksums.get(&part.key)).collect();
        for outcome in verify_all(store, files).await? {
            replay.readable(auditor, outcome).await?;
        }
    }
    if books.has_gap || is_cut_short {
        return Ok(());
    }
    let present: BTreeSet<&Path> = present.iter().map(|part| &part.key).collect();
    if delta.parts(&replay.at)?.iter().all(|part| present.contains(&part.key)) {
        let outcome = rows::check(auditor, &delta, &replay.at, &books).await;
        replay.readable(auditor, outcome).await?;
    }
    if let Some(verdicts) = verdicts {
        verdicts.compare(auditor, table.no, &books);
    }
    check_deliveries(auditor, table, deliveries, &books, is_built).await
}

/// Replays the log beside its manifests, and gives the books and the checksum of every file.
async fn read_books(
    auditor: &mut Auditor<'_>,
    delta: &DeltaTable,
    replay: &mut Replay<'_, DeltaNote>,
) -> Result<(Books, BTreeMap<Path, Stored>)> {
    let (mut books, mut checksums, mut reserve) =
        (Books::default(), BTreeMap::new(), BTreeSet::new());
    while replay.at.version < replay.newest {
        let commits = replay.next().await?;
        let runs: Vec<_> =
            commits.iter().map(|commit: &Commit<DeltaNote>| commit.note.run).collect();
        let manifests = each(runs, |run| async move {
            Ok(futures::future::OptionFuture::from(run.map(|run| delta.manifest(run))).await)
        });
        let mut settlements = Vec::new();
        for (commit, manifest) in commits.into_iter().zip(manifests.await?) {
            let Some(manifest) = auditor.readable(manifest.transpose())?.flatten() else {
                books.has_gap = true;
                replay.apply(auditor, commit).await?;
                continue;
            };
            books.enter(auditor, delta, &replay.at, &commit, &manifest)?;
            replay.apply(auditor, commit).await?;
            let version = replay.at.version;
            checksums.extend(
                manifest.files().map(|file| (file.stored.key.clone(), file.stored.clone())),
            );
            if let Some(listed) = &manifest.reserve {
                let files = listed.superseded.iter().chain(&listed.marks);
                files.clone().for_each(|file| replay.join(file.part(), version));
                let before = std::mem::replace(
                    &mut reserve,
                    files.map(|file| file.stored.key.clone()).collect(),
                );
                before.difference(&reserve).for_each(|key| replay.leave(key, version));
            }
            if let Some(clean) = without_quotes(&manifest) {
                let receipts = Settlement::receipts(&replay.at, clean.clone());
                let key = delta.log.keys().manifest(clean.run);
                let repair = Repair::Manifest(clean.into(), receipts);
                auditor.derived(Severity::Notice, &key, QUOTES_ROWS, repair);
            }
            let success = delta.log.keys().success(manifest.run);
            settlements.push(Settlement {
                is_marked: replay.sizes.contains_key(&success),
                is_newest: version == replay.newest,
                receipts: Settlement::receipts(&replay.at, manifest),
                success,
            });
        }
        Settlement::check(auditor, settlements).await?;
    }
    Ok((books, checksums))
}

/// `manifest` without the statistics that quote rejected rows, if it has any.
fn without_quotes(manifest: &Manifest) -> Option<Manifest> {
    let (mut clean, mut had_any) = (manifest.clone(), false);
    for file in clean.passes.iter_mut().flat_map(|outcome| &mut outcome.verdicts) {
        had_any |= file.drop_bounds(&Verdict::QUOTING);
    }
    had_any.then_some(clean)
}

/// Every delivery in the table has its record, and every one that is not is on its way.
async fn check_deliveries(
    auditor: &mut Auditor<'_>,
    table: TableEntry,
    deliveries: &[Arc<Delivery>],
    books: &Books,
    is_built: bool,
) -> Result<()> {
    let (dataset, keys) = (auditor.dataset, &auditor.dataset.keys);
    let recorded: BTreeSet<DeliveryId> = deliveries.iter().map(|delivery| delivery.id).collect();
    for id in books.pages.keys().filter(|id| !recorded.contains(id)) {
        let delivery = dataset.delivery(*id).await;
        auditor.readable(delivery)?;
    }
    // One that was handed in is loaded by its decision, which may never have been recorded.
    let awaited =
        deliveries.iter().filter(|it| is_built && !it.by_hand && !books.pages.contains_key(&it.id));
    let awaited: Vec<PassId> = awaited.map(|it| PassId::first(it.id, table.no)).collect();
    let is_on_its_way = |pass: PassId| async move {
        // In the order that it moves through them, so that it cannot slip past.
        for key in [
            keys.entry(Entry::Intake(pass.delivery)),
            keys.entry(Entry::Pass(pass, Step::Opened)),
            keys.receipt(pass),
        ] {
            if dataset.store().head(&key).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(dataset.catalog().await?.has_ended(pass.table))
    };
    for (pass, found) in awaited.iter().zip(each(awaited.clone(), is_on_its_way).await?) {
        if !found {
            let problem = "it is missing, and its delivery is not loaded";
            auditor.damage(&keys.entry(Entry::Pass(*pass, Step::Opened)), problem);
        }
    }
    Ok(())
}
