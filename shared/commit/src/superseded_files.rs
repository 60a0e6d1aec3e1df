//! Superseded rows and marks: what an upsert or snapshot table must remember besides its rows.
//!
//! When a newer row takes a key, the older one moves here, so that it can return if the newer one
//! is withdrawn. These files lie in run folders but not in the Delta log, so no reader sees them.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Int32Array, RecordBatch, new_null_array},
    datatypes::{DataType, Field, Int32Type, Schema, SchemaBuilder, SchemaRef},
};
use serde::{Deserialize, Serialize};
use weir_dataset::{Definition, system};
use weir_store::{Error, Result};
use weir_table::DataFile;

/// The files of a table's superseded rows and marks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SupersededFiles {
    /// Whole rows that lost their key to a newer one.
    pub superseded: Vec<DataFile>,
    /// [`Mark`]s.
    pub marks: Vec<DataFile>,
    /// Links, which stand for the superseded rows of a snapshot that a later one has too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<DataFile>,
}

impl SupersededFiles {
    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = &DataFile> + Clone {
        self.superseded.iter().chain(&self.marks).chain(&self.links)
    }
}

/// The column of a file of marks that says which each is.
pub const MARK: &str = "_mark";

/// A row that is not data, but takes part in deciding which row has a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A deleted row. It competes for its key like any other, and if it wins the key is absent.
    Tombstone = 1,
    /// A snapshot has this key in a rejected row, so the key keeps its earlier row.
    Kept = 2,
    /// A snapshot has a rejected row whose key is unreadable, so it deletes no key.
    AllKept = 3,
    /// A snapshot was delivered. Even one with no rows says what the table is.
    Snapshot = 4,
    /// In staging only: asks that the stored row with this identity be deleted.
    Erase = 5,
}

impl Mark {
    /// The mark that is stored as `code`.
    pub fn from_code(code: i32) -> Option<Self> {
        [Self::Tombstone, Self::Kept, Self::AllKept, Self::Snapshot, Self::Erase]
            .into_iter()
            .find(|mark| *mark as i32 == code)
    }

    /// The mark that each of `rows` is, if it is one.
    pub fn each_in(rows: &RecordBatch) -> impl Iterator<Item = Option<Self>> {
        rows[MARK].as_primitive::<Int32Type>().iter().map(|code| Self::from_code(code?))
    }

    /// One such mark for each of `rows`.
    /// It keeps their identity, key and order, and no other value.
    pub fn on(self, rows: &RecordBatch, definition: &Definition) -> Result<RecordBatch> {
        let kept = |name: &str| {
            [system::DELIVERY_ID, system::SOURCE, system::ROW].contains(&name)
                || definition
                    .key
                    .iter()
                    .chain(&definition.write.order_by)
                    .any(|column| column == name)
        };
        let schema = marks_schema(definition);
        let column = |field: &Arc<Field>| match rows.column_by_name(field.name()) {
            _ if field.name() == MARK => {
                Arc::new(Int32Array::from_value(self as i32, rows.num_rows())) as ArrayRef
            }
            Some(column) if kept(field.name()) => column.clone(),
            _ => new_null_array(field.data_type(), rows.num_rows()),
        };
        RecordBatch::try_new(schema.clone(), schema.fields().iter().map(column).collect())
            .map_err(Error::internal)
    }
}

/// The columns of a file of marks: the table's, and [`MARK`].
pub fn marks_schema(definition: &Definition) -> SchemaRef {
    let mut schema = SchemaBuilder::from(definition.table_schema().fields());
    schema.push(Field::new(MARK, DataType::Int32, true));
    Arc::new(schema.finish())
}

/// Those of the columns of a file of marks that have these `names`.
pub fn some_columns(definition: &Definition, names: &[&str]) -> SchemaRef {
    let all = marks_schema(definition);
    let wanted = all.fields().iter().filter(|field| names.contains(&field.name().as_str()));
    Arc::new(Schema::new(wanted.cloned().collect::<Vec<_>>()))
}
