//! Rows as a table or a history has them, in the oracle's terms.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    oracle::{Cells, Mode},
    steward::{Steward, table},
};

#[derive(Deserialize)]
struct Memo {
    by: BTreeMap<String, i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Found {
    id: Option<i64>,
    shop: String,
    seq: i64,
    amount: Option<i64>,
    gone: bool,
    #[serde(alias = "note")]
    memo: Option<Vec<Memo>>,
    tag: Option<String>,
    _rescued: Option<String>,
    pub(super) _source: String,
    _valid_from: i64,
    _valid_to: Option<i64>,
}

impl Found {
    pub(super) fn cells(&self) -> Cells {
        let Self { id, seq, amount, gone, .. } = *self;
        let memo = self.memo.as_ref().map(|memo| memo[0].by["n"]);
        Cells { id, shop: self.shop.parse().unwrap(), seq, amount, gone, memo }
    }
}

impl Steward {
    /// A row whose tag is not in its column, or is not rescued if it is to have none.
    pub(crate) async fn misplaced_tag(&self) -> Option<String> {
        let place = match (self.shape.has_tag, self.altered.adds_columns) {
            (false, _) => (None, None),
            (true, true) => (Some("t"), None),
            (true, false) => (None, Some(r#"{"tag":"t"}"#)),
        };
        let found: Vec<Found> = table(&self.commands, &self.name).await;
        let row = found.iter().find(|it| (it.tag.as_deref(), it._rescued.as_deref()) != place)?;
        Some(format!("a row of {} has {:?} and {:?}", row._source, row.tag, row._rescued))
    }

    /// How the history differs from the oracle's, if the dataset has one.
    pub(crate) async fn wrong_history(&self) -> Option<String> {
        if !self.shape.has_history {
            return None;
        }
        // The oracle does not know when a delivery came.
        let has_seq = self.shape.mode == Mode::Upsert || self.shape.is_dated;
        let seq = |time: i64| if has_seq { time } else { 0 };
        let version = |it: &Found| {
            (Cells { seq: 0, ..it.cells() }, seq(it._valid_from), it._valid_to.map(seq))
        };
        let found: Vec<Found> = table(&self.commands, &self.name.history()).await;
        let (mut found, expected) =
            (Vec::from_iter(found.iter().map(version)), self.oracle.history());
        found.sort();
        (found != expected).then(|| format!("the history is {found:?}, not {expected:?}"))
    }
}
