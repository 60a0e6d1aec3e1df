//! The commands that correct a table, and those that approve or reject what is held.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use weir_commands::{Asker, Commands, Effect, Waiting};
use weir_dataset::DatasetName;
use weir_reports::Which;
use weir_store::{DeliveryId, IfAbsent, RunId};

use crate::{
    commands::forecast::{self, UNCHANGED, line, list},
    context::{Globals, Signature},
    exit::Exit,
    output::{confirm, count, is_attended, report},
};

/// Names one delivery.
#[derive(Args)]
pub(crate) struct OneDelivery {
    /// The delivery whose file has this name, such as orders.csv or region=eu/orders.csv
    #[arg(long, value_name = "PATH", conflicts_with = "delivery")]
    file: Option<String>,
    /// The delivery with this id
    #[arg(long, value_name = "ID")]
    delivery: Option<DeliveryId>,
}

impl OneDelivery {
    pub(crate) fn which(&self) -> Option<Which> {
        self.file.clone().map(Which::File).or(self.delivery.map(Which::Delivery))
    }
}

/// The options of a command that records a decision.
#[derive(Args)]
pub(crate) struct Consent {
    #[command(flatten)]
    signature: Signature,
    /// Do not ask for confirmation. It is only ever asked for on a terminal
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// Makes a correction; on a terminal, only after showing what it concerns and asking.
    pub(crate) async fn correct(
        &self,
        globals: &Globals,
        verb: &str,
        correct: impl AsyncFn(&Commands, &Asker) -> weir_store::Result<Effect>,
    ) -> Result<()> {
        let (commands, asker) = (globals.commands(IfAbsent::Fail).await?, self.signature.asker());
        if !self.yes && !asker.dry_run && is_attended() {
            let (dry_run, mut confirmed) = (Asker { dry_run: true, ..asker.clone() }, None);
            // This one makes no dry run, which can take as long as the work itself.
            let quick = globals.offline()?;
            // The lake can change while a person thinks, and then the question is another one.
            loop {
                let preview = correct(&quick, &dry_run).await?;
                if !preview.changes || confirmed.replace(preview.clone()).as_ref() == Some(&preview)
                {
                    break;
                }
                let plan = describe(&format!("This will {verb}"), &preview);
                confirm(&format!("{plan}--dry-run counts the rows that would change."))?;
            }
        }
        let effect = forecast::awaited(&commands, &asker, correct(&commands, &asker)).await?;
        report(globals, &effect, |effect| match (effect.changes, asker.dry_run) {
            (false, _) => format!("Nothing to do for {}.\n{}", effect.dataset, notes(effect)),
            (true, true) => describe(&format!("This would {verb}"), effect) + UNCHANGED,
            (true, false) => describe(&format!("Recorded: {verb}"), effect) + next_step(globals),
        })
    }
}

pub(crate) fn next_step(globals: &Globals) -> &'static str {
    match globals.broker() {
        Some(_) => "The services carry it out.",
        None => "Unless `weir up` is running, carry it out with `weir up --until-idle`.",
    }
}

fn describe(lead: &str, effect: &Effect) -> String {
    let rows = effect.rows.map_or(", for".into(), |rows| format!(" {} of", count(rows, "row")));
    format!("{lead}{rows} {}\n", effect.dataset)
        + &list("files", &effect.files)
        + &forecast::lines(effect.forecast.as_ref())
        + &notes(effect)
}

fn notes(effect: &Effect) -> String {
    effect.notes.iter().map(|note| line("note", note)).collect()
}

#[derive(Args)]
#[command(group(ArgGroup::new("which").args(["file", "delivery"]).required(true)))]
pub(crate) struct Retract {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    #[command(flatten)]
    delivery: OneDelivery,
    /// Load this file in its place, in the same commit
    #[arg(long, value_name = "FILE")]
    replace_with: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
}

