//! `weir compact`, `weir gc` and `weir upgrade`.

use std::collections::BTreeMap;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;
use weir_commands::Commands;
use weir_compactor::Compacted;
use weir_dataset::DatasetName;
use weir_janitor::Collected;
use weir_publisher::Publisher;
use weir_reports::Reports;
use weir_store::{IfAbsent, record::FORMAT};
use weir_upgrade::{Contents, Upgraded};

use crate::{
    context::Globals,
    exit::Exit,
    output::{count, number, printable, report, table},
    progress,
};

#[derive(Args)]
pub(crate) struct Compact {
    /// The dataset, as domain.dataset [default: all]
    dataset: Option<DatasetName>,
}

#[derive(Args)]
pub(crate) struct Gc {
    /// The dataset, as domain.dataset [default: all]
    dataset: Option<DatasetName>,
    /// List each object with its reason and size, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
pub(crate) struct Upgrade {
    /// The dataset, as domain.dataset [default: all]
    dataset: Option<DatasetName>,
    /// Show what would be upgraded, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Results<T> {
    datasets: Vec<T>,
    /// Why the other datasets were passed over.
    failed: BTreeMap<DatasetName, String>,
}

impl<T: Serialize> Results<T> {
    /// Does `work` on the dataset `only`, or else on all. Then one that is damaged stops no other.
    async fn of(
        reports: &Reports,
        only: Option<&DatasetName>,
        work: impl AsyncFn(&DatasetName) -> weir_store::Result<T>,
    ) -> Result<Self> {
        let (mut datasets, mut failed) = (Vec::new(), BTreeMap::new());
        for name in reports.chosen(only).await? {
            match work(&name).await {
                Ok(result) => datasets.push(result),
                Err(error) if only.is_some() || error.is_transient() => return Err(error.into()),
                Err(error) => drop(failed.insert(name, error.to_string())),
            }
        }
        Ok(Self { datasets, failed })
    }

    fn report(&self, globals: &Globals, lay_out: impl Fn(&T) -> String) -> Result<()> {
        let all_failed = self.datasets.is_empty() && !self.failed.is_empty();
        report(globals, self, |_| {
            if all_failed { String::new() } else { lines(&self.datasets, lay_out) }
        })?;
        require_none_failed(&self.failed)
    }
}

/// Ends a command on the whole lake with the datasets that it passed over, if there are any.
pub(super) fn require_none_failed(failed: &BTreeMap<DatasetName, String>) -> Result<()> {
    let lines: Vec<_> =
        failed.iter().map(|(name, why)| format!("{name} was passed over: {why}")).collect();
    if lines.is_empty() { Ok(()) } else { Err(Exit::Failed.because(lines.join("\n"))) }
}

/// Both commands need commits. Any number of publishers may run, so they bring their own.
async fn with_publisher(globals: &Globals) -> Result<(Commands, Publisher)> {
    let (datasets, bus) = (globals.datasets(IfAbsent::Fail)?, globals.bus().await?);
    Ok((Commands::new(datasets.clone(), bus.clone()), Publisher::new(datasets, bus)))
}

impl Compact {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (commands, publisher) = with_publisher(globals).await?;
        let compact = async |name: &DatasetName| {
            let dataset = commands.datasets().get(name);
            let work = weir_compactor::compact(&dataset, async || publisher.publish(name).await);
            progress::shown(commands.datasets().lake().meter(), "merging", work).await
        };
        Results::of(commands.reports(), self.dataset.as_ref(), compact)
            .await?
            .report(globals, compacted)
    }
}

impl Gc {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (commands, publisher) = with_publisher(globals).await?;
        let collect = async |name: &DatasetName| match self.dry_run {
            true => weir_janitor::garbage(&commands.datasets().get(name)).await,
            false => {
                weir_janitor::collect(&commands.datasets().get(name), async || {
                    publisher.publish(name).await
                })
                .await
            }
        };
        let results = Results::of(commands.reports(), self.dataset.as_ref(), collect).await?;
        results.report(globals, |dataset| collected(dataset, self.dry_run))
    }
}

impl Upgrade {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let reports = globals.reader()?;
        let upgrade = async |name: &DatasetName| {
            let dataset = reports.datasets().get(name);
            let work = Box::pin(weir_upgrade::upgrade(&dataset, self.dry_run));
            progress::shown(dataset.lake.meter(), "upgrading", work).await
        };
        let results = Results::of(&reports, self.dataset.as_ref(), upgrade).await?;
        results.report(globals, |dataset| upgraded(dataset, self.dry_run))
    }
}

fn upgraded(Upgraded { dataset, journal }: &Upgraded, dry_run: bool) -> String {
    let Some(Contents { revisions, deliveries, decisions, held }) = *journal else {
        return format!("{dataset}: has format {FORMAT} already");
    };
    format!(
        "{dataset}: {} format {FORMAT}, with {}, {} {}, {} and {} held",
        if dry_run { "would be upgraded to" } else { "upgraded to" },
        count(revisions, "revision"),
        number(deliveries),
        if deliveries == 1 { "delivery" } else { "deliveries" },
        count(decisions, "decision"),
        number(held)
    )
}

pub(super) fn lines<T>(datasets: &[T], lay_out: impl Fn(&T) -> String) -> String {
    if datasets.is_empty() {
        return "The lake has no datasets.".into();
    }
    datasets.iter().map(lay_out).collect::<Vec<_>>().join("\n")
}

fn compacted(Compacted { dataset, files_before, files_after }: &Compacted) -> String {
    if files_before == files_after {
        return format!("{dataset}: nothing to merge in {}", count(*files_after, "file"));
    }
    format!("{dataset}: {} merged into {}", count(*files_before, "file"), number(*files_after))
}

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

fn collected(Collected { dataset, objects, strays, kept }: &Collected, dry_run: bool) -> String {
    let total = format!(
        "{} ({})",
        count(objects.len() as u64, "object"),
        size(objects.iter().map(|object| object.size_bytes).sum())
    );
    let mut lines = Vec::new();
    if objects.is_empty() {
        lines.push(format!("{dataset}: nothing to delete"));
    } else if dry_run {
        lines.push(format!("{dataset}: would delete {total}"));
        // Not a table: that would fold the keys, and they are there to be copied.
        lines.extend(objects.iter().map(|object| {
            let (reason, size) = (object.reason.to_string(), size(object.size_bytes));
            format!("  {reason:<24} {size:>9}  {}", printable(object.key.as_ref()))
        }));
    } else {
        let mut reasons = BTreeMap::<_, (u64, u64)>::new();
        for object in objects {
            let (objects, bytes) = reasons.entry(object.reason).or_default();
            (*objects, *bytes) = (*objects + 1, *bytes + object.size_bytes);
        }
        let rows = reasons.into_iter().map(|(reason, (objects, bytes))| {
            vec![reason.to_string(), number(objects), size(bytes)]
        });
        lines.push(format!("{dataset}: deleted {total}"));
        lines.push(table(&["reason", ">objects", ">size"], rows));
    }
    lines.extend(
        strays.iter().map(|key| format!("  left alone, as not Weir's: {}", printable(key))),
    );
    lines.extend(kept.iter().map(|why| format!("  {}", printable(why))));
    lines.join("\n")
}
