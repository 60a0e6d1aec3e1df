//! The first rows of a query, as text.

use arrow::{
    array::Array,
    util::display::{ArrayFormatter, FormatOptions},
};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::Serialize;
use weir_query::{Answer, Options, Sql};
use weir_store::{Error, Result};

use crate::Reports;

/// An excerpt ends once it holds this much text.
const MOST_BYTES: usize = 4 << 20;

/// The first rows of a query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Excerpt {
    /// Its columns.
    pub columns: Vec<ExcerptColumn>,
    /// Each row's values as text, so that no digit of a number is lost.
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether the query has more rows.
    pub truncated: bool,
}

/// One column of an [`Excerpt`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ExcerptColumn {
    /// Its name.
    pub name: String,
    /// Whether it holds numbers.
    pub numeric: bool,
}

impl Excerpt {
    /// Reads no more of `answer` than it takes to give `limit` rows.
    pub(crate) async fn of(Answer { schema, mut batches }: Answer, limit: usize) -> Result<Self> {
        let columns = schema.fields().iter().map(|field| ExcerptColumn {
            name: field.name().clone(),
            numeric: field.data_type().is_numeric(),
        });
        let mut excerpt = Self { columns: columns.collect(), rows: Vec::new(), truncated: false };
        let unprintable =
            |cause| Error::Invalid(format!("cannot show a value: {cause}; cast it to text"));
        let (options, mut bytes) = (FormatOptions::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            let columns = batch.columns().iter().map(|column| {
                Ok((ArrayFormatter::try_new(column, &options)?, column.logical_nulls()))
            });
            let columns = columns.collect::<Result<Vec<_>, _>>().map_err(unprintable)?;
            for row in 0..batch.num_rows() {
                let values = columns.iter().map(|(values, nulls)| {
                    let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                    is_valid.then(|| values.value(row).try_to_string()).transpose()
                });
                let values = values.collect::<Result<Vec<_>, _>>().map_err(unprintable)?;
                bytes += values.iter().flatten().map(String::len).sum::<usize>();
                if excerpt.rows.len() == limit || bytes > MOST_BYTES {
                    return Ok(Self { truncated: true, ..excerpt });
                }
                excerpt.rows.push(values);
            }
        }
        Ok(excerpt)
    }
}

impl Reports {
    /// At most `limit` rows of one SELECT, in which personal columns may read as null.
    pub async fn query(&self, sql: &str, limit: usize, hides_personal: bool) -> Result<Excerpt> {
        let session = Sql::with(&self.datasets, Options { hides_personal, ..Options::default() });
        Excerpt::of(session.query(sql).await?, limit).await
    }

    /// Whether `sql` names any rows that are rejected or held.
    pub fn reads_unpublished(&self, sql: &str) -> Result<bool> {
        weir_query::reads_unpublished(sql)
    }
}
