//! `weir drift`.

use anyhow::Result;
use clap::Args;
use weir_dataset::DatasetName;
use weir_reports::{ColumnEdit, Edit};

use crate::{
    context::Globals,
    output::{count, printable, report},
};

#[derive(Args)]
pub(crate) struct Drift {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
}

impl Drift {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let name = &self.dataset;
        report(globals, &globals.reader()?.drift(name).await?, |drift| {
            if drift.columns.is_empty() {
                return format!(
                    "# No field or number in the files of {name} calls for another column."
                );
            }
            format!(
                "# Edit `columns` in the file of {name}:\n{}\
                 # Then `weir apply` it, and `weir backfill {name}` reads the earlier files again.",
                String::from_iter(drift.columns.iter().map(lines))
            )
        })
    }
}

fn lines(
    ColumnEdit { edit, name, column_type, aliases, renamed_from, rows }: &ColumnEdit,
) -> String {
    let (rows, old) = (count(*rows, "row"), renamed_from.as_deref().unwrap_or_default());
    let why = match edit {
        Edit::Add => format!("Add this. It is in _rescued, in {rows}."),
        Edit::Rename => {
            format!("Probably in place of {old}, which has stopped coming. It is in {rows}.")
        }
        Edit::Widen => format!("Change only the type. The present one has rejected {rows}."),
    };
    // JSON's strings are YAML's too.
    let quoted = |text: &str| match text.chars().all(|it| it.is_alphanumeric() || it == '_')
        && text != "null"
    {
        true => text.to_owned(),
        false => serde_json::Value::from(text).to_string(),
    };
    let aliases = aliases.iter().map(|alias| format!(", aliases: [{}]", quoted(alias)));
    let more = String::from_iter(
        aliases.chain(renamed_from.iter().map(|it| format!(", renamed_from: {}", quoted(it)))),
    );
    format!(
        "  # {}\n  - {{name: {}, type: {}{more}}}\n",
        printable(&why),
        quoted(name),
        quoted(column_type)
    )
}
