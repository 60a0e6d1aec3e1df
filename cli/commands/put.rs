//! `weir put`.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use weir_dataset::DatasetName;
use weir_store::IfAbsent;

use crate::{
    context::Globals,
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
        let is_registered = commands.datasets().get(name).journal.find_catalog().await?.is_some();
        let landed = progress::shown(
            commands.datasets().lake().meter(),
            "landing files",
            commands.put(name, &self.files),
        )
        .await?;
        report(globals, &landed, |landed| {
            let size = ByteSize(landed.iter().map(|put| put.size_bytes).sum());
            let next = match (is_registered, globals.broker()) {
                (false, _) => {
                    "There is no such dataset yet, so nothing loads until `weir apply` registers it."
                }
                (true, None) => "Unless `weir up` is running, load with `weir up --until-idle`.",
                (true, Some(_)) => "",
            };
            format!("Landed {} ({size}) for {name}. {next}", count(landed.len() as u64, "file"))
        })
    }
}
