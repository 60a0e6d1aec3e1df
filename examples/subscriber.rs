//! Follows one table, and adds a line to a report for each of its versions: exactly one, in order.
//!
//! ```sh
//! export WEIR_LAKE=… WEIR_NATS=nats://127.0.0.1:4222
//! cargo run --example subscriber -- finance.transactions 1 report.csv
//! ```
//!
//! It reads the table with the `weir` on `PATH`. `docs/subscribing.md` explains each step.

use std::{env, fs, io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::jetstream::{self, consumer::pull};
use futures::StreamExt;
use prost::Message;
use tokio::process::Command;
use weir_proto::Published;

/// After this long without a message, the log is asked whether one was lost.
const QUIET: Duration = Duration::from_secs(2);

/// Follows one table.
pub struct Subscriber {
    /// The broker's address.
    pub nats: String,
    /// Makes the `weir` command that reads the lake.
    pub weir: Box<dyn Fn() -> Command + Send + Sync>,
    /// The dataset, as `domain.dataset`.
    pub dataset: String,
    /// Which of its tables. Each numbers its own versions.
    pub schema_v: u32,
    /// The report. It is also the only state, so the two can never disagree.
    pub report: PathBuf,
}

impl Subscriber {
    /// Runs for ever, through outages of the broker and the lake.
    pub async fn run(&self) {
        loop {
            if let Err(error) = self.listen().await {
                eprintln!("trying again: {error:#}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn listen(&self) -> Result<()> {
        let broker = jetstream::new(async_nats::connect(&self.nats).await?);
        let name = format!("report-{}-{}", self.dataset.replace('.', "-"), self.schema_v);
        let durable = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: format!("weir.v1.published.{}", self.dataset),
            ..Default::default()
        };
        loop {
            // Each time round, as a broker may come back empty.
            let stream = broker.get_stream("WEIR_PUBLISHED").await?;
            let consumer = stream.get_or_create_consumer(&name, durable.clone()).await?;
            let mut batch = consumer.batch().max_messages(1).expires(QUIET).messages().await?;
            let Some(message) = batch.next().await else {
                self.ask_the_log().await?;
                continue;
            };
            let message = message.map_err(|error| anyhow!(error))?;
            let event = Published::decode(&*message.payload)?;
            if event.schema_v == self.schema_v {
                self.advance_to(event.version).await?;
            }
            // Last, so that a crash before this only brings the message again.
            message.ack().await.map_err(|error| anyhow!(error))?;
        }
    }

    /// A lost message leaves a gap only if another follows it.
    async fn ask_the_log(&self) -> Result<()> {
        let (from, schema_v) = (self.next()?.to_string(), self.schema_v.to_string());
        let args = ["events", &self.dataset, "--schema-v", &schema_v, "--from", &from, "--json"];
        if let Some(newest) = self.weir(&args).await?.lines().last() {
            let event: serde_json::Value = serde_json::from_str(newest)?;
            self.advance_to(event["version"].as_u64().context("an event has no version")?).await?;
        }
        Ok(())
    }

    /// Does nothing for a repeat, and fills a gap first.
    async fn advance_to(&self, announced: u64) -> Result<()> {
        let next = self.next()?;
        if announced > next {
            eprintln!("a gap: versions {next} to {} were not heard of", announced - 1);
        }
        for version in next..=announced {
            // That very version: the table may have moved on since.
            let query = format!("SELECT count(*) FROM {}__v{}", self.dataset, self.schema_v);
            let args = ["sql", &query, "--version", &version.to_string(), "--format", "csv"];
            let answer = self.weir(&args).await?;
            let line = format!("{version},{}\n", answer.lines().nth(1).context("no answer")?);
            let mut report = fs::File::options().create(true).append(true).open(&self.report)?;
            report.write_all(line.as_bytes())?;
        }
        Ok(())
    }

    /// The first version that the report lacks.
    fn next(&self) -> Result<u64> {
        if !self.report.try_exists()? {
            return Ok(0);
        }
        Ok(fs::read_to_string(&self.report)?.lines().count() as u64)
    }

    async fn weir(&self, args: &[&str]) -> Result<String> {
        let output = (self.weir)().args(args).output().await.context("cannot run weir")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let Ok([dataset, schema_v, report]) = <[_; 3]>::try_from(Vec::from_iter(env::args().skip(1)))
    else {
        bail!("give a dataset, its schema_v and a file to report in");
    };
    let subscriber = Subscriber {
        nats: env::var("WEIR_NATS").context("set WEIR_NATS")?,
        weir: Box::new(|| Command::new("weir")),
        dataset,
        schema_v: schema_v.parse().context("schema_v is a number")?,
        report: report.into(),
    };
    subscriber.run().await;
    Ok(())
}
