//! `weir demo`: a tour of a small lake, made by the same calls as the other commands.

mod bank;
mod tour;

use anyhow::Result;
use clap::Args;
use weir_dataset::DatasetName;

use self::tour::{Tour, quoted};
use crate::{commands::status, context::Globals, output::report};

const TRANSACTIONS: &str = "finance.transactions";

const REPORT: &str = "finance.monthly_report";

const RICHEST: &str = "SELECT account_id, currency, balance \
    FROM finance.account_balances ORDER BY balance DESC LIMIT 3";

const BY_CURRENCY: &str = "SELECT currency, count(*) AS payments, sum(amount) AS total \
    FROM finance.transactions GROUP BY 1 ORDER BY 1";

const REJECTS: &str = "SELECT _source AS file, line, state, reason \
    FROM finance.transactions__rejects ORDER BY 1, 2";

#[derive(Args)]
#[command(after_help = "\
The demo makes its lake in the folder that --lake names, if that is new or empty, and otherwise in \
./weir-demo, ./weir-demo-2 and so on. It changes and deletes nothing that was there.")]
pub(crate) struct Demo {}

impl Demo {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        let (mut tour, name) = (Tour::begin(globals)?, TRANSACTIONS.parse::<DatasetName>()?);

        tour.step("Describe a bank's transactions: their columns, key and rules")?;
        tour.apply("transactions.yaml", bank::TRANSACTIONS).await?;

        tour.step("Land three days of them. Six rows are bad, and one file is sent twice")?;
        let again = ("resent.csv".to_owned(), bank::file(3).1);
        tour.put(&name, [bank::file(2), bank::file(3), bank::file(4), again]).await?;

        tour.step("Run the services. Every row that came is accounted for")?;
        tour.up().await?;
        let ledger = tour.commands().reports().status(&name).await?;
        tour.show(&format!("status {name}"), &status::dataset(&ledger))?;

        tour.step("Query the Delta table")?;
        tour.sql(BY_CURRENCY).await?;

        tour.step("See what was rejected, and why")?;
        tour.sql(REJECTS).await?;

        tour.step("Add gold tables, each a query that Weir keeps up to date")?;
        for (file, text) in bank::GOLD {
            tour.apply(file, text).await?;
        }
        tour.up().await?;
        tour.sql(RICHEST).await?;

        tour.step("The monthly report has passed its checks, and waits for a person")?;
        tour.approve(&REPORT.parse()?).await?;
        tour.up().await?;
        tour.sql(&format!("SELECT * FROM {REPORT} ORDER BY currency")).await?;

        let (file, text) = bank::file(5);
        let fresh = quoted(&tour.write(&file, &text)?);
        tour.end(&[
            format!("put {name} {fresh}"),
            "up --until-idle".to_owned(),
            format!("diff {REPORT}"),
            format!("history {name}"),
            format!("sql 'SELECT * FROM {name} LIMIT 5'"),
        ])?;
        if globals.json { report(globals, &ledger, status::dataset) } else { Ok(()) }
    }
}
