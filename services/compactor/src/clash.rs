//! Gives repeats and conflicts their verdicts, and so each pass its outcome.

use std::{collections::BTreeSet, sync::Arc};

use bytes::{Buf, BufMut};
use futures::{TryStreamExt, stream::BoxStream};
use weir_dataset::Definition;
use weir_lake::{BoxError, DeliveryId, Error, Result, each};
use weir_ledger::{Outcome, PassKind, ReadSettings, RowId, RowSet, State, Verdict, VerdictWriter};
use weir_reader::{Original, Reason};
use weir_spill::{Cursor, Sorted, Spill};
use weir_table::DataFile;

use crate::{
    row::{Identity, Origins},
    run::Run,
    select::Ready,
};

/// Passes with more verdicts to write than this take much memory, and go in turn.
const FEW_VERDICTS: u64 = 4_096;

/// A staged row whose key another row has.
pub(crate) struct Clash {
    /// The place of its pass in the run.
    pub(crate) pass: usize,
    pub(crate) row: Identity,
    pub(crate) holder: Identity,
    /// Whether all their values are the same too.
    pub(crate) is_repeat: bool,
}

fn put((origin, row): Identity, bytes: &mut Vec<u8>) {
    bytes.put_u32(origin);
    bytes.put_u64(row);
}

/// By row.
impl Spill for Clash {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        put(self.row, key);
        put(self.holder, value);
        value.put_u32(self.pass as u32);
        value.put_u8(self.is_repeat.into());
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        Ok(Self {
            row: (key.try_get_u32()?, key.try_get_u64()?),
            holder: (value.try_get_u32()?, value.try_get_u64()?),
            pass: value.try_get_u32()? as usize,
            is_repeat: value.try_get_u8()? != 0,
        })
    }
}

/// Writes the verdicts on `clashes`, each of which one of the `books` expects.
pub(crate) async fn enter(
    books: &mut [Book<'_>],
    clashes: &Sorted<Clash>,
    origins: &Origins,
) -> Result<()> {
    let books = books.iter_mut().filter(|book| !book.clashing.is_empty());
    let (few, many): (Vec<_>, Vec<_>) = books.partition(|book| {
        let earlier: u64 = book.earlier().iter().map(|file| file.rows).sum();
        book.clashing.len() + earlier <= FEW_VERDICTS
    });
    each(few, |book| book.enter(clashes, origins)).await?;
    for book in many {
        book.enter(clashes, origins).await?;
    }
    Ok(())
}

/// What the run makes of one pass.
pub(crate) struct Book<'a> {
    run: &'a Run<'a>,
    ready: &'a Ready,
    definition: Arc<Definition>,
    pub(crate) outcome: Outcome,
    /// Its rows that clash, and have no verdict on that yet.
    clashing: RowSet,
}

impl<'a> Book<'a> {
    pub(crate) async fn open(run: &'a Run<'a>, ready: &'a Ready) -> Result<Self> {
        let Ready { pass, staged, before, .. } = ready;
        let outcome = Outcome {
            pass: pass.clone(),
            before: *before,
            account: staged.account.clone(),
            partitions: staged.partitions.clone(),
            frees_keys: pass.kind == PassKind::Withdraw && run.definition.has_clashes(),
            verdicts: staged.verdicts.clone(),
            conflicts: 0,
            warnings: staged.warnings.clone(),
            detected: staged.detected.clone(),
            divisions: staged.divisions.clone(),
        };
        let definition = run.dataset.definition(pass.definition).await?;
        Ok(Self { run, ready, definition, outcome, clashing: RowSet::default() })
    }

