//! `weir promote`, `weir retire` and `weir rebuild`.

use anyhow::Result;
use clap::Args;
use weir_commands::{Asker, Commands, Rebuilt, TableChange};
use weir_dataset::DatasetName;
use weir_publisher::Publisher;
use weir_store::IfAbsent;

use crate::{
    commands::{
        correct::next_step,
        forecast::{self, UNCHANGED},
    },
    context::{Globals, Signature},
    output::report,
    progress,
};

#[derive(Args)]
pub(crate) struct Target {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    #[command(flatten)]
    signature: Signature,
    /// Changes nothing, as this command never asks for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Target {
    /// Makes a change. Prints what happens to its tables, or else why there is nothing to do.
    async fn change(
        &self,
        globals: &Globals,
        happens: &str,
        why_not: &str,
        change: impl AsyncFn(&Commands, &DatasetName, &Asker) -> weir_store::Result<TableChange>,
    ) -> Result<()> {
        let (commands, asker) = (globals.commands(IfAbsent::Fail).await?, self.signature.asker());
        let change =
            forecast::awaited(&commands, &asker, change(&commands, &self.dataset, &asker)).await?;
        report(globals, &change, |TableChange { dataset, schema_vs, forecast, .. }| {
            let lines: String = schema_vs
                .iter()
                .map(|schema_v| format!("schema_v {schema_v} of {dataset} {happens}.\n"))
                .collect();
            match (schema_vs.is_empty(), self.signature.dry_run) {
                (true, _) => format!("Nothing to do for {dataset}: {why_not}."),
                (false, true) => lines + &forecast::lines(forecast.as_ref()) + UNCHANGED,
                (false, false) => lines + next_step(globals),
            }
        })
    }

    pub(crate) async fn rebuild(self, globals: &Globals) -> Result<()> {
        let (commands, asker, name) =
            (globals.commands(IfAbsent::Fail).await?, self.signature.asker(), &self.dataset);
        let publisher = Publisher::new(commands.datasets().clone(), globals.bus().await?);
        let work = commands.rebuild(name, &asker, async || publisher.publish(name).await);
        let rebuilt =
            progress::shown(commands.datasets().lake().meter(), "rebuilding", Box::pin(work))
                .await?;
        report(globals, &rebuilt, |Rebuilt { change, in_place }| {
            let line = |(schema_v, uri): (&u32, &String)| match (in_place, asker.dry_run) {
                (true, false) => format!(
                    "schema_v {schema_v} of {name} has new files, made from bronze, at {uri}\n"
                ),
                (true, true) => format!(
                    "schema_v {schema_v} of {name} would get new files, made from bronze, at \
                     {uri}\n"
                ),
                (false, _) => format!(
                    "schema_v {schema_v} of {name} has lost its log, so it is built again at a \
                     new address: {uri}\n"
                ),
            };
            let lines: String = change.schema_vs.iter().zip(&change.table_uris).map(line).collect();
            match (asker.dry_run, in_place) {
                (true, _) => lines + &forecast::lines(change.forecast.as_ref()) + UNCHANGED,
                (false, true) => lines,
                (false, false) => lines + next_step(globals),
            }
        })
    }
}

#[derive(Args)]
pub(crate) struct Promote {
    #[command(flatten)]
    target: Target,
    /// The table to make current [default: the newest]
    #[arg(long, visible_alias = "to", value_name = "N")]
    schema_v: Option<u32>,
    /// Do so even if it refuses files that the current table has, or has under half of the rows
    #[arg(long)]
    force: bool,
}

impl Promote {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self { target, schema_v, force } = self;
        let happens = "becomes current once it has caught up";
        target
            .change(
                globals,
                happens,
                "that table is promoted already",
                async |commands, name, asker| commands.promote(name, schema_v, force, asker).await,
            )
            .await
    }
}

#[derive(Args)]
pub(crate) struct Retire {
    #[command(flatten)]
    target: Target,
    /// The table that is to take no more deliveries
    #[arg(long, value_name = "N")]
    schema_v: u32,
}

impl Retire {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self { target, schema_v } = self;
        let happens = "is retired; its files stay where they are";
        target
            .change(
                globals,
                happens,
                "that table is retired already",
                async |commands, name, asker| commands.retire(name, schema_v, asker).await,
            )
            .await
    }
}
