//! Rows that are set aside, a page at a time.

use std::cmp::Reverse;

use serde::Serialize;
use weir_dataset::DatasetName;
use weir_lake::Result;
use weir_ledger::Search;

use super::{Filter, Reject};
use crate::{Admin, Which};

/// One page of the rows that are set aside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RejectPage {
    /// The first reasons, most common first. Picking one of them does not narrow this.
    pub groups: Vec<ReasonCount>,
    /// How many rows there are on all pages.
    pub total: u64,
    /// Those of this page: the latest verdicts first, and each file's in its order.
    pub rows: Vec<Reject>,
}

/// How many rows are set aside for one first reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ReasonCount {
    /// The rule.
    pub rule: String,
    /// The column that they broke it in.
    pub column: Option<String>,
    /// How many there are.
    pub rows: u64,
}

impl Admin {
    /// Of the rows that `search` picks, `take` after the first `skip`. Only their text is read.
    pub async fn browse(
        &self,
        name: &DatasetName,
        search: &Search,
        skip: usize,
        take: usize,
    ) -> Result<RejectPage> {
        let dataset = self.datasets.get(name);
        let census = dataset.census(dataset.table(None).await?.no, search).await?;
        let mut rows = Vec::new();
        for verdict in census.page(skip, take).await? {
            rows.extend(weir_table::rows::from_batch::<Reject>(&verdict)?);
        }
        let total = census.rows();
        let counted = |((rule, column), rows)| ReasonCount { rule, column, rows };
        let mut groups: Vec<_> = census.groups.into_iter().map(counted).collect();
        groups.sort_by_key(|group| Reverse(group.rows));
        Ok(RejectPage { groups, total, rows })
    }
}

impl From<Search> for Filter {
    /// Picks the same rows, to act on what was shown.
    fn from(Search { state: _, delivery, since, until, cause, group }: Search) -> Self {
        Self {
            delivery: delivery.map(Which::Delivery),
            since,
            until,
            cause,
            group,
            ..Self::default()
        }
    }
}
