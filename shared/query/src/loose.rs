//! The loose files of held deliveries, which DataFusion cannot read by itself.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::{
    common::{DataFusionError, Result},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{
        ExecutionPlan,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};
use futures::TryStreamExt;
use weir_lake::Store;
use weir_table::{Part, read_parts};

#[derive(Clone, Debug)]
pub(crate) struct Loose {
    pub(crate) store: Store,
    pub(crate) parts: Vec<Part>,
    pub(crate) schema: SchemaRef,
}

impl Loose {
    pub(crate) fn scan(&self, columns: Option<&[usize]>) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, streams) = (self.schema.clone(), vec![Arc::new(self.clone()) as _]);
        Ok(Arc::new(StreamingTableExec::try_new(schema, streams, columns, [], false, None)?))
    }
}

impl PartitionStream for Loose {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = read_parts(&self.store, self.parts.clone(), &self.schema)
            .map_ok(|(_, batch)| batch)
            .map_err(|error| DataFusionError::External(Box::new(error)));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
