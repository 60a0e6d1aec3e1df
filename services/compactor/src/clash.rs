//! Gives repeats and conflicts their verdicts, and so each pass its outcome.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::TryStreamExt;
use weir_dataset::Definition;
use weir_lake::{DeliveryId, Result};
use weir_ledger::{Outcome, PassKind, RowId, State, Verdict, VerdictWriter};
use weir_reader::{Original, Reason};

use crate::{
    run::Run,
    scan::{Identity, Origins},
    select::Ready,
};

/// A staged row whose key another row has.
pub(crate) struct Clash {
    pub(crate) row: Identity,
    pub(crate) holder: Identity,
    /// Whether all their values are the same too.
    pub(crate) is_repeat: bool,
}

/// What the run makes of one pass.
pub(crate) struct Book<'a> {
    run: &'a Run<'a>,
    ready: &'a Ready,
    definition: Arc<Definition>,
    outcome: Outcome,
    /// The verdicts that the pass staged, unless it is its delivery's first.
    staged: BTreeMap<RowId, Verdict>,
    /// Whether a row that was set aside before is again, though its verdict says it is published.
    is_staged_wrong: bool,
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
            verdicts: Vec::new(),
            conflicts: 0,
            warnings: staged.warnings.clone(),
            detected: staged.detected.clone(),
        };
        // A withdrawal stages no row that could clash, and its scope needs no names.
        let matter = run.depends_on_rows && pass.id.n > 0 && pass.kind != PassKind::Withdraw;
        let files = if matter { &staged.verdicts[..] } else { &[] };
        let staged = Verdict::read_staged(run.dataset.store(), files).await?;
        let staged = staged.into_iter().map(|verdict| (verdict.id.clone(), verdict)).collect();
        let definition = run.dataset.definition(pass.definition).await?;
        Ok(Self { run, ready, definition, outcome, staged, is_staged_wrong: false })
    }

    pub(crate) fn staged(&self) -> impl Iterator<Item = &Verdict> {
        self.staged.values()
    }

    pub(crate) fn note_freed(&mut self, freed: &BTreeSet<DeliveryId>) {
        self.outcome.frees_keys |= freed.contains(&self.ready.delivery.id);
    }

    /// Writes a verdict for each of `clashes`, with its row's text from the nearest place.
    pub(crate) async fn enter(&mut self, clashes: Vec<Clash>, origins: &Origins) -> Result<()> {
        let (dataset, Ready { pass, delivery, staged, .. }) = (self.run.dataset, self.ready);
        let mut unquoted = BTreeMap::<&str, BTreeMap<u64, Clash>>::new();
        for clash in clashes {
            let (source, row) = (&origins.files[clash.row.0 as usize].1, clash.row.1);
            match self.staged.remove_entry(&RowId { source: source.clone(), row }) {
                Some((id, verdict)) => {
                    let verdict = self.decide(verdict, &clash, origins)?;
                    self.staged.insert(id, verdict);
                    self.is_staged_wrong = true;
                }
                None => drop(unquoted.entry(source).or_default().insert(row, clash)),
            }
        }

        let mut writer = self.writer();
        let mut quotes = Verdict::staged(dataset.store(), &staged.quotes);
        while let Some(batch) = quotes.try_next().await? {
            for quote in batch {
                let of_file = unquoted.get_mut(quote.id.source.as_str());
                if let Some(clash) = of_file.and_then(|clashes| clashes.remove(&quote.id.row)) {
                    writer.write(self.decide(quote, &clash, origins)?).await?;
                }
            }
        }
        for (source, mut clashes) in unquoted {
            let first = |row| Verdict::undecided(delivery, source, row, pass.definition);
            if let Some(file) = delivery.files.iter().find(|file| file.source == source) {
                let rows = clashes.keys().copied().collect();
                let mut originals = dataset.quote(file, &self.definition, rows).await?;
                while let Some(batch) = originals.try_next().await? {
                    for original in batch {
                        let Some(clash) = clashes.remove(&original.row) else { continue };
                        writer.write(self.decide(first(original)?, &clash, origins)?).await?;
                    }
                }
            }
            for (row, clash) in clashes {
                let unquotable = Original { row, line: 0, text: String::new(), cells: [].into() };
                writer.write(self.decide(first(unquotable)?, &clash, origins)?).await?;
            }
        }
        self.outcome.verdicts.extend(writer.finish().await?);
        Ok(())
    }

    fn decide(
        &mut self,
        mut verdict: Verdict,
        clash: &Clash,
        origins: &Origins,
    ) -> Result<Verdict> {
        let (holder, source) = origins.files[clash.holder.0 as usize].clone();
        let file = if clash.holder.0 == clash.row.0 { "this file" } else { &source };
        verdict.give(&[reason(clash, file, &self.definition.key)])?;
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

    pub(crate) async fn close(mut self) -> Result<Outcome> {
        let mut verdicts = self.ready.staged.verdicts.clone();
        if self.is_staged_wrong {
            let mut writer = self.writer();
            for verdict in self.staged.into_values() {
                writer.write(verdict).await?;
            }
            verdicts = writer.finish().await?;
        }
        verdicts.append(&mut self.outcome.verdicts);
        Ok(Outcome { verdicts, ..self.outcome })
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
