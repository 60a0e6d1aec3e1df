//! The queries of a gold dataset: what they read, and what they give.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use arrow::datatypes::{DataType, Field};
use datafusion::{
    prelude::DataFrame,
    sql::{parser::Statement, sqlparser::ast},
};
use weir_dataset::{Assertion, ColumnType, DatasetName, Gold};
use weir_lake::{Error, Result};

use crate::{Relation, Sql, View, failure};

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
        let state = self.context.state();
        let dialect = state.config_options().sql_parser.dialect;
        let statement = state.sql_to_statement(sql, &dialect).map_err(failure)?;
        if !matches!(&statement, Statement::Statement(it) if matches!(**it, ast::Statement::Query(_)))
        {
            return Err(Error::Invalid("only a SELECT is allowed".into()));
        }
        let references = state.resolve_table_references(&statement).map_err(failure)?;
        let dataset = |reference| match Relation::of(&reference) {
            Some(Relation { dataset, schema_v: None, view: View::Rows }) => Ok(dataset),
            _ => Err(Error::Invalid(format!(
                "{reference} is not a dataset; a gold query reads only the published rows of datasets, named like finance.transactions"
            ))),
        };
        references.into_iter().map(dataset).collect()
    }

    /// The columns that a table of the results of `sql` would have.
    pub async fn outputs(&self, sql: &str) -> Result<Vec<(String, ColumnType)>> {
        let plan = self.plan(sql).await?.into_optimized_plan().map_err(failure)?;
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
                    "the column {name} is of type {}, which a table cannot hold; CAST it to text, a number, a date or a timestamp",
                    field.data_type()
                ))
            })?;
            Ok((name.clone(), column_type))
        };
        plan.schema().fields().iter().map(output).collect()
    }

    /// The plan of an assertion, which must give one boolean column.
    pub async fn assertion(&self, assertion: &Assertion) -> Result<DataFrame> {
        let frame = self.plan(&assertion.check).await.map_err(|why| within(assertion, why))?;
        match &frame.schema().fields()[..] {
            [only] if *only.data_type() == DataType::Boolean => Ok(frame),
            _ => Err(within(
                assertion,
                Error::Invalid(
                    "it must select one boolean column, like SELECT count(*) > 0 FROM …".into(),
                ),
            )),
        }
    }
}

fn within(assertion: &Assertion, error: Error) -> Error {
    match error {
        Error::Invalid(why) => Error::Invalid(format!("assertion {}: {why}", assertion.name)),
        other => other,
    }
}

fn column_type(data_type: &DataType) -> Option<ColumnType> {
    use DataType as Arrow;
    Some(match data_type {
        Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => ColumnType::String,
        Arrow::Boolean => ColumnType::Bool,
        Arrow::Int8 | Arrow::Int16 | Arrow::Int32 | Arrow::UInt8 | Arrow::UInt16 => {
            ColumnType::Int32
        }
        Arrow::Int64 | Arrow::UInt32 | Arrow::UInt64 => ColumnType::Int64,
        Arrow::Float32 | Arrow::Float64 => ColumnType::Float64,
        Arrow::Decimal32(precision, scale)
        | Arrow::Decimal64(precision, scale)
        | Arrow::Decimal128(precision, scale) => {
            format!("decimal({precision},{scale})").parse().ok()?
        }
        Arrow::Date32 | Arrow::Date64 => ColumnType::Date,
        Arrow::Timestamp(..) => ColumnType::Timestamp,
        Arrow::Dictionary(_, values) => column_type(values)?,
        _ => return None,
    })
}
