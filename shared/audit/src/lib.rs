//! Proves from the bucket alone that a lake has lost nothing.
//!
//! An audit only reads, trusts no checkpoint, and may run beside the services. For that, what
//! follows from a commit is read before the log is, and what a commit needs is read after.

mod books;
mod bronze;
mod log;
mod report;
mod rows;
mod table;
mod verdicts;

use weir_lake::Result;
use weir_ledger::{Dataset, Datasets};

pub use crate::report::{Depth, Finding, Report, Severity};
use crate::{report::Auditor, verdicts::Verdicts};

/// Audits a dataset, which must be registered.
///
/// Damage is in the report. An error means that the audit could not be made.
pub async fn audit(dataset: &Dataset, depth: Depth) -> Result<Report> {
    // Afresh: what a process remembers of an object says nothing of what is stored now.
    let dataset = Datasets::new(dataset.lake.clone()).get(&dataset.name);
    let mut auditor = Auditor::new(&dataset, depth);
    let outcome = examine(&mut auditor).await;
    auditor.readable(outcome)?;
    Ok(auditor.finish())
}

async fn examine(auditor: &mut Auditor<'_>) -> Result<()> {
    let dataset = auditor.dataset;
    let catalog = dataset.catalog().await?;
    let revisions = dataset.revisions.range(1..=catalog.revision.into()).await;
    auditor.readable(revisions)?;
    let deliveries = bronze::check(auditor).await?;
    let verdicts = Verdicts::check(auditor).await?;
    let pointer = table::pointer(auditor, &catalog).await?;
    for table in catalog.live() {
        let outcome = table::check(auditor, table, &deliveries, verdicts.as_ref(), pointer).await;
        auditor.readable(outcome)?;
    }
    Ok(())
}
