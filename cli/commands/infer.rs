//! `weir infer`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use weir_commands::{Batch, DraftError};
use weir_dataset::DatasetName;

use crate::{
    choice::Choice, commands::load::inputs, context::Globals, exit::Exit, output::report, progress,
};

#[derive(Args)]
pub(crate) struct Infer {
    /// Files, folders or Delta tables that one dataset is to take
    #[arg(required = true, value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    /// The dataset, as domain.dataset [default: named after the first file]
    #[arg(long)]
    dataset: Option<DatasetName>,
    #[command(flatten)]
    choice: Choice,
}

impl Infer {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let inputs = inputs(&self.files).await?;
        let named = Batch::sort(self.dataset, &inputs.paths)
            .map_err(|error| Exit::Mistake.because(error))?;
        let batch = Batch {
            dataset: named[0].dataset.clone(),
            files: named.iter().flat_map(|batch| batch.files.clone()).collect(),
            source: self.choice.source()?,
            partition_types: inputs.partition_types.clone(),
        };
        let work = tokio::task::spawn_blocking(move || batch.draft());
        match progress::shown(&Default::default(), "reading every row", work).await? {
            Ok(draft) => report(globals, &draft, |draft| draft.text.clone()),
            Err(error @ DraftError::Refused { .. }) => Err(Exit::Refused.because(error)),
            Err(error) => Err(error.into()),
        }
    }
}
