//! A dry run's figures, against what the command then does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use weir_commands::{Effect, FateChange, TableForecast};
use weir_commit::State;

use super::{
    oracle::{self, Oracle},
    steward::{Steward, table},
};

/// What a dry run said, and how things stood then.
pub(crate) struct Foresight {
    said: Vec<TableForecast>,
    rows: Vec<Value>,
    oracle: Oracle,
}

impl Foresight {
    pub(crate) async fn of(
        steward: &Steward,
        dry_run: impl Future<Output = weir_store::Result<Effect>>,
    ) -> Self {
        let store = steward.commands.datasets().lake().store();
        let changes = || (store.requests().writes, store.requests().deletes);
        let before = changes();
        let effect =
            Box::pin(dry_run).await.unwrap_or_else(|error| panic!("{error}\n{}", steward.diary));
        assert_eq!((changes(), effect.decision), (before, None), "{}", steward.diary);
        assert_eq!(effect.forecast.is_some(), effect.changes, "{}", steward.diary);
        Self {
            said: effect.forecast.into_iter().flat_map(|forecast| forecast.tables).collect(),
            rows: table(&steward.commands, &steward.name).await,
            oracle: steward.oracle.clone(),
        }
    }

    /// The command must have been carried out.
    pub(crate) async fn check(self, steward: &Steward) {
        let rows: Vec<Value> = table(&steward.commands, &steward.name).await;
        let added: Vec<_> = rows.iter().filter(|row| !self.rows.contains(row)).collect();
        let removed: Vec<_> = self.rows.iter().filter(|row| !rows.contains(row)).collect();
        let shops = added.iter().chain(&removed).map(|row| row["shop"].as_str().unwrap());
        let partitions: BTreeSet<_> = shops.map(|shop| format!("shop={shop}")).collect();

        let (before, mut moves) = (fates(&self.oracle), BTreeMap::new());
        for (row, to) in fates(&steward.oracle) {
            let from = before.get(&row).copied();
            if from != Some(to) {
                *moves.entry((from, Some(to))).or_default() += 1;
            }
        }
        let changes = !partitions.is_empty() || !moves.is_empty();
        let happened = TableForecast {
            schema_v: 1,
            replaces: None,
            rows_added: added.len() as u64,
            rows_removed: removed.len() as u64,
            rows_after: rows.len() as u64,
            partitions: partitions.into_iter().collect(),
            fates: moves
                .into_iter()
                .map(|((from, to), rows)| FateChange { from, to, rows })
                .collect(),
        };
        assert_eq!(self.said, Vec::from_iter(changes.then_some(happened)), "{}", steward.diary);
    }
}

/// The fate of each row, by its file and its place there.
fn fates(oracle: &Oracle) -> BTreeMap<(&str, usize), State> {
    let mut fates = BTreeMap::new();
    for file in &oracle.files {
        for (place, row) in file.rows.iter().enumerate() {
            let fate = match row.state {
                _ if file.withdrawn => State::Withdrawn,
                oracle::State::Published | oracle::State::Hidden => State::Published,
                oracle::State::Quarantined => State::Quarantined,
                oracle::State::Condemned => State::Condemned,
            };
            fates.insert((file.name.as_str(), place), fate);
        }
    }
    fates
}
