//! Whether the rows that decisions and verdicts name by their place are still in that place.
//!
//! Other `source` settings, or a better reader, can divide a file into other rows. A fix or a delete
//! must then never fall on the row that has moved up.

use std::collections::BTreeMap;

use weir_lake::Result;
use weir_ledger::{Action, Decision, Outcome, ReadSettings, Receipt, RowSet, Scan, Standing};
use weir_reader::{Lines, Refusal};

use crate::{deletes, job::Job};

/// Rows, by their places in one reading of the delivery.
struct Named {
    reading: Receipt,
    rows: RowSet,
}

pub(crate) fn refusal() -> Refusal {
    let message = "it would now be divided into other rows than those that were fixed, deleted or set aside; declare `source` settings that divide it as before, or hand in a corrected file with `weir retract --replace-with`";
    Refusal::new("renumbered", message)
}

/// The reading that the rows in the job's table are numbered by.
async fn own_reading(job: &Job<'_>) -> Result<Option<Receipt>> {
    job.dataset.reading(job.table.no, job.delivery.id, |_| true).await
}

/// The reading in which decision `n` found its rows.
async fn reading_seen(job: &Job<'_>, n: u64, decision: &Decision) -> Result<Option<Receipt>> {
    let table = job.dataset.table_seen(decision).await?;
    let was_there = |receipt: &Receipt| match decision.seen {
        Some(seen) => receipt.version <= seen.version,
        None => receipt.outcome.pass.decision < n,
    };
    job.dataset.reading(table.no, job.delivery.id, was_there).await
}

/// The settings by which a pass reads the delivery so that no named row moves, if there are any.
///
/// `own` are the rows of the table that it goes by, if the delivery is loaded there.
pub(crate) async fn settings(job: &Job<'_>, own: Option<RowSet>) -> Result<Option<ReadSettings>> {
    let plain = ReadSettings::new(job.definition.clone());
    if job.pass.id.n == 0 && !job.table.began_after(&job.delivery) {
        return Ok(Some(plain));
    }
    let named = named(job, own).await?;
    let Some(Named { reading, .. }) = named.last() else { return Ok(Some(plain)) };
    let then = job.dataset.definition(reading.outcome.pass.definition).await?;
    let pinned = plain.clone().pinned(&then.source, &reading.outcome.detected);
    'settings: for settings in [plain, pinned] {
        for named in &named {
            if !keeps(job, &settings, named).await? {
                continue 'settings;
            }
        }
        return Ok(Some(settings));
    }
    Ok(None)
}

/// The rows that a pass must not move, for each reading that numbered some.
async fn named(job: &Job<'_>, own: Option<RowSet>) -> Result<Vec<Named>> {
    let (dataset, delivery, is_loaded) = (job.dataset, job.delivery.id, own.is_some());
    let mut found = Vec::new();
    let mut later = Standing::of(delivery, &dataset.decisions.after(0).await?);
    later.on_rows.retain(|(n, _)| *n > job.pass.decision && !later.withdrawn);
    for (n, decision) in job.standing().await?.on_rows.iter().chain(&later.on_rows) {
        let rows = decision.action.rows_of(delivery);
        // Once a review is carried out, its rows are among the table's own.
        let is_own = is_loaded
            && *n <= job.pass.decision
            && matches!(decision.action, Action::Review { .. });
        if rows.is_empty() || is_own {
            continue;
        }
        let Some(reading) = reading_seen(job, *n, decision).await? else { continue };
        // A later decision counts if it is to be carried out on the rows that this pass leaves.
        let counts = if *n <= job.pass.decision {
            true
        } else if dataset.table_seen(decision).await?.schema_v == job.table.schema_v {
            reading.outcome.pass.decision <= job.pass.decision
        } else {
            !is_loaded && job.is_older(decision.catalog)
        };
        found.extend(counts.then_some(Named { reading, rows }));
    }
    if let Some(rows) = own.filter(|rows| !rows.is_empty()) {
        found.extend(own_reading(job).await?.map(|reading| Named { reading, rows }));
    }

    let mut merged = Vec::<Named>::new();
    for named in found {
        match merged
            .iter_mut()
            .find(|it| it.reading.outcome.pass.id == named.reading.outcome.pass.id)
        {
            Some(known) => known.rows |= &named.rows,
            None => merged.push(named),
        }
    }
    Ok(merged)
}

/// Whether `settings` give the `named` rows the places that they had.
async fn keeps(job: &Job<'_>, settings: &ReadSettings, named: &Named) -> Result<bool> {
    let Named { reading, rows } = named;
    let Some(now) = job.dataset.scan(&job.delivery, settings, rows).await? else {
        return Ok(false);
    };
    if !reading.outcome.divisions.is_empty() && now.fits(&reading.outcome) {
        return Ok(true);
    }
    Ok(repeat(job, reading, rows).await?.is_some_and(|(_, then)| then.agrees_with(&now)))
}

