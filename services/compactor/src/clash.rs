//! Gives repeats and conflicts their verdicts, and so each pass its outcome.

use std::collections::{BTreeMap, BTreeSet};

use weir_dataset::Definition;
use weir_lake::{DeliveryId, Result};
use weir_ledger::{Outcome, PassKind, RowId, State, Verdict, VerdictWriter};
use weir_reader::{Original, Reason};

use crate::{
    plan::{Clash, Plan, has_clashes},
    run::Run,
    select::Ready,
};

/// What the run makes of the pass at `place`.
pub(crate) async fn outcome(run: &Run<'_>, place: usize, plan: &Plan) -> Result<Outcome> {
    let Ready { pass, delivery, staged, before } = &run.passes[place];
    let mut outcome = Outcome {
        pass: pass.clone(),
        before: *before,
        account: staged.account.clone(),
        partitions: staged.rows.iter().map(|file| file.partition.clone()).collect(),
        frees_keys: plan.freed.contains(&delivery.id)
            || (pass.kind == PassKind::Withdraw && has_clashes(&run.definition)),
        verdicts: staged.verdicts.clone(),
        conflicts: 0,
        warnings: staged.warnings.clone(),
        detected: staged.detected.clone(),
    };
    let Some(clashes) = plan.clashes.get(&place) else { return Ok(outcome) };
    let dataset = run.dataset;
    let definition = dataset.definition(pass.definition).await?;

    // A row that was set aside before has a verdict that says it is published. As that is wrong
    // now, all the verdicts of such a pass are written again.
    let mut verdicts = BTreeMap::<RowId, Verdict>::new();
    if let Some(staged) = plan.verdicts.get(&place) {
        verdicts.extend(staged.iter().map(|verdict| (verdict.id.clone(), verdict.clone())));
        outcome.verdicts.clear();
    }
    let unquoted: BTreeSet<RowId> = clashes
        .iter()
        .map(|clash| clash.row.clone())
        .filter(|row| !verdicts.contains_key(row))
        .collect();
    let originals = dataset.originals(delivery, &definition, &unquoted).await?;
    let mut originals: BTreeMap<RowId, Original> = originals
        .into_iter()
        .map(|(source, original)| (RowId { source, row: original.row }, original))
        .collect();

    for clash in clashes {
        let reasons = [reason(clash, delivery.id, &definition)];
        let mut verdict = match verdicts.remove(&clash.row) {
            Some(verdict) => verdict,
            None => {
                let unquotable = Original {
                    row: clash.row.row,
                    line: 0,
                    text: String::new(),
                    cells: BTreeMap::new(),
                };
                Verdict::first(
                    delivery,
                    &clash.row.source,
                    originals.remove(&clash.row).unwrap_or(unquotable),
                    &reasons,
                    pass.definition,
                )?
            }
        };
        verdict.give(&reasons)?;
        let (holder, RowId { source, row }) = clash.holder.clone();
        (verdict.duplicate_of, verdict.duplicate_of_source, verdict.duplicate_of_row) =
            (Some(holder), Some(source), Some(row));
        verdict.state = if clash.is_repeat { State::Condemned } else { State::Quarantined };
        let verdict = verdict.limited_to(definition.quarantine.max_attempts);
        outcome.account.rows.shift(State::Published, verdict.state);
        outcome.conflicts += u64::from(!clash.is_repeat);
        verdicts.insert(clash.row.clone(), verdict);
    }

    // In the pass's staging, not the run's folder, so that they last until the pass is closed.
    let mut writer = VerdictWriter::new(dataset.store(), dataset.keys.staged(pass.id, run.id));
    for verdict in verdicts.into_values() {
        writer.write(verdict).await?;
    }
    outcome.verdicts.extend(writer.finish().await?);
    Ok(outcome)
}

fn reason(clash: &Clash, delivery: DeliveryId, definition: &Definition) -> Reason {
    let (holder, RowId { source, row }) = &clash.holder;
    let file =
        if *holder == delivery && *source == clash.row.source { "this file" } else { source };
    if clash.is_repeat {
        return Reason {
            rule: "repeat".into(),
            column: None,
            message: format!("it repeats row {row} of {file} exactly"),
        };
    }
    let message = format!(
        "row {row} of {file} has the same {} and other values; fix the key, or condemn this row",
        definition.key.join(" and ")
    );
    Reason {
        rule: "conflict".into(),
        column: definition.key.first().filter(|_| definition.key.len() == 1).cloned(),
        message,
    }
}
