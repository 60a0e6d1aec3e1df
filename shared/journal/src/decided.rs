//! What the decisions so far add up to, for one delivery.

use std::sync::Arc;

use weir_dataset::{Column, ColumnType, Definition, WriteMode, sql::Expression, system};
use weir_store::{DeliveryId, Result};

use crate::{Action, Decision, Review, RowSet};

/// The decisions that keep applying to a delivery, through any later job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeliveryDecisions {
    /// It was approved.
    pub approved: bool,
    /// It was retracted, rejected or rolled back.
    pub withdrawn: bool,
    /// It was turned down before it was ever loaded.
    pub rejected: bool,
    /// A decision to load it in place of others is recorded.
    pub replacing: bool,
    /// The fixes, deletes and reviews, which name rows of it, each with its entry.
    pub on_rows: Vec<(u64, Arc<Decision>)>,
    /// The rows that were deleted.
    pub deleted: RowSet,
    /// The rows that a person condemned.
    pub condemned: RowSet,
    /// The rows that were purged.
    pub purged: RowSet,
}

impl DeliveryDecisions {
    /// Folds `decisions`, which are in order.
    pub fn of(delivery: DeliveryId, decisions: &[(u64, Arc<Decision>)]) -> Self {
        let mut decided = Self::default();
        for (number, decision) in decisions
            .iter()
            .filter(|(_, decision)| decision.action.is_lasting() && decision.names(delivery))
        {
            match &decision.action {
                Action::Approve => decided.approved = true,
                Action::Rollback { to, kept, .. } if kept.contains(&delivery) => {
                    // A rollback can itself be rolled back, so fold afresh up to where
                    // this one goes.
                    let then = decisions.partition_point(|(n, _)| *n <= to.entry);
                    decided = Self {
                        approved: decided.approved,
                        replacing: decided.replacing,
                        ..Self::of(delivery, &decisions[..then])
                    };
                }
                action @ (Action::Fix { .. } | Action::Delete { .. } | Action::Review { .. }) => {
                    decided.on_rows.push((*number, decision.clone()));
                    decided.heed(delivery, action);
                }
                action => decided.heed(delivery, action),
            }
        }
        decided
    }

    fn heed(&mut self, delivery: DeliveryId, action: &Action) {
        match action {
            Action::Retract { replacement } if *replacement == Some(delivery) => {
                self.replacing = true
            }
            Action::Reject => (self.withdrawn, self.rejected) = (true, true),
            Action::Retract { .. } | Action::Rollback { .. } => self.withdrawn = true,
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
    widened.columns.extend(added.map(|(name, column_type)| Column::plain(name, column_type)));
    widened.condition(sql)
}
