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
use futures::{StreamExt, TryStreamExt, stream};
use weir_store::CONCURRENT_REQUESTS;
use weir_table::Part;

use crate::reader::Source;

#[derive(Clone, Debug)]
pub(crate) struct Loose {
    pub(crate) source: Arc<dyn Source>,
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
        let Self { source, parts, schema } = self.clone();
        let read = move |part: Part| {
            let (source, schema) = (source.clone(), schema.clone());
            async move { part.decode(&source.read(&part.key, part.range()).await?, &schema) }
        };
        let batches = stream::iter(parts).map(read).buffered(CONCURRENT_REQUESTS);
        let batches = batches.map_err(|error| DataFusionError::External(Box::new(error)));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
