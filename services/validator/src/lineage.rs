//! Adds the columns that say where the rows of one file are from.

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use weir_dataset::Definition;
use weir_journal::Delivery;
use weir_store::{Error, Result};
use weir_table::{Partition, conform};

pub(crate) struct Lineage {
    schema: SchemaRef,
    values: Partition,
    /// Those columns for the longest chunk so far. Shorter ones share them.
    columns: Option<RecordBatch>,
}

impl Lineage {
    pub(crate) fn of(delivery: &Delivery, source: &str, definition: &Definition) -> Self {
        Self { schema: definition.table_schema(), values: delivery.lineage(source), columns: None }
    }

    /// `rows` with all the columns of the table.
    pub(crate) fn add_to(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let Some(made) = self.columns.as_ref().filter(|it| it.num_rows() >= rows.num_rows()) else {
            let whole = conform(rows, &self.schema, &self.values).map_err(Error::internal)?;
            let is_added =
                |place: &usize| rows.column_by_name(self.schema.field(*place).name()).is_none();
            let added: Vec<usize> = (0..whole.num_columns()).filter(is_added).collect();
            self.columns = Some(whole.project(&added).map_err(Error::internal)?);
            return Ok(whole);
        };
        let made = made.slice(0, rows.num_rows());
        let column =
            |name| rows.column_by_name(name).or_else(|| made.column_by_name(name)).cloned();
        let columns = self.schema.fields().iter().filter_map(|field| column(field.name()));
        RecordBatch::try_new(self.schema.clone(), columns.collect()).map_err(Error::internal)
    }
}
