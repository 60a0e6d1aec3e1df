//! `weir trace`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::{ArgGroup, Args};
use weir_commit::Fate;
use weir_dataset::DatasetName;
use weir_reports::{DeliveryTrace, JobTrace, KeyTrace, VersionTrace};

use crate::{
    commands::{correct::OneDelivery, quarantine},
    context::Globals,
    output::{count, heading, number, printable, report, table, time},
};

#[derive(Args)]
#[command(group(ArgGroup::new("from").args(["file", "delivery", "key"]).conflicts_with_all(["version", "partition"])))]
pub(crate) struct Trace {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    #[command(flatten)]
    delivery: OneDelivery,
    /// The row with this key. Give it once for each column of the key
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    key: Vec<String>,
    /// For gold, the version to follow back to its files [default: the newest]
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    /// For gold, only this partition, such as year=2026/month=3
    #[arg(long, value_name = "PARTITION")]
    partition: Option<String>,
    /// The table to look in [default: the current one]
    #[arg(long, value_name = "N")]
    schema_v: Option<u32>,
}

impl Trace {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let commands = globals.reader()?;
        match self.delivery.which() {
            Some(which) => report(
                globals,
                &commands.trace_delivery(&self.dataset, self.schema_v, &which).await?,
                delivery,
            ),
            None if self.key.is_empty() => {
                let (name, partition) = (&self.dataset, self.partition.as_deref());
                let trace = commands.trace_version(name, self.schema_v, self.version, partition);
                report(globals, &trace.await?, |trace| version(trace, partition.is_some()))
            }
            None => report(
                globals,
                &commands.trace_key(&self.dataset, self.schema_v, &self.key).await?,
                key,
            ),
        }
    }
}

fn facts(title: &str, facts: Vec<(&str, String)>) -> String {
    facts.iter().fold(heading(printable(title)) + "\n", |text, (label, fact)| {
        format!("{text}  {label:12}{}\n", printable(fact))
    })
}

fn delivery(trace: &DeliveryTrace) -> String {
    let DeliveryTrace { delivery, detected, passes, rows_in_table, rejects } = trace;
    let mut known = vec![
        ("delivery", delivery.id.to_string()),
        ("landed", format!("{} UTC", time(delivery.landed_at))),
    ];
    for file in &delivery.files {
        known.push((
            "bronze",
            format!("{} ({})", file.kept().key, ByteSize(file.kept().size_bytes)),
        ));
        known.extend(detected.get(&file.source).map(|detected| ("read as", detected.to_string())));
    }
    known.extend(delivery.replaces.iter().map(|old| ("replaces", old.to_string())));
    let warnings = passes
        .iter()
        .rfind(|pass| !pass.warnings.is_empty())
        .into_iter()
        .flat_map(|pass| &pass.warnings);
    known.extend(
        warnings.map(|(rule, rows)| ("warning", format!("{} broke {rule}", count(*rows, "row")))),
    );
    let now = match passes.last().map(|pass| &pass.account.fate) {
        None => "not committed yet; `weir status` says if it is held".to_owned(),
        Some(Fate::Loaded) => format!("loaded, with {} in the table", count(*rows_in_table, "row")),
        Some(Fate::Refused(refusal)) => format!("refused: {refusal}"),
        Some(Fate::Repeat { of }) => format!("not loaded, as it repeats delivery {of}"),
        Some(Fate::Withdrawn) => "withdrawn".to_owned(),
        Some(Fate::Deferred) => "about to replace an earlier delivery".to_owned(),
    };
    known.push(("now", now));

    let line = |pass: &JobTrace| {
        let rows = pass.account.rows;
        let counts = [rows.published, rows.quarantined, rows.condemned, rows.withdrawn].map(number);
        [
            pass.version.to_string(),
            pass.operation.to_owned(),
            pass.run.to_string(),
            pass.definition.to_string(),
        ]
        .into_iter()
        .chain(counts)
        .collect()
    };
    let header = [
        ">version",
        "operation",
        "run",
        ">definition",
        ">published",
        ">quarantined",
        ">condemned",
        ">withdrawn",
    ];
    let mut text = facts(delivery.source(), known);
    if !passes.is_empty() {
        text += &(table(&header, passes.iter().map(line)) + "\n");
    }
    if rejects.is_empty() { text } else { text + &quarantine::groups(rejects) }
}

fn key(trace: &KeyTrace) -> String {
    let published = trace.row.as_ref().map(|row| {
        let JobTrace { operation, version, committed_at, run, definition, code_version, .. } =
            &row.pass;
        let mut known: Vec<_> = row.original.iter().map(|text| ("text", text.clone())).collect();
        known
            .extend(row.fixes.iter().map(|(column, text)| ("fixed", format!("{column} = {text}"))));
        known.push(("delivery", row.delivery.to_string()));
        known.extend(row.bronze.clone().map(|key| ("bronze", key)));
        known.push((
            "computed",
            format!(
                "by a {operation} in version {version}, at {} UTC, run {run}",
                time(*committed_at)
            ),
        ));
        known.push(("under", format!("definition {definition}, by weir {code_version}")));
        let place =
            row.line.map_or_else(|| format!("row {}", row.row), |line| format!("line {line}"));
        facts(&format!("{}, {place}: published", row.file), known)
    });
    let text = published.unwrap_or_else(|| "The table has no row with that key.\n".into());
    trace.rejects.iter().fold(text, |text, reject| text + &quarantine::in_full(reject))
}

/// A version, and below it what it came from.
fn version(trace: &VersionTrace, is_of_partition: bool) -> String {
    let mut text = format!("{}, version {}", heading(&trace.dataset), trace.version);
    text.extend(trace.run.map(|run| format!(", computed by run {run}")));
    match &trace.problem {
        Some(problem) => text += &format!(": {}", printable(problem)),
        None if is_of_partition && !trace.is_narrowed => text += ": any of its rows may count",
        None => {}
    }
    let mut below = String::from_iter(trace.sources.iter().map(|it| version(it, is_of_partition)));
    if !trace.files.is_empty() {
        let line = |it: &weir_reports::TracedFile| {
            let bronze = it.bronze.clone().unwrap_or_default();
            vec![it.file.clone(), number(it.rows), it.delivery.to_string(), bronze]
        };
        below += &table(&["file", ">rows", "delivery", "bronze"], trace.files.iter().map(line));
    }
    below.lines().fold(text + "\n", |text, line| format!("{text}  {line}\n"))
}
