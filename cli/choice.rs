//! The options that say which part of a file holds the rows.

use anyhow::Result;
use clap::Args;
use weir_dataset::Source;

use crate::exit::Exit;

#[derive(Args)]
pub(crate) struct Choice {
    /// For a draft: a workbook's sheet, or a pattern such as '*' for several [default: the first]
    #[arg(long)]
    sheet: Option<String>,
    /// For a draft: the path to the rows in JSON, or their element in XML [default: detected]
    #[arg(long, value_name = "PATH")]
    rows: Option<String>,
    /// For a draft: the members of a zip archive, such as 'orders*.csv' [default: all]
    #[arg(long, value_name = "PATTERN")]
    members: Option<String>,
}

impl Choice {
    pub(crate) fn source(&self) -> Result<Source> {
        let source = Source { sheet: self.sheet.clone(), ..Source::default() };
        let source = source.choosing(self.rows.as_deref(), self.members.as_deref());
        source.map_err(|mistake| Exit::Mistake.because(mistake))
    }

    /// The options that were given, by name.
    pub(crate) fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = [("sheet", &self.sheet), ("rows", &self.rows), ("members", &self.members)];
        all.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }
}
