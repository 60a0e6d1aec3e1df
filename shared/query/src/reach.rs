//! Whether a query reads more than what is published.

use weir_lake::Result;

use crate::{Relation, Sql, View, failure};

impl Sql {
    /// Whether `sql` names any rows that are rejected or held. It opens no table to tell.
    pub fn reads_unpublished(&self, sql: &str) -> Result<bool> {
        let state = self.context.state();
        let dialect = state.config_options().sql_parser.dialect;
        let statement = state.sql_to_statement(sql, &dialect).map_err(failure)?;
        // Planning opens exactly these names, and parses them in the same way.
        let names = state.resolve_table_references(&statement).map_err(failure)?;
        Ok(names.iter().any(|name| {
            Relation::parse(name.schema().unwrap_or("default"), name.table())
                .is_some_and(|relation| relation.view != View::Rows)
        }))
    }
}
