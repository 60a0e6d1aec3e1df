//! `weir wait`.

use anyhow::Result;
use clap::Args;
use glob::Pattern;
use weir_dataset::DatasetName;
use weir_reports::Waited;

use crate::{context::Globals, exit::Exit, output::report, progress};

#[derive(Args)]
pub(crate) struct Wait {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    /// The file, which need not have landed yet. It may have * and ? [default: all that have landed]
    #[arg(long, value_name = "PATTERN")]
    file: Option<Pattern>,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    timeout: humantime::Duration,
}

impl Wait {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self { dataset, file, timeout } = self;
        let reports = globals.reader()?;
        let waited = progress::shown(
            reports.datasets().lake().meter(),
            &format!("waiting up to {timeout} for {dataset}"),
            Box::pin(reports.wait(&dataset, file.as_ref(), timeout.into())),
        )
        .await?;
        if globals.json || waited == Waited::Published {
            report(globals, &waited, |_| match &file {
                Some(file) => format!("{file} is published in {dataset}."),
                None => format!("{dataset} is up to date."),
            })?;
        }
        Err(match waited {
            Waited::Published => return Ok(()),
            Waited::Failed(why) => Exit::Failed.because(why),
            Waited::Refused(why) => Exit::Refused.because(why),
            Waited::Held(why) => Exit::Held.because(why),
            Waited::TimedOut(why) => Exit::TimedOut.because(format!(
                "after {timeout}, {why}; check the names, see that the services run, or give a longer --timeout"
            )),
        })
    }
}
