//! `weir check`.

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::Args;
use weir_admin::{Checked, CheckedFile, DatasetFile};
use weir_dataset::Problem;

use crate::{
    context::Globals,
    exit::Exit,
    output::{count, heading, number, printable, report},
    progress,
};

#[derive(Args)]
#[command(after_help = "\
Exits with 1 if a file is above the alert share, 2 if the dataset file has a mistake,
and 3 if a file would be refused.")]
pub(crate) struct Check {
    /// The dataset file
    #[arg(value_name = "DATASET.yaml")]
    definition: PathBuf,
    /// Files to read under it
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Check {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let label = self.definition.display().to_string();
        let text = fs::read_to_string(&self.definition)
            .map_err(|cause| Exit::Mistake.because(format!("cannot read {label}: {cause}")))?;
        let definition = DatasetFile { label: label.clone(), text };
        let work = tokio::task::spawn_blocking(move || definition.check(&self.files));
        let checked = progress::shown(&Default::default(), "reading every row", work)
            .await?
            .map_err(|error| Exit::Mistake.because(error))?;
        let printed = if globals.json || checked.mistakes.is_empty() {
            report(globals, &checked, |checked| describe(&label, checked))
        } else {
            Ok(())
        };
        // A failed check is not to pass because nobody read its output to the end.
        verdict(&label, &checked).and(printed)
    }
}

fn verdict(label: &str, Checked { mistakes, files, .. }: &Checked) -> Result<()> {
    if !mistakes.is_empty() {
        let line = |Problem { line, message }: &Problem| format!("{label}:{line}: {message}");
        return Err(Exit::Mistake.because(mistakes.iter().map(line).collect::<Vec<_>>().join("\n")));
    }
    let failed = files.iter().filter(|file| !file.report.passes());
    let refused = failed.clone().filter(|file| file.report.refusal.is_some());
    match [refused.count() as u64, failed.count() as u64] {
        [0, 0] => Ok(()),
        [0, failed] => Err(Exit::Failed.because(format!(
            "too many rows are rejected in {}; correct them, or raise `quarantine.alert_share`",
            count(failed, "file")
        ))),
        [refused, _] => {
            Err(Exit::Refused.because(format!("{} would be refused", count(refused, "file"))))
        }
    }
}

fn describe(label: &str, checked: &Checked) -> String {
    let dataset = checked.dataset.as_ref().map(ToString::to_string).unwrap_or_default();
    if checked.gold {
        let label = printable(label);
        return format!(
            "{label} defines the gold dataset {dataset}. Its query needs the lake: check it with `weir apply --dry-run {label}`."
        );
    }
    let opening = format!("{} defines {dataset}, with no mistakes.\n", printable(label));
    checked.files.iter().fold(opening, |text, checked| {
        let name = heading(printable(&checked.file.display().to_string()));
        findings(checked).iter().fold(format!("{text}\n{name}\n"), |text, line| {
            format!("{text}  {}\n", printable(line))
        })
    })
}

fn findings(CheckedFile { report, .. }: &CheckedFile) -> Vec<String> {
    let mut lines: Vec<_> =
        report.detected.iter().map(|found| format!("read as {found}")).collect();
    if let Some(refusal) = &report.refusal {
        lines.push(format!("refused: {refusal}"));
        return lines;
    }
    lines.push(format!(
        "{}: {} accepted, {} rejected{}",
        count(report.accepted + report.rejected, "row"),
        number(report.accepted),
        number(report.rejected),
        if report.above_alert_share { ", which is above the alert share" } else { "" }
    ));
    for reason in &report.reasons {
        let column = reason.column.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        lines.push(format!("{}{column}: {}", reason.rule, count(reason.rows, "row")));
        let examples = reason.examples.iter();
        lines.extend(examples.map(|row| format!("  line {}: {}", row.line, row.message)));
    }
    for (rule, rows) in &report.warnings {
        lines.push(format!("{rule}: broken by {}", count(*rows, "accepted row")));
    }
    if let Some(found) = &report.detected {
        for (names, fate) in [
            (&found.absent, "not in the file, so null"),
            (&found.rescued, "undeclared, so rescued"),
        ] {
            lines.extend((!names.is_empty()).then(|| format!("{fate}: {}", names.join(", "))));
        }
    }
    lines
}
