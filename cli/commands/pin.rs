//! `weir pin` and `weir unpin`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use weir_commands::{Pinned, SourcePin};
use weir_dataset::DatasetName;

use crate::{
    context::{Globals, Signature},
    output::{printable, report, table, time},
};

#[derive(Args)]
pub(crate) struct Pin {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    /// The version to keep [default: the newest]
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    #[command(flatten)]
    holder: Holder,
    /// How long to keep it, such as 90d [default: until `weir unpin`]
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    term: Option<Duration>,
    /// Show the pins there are, and add none
    #[arg(long, conflicts_with_all = ["version", "holder", "term"])]
    list: bool,
}

#[derive(Args)]
pub(crate) struct Unpin {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    /// The version to give up [default: all that the holder has]
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    #[command(flatten)]
    holder: Holder,
}

#[derive(Args)]
#[group(skip)]
struct Holder {
    /// Whose pin it is [default: the system user's]
    #[arg(long, visible_alias = "by", value_name = "NAME")]
    holder: Option<String>,
}

impl Holder {
    fn name(self) -> String {
        Signature { by: self.holder, ..Signature::default() }.asker().by
    }
}

impl Pin {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (commands, name) = (globals.offline()?, &self.dataset);
        if self.list {
            return report(globals, &commands.pins(name).await?, |pins| {
                let row = |pin: &Pinned| {
                    let schema_v = pin.schema_v.map_or("retired".into(), |it| it.to_string());
                    vec![schema_v, pin.version.to_string(), pin.holder.clone(), until(pin)]
                };
                table(&[">schema_v", ">version", "holder", "until"], pins.iter().map(row))
            });
        }
        let pin = commands.pin(name, self.version, &self.holder.name(), self.term).await?;
        report(globals, &pin, |pin| {
            let holder = printable(&pin.holder);
            let line = |SourcePin { dataset, version, is_kept }: &SourcePin| {
                let fate = if *is_kept { "is kept with it" } else { "has expired already" };
                format!("\n  version {version} of {dataset}, which it read, {fate}")
            };
            format!("{name}: version {} is kept for {holder} until {}", pin.version, until(pin))
                + &String::from_iter(pin.sources.iter().map(line))
        })
    }
}

impl Unpin {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (name, holder) = (&self.dataset, self.holder.name());
        let released = globals.offline()?.unpin(name, self.version, &holder).await?;
        report(globals, &released, |released| {
            let holder = printable(&holder);
            if released.is_empty() {
                return format!(
                    "{name}: {holder} has no such pin; `weir pin {name} --list` shows them"
                );
            }
            let line = |pin: &Pinned| {
                format!("{name}: version {} is no longer kept for {holder}\n", pin.version)
            };
            released.iter().map(line).collect()
        })
    }
}

fn until(pin: &Pinned) -> String {
    pin.expires_at.map_or("`weir unpin`".into(), |end| time(end) + " UTC")
}
