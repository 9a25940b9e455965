//! Gives each task of a join the rows that it must see.

use std::sync::Arc;

use datafusion::common::{JoinType, internal_err};
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};

use super::{Plan, fence, in_one_task};

pub(super) fn join_inputs(plan: &Plan, inputs: Vec<Plan>) -> Result<Vec<Plan>> {
    use JoinType::*;
    let [left, right] = match &inputs[..] {
        [left, right] => [left.clone(), right.clone()],
        _ => return Ok(inputs),
    };
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        // Ballista would repartition it, under operators that rely on its present partitions.
        if *join.partition_mode() != PartitionMode::Partitioned {
            return internal_err!("a hash join on the cluster must be partitioned");
        }
        return Ok(vec![fence(left), right]);
    }
    let join_type = match plan.downcast_ref::<NestedLoopJoinExec>() {
        Some(join) => *join.join_type(),
        None if plan.is::<CrossJoinExec>() => Inner,
        None => return Ok(inputs),
    };
    // Every task needs the same left rows, so they are computed once, in a stage of their own.
    let left = Arc::new(CoalescePartitionsExec::new(left));
    let right = match join_type {
        Inner | Right | RightSemi | RightAnti | RightMark => right,
        // Whether a left row has a match depends on all right rows, so one task must see them.
        Left | Full | LeftSemi | LeftAnti | LeftMark => {
            in_one_task(Arc::new(CoalescePartitionsExec::new(right)))
        }
    };
    Ok(vec![fence(left), right])
}
