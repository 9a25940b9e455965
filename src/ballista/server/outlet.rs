//! The operator between a task's plan and Ballista's writer. It keeps batches small, keeps errors
//! readable, and ends the scans of a cancelled task, which Ballista would leave running.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayData, AsArray, make_array};
use arrow::datatypes::DataType;
use async_stream::try_stream;
use datafusion::common::exec_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;
use tokio::sync::watch;

use super::tasks::Permit;
use crate::ballista::{failure, map_columns};

/// It has no metrics, since the scheduler matches those to its own plan by position.
#[derive(Debug, Clone)]
pub(super) struct OutletExec {
    pub(super) input: Arc<dyn ExecutionPlan>,
    /// Closes when the task has ended.
    pub(super) ended: watch::Receiver<()>,
    /// The writer outlives its task, and keeps its plan until it has done.
    pub(super) _permit: Permit,
}

impl DisplayAs for OutletExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for OutletExec {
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
        let (mut input, mut ended) = (self.input.execute(partition, task)?, self.ended.clone());
        let batches = try_stream! {
            loop {
                let next = tokio::select! {
                    biased;
                    _ = ended.changed() => exec_err!("the task was cancelled"),
                    next = input.try_next() => next,
                };
                let Some(batch) = next? else { break };
                yield map_columns(&batch, batch.schema(), |column, _| {
                    Ok(make_array(compact_views(column.to_data())?))
                })?;
            }
        };
        let batches = batches.map_err(|error| failure::pack(error, "an executor"));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

/// A view's buffers are written whole with each batch, and after a sort they hold all the rows.
fn compact_views(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type() {
        DataType::Utf8View => make_array(data).as_string_view().gc().into(),
        DataType::BinaryView => make_array(data).as_binary_view().gc().into(),
        _ if data.child_data().is_empty() => data,
        _ => {
            // The copy leaves out the children's values that belong to other rows.
            let data = datafusion::common::scalar::copy_array_data(&data);
            let children = data.child_data().iter().cloned().map(compact_views);
            let children = children.collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}