impl Retract {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let which = self
            .delivery
            .which()
            .ok_or_else(|| Exit::Mistake.because("give --file or --delivery"))?;
        let retract = async |commands: &Commands, asker: &Asker| match &self.replace_with {
            Some(file) => commands.replace(&self.dataset, &which, file, asker).await,
            None => commands.retract(&self.dataset, &which, asker).await,
        };
        self.consent.correct(globals, "withdraw", retract).await
    }
}

#[derive(Args)]
pub(crate) struct Rollback {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    /// The version whose rows to restore, as `weir history` shows it
    #[arg(long, value_name = "VERSION")]
    to: u64,
    #[command(flatten)]
    consent: Consent,
}

impl Rollback {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        self.consent
            .correct(globals, "roll back", async |commands, asker| {
                commands.rollback(&self.dataset, self.to, asker).await
            })
            .await
    }
}

#[derive(Args)]
pub(crate) struct Backfill {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    /// Only the rows of this partition, such as year=2026/month=03 or just year=2026
    #[arg(long)]
    partition: Option<String>,
    /// The table to do it in [default: the current one]
    #[arg(long, value_name = "N")]
    schema_v: Option<u32>,
    #[command(flatten)]
    consent: Consent,
}

impl Backfill {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self { dataset, partition, schema_v, consent } = self;
        consent
            .correct(globals, "recompute", async |commands, asker| {
                commands.backfill(&dataset, schema_v, partition.as_deref(), asker).await
            })
            .await
    }
}

#[derive(Args)]
pub(crate) struct Delete {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    /// The SQL condition that the rows meet
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    condition: String,
    #[command(flatten)]
    consent: Consent,
}

impl Delete {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        self.consent
            .correct(globals, "delete", async |commands, asker| {
                commands.delete(&self.dataset, &self.condition, asker).await
            })
            .await
    }
}

/// `weir approve` and `weir reject`. With no option, they answer all that waits.
#[derive(Args)]
pub(crate) struct Answer {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    #[command(flatten)]
    delivery: OneDelivery,
    /// Only the changed definition
    #[arg(long, conflicts_with_all = ["file", "delivery"])]
    definition: bool,
    /// Exactly this run of a gold dataset, as `weir diff` prints it
    #[arg(long, value_name = "ID", conflicts_with_all = ["file", "delivery", "definition"])]
    run: Option<RunId>,
    #[command(flatten)]
    consent: Consent,
}

impl Answer {
    fn waiting(&self) -> Waiting {
        let one = self.delivery.which().map(Waiting::Delivery).or(self.run.map(Waiting::Run));
        one.unwrap_or(if self.definition { Waiting::Definition } else { Waiting::All })
    }

    pub(crate) async fn reject(self, globals: &Globals) -> Result<()> {
        self.consent
            .correct(globals, "reject", async |commands, asker| {
                commands.reject(&self.dataset, &self.waiting(), asker).await
            })
            .await
    }
}

#[derive(Args)]
pub(crate) struct Approve {
    #[command(flatten)]
    answer: Answer,
    /// Publish a gold run that has failed this check. Give it once for each, with --reason
    #[arg(long, value_name = "CHECK", conflicts_with_all = ["file", "delivery", "definition"])]
    waive: Vec<String>,
}

impl Approve {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let Self { answer: answer @ Answer { dataset, run, consent, .. }, waive } = &self;
        let approve = async |commands: &Commands, asker: &Asker| match waive.is_empty() {
            true => commands.approve(dataset, &answer.waiting(), asker).await,
            false => commands.waive(dataset, *run, waive, asker).await,
        };
        consent.correct(globals, "approve", approve).await
    }
}

#[derive(Args)]
pub(crate) struct Resume {
    /// The dataset, as domain.dataset
    dataset: DatasetName,
    #[command(flatten)]
    consent: Consent,
}

impl Resume {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        self.consent
            .correct(globals, "resume work", async |commands, asker| {
                commands.resume(&self.dataset, asker).await
            })
            .await
    }
}
