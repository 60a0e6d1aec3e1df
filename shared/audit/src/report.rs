//! What an audit finds, and the repair of what is derived.

use std::fmt::Display;

use serde::Serialize;
use weir_commit::Latest;
use weir_dataset::DatasetName;
use weir_journal::TableEntry;
use weir_ledger::Dataset;
use weir_store::{Error, Path, Result};
use weir_table::{Note, Table};

/// How closely to look at each file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// That it is there, with its size.
    Sizes,
    /// That it has its bytes too, which means reading them all.
    Checksums,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Something is lost or wrong.
    Damage,
    /// A crash or a pause can leave this, and no row is the worse for it.
    Notice,
}

/// Something that is not as it should be.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// The object concerned.
    #[serde(with = "weir_store::record::key")]
    pub key: Path,
    /// What is wrong with it. This holds no row values.
    pub problem: String,
    /// The way back.
    pub remedy: String,
    #[serde(skip)]
    repair: Option<Repair>,
}

/// How to make a derived object again.
#[derive(Clone, Debug)]
pub(crate) enum Repair {
    /// It is made again when it is next needed.
    Remove,
    Success,
    Pointer(Latest),
    /// A commit undoes what other engines have done.
    Foreign(Log),
    /// The last checkpoint up to `version`, and then the one up to `newest`, for the hint's sake.
    Checkpoint {
        log: Log,
        version: u64,
        newest: u64,
    },
}

/// One of a dataset's Delta logs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Log {
    Table(TableEntry),
    /// By its place among the quarantine tables.
    History(usize),
}

/// The outcome of an audit.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The dataset.
    pub dataset: DatasetName,
    /// How many versions were checked, over all its tables.
    pub versions: u64,
    /// How many files were checked, in tables and in bronze.
    pub files: u64,
    /// How many deliveries were checked.
    pub deliveries: u64,
    /// What is wrong.
    pub findings: Vec<Finding>,
}

impl Report {
    /// The findings that mean damage. A sound dataset has none.
    pub fn damage(&self) -> Vec<&Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Damage).collect()
    }

    /// Writes again each damaged object that follows from others, and gives their keys.
    pub async fn repair(&self, dataset: &Dataset) -> Result<Vec<Path>> {
        let (store, mut repaired) = (dataset.store(), Vec::new());
        // In the order found: a checkpoint comes before those that are made from it.
        for Finding { key, repair, .. } in &self.findings {
            match repair {
                None => continue,
                Some(Repair::Remove) => store.delete(vec![key.clone()]).await?,
                Some(Repair::Success) => store.put(key, Vec::new().into()).await?,
                Some(Repair::Pointer(latest)) => store.write(key, latest).await?,
                Some(Repair::Foreign(Log::Table(table))) => {
                    undo(dataset, &dataset.delta(*table).log).await?
                }
                Some(Repair::Foreign(Log::History(place))) => {
                    undo(dataset, dataset.quarantine.tables()[*place].0).await?
                }
                Some(Repair::Checkpoint { log, version, newest }) => {
                    for &version in [version, newest] {
                        match *log {
                            Log::Table(table) => {
                                dataset.delta(table).log.rewrite_checkpoint(version).await?;
                            }
                            Log::History(place) => {
                                let (history, _) = dataset.quarantine.tables()[place];
                                history.rewrite_checkpoint(version).await?;
                            }
                        }
                    }
                }
            }
            repaired.push(key.clone());
        }
        Ok(repaired)
    }
}

/// An audit under way.
pub(crate) struct Auditor<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) depth: Depth,
    pub(crate) report: Report,
}

impl<'a> Auditor<'a> {
    pub(crate) fn new(dataset: &'a Dataset, depth: Depth) -> Self {
        let (name, findings) = (dataset.name.clone(), Vec::new());
        let report = Report { dataset: name, versions: 0, files: 0, deliveries: 0, findings };
        Self { dataset, depth, report }
    }

    /// One finding for each object: the first, from which any others follow.
    pub(crate) fn finish(mut self) -> Report {
        let mut seen = std::collections::BTreeSet::new();
        self.report.findings.retain(|finding| {
            seen.insert((finding.key.clone(), finding.severity == Severity::Damage))
        });
        self.report
    }

    /// Notes damage that only a copy, or bronze, can make good.
    pub(crate) fn damage(&mut self, key: &Path, problem: impl Display) {
        let (name, zone) = (&self.dataset.name, key.parts().next());
        let remedy = match zone.as_ref().map(AsRef::as_ref) {
            Some("silver") if key.extension() == Some("parquet") => {
                format!("restore it from a copy of the lake, or run `weir rebuild {name}`")
            }
            Some("gold") if key.extension() == Some("parquet") => {
                format!("restore it from a copy of the lake, or run `weir refresh {name}`")
            }
            Some("silver" | "gold") => format!(
                "restore it from a copy of the lake; or delete its table's whole folder and run \
                 `weir rebuild {name}`, which gives the table a new address"
            ),
            Some("quarantine") => format!(
                "restore it from a copy of the lake; or delete the dataset's folders in silver and \
                 quarantine and run `weir rebuild {name}`, which gives the table a new address"
            ),
            Some("bronze") => "restore it from a copy of the lake, or put the producer's original \
                               at this key"
                .into(),
            _ => "restore it from a copy of the lake".into(),
        };
        self.note(Severity::Damage, key, problem, remedy, None);
    }

    /// Notes a fault in an object that can be made again.
    pub(crate) fn derived(
        &mut self,
        severity: Severity,
        key: &Path,
        problem: impl Display,
        repair: Repair,
    ) {
        let remedy = format!("run `weir audit {} --repair`", self.dataset.name);
        self.note(severity, key, problem, remedy, Some(repair));
    }

    pub(crate) fn note(
        &mut self,
        severity: Severity,
        key: &Path,
        problem: impl Display,
        remedy: String,
        repair: Option<Repair>,
    ) {
        let (key, problem) = (key.clone(), problem.to_string());
        self.report.findings.push(Finding { severity, key, problem, remedy, repair });
    }

    /// What was read, or `None` after noting that it is missing or damaged.
    pub(crate) fn readable<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(Error::Missing { key }) => self.damage(&key, "it is missing"),
            Err(Error::Damaged { key, cause }) => {
                self.damage(&key, format_args!("it is damaged ({cause})"))
            }
            Err(other) => return Err(other),
        }
        Ok(None)
    }
}

/// A read of a derived record, for which being damaged is as good as being absent.
pub(crate) fn intact<T>(outcome: Result<Option<T>>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Damaged { .. }) => Ok(None),
        other => other,
    }
}

/// Commits what undoes the commits of other engines in `log`.
async fn undo<N: Note>(dataset: &Dataset, log: &Table<N>) -> Result<()> {
    loop {
        let newest = log.latest().await?;
        if newest.divergence.is_empty() || log.repair(&newest, dataset.lake.now()).await? {
            return Ok(());
        }
    }
}