/// The settings by which today's reader repeats `reading`, if any do, and where it finds `rows`.
async fn repeat(
    job: &Job<'_>,
    reading: &Receipt,
    rows: &RowSet,
) -> Result<Option<(ReadSettings, Scan)>> {
    for settings in job.dataset.settings_of(&reading.outcome).await? {
        if let Some(scan) = job.dataset.scan(&job.delivery, &settings, rows).await?
            && scan.fits(&reading.outcome)
            && (!reading.outcome.divisions.is_empty()
                || is_borne_out(job, reading, &settings).await?)
        {
            return Ok(Some((settings, scan)));
        }
    }
    Ok(None)
}

/// For a `reading` that recorded no division: whether `settings` find each row that it set aside on
/// the line of its verdict, and each that was deleted still meeting the condition.
///
/// The count alone would miss a reader that loses a row at the top and gains one at the end.
async fn is_borne_out(job: &Job<'_>, reading: &Receipt, settings: &ReadSettings) -> Result<bool> {
    let (dataset, id) = (job.dataset, reading.outcome.pass.id);
    let set_aside = dataset.set_aside(id.table, id.delivery, reading.version).await?;
    let (mut verdicts, mut rows) = (set_aside.verdicts()?, RowSet::default());
    let mut recorded = BTreeMap::<String, Lines>::new();
    while let Some(verdict) = verdicts.next().await? {
        // A repeat whose text could not be found has no line.
        if verdict.line > 0 {
            rows.insert(&verdict.id.source, verdict.id.row);
            recorded.entry(verdict.id.source).or_default().add(verdict.id.row, verdict.line);
        }
    }
    if !rows.is_empty() {
        let Some(Scan(files)) = dataset.scan(&job.delivery, settings, &rows).await? else {
            return Ok(false);
        };
        let is_found = |(file, lines): (&String, &Lines)| {
            files.get(file).is_some_and(|found| found.named == lines.division())
        };
        if !recorded.iter().all(is_found) {
            return Ok(false);
        }
    }

    for (n, decision) in &dataset.standing(id.delivery).await?.on_rows {
        let Action::Delete { condition, .. } = &decision.action else { continue };
        // The others got their values later, by a fix or under another definition.
        let deleted = &decision.action.rows_of(id.delivery) - &set_aside.rows();
        let seen = reading_seen(job, *n, decision).await?;
        if !deleted.is_empty()
            && seen.is_some_and(|seen| seen.outcome.pass.id == id)
            && let Some(met) = deletes::meeting(job, settings, condition, &BTreeMap::new()).await?
            && !(&deleted - &met).is_empty()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The settings that give the rows in the job's table their places, if any still do.
pub(crate) async fn own_settings(job: &Job<'_>) -> Result<Option<ReadSettings>> {
    let Some(reading) = own_reading(job).await? else { return Ok(None) };
    Ok(repeat(job, &reading, &RowSet::default()).await?.map(|(settings, _)| settings))
}

/// Whether the `rows` that the pass's `decision` names have the same places in the job's table.
pub(crate) async fn are_in_place(
    job: &Job<'_>,
    decision: &Decision,
    rows: &RowSet,
) -> Result<bool> {
    if rows.is_empty() {
        return Ok(true);
    }
    let seen = reading_seen(job, job.pass.decision, decision).await?;
    let Some((seen, own)) = seen.zip(own_reading(job).await?) else { return Ok(true) };
    if is_same_reading(job, &seen.outcome, &own.outcome).await? {
        return Ok(true);
    }
    let Some((settings, _)) = repeat(job, &own, rows).await? else { return Ok(false) };
    keeps(job, &settings, &Named { reading: seen, rows: rows.clone() }).await
}

/// Whether two readings are known to be alike without reading the files.
async fn is_same_reading(job: &Job<'_>, one: &Outcome, other: &Outcome) -> Result<bool> {
    let mut files = one.detected.values().zip(other.detected.values());
    let are_alike = one.divisions == other.divisions
        && one.account.rows.received == other.account.rows.received
        && files.all(|(a, b)| a.is_of_same_table(b) && a.title_rows == b.title_rows);
    // Only one release recorded no divisions, so two such readings differ only by their settings.
    let definition = |it: &Outcome| job.dataset.definition(it.pass.definition);
    let (ours, theirs) = (definition(one).await?, definition(other).await?);
    Ok(are_alike && (!one.divisions.is_empty() || ours.source == theirs.source))
}

/// Whether two settings give `rows` the same places.
pub(crate) async fn agree(job: &Job<'_>, both: [&ReadSettings; 2], rows: &RowSet) -> Result<bool> {
    let scan = |settings| job.dataset.scan(&job.delivery, settings, rows);
    let scans = scan(both[0]).await?.zip(scan(both[1]).await?);
    Ok(scans.is_some_and(|(one, other)| one.agrees_with(&other)))
}
