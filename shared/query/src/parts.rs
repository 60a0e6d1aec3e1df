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
    logical_expr::{Expr, TableProviderFilterPushDown},
    physical_plan::{ExecutionPlan, union::UnionExec},
};
use weir_dataset::Definition;
use weir_lake::Store;
use weir_ledger::{DeltaTable, DeltaVersion, Manifest, Purpose};
use weir_table::{DataFile, Part, Stats};

use crate::{STORE, loose::Loose, prune::prune};

/// A Parquet file, and what is known of its rows.
#[derive(Clone, Debug)]
pub struct File {
    /// The file.
    pub part: Part,
    pub(crate) stats: Option<Arc<Stats>>,
}

impl File {
    /// The data files of a version of `table`.
    pub fn all(table: &DeltaTable, version: &DeltaVersion) -> weir_lake::Result<Vec<Self>> {
        let parts = table.parts(version)?.into_iter().zip(version.files.values());
        Ok(parts.map(|(part, add)| Self { part, stats: Some(add.stats().into()) }).collect())
    }

    /// The data files that a gold table would have if `run` were committed on top of `version`.
    pub fn after(
        table: &DeltaTable,
        version: &DeltaVersion,
        run: &Manifest,
    ) -> weir_lake::Result<Vec<Self>> {
        let mut files = Self::all(table, version)?;
        if let Purpose::Refresh(refresh) = &run.purpose {
            files.retain(|file| !refresh.replaces(&file.part.partition));
        }
        files.extend(run.adds.iter().map(Self::from));
        Ok(files)
    }

    pub(crate) fn rows(&self) -> Option<u64> {
        // No file is empty, so 0 means that its statistics could not be read.
        self.stats.as_ref().map(|stats| stats.num_records).filter(|rows| *rows > 0)
    }
}

impl From<&DataFile> for File {
    fn from(file: &DataFile) -> Self {
        Self { part: file.part(), stats: Some(file.stats().into()) }
    }
}

impl From<Part> for File {
    fn from(part: Part) -> Self {
        Self { part, stats: None }
    }
}

#[derive(Debug)]
pub(crate) struct Parts {
    schema: SchemaRef,
    /// The same columns as DataFusion wants them: those in the files, then the partitions.
    layout: TableSchema,
    files: Vec<File>,
    loose: Option<Loose>,
}

impl Parts {
    pub(crate) fn new(schema: SchemaRef, partition_columns: &[String], files: Vec<File>) -> Self {
        let (partitions, in_files): (Vec<FieldRef>, Vec<FieldRef>) = schema
            .fields()
            .iter()
            .cloned()
            .partition(|field| partition_columns.contains(field.name()));
        let layout = TableSchema::builder(Arc::new(Schema::new(in_files)))
            .with_table_partition_cols(partitions)
            .build();
        Self { schema, layout, files, loose: None }
    }

    /// A table with the columns of `definition`.
    pub(crate) fn of(definition: &Definition, files: Vec<File>) -> Self {
        Self::new(definition.table_schema(), &definition.partition_columns(), files)
    }

    /// The same, of staged files, which need not be Parquet.
    pub(crate) fn staged(store: &Store, definition: &Definition, mut files: Vec<File>) -> Self {
        let parts = files.extract_if(.., |file| file.part.is_loose()).map(|it| it.part).collect();
        let loose = Loose { store: store.clone(), parts, schema: definition.table_schema() };
        Self { loose: Some(loose), ..Self::of(definition, files) }
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.part.size_bytes).sum()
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

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wanted =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let places = wanted
            .into_iter()
            .map(|place| self.layout.table_schema().index_of(self.schema.field(place).name()));
        let kept = prune(state, &self.schema, &self.files, filters)?;
        let files =
            FileGroup::new(kept.iter().map(|file| self.file(&file.part)).collect::<Result<_>>()?);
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
        let scan = DataSourceExec::from_data_source(scan.build());
        match &self.loose {
            Some(loose) => UnionExec::try_new(vec![scan, loose.scan(projection)?]),
            None => Ok(scan),
        }
    }
}
