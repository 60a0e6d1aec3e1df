//! `weir profile`.

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use weir_dataset::DatasetName;
use weir_reports::{ColumnProfile, Newest, Suggestion};

use crate::{
    context::Globals,
    output::{count, heading, number, printable, report, table},
};

/// A value is cut to this many characters.
const VALUE_CHARS: usize = 30;

#[derive(Args)]
pub(crate) struct Profile {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
}

impl Profile {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        report(globals, &globals.reader()?.profile(&self.dataset).await?, describe)
    }
}

fn describe(profile: &weir_reports::Profile) -> String {
    let header = ["column", "type", ">nulls", ">distinct", "min", "max", "commonest"];
    let columns = table(&header, profile.columns.iter().map(cells));
    let mut text =
        format!("{}  {}\n{columns}\n", heading(&profile.dataset), count(profile.rows, "row"));
    if let Some(Newest { file, rows, usual_rows, .. }) = &profile.newest {
        let (file, rows, usual) = (printable(file), count(*rows, "row"), number(*usual_rows));
        text += &format!("\nThe newest delivery, {file}, has {rows}, against a usual {usual}.\n");
        for ColumnProfile { name, differences, .. } in &profile.columns {
            text.extend(differences.iter().map(|line| format!("  {name}: {}\n", printable(line))));
        }
    }
    let checks = block("rules", &profile.rules) + &block("assertions", &profile.assertions);
    if checks.is_empty() {
        text
    } else {
        format!("{text}\n# Checks to paste into the dataset file:\n{checks}")
    }
}

fn cells(column: &ColumnProfile) -> Vec<String> {
    let cut = |text: &String| console::truncate_str(text, VALUE_CHARS, "…").into_owned();
    let commonest = column.commonest.iter().take(3);
    let commonest = commonest.map(|it| format!("{} ({})", cut(&it.value), number(it.rows)));
    vec![
        column.name.clone(),
        column.column_type.clone(),
        number(column.nulls),
        column.distinct.map(number).unwrap_or_default(),
        column.min.as_ref().map(cut).unwrap_or_default(),
        column.max.as_ref().map(cut).unwrap_or_default(),
        Vec::from_iter(commonest).join(", "),
    ]
}

fn block(field: &str, checks: &[Suggestion]) -> String {
    let line = |Suggestion { name, check }: &Suggestion| {
        let [name, check] = [name, check].map(|text| Value::from(text.as_str()));
        format!("  - {{name: {name}, check: {check}}}\n")
    };
    let lines = String::from_iter(checks.iter().map(line));
    if lines.is_empty() { lines } else { format!("{field}:\n{lines}") }
}
