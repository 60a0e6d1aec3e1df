//! What the decisions so far add up to, for one delivery.

use std::sync::Arc;

use weir_dataset::{Column, ColumnType, Definition, WriteMode, sql::Expression, system};
use weir_lake::{DeliveryId, Result};

use crate::{Action, Dataset, Decision, Review, RowSet};

/// The decisions that stay in force on a delivery, through any later pass.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// It was approved.
    pub approved: bool,
    /// It was retracted, rejected or rolled back.
    pub withdrawn: bool,
    /// A decision to load it in place of others is recorded.
    pub replacing: bool,
    /// The fixes, deletes and reviews, which name rows of it, each with its number.
    pub on_rows: Vec<(u64, Arc<Decision>)>,
    /// The rows that were deleted.
    pub deleted: RowSet,
    /// The rows that a person condemned.
    pub condemned: RowSet,
    /// The rows that were purged.
    pub purged: RowSet,
}

impl Standing {
    /// Folds `decisions`, which are numbered and in order.
    pub fn of(delivery: DeliveryId, decisions: &[(u64, Arc<Decision>)]) -> Self {
        let mut standing = Self::default();
        for (number, decision) in
            decisions.iter().filter(|(_, decision)| decision.deliveries.contains(&delivery))
        {
            match &decision.action {
                Action::Approve => standing.approved = true,
                Action::Rollback { rewinds, .. } if let Some(rewind) = rewinds.get(&delivery) => {
                    // A rollback can itself be rolled back, so fold afresh up to where this one goes.
                    let then = decisions.partition_point(|(n, _)| *n <= rewind.decision);
                    standing = Self {
                        approved: standing.approved,
                        replacing: standing.replacing,
                        ..Self::of(delivery, &decisions[..then])
                    };
                }
                action @ (Action::Fix { .. } | Action::Delete { .. } | Action::Review { .. }) => {
                    standing.on_rows.push((*number, decision.clone()));
                    standing.heed(delivery, action);
                }
                action => standing.heed(delivery, action),
            }
        }
        standing
    }

    fn heed(&mut self, delivery: DeliveryId, action: &Action) {
        match action {
            Action::Retract { replacement } if *replacement == Some(delivery) => {
                self.replacing = true
            }
            Action::Retract { .. } | Action::Reject | Action::Rollback { .. } => {
                self.withdrawn = true
            }
            Action::Delete { .. } => self.deleted |= &action.rows_of(delivery),
            Action::Review { review, .. } => {
                let rows = action.rows_of(delivery);
                match review {
                    Review::Condemn => self.condemned |= &rows,
                    Review::Revive => self.condemned = &self.condemned - &rows,
                    Review::Purge => self.purged |= &rows,
                }
            }
            _ => {}
        }
    }
}

/// Whether a deleted row must go on holding its key, because an older row would otherwise take it.
pub fn leaves_tombstone(definition: &Definition) -> bool {
    definition.write.mode != WriteMode::Append && !definition.key.is_empty()
}

/// Compiles the condition of a delete. Unlike a rule, it can also read the columns that Weir adds.
pub fn delete_condition(definition: &Definition, sql: &str) -> Result<Expression, String> {
    let derived = definition
        .partition_by
        .iter()
        .filter_map(|partition| Some((partition.part?.name(), ColumnType::Int32)));
    let texts = [system::DELIVERY_ID, system::SOURCE, system::RESCUED]
        .map(|name| (name, ColumnType::String));
    let added = derived
        .chain(texts)
        .chain([(system::ROW, ColumnType::Int64), (system::INGESTED_AT, ColumnType::Timestamp)]);
    let mut widened = definition.clone();
    if let Some(like) = definition.columns.first() {
        widened.columns.extend(added.map(|(name, column_type)| Column {
            name: name.into(),
            column_type,
            ..like.clone()
        }));
    }
    widened.condition(sql)
}

impl Dataset {
    /// What all the decisions so far add up to for `delivery`, carried out yet or not.
    pub async fn standing(&self, delivery: DeliveryId) -> Result<Standing> {
        Ok(Standing::of(delivery, &self.decisions.after(0).await?))
    }
}
