//! Skips the files whose partition values or statistics rule out a filter.

use std::{collections::HashSet, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray, StringArray, UInt64Array},
    compute::cast,
    datatypes::SchemaRef,
};
use datafusion::{
    catalog::Session,
    common::{Column, DFSchema, Result, ScalarValue, pruning::PruningStatistics},
    logical_expr::{Expr, utils::conjunction},
    physical_optimizer::pruning::PruningPredicateBuilder,
};
use weir_table::Stats;

use crate::File;

/// Those of `files` that may hold a row which passes all of `filters`.
pub(crate) fn prune<'f>(
    state: &dyn Session,
    schema: &SchemaRef,
    files: &'f [File],
    filters: &[Expr],
) -> Result<Vec<&'f File>> {
    let Some(filter) = conjunction(filters.to_vec()) else { return Ok(files.iter().collect()) };
    let filter = state.create_physical_expr(filter, &DFSchema::try_from(schema.clone())?)?;
    let predicate = PruningPredicateBuilder::new().with_file_schema(schema.clone()).build(filter);
    // A filter that cannot be worked out on the bounds says nothing about the rows.
    let kept = predicate.and_then(|predicate| predicate.prune(&Bounds { schema, files }).ok());
    let is_kept = |place: usize| kept.as_ref().is_none_or(|kept| kept[place]);
    Ok((0..files.len()).filter(|place| is_kept(*place)).map(|place| &files[place]).collect())
}

struct Bounds<'a> {
    schema: &'a SchemaRef,
    files: &'a [File],
}

impl Bounds<'_> {
    /// A bound for each file. One that is absent or unreadable is null, which means unknown.
    fn bounds(&self, name: &str, json: impl Fn(&Stats) -> Option<&str>) -> Option<ArrayRef> {
        let text = |file: &File| match file.part.partition.get(name) {
            Some(value) => value.clone(),
            // A number stays as it is written, so that a decimal never passes through a float.
            None => json(file.stats.as_ref()?)
                .map(|json| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
        };
        let texts: StringArray = self.files.iter().map(text).collect();
        cast(&texts, self.schema.field_with_name(name).ok()?.data_type()).ok()
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, Column { name, .. }: &Column) -> Option<ArrayRef> {
        self.bounds(name, |stats| Some(stats.min_values.get(name)?.get()))
    }

    fn max_values(&self, Column { name, .. }: &Column) -> Option<ArrayRef> {
        self.bounds(name, |stats| Some(stats.max_values.get(name)?.get()))
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, Column { name, .. }: &Column) -> Option<ArrayRef> {
        let nulls = |file: &File| match file.part.partition.get(name) {
            Some(Some(_)) => Some(0),
            Some(None) => file.rows(),
            None => file.stats.as_ref()?.null_count.get(name).copied(),
        };
        Some(Arc::new(self.files.iter().map(nulls).collect::<UInt64Array>()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.files.iter().map(File::rows).collect::<UInt64Array>()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
