//! `weir doctor`.

use anyhow::Result;
use console::style;
use weir_reports::{Diagnosis, Health, Symptom};
use weir_store::IfAbsent;

use crate::{
    context::Globals,
    exit::Exit,
    output::{count, printable, report},
};

pub(crate) async fn run(globals: &Globals) -> Result<()> {
    let diagnosis = Diagnosis::of(&globals.datasets(IfAbsent::Fail)?, globals.broker()).await;
    report(globals, &diagnosis, |diagnosis| diagnosis.checks.iter().map(line).collect())?;
    match diagnosis.failures() {
        0 => Ok(()),
        failures => Err(Exit::Failed.because(count(failures as u64, "check") + " failed")),
    }
}

fn line(check: &Symptom) -> String {
    let health = match check.health {
        Health::Ok => style("ok").green(),
        Health::Warning => style("warning").yellow(),
        Health::Failed => style("failed").red(),
    };
    format!("{health:<8} {:<21} {}\n", check.name, printable(&check.detail))
}
