//! The queries of a gold dataset: what they read, and what they give.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use arrow::datatypes::Field;
use datafusion::{
    functions_aggregate::count::count_all,
    logical_expr::{Expr, ident, lit},
    prelude::DataFrame,
    sql::{parser::Statement, sqlparser::ast},
};
use weir_dataset::{ColumnType, DatasetName, Definition, column_type};
use weir_store::{Error, Result};

use crate::{Relation, Sql, View, assertion::within, failure, names_in};

/// No column has this name, as none has a space.
const ROWS: &str = "its rows";

impl Sql {
    /// The datasets that the query and the assertions of a gold dataset read; none, for silver.
    pub fn sources(&self, definition: &Definition) -> Result<BTreeSet<DatasetName>> {
        let Definition { name, gold: Some(gold), assertions, .. } = definition else {
            return Ok(BTreeSet::new());
        };
        let mut sources = self.datasets_in(&gold.sql)?;
        if sources.is_empty() {
            return Err(Error::Invalid("the query reads no dataset; give it a FROM".into()));
        }
        for assertion in assertions {
            let read = self.datasets_in(&assertion.check).map_err(|why| within(assertion, why))?;
            sources.extend(read.into_iter().filter(|source| source != name));
        }
        Ok(sources)
    }

    /// The datasets that `sql` reads. It must be a SELECT, and read nothing else.
    pub fn datasets_in(&self, sql: &str) -> Result<BTreeSet<DatasetName>> {
        let statement = weir_sql::parse_query(sql).map_err(failure)?;
        if !matches!(&statement, Statement::Statement(it) if matches!(**it, ast::Statement::Query(_)))
        {
            return Err(Error::Invalid("only a SELECT is allowed".into()));
        }
        let references = names_in(&statement)?;
        let dataset = |reference| match Relation::of(&reference) {
            Some(Relation { dataset, schema_v: None, view: View::Rows }) => Ok(dataset),
            _ => Err(Error::Invalid(format!(
                "{reference} is not a dataset; a gold query reads only the published rows of \
                 datasets, named like finance.transactions"
            ))),
        };
        references.into_iter().map(dataset).collect()
    }

    /// The columns that a table of the results of `sql` would have.
    pub async fn outputs(&self, sql: &str) -> Result<Vec<(String, ColumnType)>> {
        let columns = self.columns(sql).await?;
        let mut seen = HashSet::new();
        let output = |field: &Arc<Field>| {
            let name = field.name();
            let is_unsafe = |c: char| c.is_whitespace() || c.is_control() || ",;{}()=".contains(c);
            if name.is_empty() || name.contains(is_unsafe) {
                return Err(Error::Invalid(format!(
                    "the column {name:?} needs a plain name; give it one with AS"
                )));
            }
            if !seen.insert(name.to_lowercase()) {
                return Err(Error::Invalid(format!(
                    "the query has two columns {name:?}; rename one with AS"
                )));
            }
            let column_type = column_type(field.data_type()).ok_or_else(|| {
                Error::Invalid(format!(
                    "the column {name} is of type {}, which a table cannot hold; CAST it to text, \
                     a number, a date or a timestamp",
                    field.data_type()
                ))
            })?;
            Ok((name.clone(), column_type))
        };
        columns.fields().iter().map(output).collect()
    }

    /// The values of a gold table's key that are repeated or null, each with the number of its rows.
    pub async fn bad_keys(&self, Definition { name, key, .. }: &Definition) -> Result<DataFrame> {
        let nulls = key.iter().map(|column| ident(column).is_null());
        let is_bad = nulls.fold(ident(ROWS).gt(lit(1)), Expr::or);
        let rows = self.frame(&Relation::rows(name.clone())).await?;
        let groups = rows.aggregate(key.iter().map(ident).collect(), vec![count_all().alias(ROWS)]);
        groups.and_then(|groups| groups.filter(is_bad)).map_err(failure)
    }
}
