//! An operator that passes each of its input's streams through a function.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::BoxStream;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// It has no metrics, since the scheduler matches those to its own plan by position.
#[derive(Clone)]
pub(super) struct WrapExec {
    input: Arc<dyn ExecutionPlan>,
    wrap: Arc<dyn Fn(usize, Batches) -> Batches + Send + Sync>,
}

impl WrapExec {
    /// `wrap` gets a partition, and its stream.
    pub(super) fn over(
        input: Arc<dyn ExecutionPlan>,
        wrap: impl Fn(usize, Batches) -> Batches + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let wrap = Arc::new(wrap);
        Arc::new(Self { input, wrap })
    }
}

impl fmt::Debug for WrapExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.input).finish()
    }
}

impl DisplayAs for WrapExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WrapExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            ..Self::clone(&self)
        }))
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = (self.wrap)(partition, self.input.execute(partition, task)?);
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
