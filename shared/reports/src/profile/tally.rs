//! Adds up a column's values, which come in order, each with how often it is there.

use std::cmp::Reverse;

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::Int64Type,
    util::display::ArrayFormatter,
};
use weir_dataset::{Column, ColumnType};
use weir_store::{Error, Result};

use super::{ColumnProfile, Common};

const COMMONEST: usize = 5;

/// A column with up to this many values is taken for a list of choices.
const CHOICES: u64 = 12;

/// The share of nulls must differ by this much to be told.
const NULL_SHARE_STEP: f64 = 0.1;

/// The values of some of the rows.
#[derive(Default)]
pub(super) struct Values {
    pub(super) rows: u64,
    pub(super) nulls: u64,
    distinct: u64,
    /// The least and the greatest, each with its place among those of the table.
    pub(super) ends: Option<[(u64, String); 2]>,
    /// The least few.
    first: Vec<String>,
}

impl Values {
    fn add(&mut self, value: Option<&(u64, String)>, rows: u64) {
        self.rows += rows;
        match value {
            None => self.nulls += rows,
            Some(value) if rows > 0 => {
                self.distinct += 1;
                self.ends.get_or_insert_with(|| [value.clone(), value.clone()])[1]
                    .clone_from(value);
                self.first.extend((self.distinct <= CHOICES).then(|| value.1.clone()));
            }
            Some(_) => {}
        }
    }

    pub(super) fn null_share(&self) -> f64 {
        self.nulls as f64 / self.rows as f64
    }

    /// All of them, if they are few and each is there often.
    pub(super) fn choices(&self) -> Option<&[String]> {
        let are_few = (1..=CHOICES).contains(&self.distinct);
        (are_few && self.rows - self.nulls >= 5 * self.distinct).then_some(&self.first)
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) all: Values,
    newest: Values,
    earlier: Values,
    commonest: Vec<Common>,
    /// The first few values that only the newest delivery has, and that only earlier ones have.
    only: [Vec<String>; 2],
}

impl Tally {
    /// Each row of `groups` has a value, its count, and its count in the newest delivery.
    pub(super) fn add(&mut self, groups: &RecordBatch) -> Result<()> {
        let values = groups.column(0);
        let texts =
            ArrayFormatter::try_new(values, &Default::default()).map_err(Error::internal)?;
        for row in 0..groups.num_rows() {
            let [rows, new] =
                [1, 2].map(|it| groups.column(it).as_primitive::<Int64Type>().value(row) as u64);
            let value =
                values.is_valid(row).then(|| (self.all.distinct, texts.value(row).to_string()));
            self.all.add(value.as_ref(), rows);
            self.newest.add(value.as_ref(), new);
            self.earlier.add(value.as_ref(), rows - new);
            let Some((_, value)) = value else { continue };
            for (only, own) in self.only.iter_mut().zip([new, rows - new]) {
                only.extend((own == rows && only.len() < CHOICES as usize).then(|| value.clone()));
            }
            if rows > 1 {
                self.commonest.push(Common { value, rows });
                self.commonest.sort_by_key(|it| Reverse(it.rows));
                self.commonest.truncate(COMMONEST);
            }
        }
        Ok(())
    }

    /// Unless it `has_values`, these only stood for "not null".
    pub(super) fn profile(self, column: &Column, has_values: bool) -> ColumnProfile {
        let differences = self.differences(column, has_values);
        let ends = self.all.ends.filter(|_| has_values);
        let [min, max] = ends.map_or([None, None], |ends| ends.map(|(_, value)| Some(value)));
        ColumnProfile {
            name: column.name.clone(),
            column_type: column.column_type.to_string(),
            nulls: self.all.nulls,
            distinct: has_values.then_some(self.all.distinct),
            min,
            max,
            commonest: if has_values { self.commonest } else { Vec::new() },
            differences,
        }
    }

    fn differences(&self, column: &Column, has_values: bool) -> Vec<String> {
        let (Self { newest, earlier, only, .. }, mut lines) = (self, Vec::new());
        let [now, before] = [newest, earlier].map(Values::null_share);
        if (now - before).abs() >= NULL_SHARE_STEP {
            lines.push(format!("{:.0}% null, against {:.0}%", now * 100.0, before * 100.0));
        }
        let Some(([least, greatest], [min, max])) =
            newest.ends.as_ref().zip(earlier.ends.as_ref()).filter(|_| has_values)
        else {
            return lines;
        };
        // Dates and ids leave their range with every delivery.
        let is_id = matches!(column.column_type, ColumnType::Int32 | ColumnType::Int64)
            && earlier.distinct + earlier.nulls == earlier.rows;
        let is_amount = column.column_type.is_number() && !is_id;
        if earlier.choices().is_some() && !column.column_type.is_temporal() {
            for (what, values) in ["new", "missing"].into_iter().zip(only) {
                lines
                    .extend((!values.is_empty()).then(|| format!("{what}: {}", values.join(", "))));
            }
        } else if is_amount && (least.0 < min.0 || greatest.0 > max.0) {
            lines.push(format!("{} to {}, against {} to {}", least.1, greatest.1, min.1, max.1));
        }
        lines
    }
}
