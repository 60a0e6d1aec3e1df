//! `weir compact` and `weir gc`.

use std::collections::BTreeMap;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;
use weir_admin::{Admin, Collected, Compacted};
use weir_dataset::DatasetName;
use weir_lake::IfAbsent;
use weir_publisher::Publisher;
use weir_worker::Service;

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

#[derive(Serialize)]
struct Results<T> {
    datasets: Vec<T>,
    /// Why the other datasets were passed over.
    failed: BTreeMap<DatasetName, String>,
}

impl<T: Serialize> Results<T> {
    /// Does `work` on the dataset `only`, or else on all. Then one that is damaged stops no other.
    async fn of(
        admin: &Admin,
        only: Option<&DatasetName>,
        work: impl AsyncFn(&DatasetName) -> weir_lake::Result<T>,
    ) -> Result<Self> {
        let (mut datasets, mut failed) = (Vec::new(), BTreeMap::new());
        for name in admin.chosen(only).await? {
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
async fn with_publisher(globals: &Globals) -> Result<(Admin, Publisher)> {
    let (datasets, bus) = (globals.datasets(IfAbsent::Fail)?, globals.bus().await?);
    Ok((Admin::new(datasets.clone(), bus.clone()), Publisher::new(datasets, bus)))
}

impl Compact {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (admin, publisher) = with_publisher(globals).await?;
        let compact = async |name: &DatasetName| {
            let work = admin.compact(name, async || publisher.step(name).await.map(drop));
            progress::shown(admin.datasets().lake().meter(), "merging", work).await
        };
        Results::of(&admin, self.dataset.as_ref(), compact).await?.report(globals, compacted)
    }
}

impl Gc {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (admin, publisher) = with_publisher(globals).await?;
        let collect = async |name: &DatasetName| match self.dry_run {
            true => admin.garbage(name).await,
            false => admin.collect(name, async || publisher.step(name).await.map(drop)).await,
        };
        let results = Results::of(&admin, self.dataset.as_ref(), collect).await?;
        results.report(globals, |dataset| collected(dataset, self.dry_run))
    }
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

fn collected(Collected { dataset, objects, strays }: &Collected, dry_run: bool) -> String {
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
    lines.join("\n")
}
