//! `weir promote`, `weir retire` and `weir rebuild`.

use anyhow::Result;
use clap::Args;
use weir_admin::TableChange;
use weir_dataset::DatasetName;
use weir_lake::IfAbsent;

use crate::{
    commands::correct::next_step,
    context::{Globals, Signature},
    output::report,
};

#[derive(Args)]
pub(crate) struct Target {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    #[command(flatten)]
    signature: Signature,
}

impl Target {
    /// Prints what happens to the tables that changed, or else why there is nothing to do.
    fn report(
        &self,
        globals: &Globals,
        change: &TableChange,
        happens: &str,
        why_not: &str,
    ) -> Result<()> {
        report(globals, change, |TableChange { dataset, schema_vs }| {
            let lines: String = schema_vs
                .iter()
                .map(|schema_v| format!("schema_v {schema_v} of {dataset} {happens}.\n"))
                .collect();
            match (schema_vs.is_empty(), self.signature.dry_run) {
                (true, _) => format!("Nothing to do for {dataset}: {why_not}."),
                (false, true) => lines + "It was a dry run; nothing was changed.",
                (false, false) => lines + next_step(globals),
            }
        })
    }

    pub(crate) async fn rebuild(self, globals: &Globals) -> Result<()> {
        let change = globals
            .admin(IfAbsent::Fail)
            .await?
            .rebuild(&self.dataset, &self.signature.asker())
            .await?;
        self.report(
            globals,
            &change,
            "is built again",
            "every table has its log; to rebuild one, delete its folder first",
        )
    }
}

#[derive(Args)]
pub(crate) struct Promote {
    #[command(flatten)]
    target: Target,
    /// The table to put in force [default: the newest]
    #[arg(long, visible_alias = "to", value_name = "N")]
    schema_v: Option<u32>,
}

impl Promote {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self { target, schema_v } = self;
        let change = globals
            .admin(IfAbsent::Fail)
            .await?
            .promote(&target.dataset, schema_v, &target.signature.asker())
            .await?;
        target.report(
            globals,
            &change,
            "comes into force once it has caught up",
            "that table is promoted already",
        )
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
        let change = globals
            .admin(IfAbsent::Fail)
            .await?
            .retire(&target.dataset, schema_v, &target.signature.asker())
            .await?;
        target.report(
            globals,
            &change,
            "is retired; its files stay where they are",
            "that table is retired already",
        )
    }
}
