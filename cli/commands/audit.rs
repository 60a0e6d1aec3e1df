//! `weir audit`.

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use weir_audit::{Depth, Finding, Report, Severity, audit};
use weir_dataset::DatasetName;

use crate::{
    context::Globals,
    exit::Exit,
    output::{count, number, printable, report},
    progress,
};

#[derive(Args)]
pub(crate) struct Audit {
    /// The dataset, as domain.dataset [default: all]
    dataset: Option<DatasetName>,
    /// Also read every file, and check its checksum
    #[arg(long)]
    deep: bool,
    /// Write again what is derived: _LATEST.json, _SUCCESS, checkpoints and indexes
    #[arg(long)]
    repair: bool,
}

#[derive(Serialize)]
struct Audited {
    #[serde(flatten)]
    report: Report,
    repaired: Vec<String>,
}

#[derive(Serialize)]
struct Results {
    sound: bool,
    datasets: Vec<Audited>,
}

impl Audit {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let commands = globals.reader()?;
        let depth = if self.deep { Depth::Checksums } else { Depth::Sizes };
        let mut datasets = Vec::new();
        for name in commands.chosen(self.dataset.as_ref()).await? {
            let dataset = commands.datasets().get(&name);
            let look = || progress::shown(dataset.lake.meter(), "auditing", audit(&dataset, depth));
            let mut report = look().await?;
            let repaired = if self.repair { report.repair(&dataset).await? } else { Vec::new() };
            if !repaired.is_empty() {
                report = look().await?;
            }
            datasets
                .push(Audited { report, repaired: repaired.into_iter().map(Into::into).collect() });
        }
        let damaged: usize = datasets.iter().map(|dataset| dataset.report.damage().len()).sum();
        report(globals, &Results { sound: damaged == 0, datasets }, |results| {
            super::maintenance::lines(&results.datasets, audited)
        })?;
        if damaged > 0 {
            let objects = count(damaged as u64, "damaged object");
            return Err(Exit::Failed.because(format!("the audit found {objects}")));
        }
        Ok(())
    }
}

fn audited(Audited { report, repaired }: &Audited) -> String {
    let state = if report.damage().is_empty() { "sound" } else { "DAMAGED" };
    let mut lines = vec![format!(
        "{}: {state} ({}, {}, {} {})",
        report.dataset,
        count(report.versions, "version"),
        count(report.files, "file"),
        number(report.deliveries),
        if report.deliveries == 1 { "delivery" } else { "deliveries" }
    )];
    lines.extend(repaired.iter().map(|key| format!("  repaired: {}", printable(key))));
    for Finding { severity, key, problem, remedy, .. } in &report.findings {
        let word = if *severity == Severity::Damage { "damage" } else { "notice" };
        let (key, problem) = (printable(key.as_ref()), printable(problem));
        lines.push(format!("  {word}: {key}\n    {problem}\n    {remedy}"));
    }
    lines.join("\n")
}
