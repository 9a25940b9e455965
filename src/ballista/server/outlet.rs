//! The operator between a task's plan and Ballista's writer. It keeps batches small, keeps errors
//! readable, and ends the scans of a cancelled task, which Ballista would leave running.

use std::sync::Arc;

use async_stream::try_stream;
use datafusion::common::exec_err;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::watch;

use super::tasks::Permit;
use super::views::compact_pieces;
use super::wrap::WrapExec;
use crate::ballista::failure;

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
                for piece in compact_pieces(&batch)? {
                    yield piece;
                }
            }
        };
        batches
            .map_err(|error| failure::pack(error, "an executor"))
            .boxed()
    })
}
