//! `weir cost`.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::Result;
use clap::Args;
use weir_cloud::{Estimate, Prices};
use weir_dataset::DatasetName;
use weir_ledger::Dataset;
use weir_reports::{
    cost,
    cost::{Amount, Holding, Layout},
};
use weir_store::Usage;

use super::maintenance::{require_none_failed, size};
use crate::{
    context::Globals,
    exit::Exit,
    output::{count, heading, number, print, printable, report, table, time},
};

#[derive(Args)]
pub(crate) struct Cost {
    /// The dataset, as domain.dataset [default: the whole lake]
    dataset: Option<DatasetName>,
    /// A price file [default: the one that --print-prices prints]
    #[arg(long, env = "WEIR_PRICES", value_name = "FILE")]
    prices: Option<PathBuf>,
    /// Print the built-in price file, to edit
    #[arg(long)]
    print_prices: bool,
}

impl Cost {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        if self.print_prices {
            return print(Prices::DEFAULT);
        }
        let prices = match &self.prices {
            None => Prices::parse("the built-in price file", Prices::DEFAULT)?,
            Some(file) => {
                let label = file.display().to_string();
                let text = fs::read_to_string(file).map_err(|cause| {
                    Exit::Mistake.because(format!("cannot read {label} ({cause}); check --prices"))
                })?;
                Prices::parse(&label, &text).map_err(|error| Exit::Mistake.because(error))?
            }
        };
        let garbage = async |dataset: &Dataset| {
            Ok(weir_janitor::garbage(dataset).await?.objects.into_iter().map(|it| it.key).collect())
        };
        let cost = globals
            .reader()?
            .cost(self.dataset.as_ref(), prices, garbage, weir_compactor::files_when_merged)
            .await?;
        report(globals, &cost, |cost| lay_out(cost, self.dataset.is_none()))?;
        require_none_failed(&cost.unreadable)
    }
}

fn lay_out(cost: &cost::Cost, is_whole_lake: bool) -> String {
    let Estimate { prices, storage, requests } = &cost.monthly_estimate;
    let mut sections: Vec<String> =
        [("zone", &cost.zones), ("dataset", &cost.datasets), ("owner", &cost.owners)]
            .into_iter()
            .map(|(by, holdings)| stored(by, holdings, prices))
            .collect();
    sections.extend(is_whole_lake.then(|| counted(cost.requests)));

    let money = |amount: f64| format!("{amount:.2} {}", printable(&prices.currency));
    let requests = match requests {
        Some(amount) => format!(", and {} for the workers' requests", money(*amount)),
        None => "; requests are not included".into(),
    };
    sections.push(format!(
        "{} {} a month to store {}{requests}\nThis is not a bill. Prices: {}; change them with \
         --prices.",
        heading("Estimate:"),
        money(*storage),
        size(cost.total.total().bytes),
        printable(&prices.label)
    ));
    sections.push(cost.tables.iter().flat_map(advice).collect::<Vec<_>>().join("\n"));
    sections.join("\n\n")
}

fn stored(by: &str, holdings: &BTreeMap<String, Holding>, prices: &Prices) -> String {
    let amount = |Amount { objects, bytes }| format!("{} in {}", size(bytes), number(objects));
    let rows = holdings.iter().map(|(name, holding)| {
        let month = format!("{:.2}", prices.storage(holding.total().bytes));
        vec![
            name.clone(),
            amount(holding.live),
            amount(holding.history),
            amount(holding.garbage),
            month,
        ]
    });
    table(&[by, ">live", ">history", ">garbage", &format!(">{} a month", prices.currency)], rows)
}

fn counted(usage: Option<Usage>) -> String {
    let Some(Usage { since, until, requests }) = usage else {
        return "No requests are counted yet: `weir up` and `weir serve` count theirs while they \
                run."
            .into();
    };
    format!(
        "{} {}, {}, {} and {}, from {} to {} UTC",
        heading("Requests:"),
        count(requests.reads, "read"),
        count(requests.writes, "write"),
        count(requests.lists, "listing"),
        count(requests.deletes, "deletion"),
        time(since),
        time(until)
    )
}

fn advice(layout: &Layout) -> Vec<String> {
    let name = format!("{}, schema_v {}", layout.dataset, layout.schema_v);
    let mut lines = Vec::new();
    if layout.files_when_compacted < layout.files {
        lines.push(format!(
            "{name}: a scan opens {}; `weir compact` would save it at least {}",
            count(layout.files, "file"),
            count(layout.files - layout.files_when_compacted, "request")
        ));
    }
    lines.extend(
        layout.warnings.iter().map(|it| format!("warning: {name}: {}", printable(&it.message))),
    );
    lines
}
