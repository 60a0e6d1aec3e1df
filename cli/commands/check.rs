//! `weir check`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use weir_commands::{Checked, CheckedFile, DatasetFile, Local};

use crate::{
    commands::apply::dataset_files,
    context::Globals,
    exit::Exit,
    output::{count, heading, number, printable, report},
    progress,
};

#[derive(Args)]
#[command(after_help = "\
Exits with 1 if a file is above the alert share, 2 if a dataset file has a mistake,
and 3 if a file would be refused.")]
pub(crate) struct Check {
    /// A dataset file, or a folder to search for *.yaml and *.yml
    #[arg(value_name = "DATASET.yaml|DIR")]
    definition: PathBuf,
    /// More dataset files, which queries may read, and files or folders of rows
    #[arg(value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
}

impl Check {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (mut definitions, mut rows) = (dataset_files(&self.definition)?, Vec::new());
        if definitions.is_empty() {
            let folder = self.definition.display();
            return Err(Exit::Mistake.because(format!("{folder} holds no *.yaml or *.yml file")));
        }
        for path in self.paths {
            let is_yaml = path.extension().is_some_and(|it| it == "yaml" || it == "yml");
            let found = if is_yaml || path.is_dir() { dataset_files(&path)? } else { Vec::new() };
            rows.extend(found.is_empty().then_some(path));
            for file in found {
                definitions
                    .extend(definitions.iter().all(|it| it.label != file.label).then_some(file));
            }
        }
        let work = async { Checked::of(&definitions, Local::find(&rows)?).await };
        let checked = progress::shown(&Default::default(), "reading every row", work)
            .await
            .map_err(|error| Exit::Mistake.because(error))?;
        let printed = if globals.json || checked.all_mistakes.is_empty() {
            report(globals, &checked, |checked| describe(&definitions, checked))
        } else {
            Ok(())
        };
        // A failed check is not to pass because nobody read its output to the end.
        record(&checked).and(printed)
    }
}

fn record(Checked { all_mistakes, files, .. }: &Checked) -> Result<()> {
    if !all_mistakes.is_empty() {
        return Err(Exit::Mistake.because(all_mistakes.join("\n")));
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

fn describe(definitions: &[DatasetFile], checked: &Checked) -> String {
    let labels = definitions.iter().map(|file| printable(&file.label));
    let line = |(label, dataset)| match checked.gold && checked.others.is_empty() {
        true => format!(
            "{label} defines the gold dataset {dataset}. Its query needs its sources: name their \
             files too, or check it in a lake with `weir apply --dry-run {label}`.\n"
        ),
        false => format!("{label} defines {dataset}, with no mistakes.\n"),
    };
    let opening: String =
        labels.zip(checked.dataset.iter().chain(&checked.others)).map(line).collect();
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
