//! The queries of a gold dataset: what they read, and what they give.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use arrow::{
    array::{Array, AsArray},
    datatypes::{DataType, Field, Schema},
};
use datafusion::sql::{parser::Statement, sqlparser::ast};
use futures::TryStreamExt;
use weir_dataset::{Assertion, ColumnType, DatasetName, Gold, column_type};
use weir_store::{Error, Result};

use crate::{Relation, Sql, View, failure, names_in};

impl Sql {
    /// The datasets that the query and the assertions of the gold dataset `name` read.
    pub fn sources(&self, name: &DatasetName, gold: &Gold) -> Result<BTreeSet<DatasetName>> {
        let mut sources = self.datasets_in(&gold.sql)?;
        if sources.is_empty() {
            return Err(Error::Invalid("the query reads no dataset; give it a FROM".into()));
        }
        for assertion in &gold.assertions {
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

    /// Checks that an assertion is SQL that gives one boolean column.
    pub async fn check_assertion(&self, assertion: &Assertion) -> Result<()> {
        let columns = self.columns(&assertion.check).await;
        columns.and_then(|columns| require_boolean(&columns)).map_err(|why| within(assertion, why))
    }

    /// Runs an assertion, and gives its first value that is not true: `false` or `NULL`.
    pub async fn counterexample(&self, assertion: &Assertion) -> Result<Option<&'static str>> {
        let found = async {
            let mut answer = self.query(&assertion.check).await?;
            require_boolean(&answer.schema)?;
            while let Some(batch) = answer.batches.try_next().await? {
                match batch.column(0).as_boolean() {
                    values if values.false_count() > 0 => return Ok(Some("false")),
                    values if values.null_count() > 0 => return Ok(Some("NULL")),
                    _ => {}
                }
            }
            Ok(None)
        };
        found.await.map_err(|why| within(assertion, why))
    }
}

fn require_boolean(columns: &Schema) -> Result<()> {
    match &columns.fields()[..] {
        [only] if *only.data_type() == DataType::Boolean => Ok(()),
        _ => Err(Error::Invalid(
            "it must select one boolean column, like SELECT count(*) > 0 FROM …".into(),
        )),
    }
}

fn within(assertion: &Assertion, error: Error) -> Error {
    match error {
        Error::Invalid(why) => Error::Invalid(format!("assertion {}: {why}", assertion.name)),
        other => other,
    }
}