    /// The files of the verdicts that the pass staged, if they may be on rows that it stages or
    /// displaces. A first pass has none such, and a withdrawal needs no names.
    fn earlier(&self) -> &'a [DataFile] {
        let Ready { pass, staged, .. } = self.ready;
        if pass.id.n > 0 && pass.kind != PassKind::Withdraw { &staged.verdicts } else { &[] }
    }

    /// Those verdicts.
    pub(crate) fn staged(&self) -> BoxStream<'static, Result<Vec<Verdict>>> {
        Verdict::staged(self.run.dataset.store(), self.earlier())
    }

    pub(crate) fn note_freed(&mut self, freed: &BTreeSet<DeliveryId>) {
        self.outcome.frees_keys |= freed.contains(&self.ready.delivery.id);
    }

    pub(crate) fn expect(&mut self, clash: &Clash, origins: &Origins) {
        self.clashing.insert(&origins.files[clash.row.0 as usize].1, clash.row.1);
    }

    /// Writes a verdict for each row that clashes, with its text from the nearest place.
    async fn enter(&mut self, clashes: &Sorted<Clash>, origins: &Origins) -> Result<()> {
        let (dataset, Ready { pass, delivery, staged, .. }) = (self.run.dataset, self.ready);
        let (mut clashes, mut writer) = (clashes.cursor()?, self.writer());

        // A row that was set aside before is again, though its staged verdict says it is published.
        if !self.earlier().is_empty() {
            self.outcome.verdicts.clear();
        }
        let quotes = Verdict::staged(dataset.store(), &staged.quotes);
        for (mut verdicts, are_kept) in [(self.staged(), true), (quotes, false)] {
            while let Some(batch) = verdicts.try_next().await? {
                for verdict in batch {
                    if self.clashing.contains(&verdict.id.source, verdict.id.row) {
                        writer.write(self.decide(verdict, &mut clashes, origins).await?).await?;
                    } else if are_kept {
                        writer.write(verdict).await?;
                    }
                }
            }
        }

        let (unquoted, mut settings) =
            (self.clashing.clone(), ReadSettings::new(self.definition.clone()));
        if staged.is_pinned {
            settings = settings.pinned(&self.definition.source, &staged.detected);
        }
        let first = |source: &str, row| Verdict::undecided(delivery, source, row, pass.definition);
        let mut originals = dataset.originals(delivery, &settings, &unquoted);
        while let Some((source, row)) = originals.try_next().await? {
            writer.write(self.decide(first(source, row)?, &mut clashes, origins).await?).await?;
        }
        while let Some(RowId { source, row }) = self.clashing.first() {
            let unquotable = Original { row, line: 0, text: String::new(), cells: [].into() };
            let verdict = first(&source, unquotable)?;
            writer.write(self.decide(verdict, &mut clashes, origins).await?).await?;
        }
        self.outcome.verdicts.extend(writer.finish().await?);
        Ok(())
    }

    async fn decide(
        &mut self,
        mut verdict: Verdict,
        clashes: &mut Cursor<Clash>,
        origins: &Origins,
    ) -> Result<Verdict> {
        let lost = || Error::internal("a row was expected to clash, and does not");
        let (RowId { source, row }, mut key) = (&verdict.id, Vec::new());
        self.clashing.remove(source, *row);
        put((origins.find(verdict.delivery, source).ok_or_else(lost)?, *row), &mut key);
        let clash = clashes.find(&key).await?.ok_or_else(lost)?;

        let (holder, source) = origins.files[clash.holder.0 as usize].clone();
        let file = if clash.holder.0 == clash.row.0 { "this file" } else { &source };
        verdict.give(&[reason(&clash, file, &self.definition.key)])?;
        (verdict.duplicate_of, verdict.duplicate_of_source, verdict.duplicate_of_row) =
            (Some(holder), Some(source), Some(clash.holder.1));
        verdict.state = if clash.is_repeat { State::Condemned } else { State::Quarantined };
        let verdict = verdict.limited_to(self.definition.quarantine.max_attempts);
        self.outcome.account.rows.shift(State::Published, verdict.state);
        self.outcome.conflicts += u64::from(!clash.is_repeat);
        Ok(verdict)
    }

    /// In the pass's staging, not the run's folder, so that they last until the pass is closed.
    fn writer(&self) -> VerdictWriter {
        let dataset = self.run.dataset;
        let attempt = dataset.lake.fresh_run(self.run.id.read_version);
        let folder = dataset.keys.staged(self.ready.pass.id, attempt);
        VerdictWriter::new(&dataset.lake, folder, "verdicts")
    }
}

fn reason(clash: &Clash, file: &str, key: &[String]) -> Reason {
    let row = clash.holder.1;
    if clash.is_repeat {
        let message = format!("it repeats row {row} of {file} exactly");
        return Reason { rule: "repeat".into(), column: None, message };
    }
    let message = format!(
        "row {row} of {file} has the same {} and other values; fix the key, or condemn this row",
        key.join(" and ")
    );
    let column = key.first().filter(|_| key.len() == 1).cloned();
    Reason { rule: "conflict".into(), column, message }
}
