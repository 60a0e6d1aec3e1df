//! A set of Parquet files as a DataFusion table.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider},
    common::{Result, ScalarValue},
    datasource::{
        TableType,
        listing::PartitionedFile,
        physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource},
        source::DataSourceExec,
        table_schema::TableSchema,
    },
    execution::object_store::ObjectStoreUrl,
    logical_expr::Expr,
    physical_plan::ExecutionPlan,
};
use weir_table::Part;

use crate::STORE;

#[derive(Debug)]
pub(crate) struct Parts {
    schema: SchemaRef,
    /// The same columns as DataFusion wants them: those in the files, then the partitions.
    layout: TableSchema,
    parts: Vec<Part>,
}

impl Parts {
    pub(crate) fn new(schema: SchemaRef, partition_columns: &[String], parts: Vec<Part>) -> Self {
        let (partitions, in_files): (Vec<FieldRef>, Vec<FieldRef>) = schema
            .fields()
            .iter()
            .cloned()
            .partition(|field| partition_columns.contains(field.name()));
        let layout = TableSchema::builder(Arc::new(Schema::new(in_files)))
            .with_table_partition_cols(partitions)
            .build();
        Self { schema, layout, parts }
    }

    fn file(&self, part: &Part) -> Result<PartitionedFile> {
        let value = |field: &FieldRef| match part.partition.get(field.name()).cloned().flatten() {
            Some(text) => ScalarValue::try_from_string(text, field.data_type()),
            None => ScalarValue::try_from(field.data_type()),
        };
        let mut file = PartitionedFile::new("", part.size_bytes);
        // Not through the constructor, which would escape the key a second time.
        file.object_meta.location = part.key.clone();
        Ok(file.with_partition_values(
            self.layout.table_partition_cols().iter().map(value).collect::<Result<_>>()?,
        ))
    }
}

#[async_trait]
impl TableProvider for Parts {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let places = wanted
            .into_iter()
            .map(|place| self.layout.table_schema().index_of(self.schema.field(place).name()));
        let files =
            FileGroup::new(self.parts.iter().map(|part| self.file(part)).collect::<Result<_>>()?);
        let groups = if files.is_empty() {
            vec![files]
        } else {
            files.split_files(state.config().target_partitions())
        };
        let scan = FileScanConfigBuilder::new(
            ObjectStoreUrl::parse(STORE)?,
            Arc::new(ParquetSource::new(self.layout.clone())),
        )
        .with_file_groups(groups)
        .with_projection_indices(Some(places.collect::<Result<_, _>>()?))?
        .with_limit(limit);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
