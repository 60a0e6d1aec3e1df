//! `weir put`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use weir_dataset::{DatasetName, did_you_mean};
use weir_store::IfAbsent;

use crate::{
    context::Globals,
    exit::Exit,
    output::{count, report},
    progress,
};

#[derive(Args)]
pub(crate) struct Put {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    /// The files or folders, in the order in which they are to count
    #[arg(required = true, value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
}

impl Put {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (commands, name) = (globals.commands(IfAbsent::Create).await?, &self.dataset);
        let dataset = commands.datasets().get(name);
        let next = match (dataset.journal.find_catalog().await?, globals.broker()) {
            (Some(_), None) => {
                "Unless `weir up` is running, load with `weir up --until-idle`.".into()
            }
            (Some(_), Some(_)) => String::new(),
            (None, _) if Path::new(&name.to_string()).is_file() => {
                return Err(Exit::Mistake.because(format!(
                    "{name} is a file, and no dataset; name the dataset first, as in `weir put \
                     domain.dataset {name}`"
                )));
            }
            (None, _) => {
                // Only a hint, which a producer may lack the grants for.
                let known = commands.datasets().names().await.unwrap_or_default();
                let known = Vec::from_iter(known.iter().map(ToString::to_string));
                format!(
                    "There is no such dataset yet{}, so nothing loads until `weir apply` registers \
                     it. If the name or the lake is wrong, delete the files in {}.",
                    did_you_mean(&name.to_string(), known.iter().map(String::as_str)),
                    dataset.store().url_of(&dataset.keys.landing()),
                )
            }
        };
        let landed = progress::shown(
            commands.datasets().lake().meter(),
            "landing files",
            commands.put(name, &self.files),
        )
        .await?;
        report(globals, &landed, |landed| {
            let size = ByteSize(landed.iter().map(|put| put.size_bytes).sum());
            format!("Landed {} ({size}) for {name}. {next}", count(landed.len() as u64, "file"))
        })
    }
}
