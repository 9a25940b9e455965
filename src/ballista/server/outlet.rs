//! The operator between a task's plan and Ballista's writer. It keeps batches small, keeps errors
//! readable, and ends the scans of a cancelled task, which Ballista would leave running.

use std::sync::Arc;

use arrow::array::{ArrayData, AsArray, make_array};
use arrow::datatypes::DataType;
use async_stream::try_stream;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::watch;

use super::tasks::Permit;
use super::wrap::WrapExec;
use crate::ballista::{failure, map_columns};

/// `ended` closes when the task has ended.
pub(super) fn outlet(
    input: Arc<dyn ExecutionPlan>,
    ended: watch::Receiver<()>,
    permit: Permit,
) -> Arc<dyn ExecutionPlan> {
    WrapExec::over(input, move |_, mut input| {
        // The writer outlives its task, and keeps its plan, and so this, until it has done.
        let _held = &permit;
        let mut ended = ended.clone();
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
        batches
            .map_err(|error| failure::pack(error, "an executor"))
            .boxed()
    })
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
