//! Weir's SQL: DataFusion, set up to give the right value or an error.
//!
//! Queries get it from [`session`], and the expressions of a dataset file from [`RowExpression`].
//! Both go through the same steps:
//!
//! 1. `parse` expands the `functions` that stand for other SQL, and refuses what is too large to plan.
//! 2. `types` picks a common type where DataFusion's own choice would lose values.
//! 3. DataFusion adds the remaining casts.
//! 4. `checks` swaps each operation that could wrap, cut or use an old time zone for
//!    one that cannot.
//! 5. `aggregates` does the same for sums and averages.

mod aggregates;
mod analyzer;
mod checks;
mod function;
mod functions;
mod intervals;
mod moving;
mod nested;
mod numbers;
mod parse;
mod row;
#[cfg(test)]
mod tests;
mod time;
mod types;

use std::sync::Arc;

use datafusion::{common::DataFusionError, execution::SessionStateBuilder, prelude::SessionConfig};

pub use crate::{
    functions::to_json,
    nested::{field_names, respell_fields, spell_fields},
    parse::{parse_expression, parse_query},
    row::RowExpression,
};

/// The stack of any thread that handles SQL, which recurses as deep as the SQL nests.
///
/// Only the part that is used takes memory.
pub const STACK_BYTES: usize = 64 << 20;

/// A session that speaks Weir's SQL in UTC, and otherwise has the settings of `config`.
pub fn session(mut config: SessionConfig) -> SessionStateBuilder {
    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    // Without a zone, `now()` and TIMESTAMPTZ would be local times, which AT TIME ZONE misreads.
    options.execution.time_zone = time::UTC.parse().ok();
    let mut session = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_type_planner(Arc::new(types::Microseconds))
        .with_analyzer_rules(analyzer::rules());
    session.scalar_functions().get_or_insert_default().extend(functions::registered());
    session
}

/// What went wrong, without the names of the layers that it passed through.
pub fn cause(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(error, _) => error.to_string().replace("sql parser error: ", ""),
        DataFusionError::ArrowError(error, _) => error.to_string(),
        other => other.message().into_owned(),
    }
}
