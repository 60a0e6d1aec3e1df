//! `personal: hash`: a keyed hash takes the place of each value, once the rules have seen that.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use weir_dataset::Definition;
use weir_reader::Sought;
use weir_store::{Error, Lake, Result, Secret};

pub(crate) struct Hashing {
    columns: Vec<String>,
    secret: Secret,
}

impl Hashing {
    /// That of `definition`, if it hashes any column.
    pub(crate) async fn of(lake: &Lake, definition: &Definition) -> Result<Option<Self>> {
        let columns = Vec::from_iter(definition.hashed_columns().map(str::to_owned));
        let Some(first) = columns.first() else { return Ok(None) };
        let secret = lake.secret(&format!("hashing {first} of {}", definition.name)).await?;
        Ok(Some(Self { columns, secret }))
    }

    pub(crate) fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        for name in &self.columns {
            let place = rows.schema_ref().index_of(name).map_err(Error::internal)?;
            let hash = |value: Option<&str>| Some(self.secret.hash(&Sought::plain(value?)));
            let hashes: StringArray = columns[place].as_string::<i32>().iter().map(hash).collect();
            columns[place] = Arc::new(hashes);
        }
        RecordBatch::try_new(rows.schema(), columns).map_err(Error::internal)
    }
}
