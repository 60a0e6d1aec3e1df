//! Tells a person's rows in an upsert or a snapshot by their key, where they lack the erased value.
//!
//! A key may pass to somebody else, so it never counts by itself. It is paired with what a row has in
//! the erased column: a value that the person once had, or nothing, as in a partial change.

use std::collections::BTreeSet;

use arrow::{array::RecordBatch, error::ArrowError};
use roaring::RoaringTreemap;
use weir_dataset::{Definition, WriteMode};

use super::{
    Sought,
    find::{IsValue, in_column},
};
use crate::{block::Block, each_text};

/// What a file says of the keys of erased people. Each text is a key and a value, to be hashed.
#[derive(Clone, Default)]
pub struct Keys {
    /// Those of the rows to erase, each with its row.
    pub theirs: Vec<(u64, String)>,
    /// Those that no longer tell them, as the key has come with another value.
    pub released: BTreeSet<String>,
}

pub(super) struct Pairing<'a> {
    definition: &'a Definition,
    /// The erased columns, other than the key itself.
    columns: Vec<(usize, IsValue)>,
}

impl<'a> Pairing<'a> {
    pub(super) fn of(definition: &'a Definition, sought: &Sought) -> Option<Self> {
        let others = definition.columns.iter().enumerate();
        let others = others.filter(|(_, it)| !definition.key.contains(&it.name));
        let columns =
            Vec::from_iter(others.filter_map(|(at, it)| Some((at, in_column(sought, it)?))));
        let has_versions = definition.write.mode != WriteMode::Append && !definition.key.is_empty();
        (has_versions && !columns.is_empty()).then_some(Self { definition, columns })
    }

    /// Adds to the rows of `block` that are `found`, and notes their `keys`.
    pub(super) fn search(
        &self,
        (block, rows): (&Block, &RecordBatch),
        found: &mut RoaringTreemap,
        keys: &mut Keys,
    ) -> Result<(), ArrowError> {
        let Definition { key, write, .. } = self.definition;
        let mut key_texts = vec![(0, String::new()); rows.num_rows()];
        for name in key {
            each_text(&rows[&**name], |index, text| {
                key_texts[index].0 += 1;
                key_texts[index].1.extend([text, "\u{1f}"]);
            })?;
        }
        for (place, is_value) in &self.columns {
            let mut values = vec![String::new(); rows.num_rows()];
            each_text(rows.column(*place), |index, text| {
                if !write.keep_when.iter().any(|it| it == text) {
                    values[index] += &Sought::plain(text);
                }
            })?;
            let rows = block.records.iter().zip(&key_texts).zip(values);
            for ((record, (_, text)), value) in rows.filter(|((_, it), _)| it.0 == key.len()) {
                let pair = |value: &str| Sought::plain(&format!("{text}={value}")).into_owned();
                let (own, bare) = (pair(&value), pair(""));
                if found.contains(record.row) || is_value(&own) && !keys.released.contains(&own) {
                    found.insert(record.row);
                    keys.theirs.push((record.row, own));
                    keys.theirs.extend(write.keeps_values().then_some((record.row, bare)));
                } else if !value.is_empty() && is_value(&bare) {
                    keys.released.insert(bare);
                }
            }
        }
        Ok(())
    }
}
