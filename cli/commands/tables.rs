//! `weir promote`, `weir retire` and `weir rebuild`.

use anyhow::Result;
use clap::Args;
use weir_admin::{Admin, Asker, TableChange};
use weir_dataset::DatasetName;
use weir_lake::IfAbsent;

use crate::{
    commands::{
        correct::next_step,
        forecast::{self, UNCHANGED},
    },
    context::{Globals, Signature},
    output::report,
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
        change: impl AsyncFn(&Admin, &DatasetName, &Asker) -> weir_lake::Result<TableChange>,
    ) -> Result<()> {
        let (admin, asker) = (globals.admin(IfAbsent::Fail).await?, self.signature.asker());
        let change =
            forecast::awaited(&admin, &asker, change(&admin, &self.dataset, &asker)).await?;
        report(globals, &change, |TableChange { dataset, schema_vs, forecast }| {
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
        let why_not = "every table has its log; to rebuild one, delete its folder first";
        self.change(globals, "is built again", why_not, async |admin, name, asker| {
            admin.rebuild(name, asker).await
        })
        .await
    }
}

#[derive(Args)]
pub(crate) struct Promote {
    #[command(flatten)]
    target: Target,
    /// The table to put in force [default: the newest]
    #[arg(long, visible_alias = "to", value_name = "N")]
    schema_v: Option<u32>,
    /// Do so even if it refuses files that the table in force has, or has under half of the rows
    #[arg(long)]
    force: bool,
}

impl Promote {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self { target, schema_v, force } = self;
        let happens = "comes into force once it has caught up";
        target
            .change(
                globals,
                happens,
                "that table is promoted already",
                async |admin, name, asker| admin.promote(name, schema_v, force, asker).await,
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
                async |admin, name, asker| admin.retire(name, schema_v, asker).await,
            )
            .await
    }
}
